"""Nodes whose own data fails on its way into the store. They are held, and the others go on."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from remediator.confinement import Confinement
from remediator.model.clock import Clock
from remediator.model.errors import UserFacingError

T = TypeVar("T")


class RecordFailures:
    def __init__(
        self, what: str, confinement: Confinement, clock: Clock, hold_seconds: float = 0
    ) -> None:
        """A node is held until it is recorded, and for `hold_seconds` in any case."""
        self._what = what
        self._clock = clock
        self._confinement = confinement
        self._hold_seconds = hold_seconds
        self._held: dict[str, tuple[str, float]] = {}  # why, and until when at least

    def why(self, node: str) -> str | None:
        return self._held[node][0] if node in self._held else None

    def record(
        self, items: Sequence[T], node_of: Callable[[T], str], write: Callable[[Sequence[T]], None]
    ) -> None:
        """All at once if that works, and else by halves, until those that fail stand alone."""
        try:
            write(items)
        except UserFacingError:
            raise
        except Exception as error:
            if len(items) > 1:
                middle = len(items) // 2
                self.record(items[:middle], node_of, write)
                self.record(items[middle:], node_of, write)
            elif items:
                node = node_of(items[0])
                why = self._confinement.note(error, f"record its {self._what}", node)
                self._held[node] = why, self._clock.monotonic() + self._hold_seconds
            return
        for node in map(node_of, items if self._held else ()):
            if self._clock.monotonic() >= self._held.get(node, ("", math.inf))[1]:
                del self._held[node]

    def forget(self, node: str) -> None:
        self._held.pop(node, None)
