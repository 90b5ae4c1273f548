"""When a node may be handed to a tool that reboots or replaces it, and when it is taken back."""

from remediator.context.health import is_conclusive, pod_gpus
from remediator.context.node import NodeContext
from remediator.model.finding import Finding
from remediator.model.handoff import HandOffRecord
from remediator.model.incidents import is_fault
from remediator.model.rail import Block, RailName
from remediator.model.resources import gpu_requests
from remediator.model.step import Action, Outcome
from remediator.model.text import some_of
from remediator.remedy.attempts import budget_block, retry_block
from remediator.remedy.budget import Budget
from remediator.remedy.journal import Journal, taking_effect


def hand_off_block(node: NodeContext, journal: Journal, budget: Budget) -> Block | None:
    # A hand-off with no answer that is not on the Node, and was not taken back, never arrived.
    handed = any(each.outcome is Outcome.DONE for each in journal.on_node(node, Action.HAND_OFF))
    if handed or taking_effect(journal.on_node(node, Action.TAKE_BACK)):
        return Block(
            RailName.NODE_ATTEMPTS, "the node was handed off lately, which did not cure it"
        )
    if node.report is None or not node.report.is_ok("podresources"):
        return Block(RailName.GPU_PODS_REMAIN, "cannot tell which pods use the node's GPUs")
    claiming = {allocation.pod for allocation in node.report.allocations if allocation.claim}
    users = {held.pod.key for held in pod_gpus(node)}
    offered = node.status.capacity.keys()
    users |= {
        pod.key
        for pod in node.pods
        if not pod.finished and (pod.key in claiming or offered & gpu_requests(pod.spec).keys())
    }
    if users:
        return Block(
            RailName.GPU_PODS_REMAIN, f"GPU pods are still there: {some_of(sorted(users))}"
        )
    if _signal_is_taken(node):
        return Block(RailName.OVERRIDDEN, "someone else has set the hand-off's label or condition")
    overrun = budget_block(node, journal, Action.HAND_OFF, budget.reserve, budget.hand_off_overrun)
    return overrun or retry_block(node, journal, Action.HAND_OFF)


def _signal_is_taken(node: NodeContext) -> bool:
    wanted = node.policy.hand_off
    return bool(wanted.labels.keys() & node.metadata.labels.keys()) or any(
        condition.type == wanted.condition for condition in node.status.conditions
    )


def should_take_back(node: NodeContext, record: HandOffRecord, findings: list[Finding]) -> bool:
    """A signal that outlives the reboot that it asked for asks for another."""
    if record.boot_id != node.status.node_info.boot_id or not node.spec.unschedulable:
        return True
    return node.report is not None and is_conclusive(node) and not any(map(is_fault, findings))
