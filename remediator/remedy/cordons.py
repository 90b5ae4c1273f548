"""When a node may be cordoned."""

from functools import partial

from exporter.report.device_ids import NVIDIA
from remediator.context.node import NodeCase
from remediator.context.release import can_wait
from remediator.model.cordon import Mark, read_mark
from remediator.model.finding import Code, Finding
from remediator.model.incidents import HORIZON
from remediator.model.plugins import Role
from remediator.model.rail import Block, Rail
from remediator.model.remedies import CARD_FAULTS
from remediator.model.step import Action
from remediator.model.text import duration
from remediator.remedy.attempts import budget_block, node_attempts_block, retry_block
from remediator.remedy.budget import Budget
from remediator.remedy.journal import Journal, taking_effect
from remediator.remedy.marks import driver_version


def cordon_block(
    case: NodeCase, reasons: list[Finding], journal: Journal, budget: Budget
) -> Block | None:
    if _overridden(case, reasons):
        return Block(Rail.OVERRIDDEN, "someone lifted our cordon for this finding")
    if budget.is_last(case.node):
        return Block(Rail.LAST_NODE, "no other node could take its pods")
    waits = can_wait(case, reasons)
    overrun = partial(budget.cordon_overrun, can_wait=waits)
    return (
        # A cordon that keeps giving way must leave a try for a fault that cannot wait.
        node_attempts_block(case, journal, Action.CORDON, spare_one=waits)
        or _cooling_down(case, reasons[0], journal)
        or retry_block(case, journal, Action.CORDON)
        or budget_block(case, journal, Action.CORDON, budget.reserve, overrun)
    )


def _overridden(case: NodeCase, reasons: list[Finding]) -> bool:
    """Our mark on a schedulable node: someone else uncordoned it."""
    mark = read_mark(case.node)
    if mark is None or _lifted_blindly(case, mark):
        return False
    return all(_predates_override(case, finding, mark, reasons) for finding in reasons)


def _predates_override(
    case: NodeCase, finding: Finding, mark: Mark, reasons: list[Finding]
) -> bool:
    """Whoever uncordoned overrode the findings that we had then, not those still to come."""
    if mark.since is None or mark.finding_id is None:
        return True
    episodes = [e for e in case.fleet.past.on_node(case.node.name) if e.finding_id == finding.id]
    if any(episode.closed_at and episode.closed_at > mark.since for episode in episodes):
        return False
    if finding.id == mark.finding_id:
        return not episodes or episodes[-1].opened_at - mark.since < HORIZON
    # The plugin's stale list is most likely a symptom of the loss that the cordon was for.
    if finding.code is Code.PLUGIN_STALE_INVENTORY and mark.finding == Code.GPU_MISSING:
        return any(reason.id == mark.finding_id for reason in reasons)
    return bool(episodes) and episodes[-1].opened_at <= mark.since


def _lifted_blindly(case: NodeCase, mark: Mark) -> bool:
    """Reboot and driver upgrade tools uncordon whoever cordoned, which is no override."""
    if mark.boot_id not in (None, case.node.status.node_info.boot_id):
        return True
    if mark.driver and driver_version(case) not in (None, mark.driver):
        return True
    drivers = case.stack.serving(NVIDIA, Role.DRIVER)
    created = (pod.metadata.creation_timestamp for pod in drivers)
    return any(moment and mark.since and moment > mark.since for moment in created)


def _cooling_down(case: NodeCase, finding: Finding, journal: Journal) -> Block | None:
    """A broken card is fenced at once; anything else may not make the node flap."""
    releases = taking_effect(journal.on_node(case, Action.UNCORDON))
    wait = case.policy.timing.cooldown_seconds
    if finding.code in CARD_FAULTS or not releases or case.seconds_since(releases[-1].at) >= wait:
        return None
    return Block(Rail.COOLDOWN, f"we released the node less than {duration(wait)} ago")
