"""What the loop tells those who report on it: the log, metrics, Events, notifications."""

from typing import NamedTuple

from remediator.context.diagnosis import NodeDiagnosis
from remediator.model.finding import Finding
from remediator.model.history import Change
from remediator.model.step import Attempt, Step
from remediator.model.view import View


class Health(NamedTuple):
    view: View
    store_error: str | None
    breaker: str | None
    backlog: int


class Listener:
    """Called on the loop's thread, so no method may block. The view is only lent for the call."""

    def decided(self, diagnosis: NodeDiagnosis, plan: list[Step]) -> None:
        """A node was looked at, most often with the same result as last time."""

    def decided_cluster(self, findings: list[Finding]) -> None:
        """The findings that belong to no node."""

    def changed(self, node: str, change: Change) -> None:
        """A node's inventory changed."""

    def attempted(self, attempt: Attempt) -> None:
        """A step has its outcome."""

    def node_gone(self, node: str) -> None:
        """A Node was deleted."""

    def turned(self, health: Health) -> None:
        """The loop went round, which it does at least every second."""
