"""A decision that stands is reported once."""

from collections.abc import Hashable

from remediator.notifier import NodeChecked


class RepeatFilter:
    def __init__(self) -> None:
        self._reported: dict[str, set[tuple[str, Hashable]]] = {}  # by node

    def is_new(self, node: str, finding_id: str, what: Hashable) -> bool:
        """True once for each `what`, while the finding has an incident or a step."""
        reported = self._reported.setdefault(node, set())
        is_new = (finding_id, what) not in reported
        reported.add((finding_id, what))
        return is_new

    def forget_ended(self, checked: NodeChecked) -> None:
        node = checked.diagnosis.name
        # Where the node cannot be judged, a step may leave the plan only to come back.
        if node in self._reported and checked.diagnosis.conclusive:
            lasting = {incident.finding.id for incident in checked.incidents}
            lasting.update(step.finding_id for step in checked.plan)
            if kept := {each for each in self._reported.pop(node) if each[0] in lasting}:
                self._reported[node] = kept

    def forget_node(self, node: str) -> None:
        self._reported.pop(node, None)
