"""GPUs that are there and unwell, by the exporter's verdict."""

import shlex
from collections.abc import Iterator

from exporter.report.device_ids import device_vendor, find_gpu
from exporter.report.schema import DEGRADED, FABRIC_NOT_READY, FAILED, HEALTHY, Gpu, Reason, Report
from remediator.diagnose.case import NodeCase
from remediator.diagnose.devices import Holding
from remediator.diagnose.dra import DRA_DRIVER
from remediator.diagnose.hardware import describe_reason, missing_gpus
from remediator.model.finding import Code, Confidence, Finding, Severity
from remediator.model.owners import owner_chain
from remediator.model.past import REPEAT_WITHIN
from remediator.model.text import count, moment
from remediator.model.view import Kind, Lookup

_FIXES = {
    "service": "Have the card replaced or serviced.",
    "reboot": "Reboot the node once its pods have left.",
    # Any program that has the GPU open blocks a reset, and the device plugin always has.
    "reset": "Once the GPU's pods have left, reboot the node, or reset the GPU. To reset it, keep"
    " the node cordoned and stop all that holds the GPU there: the device plugin, feature"
    " discovery, DCGM and its exporter, and nvidia-persistenced. Run `nvidia-smi -r -i {slot}`, and"
    " start them again. If the fault outlives the reset, run `gpu-exporter clear {slot}` in the"
    " node's exporter pod.",
}


def lacks_fabric(gpu: Gpu) -> bool:
    return not gpu.set_aside and any(reason.code == FABRIC_NOT_READY for reason in gpu.reasons)


def fault_reasons(gpu: Gpu) -> list[Reason]:
    """A GPU that has not failed may need service, for its cooling say, and be fit for new work."""
    return [
        reason
        for reason in gpu.reasons
        if reason.needs in _FIXES
        and (reason.needs != "service" or gpu.health == FAILED or reason.suspected)
    ]


def has_fault(gpu: Gpu) -> bool:
    if gpu.lost or gpu.set_aside or gpu.health not in (FAILED, DEGRADED):
        return False
    reasons = fault_reasons(gpu)
    return any(not reason.suspected for reason in reasons) if reasons else gpu.health == FAILED


def all_gpus_work(report: Report) -> bool:
    return all(gpu.health == DEGRADED for gpu in report.gpus if has_fault(gpu))


def unfit(gpu: Gpu) -> str | None:
    """Why the GPU should get no new work, or None."""
    if gpu.set_aside:
        return None
    if gpu.lost or has_fault(gpu) or gpu.health not in (HEALTHY, DEGRADED):
        state = "lost" if gpu.lost else "faulty" if has_fault(gpu) else "of unknown health"
        return f"the GPU in slot {gpu.pci_address} is {state}"
    if gpu.health == DEGRADED and fault_reasons(gpu):
        return f"the GPU in slot {gpu.pci_address} is suspected of a fault"
    return None


def stranded(case: NodeCase, gpu: Gpu) -> list[Holding]:
    """The holdings that a fault leaves unusable now."""
    if gpu.health != FAILED or not has_fault(gpu):
        return []
    reasons = [reason for reason in fault_reasons(gpu) if not reason.suspected]
    scopes = {reason.partition for reason in reasons if not _can_wait(reason)}
    whole_gpu = None in scopes or not reasons
    return [held for held in _holdings_of(case, gpu) if whole_gpu or held.device.id in scopes]


def _can_wait(reason: Reason) -> bool:
    """A pending remap or retirement harms no running work, whether or not the report says so."""
    return bool(reason.can_wait) or "pending" in reason.code


def gpu_holdings(case: NodeCase) -> list[Holding]:
    """Without those of other devices, such as network cards."""
    return [
        held
        for held in case.devices.holdings
        if held.device.resource == DRA_DRIVER or device_vendor(held.device.resource, held.device.id)
    ]


def _holdings_of(case: NodeCase, gpu: Gpu) -> list[Holding]:
    report = case.report
    return [h for h in gpu_holdings(case) if report and find_gpu(report, h.device.id) is gpu]


def fault_id(case: NodeCase, gpu: Gpu) -> str:
    """By the card, not the reason: two faults that alternate are one incident."""
    return case.id_for(Code.GPU_FAULT, gpu.uuid or gpu.pci_address)


def unwell_gpus(case: NodeCase) -> Iterator[Finding]:
    for gpu in case.report.gpus if case.report else ():
        if gpu.lost or gpu.set_aside or gpu.health == HEALTHY:
            continue
        if has_fault(gpu) or fault_reasons(gpu):
            yield _fault(case, gpu)
        elif gpu.health == DEGRADED and not lacks_fabric(gpu):
            yield _degraded(case, gpu)


