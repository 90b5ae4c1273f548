"""The results of diagnosis, as the planner and the notifiers get them."""

from typing import NamedTuple

from remediator.context.node import NodeContext
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding, Unchecked, finding_id
from remediator.model.text import excerpt


class NodeDiagnosis(NamedTuple):
    context: NodeContext
    findings: list[Finding]
    unchecked: list[Unchecked]
    conclusive: bool  # that the lack of a finding means that all is well
    proven: list[Finding]  # without what tenants have written: only these bear on the plan
    all_pods: dict[str, tuple[str, ...]]  # by id, of the findings above that were cut short

    @property
    def name(self) -> str:
        return self.context.name

    def note_failure(self, error: Exception) -> None:
        failure = gap(f"node {self.name}", error)
        if failure not in self.unchecked:
            self.unchecked.append(failure)
        if not any(finding.code is Code.CHECK_FAILED for finding in self.proven):
            for findings in (self.findings, self.proven):
                findings.append(check_failed(self.context, failure))


class Diagnosis(NamedTuple):
    nodes: list[NodeDiagnosis]
    findings: list[Finding]  # of those nodes, and those of the cluster as a whole, uncut
    unchecked: list[Unchecked]


def gap(what: str, error: Exception) -> Unchecked:
    return Unchecked(what, excerpt(f"a check failed with {type(error).__name__}: {error}", 200))


def check_failed(node: NodeContext, failure: Unchecked) -> Finding:
    summary = "The node could not be checked in full, so nothing is repaired there."
    return _finding(node.id_for(Code.CHECK_FAILED), node.name, summary, failure)


def cluster_check_failed(failure: Unchecked) -> Finding:
    identity = finding_id(Code.CHECK_FAILED, failure.what)
    return _finding(identity, None, f"Could not check {failure.what}.", failure)


def _finding(identity: str, node: str | None, summary: str, failure: Unchecked) -> Finding:
    return Finding(
        id=identity,
        code=Code.CHECK_FAILED,
        severity=Severity.WARNING,
        confidence=Confidence.CONFIRMED,
        node=node,
        summary=summary,
        evidence=(failure.reason,),
        fix="Some object has a value that gpu-warden does not expect. Please report this as a bug,"
        " with a snapshot: remediator snapshot DIR",
    )
