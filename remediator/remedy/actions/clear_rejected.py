"""Remove the failed pods that a node's kubelet rejected, at a bounded rate."""

from itertools import takewhile

from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.node import NodeContext
from remediator.context.rejected_pods import rejected_for_a_fault
from remediator.model.catalog import Code, Severity
from remediator.model.cordon import our_cordon
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.orders import opts_out
from remediator.model.rail import Block, RailName
from remediator.model.resources import gpu_requests
from remediator.model.step import ActionName, Step
from remediator.remedy.action import Write, eviction_of
from remediator.remedy.actions.evict_pod import Evict
from remediator.remedy.journal import Journal
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import FindingRef
from remediator.remedy.rails import attempts

_CODE = Code.POD_REJECTED_AT_ADMISSION
_CLEARED_OWNERS = ("ReplicaSet", "StatefulSet", "Job", "DaemonSet", "ReplicationController")


class ClearRejectedPods(Evict):
    rails = ()

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, journal = plan.node, plan.state.journal
        allowance = _allowance(node, journal)
        for pod, finding in _candidates(plan, findings):
            if not _is_clearable(pod) or plan.is_off(finding, pod):
                continue
            if findings and not plan.outlook.cordoned:
                block = Block(
                    RailName.NOT_FENCED,
                    "the node is not cordoned, so it would reject the replacement pods too",
                )
            elif allowance <= 0:
                block = Block(
                    RailName.CLEAR_RATE,
                    "the remaining pods are removed gradually (limits.rejectedPodsPerMinute)",
                )
            else:
                retry = attempts.retry_wait(node, plan.proposal(finding, pod), plan.state)
                plan.add(finding, pod, unless=retry)
                allowance -= 1
                continue
            plan.add(finding, pod, unless=block)
            return  # there may be thousands

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        return eviction_of(step, finished=True)


def _candidates(plan: PlanBuilder, findings: list[Finding]) -> list[tuple[Pod, FindingRef]]:
    """Those of a node that rejects every GPU pod, and by option those that a reboot left."""
    node = plan.node
    if storm := plan.ref(findings[0]) if findings else _storm_under_our_cordon(node):
        return [(pod, storm) for pod in rejected_for_a_fault(node)]
    # A finding names only its first pods, and the next ones as those go.
    return [
        (node.view.pods[key], plan.ref(finding))
        for finding in (plan.outlook.findings if node.policy.clear_reboot_leftovers else ())
        if finding.code is _CODE and finding.confirmed and finding.severity is Severity.INFO
        for key in finding.pods
    ]


def _storm_under_our_cordon(node: NodeContext) -> FindingRef | None:
    """Its finding fades under our cordon, long before thousands of pods are cleared."""
    record = our_cordon(node.object)
    if record is None:
        return None
    if record.finding == _CODE and record.finding_id:
        return FindingRef(_CODE, record.finding_id)
    storms = [each for each in node.fleet.incidents.during(node.name, record) if each.code == _CODE]
    return FindingRef(_CODE, storms[-1].finding_id) if storms else None


def _allowance(node: NodeContext, journal: Journal) -> int:
    """How many more rejected pods may be cleared from the node in this minute."""
    newest_first = reversed(journal.on_node(node, ActionName.EVICT_POD))
    recent = takewhile(lambda attempt: node.seconds_since(attempt.at) < 60, newest_first)
    cleared = sum(attempt.step.finding == _CODE for attempt in recent)
    return node.policy.limits.rejected_pods_per_minute - cleared


def _is_clearable(pod: Pod) -> bool:
    owner, reason = pod.metadata.controller, pod.status.reason
    return (
        pod.status.phase == "Failed"
        and (reason == "UnexpectedAdmissionError" or reason.startswith("OutOf"))
        and owner is not None
        and owner.kind in _CLEARED_OWNERS
        and owner.api_version in ("v1", "apps/v1", "batch/v1")
        and not (pod.terminating or opts_out(pod))
        and bool(gpu_requests(pod.spec))
    )
