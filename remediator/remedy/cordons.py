"""When a node may be cordoned."""

from functools import partial

from exporter.report.device_ids import NVIDIA
from remediator.context.node import NodeContext
from remediator.context.release import can_wait
from remediator.model.catalog import Code
from remediator.model.cordon import CordonRecord, read_cordon_record
from remediator.model.finding import Finding
from remediator.model.incidents import HORIZON
from remediator.model.plugins import Role
from remediator.model.rail import Block, RailName
from remediator.model.remedies import CARD_FAULTS
from remediator.model.step import Action
from remediator.model.text import duration
from remediator.remedy.attempts import budget_block, node_attempts_block, retry_block
from remediator.remedy.budget import Budget
from remediator.remedy.journal import Journal, taking_effect
from remediator.remedy.marks import driver_version


def cordon_block(
    node: NodeContext, reasons: list[Finding], journal: Journal, budget: Budget
) -> Block | None:
    if _overridden(node, reasons):
        return Block(RailName.OVERRIDDEN, "someone lifted our cordon for this finding")
    if budget.is_last(node.object):
        return Block(RailName.LAST_NODE, "no other node could take its pods")
    waits = can_wait(node, reasons)
    overrun = partial(budget.cordon_overrun, can_wait=waits)
    return (
        # A cordon that keeps giving way must leave a try for a fault that cannot wait.
        node_attempts_block(node, journal, Action.CORDON, spare_one=waits)
        or _cooling_down(node, reasons[0], journal)
        or retry_block(node, journal, Action.CORDON)
        or budget_block(node, journal, Action.CORDON, budget.reserve, overrun)
    )


def _overridden(node: NodeContext, reasons: list[Finding]) -> bool:
    """Our mark on a schedulable node: someone else uncordoned it."""
    record = read_cordon_record(node.object)
    if record is None or _lifted_blindly(node, record):
        return False
    return all(_predates_override(node, finding, record, reasons) for finding in reasons)


def _predates_override(
    node: NodeContext, finding: Finding, record: CordonRecord, reasons: list[Finding]
) -> bool:
    """Whoever uncordoned overrode the findings that we had then, not those still to come."""
    if record.since is None or record.finding_id is None:
        return True
    episodes = [e for e in node.fleet.incidents.on_node(node.name) if e.finding_id == finding.id]
    if any(episode.closed_at and episode.closed_at > record.since for episode in episodes):
        return False
    if finding.id == record.finding_id:
        return not episodes or episodes[-1].opened_at - record.since < HORIZON
    # The plugin's stale list is most likely a symptom of the loss that the cordon was for.
    if finding.code is Code.PLUGIN_STALE_INVENTORY and record.finding == Code.GPU_MISSING:
        return any(reason.id == record.finding_id for reason in reasons)
    return bool(episodes) and episodes[-1].opened_at <= record.since


def _lifted_blindly(node: NodeContext, record: CordonRecord) -> bool:
    """Reboot and driver upgrade tools uncordon whoever cordoned, which is no override."""
    if record.boot_id not in (None, node.status.node_info.boot_id):
        return True
    if record.driver and driver_version(node) not in (None, record.driver):
        return True
    drivers = node.stack.serving(NVIDIA, Role.DRIVER)
    created = (pod.metadata.creation_timestamp for pod in drivers)
    return any(moment and record.since and moment > record.since for moment in created)


def _cooling_down(node: NodeContext, finding: Finding, journal: Journal) -> Block | None:
    """A broken card is fenced at once; anything else may not make the node flap."""
    releases = taking_effect(journal.on_node(node, Action.UNCORDON))
    wait = node.policy.timing.cooldown_seconds
    if finding.code in CARD_FAULTS or not releases or node.seconds_since(releases[-1].at) >= wait:
        return None
    return Block(RailName.COOLDOWN, f"we released the node less than {duration(wait)} ago")
