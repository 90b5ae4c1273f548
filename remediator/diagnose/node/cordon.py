"""Why a cordon of ours still stands when its finding is gone. None may stand unexplained."""

from collections.abc import Iterator

from remediator.context import advice
from remediator.context.node import NodeCase
from remediator.context.release import is_release_overdue, release_block
from remediator.model.cordon import our_cordon
from remediator.model.finding import Code, Confidence, Finding, Severity
from remediator.model.rail import Rail
from remediator.model.remedies import cordon_reasons
from remediator.model.text import moment


def awaiting_release(case: NodeCase, findings: list[Finding]) -> Iterator[Finding]:
    mark = our_cordon(case.node)
    if mark is None or cordon_reasons(findings):
        return
    block = release_block(case, mark, findings)
    if (block is None or block.rail is Rail.VERIFYING) and not is_release_overdue(case, mark):
        return
    settling = block is not None and block.rail is Rail.SETTLING
    since = f" at {moment(mark.since)}" if mark.since else ""
    why = block.reason if block else "the node is well, and its release is held back or fails"
    yield Finding(
        # An incident of its own, whose age tells the next process how long the node has been well.
        id=case.id_for(Code.NODE_AWAITING_RELEASE, *([Rail.SETTLING] if settling else [])),
        code=Code.NODE_AWAITING_RELEASE,
        severity=Severity.INFO if settling else Severity.WARNING,
        confidence=Confidence.CONFIRMED,
        node=case.node.name,
        summary="The node is still under our cordon.",
        evidence=(f"cordoned{since} for {mark.finding}", why),
        fix="Nothing to do: it is released when the time is up."
        if settling
        else f"If the node is well: {advice.remediator('release', case.node)}",
    )
