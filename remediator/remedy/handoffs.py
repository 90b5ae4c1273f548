"""When a node may be handed to a tool that reboots or replaces it, and when it is taken back."""

from remediator.context.health import can_tell, gpu_holdings
from remediator.context.node import NodeCase
from remediator.model.finding import Finding
from remediator.model.handoff import Signal
from remediator.model.incidents import is_fault
from remediator.model.rail import Block, Rail
from remediator.model.resources import gpu_requests
from remediator.model.step import Action, Outcome
from remediator.model.text import some_of
from remediator.remedy.attempts import budget_block, retry_block
from remediator.remedy.budget import Budget
from remediator.remedy.journal import Journal, taking_effect


def hand_off_block(case: NodeCase, journal: Journal, budget: Budget) -> Block | None:
    # A hand-off with no answer that is not on the Node, and was not taken back, never arrived.
    handed = any(each.outcome is Outcome.DONE for each in journal.on_node(case, Action.HAND_OFF))
    if handed or taking_effect(journal.on_node(case, Action.TAKE_BACK)):
        return Block(Rail.NODE_ATTEMPTS, "the node was handed off lately, which did not cure it")
    if case.report is None or not case.report.is_ok("podresources"):
        return Block(Rail.GPU_PODS_REMAIN, "cannot tell which pods use the node's GPUs")
    claiming = {allocation.pod for allocation in case.report.allocations if allocation.claim}
    users = {held.pod.key for held in gpu_holdings(case)}
    offered = case.node.status.capacity.keys()
    users |= {
        pod.key
        for pod in case.pods
        if not pod.finished and (pod.key in claiming or offered & gpu_requests(pod.spec).keys())
    }
    if users:
        return Block(Rail.GPU_PODS_REMAIN, f"GPU pods are still there: {some_of(sorted(users))}")
    if _signal_is_taken(case):
        return Block(Rail.OVERRIDDEN, "someone else has set the hand-off's label or condition")
    overrun = budget_block(case, journal, Action.HAND_OFF, budget.reserve, budget.hand_off_overrun)
    return overrun or retry_block(case, journal, Action.HAND_OFF)


def _signal_is_taken(case: NodeCase) -> bool:
    wanted, node = case.policy.hand_off, case.node
    return bool(wanted.labels.keys() & node.metadata.labels.keys()) or any(
        condition.type == wanted.condition for condition in node.status.conditions
    )


def should_take_back(case: NodeCase, signal: Signal, findings: list[Finding]) -> bool:
    """A signal that outlives the reboot that it asked for asks for another."""
    node = case.node
    if signal.boot_id != node.status.node_info.boot_id or not node.spec.unschedulable:
        return True
    return case.report is not None and can_tell(case) and not any(map(is_fault, findings))
