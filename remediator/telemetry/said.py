"""What has been said about each open finding, so that a standing decision is said once."""

from collections.abc import Hashable
from typing import NamedTuple

from remediator.context.diagnosis import NodeDiagnosis
from remediator.model.finding import Finding
from remediator.model.step import Step


class _Entry(NamedTuple):
    finding: Finding | None  # None if only a step named it, such as an uncordon after a restart
    said: set[Hashable]


class Said:
    """The cluster's own findings go under the node None."""

    def __init__(self) -> None:
        self._by_node: dict[str | None, dict[str, _Entry]] = {}

    def is_news(self, about: Finding | Step, what: Hashable) -> bool:
        """True once for each `what`, while the finding lasts."""
        entries = self._by_node.setdefault(about.node, {})
        key, finding = (about.id, about) if isinstance(about, Finding) else (about.finding_id, None)
        known = entries.get(key) or _Entry(None, set())
        entries[key] = _Entry(finding or known.finding, known.said)
        is_new = what not in known.said
        known.said.add(what)
        return is_new

    def ended(self, diagnosis: NodeDiagnosis, plan: list[Step]) -> list[Finding]:
        """Forgets and returns the findings that are over. Out of sight is not over."""
        node = diagnosis.name
        if node not in self._by_node or not diagnosis.conclusive:
            return []
        lasting = {finding.id for finding in diagnosis.findings}
        return self._keep(node, lasting.union(step.finding_id for step in plan))

    def ended_in_cluster(self, findings: list[Finding]) -> list[Finding]:
        return self._keep(None, {finding.id for finding in findings})

    def forget(self, node: str) -> None:
        self._by_node.pop(node, None)

    def _keep(self, node: str | None, lasting: set[str]) -> list[Finding]:
        entries = self._by_node.pop(node, {})
        if kept := {key: entry for key, entry in entries.items() if key in lasting}:
            self._by_node[node] = kept
        return [e.finding for key, e in entries.items() if key not in lasting and e.finding]
