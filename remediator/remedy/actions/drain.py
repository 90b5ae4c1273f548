"""Evict the pods that work, but stand in the way of a repair that is otherwise ready."""

from remediator.context.gpu_users import gpu_pods
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.rail import TEMPORARY, Block, RailName
from remediator.remedy.actions.evict_pod import Evict
from remediator.remedy.ladder import pods_to_drain
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import NextRepair
from remediator.remedy.rails import eviction, readiness, repair
from remediator.remedy.rails.policy import policy_block

# A disruption budget gives way as the pods that have left come up elsewhere.
_MAY_PASS = TEMPORARY | {RailName.DISRUPTION_BUDGET}


class Drain(Evict):
    rails = tuple(
        eviction.needs_own_approval if rail is eviction.needs_approval else rail
        for rail in Evict.rails
    )

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, wanted, leaving = plan.node, plan.due_repair(), plan.outlook.leaving
        if wanted is None or readiness.why_not_ready(node, plan.outlook, plan.state):
            return
        in_the_way = pods_to_drain(node, wanted)
        pods = []
        for pod in (pod for pod in in_the_way if pod.key not in leaving):
            if ending := eviction.termination_block(node, pod):
                plan.add_held(wanted.finding, pod, ending)
            else:
                pods.append(pod)
        if not (due := _due(plan, wanted, pods, in_the_way)):
            return
        # One pod that stays holds the repair, and the others would have left for nothing.
        staying = [pod for pod in pods if _stays(_obstacle(plan, wanted, pod))]
        if staying or not any(_stays(leaving.get(pod.key)) for pod in in_the_way):
            for pod in staying or due:
                plan.add(wanted.finding, pod)


def _due(
    plan: PlanBuilder, wanted: NextRepair, pods: list[Pod], in_the_way: list[Pod]
) -> list[Pod]:
    """Pods with no GPU go last, so that they run for as long as the node does."""
    node = plan.node
    with_gpus = {pod.key for pod in gpu_pods(node) or ()}
    if with_gpus.isdisjoint(pod.key for pod in in_the_way):
        return pods
    working = [pod for pod in pods if pod.key in with_gpus]
    has_end = all(repair.drain_terms(node, wanted, pod) for pod in working)
    return [pod for pod in working if has_end and repair.time_is_up(node, wanted, pod)]


def _obstacle(plan: PlanBuilder, wanted: NextRepair, pod: Pod) -> Block | None:
    return policy_block(plan.node, wanted.finding, pod) or plan.check(wanted.finding, pod)


def _stays(block: Block | None) -> bool:
    return block is not None and block.rail not in _MAY_PASS
