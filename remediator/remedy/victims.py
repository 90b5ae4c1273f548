"""Which pods should leave a node, and for which finding."""

from collections.abc import Iterator
from typing import NamedTuple

from remediator.context.health import fault_id, pod_gpus, unusable_devices
from remediator.context.node import NodeContext
from remediator.context.rejected_pods import rejected_for_a_fault
from remediator.model.catalog import Code, Severity
from remediator.model.cordon import our_cordon
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.orders import opts_out
from remediator.model.remedies import CARD_FAULTS, has_remedy
from remediator.model.resources import gpu_requests
from remediator.remedy.permission import FindingRef, effective_policy, finding_ref

_CLEARED_OWNERS = ("ReplicaSet", "StatefulSet", "Job", "DaemonSet", "ReplicationController")


class EvictionCandidate(NamedTuple):
    pod: Pod
    motive: FindingRef
    drained: bool = False  # its own GPU still works


def live_victims(node: NodeContext, findings: list[Finding]) -> list[EvictionCandidate]:
    """Pods on a GPU that is gone or unusable now, and all GPU pods where policy asks to drain."""
    first_claim: dict[str, EvictionCandidate] = {}
    for victim in _candidates(node, findings):
        first_claim.setdefault(victim.pod.key, victim)
    return list(first_claim.values())


def _candidates(node: NodeContext, findings: list[Finding]) -> Iterator[EvictionCandidate]:
    remedied = {finding.id: finding for finding in findings if has_remedy(finding)}
    for finding in remedied.values():
        if finding.code is Code.POD_PINNED_TO_VANISHED_GPU:
            yield EvictionCandidate(node.view.pods[finding.pods[0]], finding_ref(finding, findings))
    for gpu in node.report.gpus if node.report else ():
        for held in unusable_devices(node, gpu):
            if held.proven and (fault := remedied.get(fault_id(node, gpu))):
                yield EvictionCandidate(held.pod, finding_ref(fault, findings))
    if not any(rule.drain for rule in node.policy.rules):
        return
    for finding in remedied.values():
        for held in pod_gpus(node) if finding.code in CARD_FAULTS else ():
            motive = finding_ref(finding, findings)
            if held.proven and effective_policy(node, motive, held.pod).drain:
                yield EvictionCandidate(held.pod, motive, drained=True)


def rejected_victims(node: NodeContext, findings: list[Finding]) -> list[EvictionCandidate]:
    """Rejected pods whose controller has moved on: a storm's, and by option a reboot's."""
    code = Code.POD_REJECTED_AT_ADMISSION
    found = [finding for finding in findings if finding.code is code and finding.confirmed]
    storm = next((finding_ref(f, findings) for f in found if has_remedy(f)), None)
    storm = storm or _fenced_storm(node)
    if storm is None and node.policy.clear_reboot_leftovers:
        # A finding names only its first pods, and the next ones as those go.
        return [
            EvictionCandidate(node.view.pods[key], finding_ref(finding, findings))
            for finding in found
            if finding.severity is Severity.INFO
            for key in finding.pods
            if _is_clearable(node.view.pods[key])
        ]
    pods = filter(_is_clearable, rejected_for_a_fault(node)) if storm else ()
    return [EvictionCandidate(pod, storm) for pod in pods if storm]


def _fenced_storm(node: NodeContext) -> FindingRef | None:
    """Its finding fades under our cordon, long before thousands of pods are cleared."""
    code, record = Code.POD_REJECTED_AT_ADMISSION, our_cordon(node.object)
    if record is None:
        return None
    if record.finding == code and record.finding_id:
        return FindingRef(code, record.finding_id)
    storms = [each for each in node.fleet.incidents.during(node.name, record) if each.code == code]
    return FindingRef(code, storms[-1].finding_id) if storms else None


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
