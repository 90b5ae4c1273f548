"""A check that raises. A missing finding looks like a cure, so its node is held and told of."""

from remediator.diagnose.case import NodeCase
from remediator.model.finding import Code, Confidence, Finding, Severity, Unchecked, finding_id
from remediator.model.text import excerpt


def gap(what: str, error: Exception) -> Unchecked:
    return Unchecked(what, excerpt(f"a check failed with {type(error).__name__}: {error}", 200))


def check_failed(case: NodeCase, failure: Unchecked) -> Finding:
    summary = "The node could not be checked in full, so nothing is repaired there."
    return _finding(case.id_for(Code.CHECK_FAILED), case.node.name, summary, failure)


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
