"""What stops a write that is already queued. It hears the watches before the controller does."""

import threading

from remediator.cluster.updates import Changed, Malformed, Relisted, Unreadable, Update
from remediator.model.objects import Node
from remediator.model.orders import everything_paused, node_paused
from remediator.model.view import Kind, View


class WriteGate:
    """Each field is written by one watch's thread, and any thread may ask."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._control = View(live=True)
        self._by_control: str | None = None
        self._nodes_unread = False
        self._paused: frozenset[str] = frozenset()

    def holds(self, node: str) -> str | None:
        """Why no write may be sent for this node now."""
        if self.stop.is_set():
            return "the remediator is stopping"
        if self._nodes_unread:
            return "we cannot see whether the node is paused"
        return "the node was paused" if node in self._paused else self._by_control

    def note(self, update: Update) -> None:
        match update:
            case Changed(Kind.CONFIG_MAP) | Relisted(Kind.CONFIG_MAP) | Unreadable(Kind.CONFIG_MAP):
                update.apply(self._control)
                self._by_control = self._order()
            case Changed(Kind.NODE, item, deleted):
                if (not deleted and _is_paused(item)) != (update.key in self._paused):
                    self._paused ^= {update.key}
            case Relisted(Kind.NODE, items):
                paused = (Changed(Kind.NODE, item).key for item in items if _is_paused(item))
                self._paused, self._nodes_unread = frozenset(paused), False
            case Unreadable(Kind.NODE):
                self._nodes_unread = True

    def _order(self) -> str | None:
        if self._control.unread or self._control.malformed:
            return "we cannot see whether repairs are paused"
        return "all repairs were paused" if everything_paused(self._control) else None


def _is_paused(node: object) -> bool:
    """One that cannot be read may be."""
    return isinstance(node, Malformed) or (isinstance(node, Node) and node_paused(node))
