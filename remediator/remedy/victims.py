"""Which pods should leave a node, and for which finding."""

from collections.abc import Iterator
from typing import NamedTuple

from remediator.context.health import fault_id, gpu_holdings, stranded
from remediator.context.node import NodeCase
from remediator.context.rejected_pods import rejected_for_a_fault
from remediator.model.cordon import our_cordon
from remediator.model.finding import Code, Finding, Severity
from remediator.model.objects import Pod
from remediator.model.orders import opts_out
from remediator.model.remedies import CARD_FAULTS, has_remedy
from remediator.model.resources import gpu_requests
from remediator.remedy.permission import Motive, motive_of, terms_for

_CLEARED_OWNERS = ("ReplicaSet", "StatefulSet", "Job", "DaemonSet", "ReplicationController")


class Victim(NamedTuple):
    pod: Pod
    motive: Motive
    drained: bool = False  # its own GPU still works


def live_victims(case: NodeCase, findings: list[Finding]) -> list[Victim]:
    """Pods on a GPU that is gone or unusable now, and all GPU pods where policy asks to drain."""
    first_claim: dict[str, Victim] = {}
    for victim in _candidates(case, findings):
        first_claim.setdefault(victim.pod.key, victim)
    return list(first_claim.values())


def _candidates(case: NodeCase, findings: list[Finding]) -> Iterator[Victim]:
    remedied = {finding.id: finding for finding in findings if has_remedy(finding)}
    for finding in remedied.values():
        if finding.code is Code.POD_PINNED_TO_VANISHED_GPU:
            yield Victim(case.view.pods[finding.pods[0]], motive_of(finding, findings))
    for gpu in case.report.gpus if case.report else ():
        for held in stranded(case, gpu):
            if held.proven and (fault := remedied.get(fault_id(case, gpu))):
                yield Victim(held.pod, motive_of(fault, findings))
    if not any(rule.drain for rule in case.policy.rules):
        return
    for finding in remedied.values():
        for held in gpu_holdings(case) if finding.code in CARD_FAULTS else ():
            motive = motive_of(finding, findings)
            if held.proven and terms_for(case, motive, held.pod).drain:
                yield Victim(held.pod, motive, drained=True)


def rejected_victims(case: NodeCase, findings: list[Finding]) -> list[Victim]:
    """Rejected pods whose controller has moved on: a storm's, and by option a reboot's."""
    code = Code.POD_REJECTED_AT_ADMISSION
    found = [finding for finding in findings if finding.code is code and finding.confirmed]
    storm = next((motive_of(f, findings) for f in found if has_remedy(f)), None)
    storm = storm or _fenced_storm(case)
    if storm is None and case.policy.clear_reboot_leftovers:
        # A finding names only its first pods, and the next ones as those go.
        return [
            Victim(case.view.pods[key], motive_of(finding, findings))
            for finding in found
            if finding.severity is Severity.INFO
            for key in finding.pods
            if _is_clearable(case.view.pods[key])
        ]
    pods = filter(_is_clearable, rejected_for_a_fault(case)) if storm else ()
    return [Victim(pod, storm) for pod in pods if storm]


def _fenced_storm(case: NodeCase) -> Motive | None:
    """Its finding fades under our cordon, long before thousands of pods are cleared."""
    code, mark = Code.POD_REJECTED_AT_ADMISSION, our_cordon(case.node)
    if mark is None:
        return None
    if mark.finding == code and mark.finding_id:
        return Motive(code, mark.finding_id)
    storms = [each for each in case.fleet.past.during(case.node.name, mark) if each.code == code]
    return Motive(code, storms[-1].finding_id) if storms else None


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
