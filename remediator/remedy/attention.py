"""Whether a finding is being repaired or needs a person. Alerts and Slack both go by this."""

from enum import StrEnum

from remediator.model.catalog import Severity, codes_with
from remediator.model.finding import Finding
from remediator.model.rail import TEMPORARY, RailName
from remediator.model.remedies import CARD_FAULTS
from remediator.model.step import ActionName, Step
from remediator.model.traits import Trait


class Attention(StrEnum):
    NONE = "none"
    REPAIRING = "repairing"
    NEEDS_PERSON = "needs-person"


def attention(finding: Finding, plan: list[Step], *, dry_run: bool) -> Attention:
    """`plan` is that of the finding's node."""
    if finding.severity is Severity.INFO or finding.code in codes_with(Trait.ONLY_A_RECORD):
        return Attention.NONE
    steps = [step for step in plan if step.finding_id in (finding.id, finding.caused_by)]
    # Each step waits for those before it, but no eviction waits for another.
    gates = [step for step in plan if step.action != ActionName.EVICT_POD]
    if dry_run or any(map(_keeps_failing, steps + gates)):
        return Attention.NEEDS_PERSON
    # A broken card needs its person whether or not its pods have ended.
    ending = finding.code not in CARD_FAULTS and any(
        step.blocked_by == RailName.TERMINATING for step in steps
    )
    return Attention.REPAIRING if ending or any(map(is_moving, steps)) else Attention.NEEDS_PERSON


def is_moving(step: Step) -> bool:
    """Whether it will run soon with nobody's help. A pod's grace period can be hours."""
    rail = step.blocked_by
    return rail is None or (rail in TEMPORARY and rail != RailName.TERMINATING)


def _keeps_failing(step: Step) -> bool:
    """Such a step is free for another try, which must not end the alert."""
    return step.blocked_by is None and step.blocked_reason is not None
