"""When a node may be handed to a tool that reboots or replaces it."""

from remediator.context.health import pod_gpus
from remediator.context.node import NodeContext
from remediator.model.rail import Block, RailName
from remediator.model.resources import gpu_requests
from remediator.model.step import ActionName, Outcome
from remediator.model.text import some_of
from remediator.remedy.journal import taking_effect
from remediator.remedy.rail import Proposal, RailContext
from remediator.remedy.rails.attempts import within_budget


def tried_already(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    journal = state.journal
    # A hand-off with no answer that is not on the Node, and was not taken back, never arrived.
    handed = any(
        each.outcome is Outcome.DONE for each in journal.on_node(node, ActionName.HAND_OFF)
    )
    record, window = step.outlook.our_cordon, node.policy.timing.attempt_window_seconds
    noted = record and record.taken_back_at and node.seconds_since(record.taken_back_at) < window
    if handed or noted or taking_effect(journal.on_node(node, ActionName.TAKE_BACK)):
        return Block(
            RailName.NODE_ATTEMPTS, "the node was handed off recently, and that did not fix it"
        )
    return None


def gpu_pods_remain(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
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
            RailName.GPU_PODS_REMAIN, f"GPU pods are still on the node: {some_of(sorted(users))}"
        )
    return None


def set_by_another(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    wanted = node.policy.hand_off
    has_condition = any(condition.type == wanted.condition for condition in node.status.conditions)
    if has_condition or wanted.labels.keys() & node.metadata.labels.keys():
        return Block(RailName.OVERRIDDEN, "someone else has set the hand-off's label or condition")
    return None


def budget(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    return within_budget(node, step, state, state.budget.hand_off_overrun)