def _fault(case: NodeCase, gpu: Gpu) -> Finding:
    confirmed, reasons = has_fault(gpu), fault_reasons(gpu)
    need = next((need for need in _FIXES if any(r.needs == need for r in reasons)), "reset")
    waits = gpu.health != FAILED or (bool(reasons) and all(map(_can_wait, reasons)))
    state = f"needs {need if need == 'service' else f'a {need}'}"
    if not confirmed:
        state = "may have a fault: the driver does not confirm it"
    elif waits:
        state += ". Pods that run on it can finish"
    else:
        state = f"is unusable, and {state}"
    return Finding(
        id=fault_id(case, gpu),
        code=Code.GPU_FAULT,
        severity=Severity.CRITICAL if confirmed and not waits else Severity.WARNING,
        confidence=Confidence.CONFIRMED if confirmed else Confidence.SUSPECTED,
        node=case.node.name,
        pods=tuple(sorted({held.pod.key for held in _holdings_of(case, gpu)})),
        devices=(gpu.uuid or gpu.pci_address,),
        summary=f"The GPU in slot {gpu.pci_address} {state}.",
        evidence=_evidence(gpu),
        fix=_FIXES[need].format(slot=shlex.quote(gpu.pci_address))
        + " Do not restart the device plugin instead: it would offer the card again.",
    )


def _degraded(case: NodeCase, gpu: Gpu) -> Finding:
    return Finding(
        id=case.id_for(Code.GPU_DEGRADED, gpu.uuid or gpu.pci_address),
        code=Code.GPU_DEGRADED,
        severity=Severity.WARNING,
        confidence=Confidence.CONFIRMED,
        node=case.node.name,
        pods=tuple(sorted({held.pod.key for held in _holdings_of(case, gpu)})),
        devices=(gpu.uuid or gpu.pci_address,),
        summary=f"The GPU in slot {gpu.pci_address} works, but not as it should.",
        evidence=_evidence(gpu),
        fix="If different jobs meet that Xid, reset the GPU; have it serviced if this lasts."
        if all(reason.code.startswith("xid-") for reason in gpu.reasons) and gpu.reasons
        else "Check the card's cooling, power and seating; have it serviced if this lasts.",
    )


def _evidence(gpu: Gpu) -> tuple[str, ...]:
    rating = f"the exporter rates {gpu.uuid or gpu.pci_address} {gpu.health or 'unknown'}"
    return (rating, *map(describe_reason, gpu.reasons[:8]))


def cards_with_a_record(case: NodeCase) -> Iterator[Finding]:
    for gpu in case.report.gpus if case.report else ():
        record = case.fleet.past.faults_of(gpu.uuid) if gpu.uuid else []
        if not record:
            continue
        # By finding id, not by name: the next machine may have been given the same name.
        here = (fault_id(case, gpu), case.id_for(Code.GPU_MISSING))
        record = [each for each in record if each.finding_id not in here]
        # A card that is taken out goes missing too, which is no fault of its own.
        faults = [each for each in record if each.code == Code.GPU_FAULT]
        repeated = len(faults) > 1 and case.now - faults[-1].opened_at <= REPEAT_WITHIN
        if gpu.uuid and record:
            story = f"had {count(len(faults), 'fault')} in" if faults else "went missing from"
            yield Finding(
                id=case.id_for(Code.GPU_HAS_FAULT_RECORD, gpu.uuid),
                code=Code.GPU_HAS_FAULT_RECORD,
                severity=Severity.WARNING if repeated else Severity.INFO,
                confidence=Confidence.CONFIRMED,
                node=case.node.name,
                devices=(gpu.uuid,),
                summary=f"The GPU in slot {gpu.pci_address} {story} another machine.",
                evidence=tuple(f"{f.code} on {f.node}, {moment(f.opened_at)}" for f in record[-5:]),
                fix="Ask whether it was repaired: remediator history --uuid"
                f" {shlex.quote(gpu.uuid)}",
            )


def eviction_lookups(case: NodeCase) -> Iterator[Lookup]:
    """The owners and disruption budgets of the pods that may have to leave."""
    gpus = case.report.gpus if case.report else ()
    at_risk = list(case.devices.dead_holdings)
    at_risk += [held for gpu in gpus for held in stranded(case, gpu)]
    if any(rule.drain for rule in case.policy.rules) and (
        any(map(has_fault, gpus)) or any(missing_gpus(case))
    ):
        at_risk = gpu_holdings(case)
    if case.node.spec.unschedulable and any(case.view.evicted_from(case.node.name)):
        # A drain leaves the pods that a budget protects.
        yield from (Lookup(Kind.DISRUPTION_BUDGET, pod.metadata.namespace) for pod in case.pods)
    for held in at_risk:
        yield Lookup(Kind.DISRUPTION_BUDGET, held.pod.metadata.namespace)
        yield from (owner.ref for owner in owner_chain(case.view, held.pod) if owner.ref)
