"""Foresee the API server's answer to an eviction, so that a dry run shows it too."""

from remediator.model.objects import DisruptionBudget, Pod
from remediator.model.rail import Block, RailName
from remediator.model.scheduling import selects
from remediator.model.view import View


def disruption_block(view: View, pod: Pod) -> Block | None:
    if pod.finished or pod.status.phase == "Pending":
        return None
    budgets = [
        budget
        for budget in view.budgets.get(pod.metadata.namespace, ())
        if budget.spec.selector and selects(budget.spec.selector, pod.metadata.labels)
    ]
    names = " and ".join(budget.metadata.key for budget in budgets)
    if len(budgets) > 1:
        reason = f"no pod can be evicted while two PodDisruptionBudgets cover it ({names})"
        return Block(RailName.DISRUPTION_BUDGET, reason)
    ready = any(c.type == "Ready" and c.status == "True" for c in pod.status.conditions)
    if not budgets or _allows(budgets[0], ready):
        return None
    reason = f"PodDisruptionBudget {names} allows no disruption now"
    if not ready:
        reason += (
            ", although the pod is already dead. `unhealthyPodEvictionPolicy: AlwaysAllow` in the"
            " budget's spec lets such pods be evicted"
        )
    return Block(RailName.DISRUPTION_BUDGET, reason)


def _allows(budget: DisruptionBudget, ready: bool) -> bool:
    status = budget.status
    unready_may_go = (
        budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or status.current_healthy >= status.desired_healthy > 0
    )
    return status.disruptions_allowed > 0 or (not ready and unready_may_go)
