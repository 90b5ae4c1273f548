"""Tell every notifier. One that raises keeps the news from no other, and stops no repair."""

from collections.abc import Sequence

from remediator.confinement import Confinement
from remediator.model.incidents import IncidentTracker, Transition
from remediator.model.view import View
from remediator.notifier import Closed, Notification, Notifier, Opened, Updated

_EVENTS: dict[Transition, type[Opened | Updated | Closed]] = {
    Transition.OPENED: Opened,
    Transition.UPDATED: Updated,
    Transition.CLOSED: Closed,
}


class Notifiers:
    def __init__(self, notifiers: Sequence[Notifier], confinement: Confinement) -> None:
        self._notifiers = notifiers
        self._confinement = confinement

    def notify(self, event: Notification, node: str | None = None) -> None:
        """`node` is the one that the event is about."""
        for notifier in self._notifiers:
            try:
                notifier.notify(event)
            except Exception as error:
                self._confinement.note(error, f"report to {type(notifier).__name__}", node)

    def notify_transitions(self, tracker: IncidentTracker, view: View) -> None:
        for transition, incident in tracker.take_transitions():
            self.notify(_EVENTS[transition](incident, view), incident.node)
