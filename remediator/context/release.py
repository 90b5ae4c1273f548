"""Whether a node that we cordoned is fit to go back into service."""

from datetime import timedelta
from itertools import combinations

from exporter.report.device_ids import NVIDIA, device_vendor
from exporter.report.schema import ABSENT, OK, Report
from remediator.context import advice
from remediator.context.expected_gpus import expected_gpus
from remediator.context.health import all_gpus_work, can_tell, unfit
from remediator.context.node import NodeCase
from remediator.model.cordon import ANNOTATION, UNREADABLE, Mark
from remediator.model.finding import Code, Finding
from remediator.model.history import PastIncident
from remediator.model.incidents import REPEAT_WITHIN, is_fault
from remediator.model.orders import release_ordered
from remediator.model.rail import Block, Rail
from remediator.model.remedies import FAULTS, cordon_reasons
from remediator.model.resources import amount
from remediator.model.text import duration


def release_block(
    case: NodeCase, mark: Mark, findings: list[Finding], *, plugin_will_be_fresh: bool = False
) -> Block | None:
    report = case.report
    if report is None:
        return Block(Rail.UNVERIFIED, "the node has no fresh report")
    present = {gpu.vendor for gpu in report.gpus}
    vendors = {NVIDIA} if NVIDIA in present else present
    if why := next(filter(None, (unfit(g) for g in report.gpus if g.vendor in vendors)), None):
        return Block(Rail.GPU_NOT_HEALTHY, why)
    if suspected := next(filter(is_fault, findings), None):
        return Block(Rail.UNVERIFIED, f"{suspected.code} is suspected")
    ordered, faults = release_ordered(case.node), _faults_under(case, mark)
    if not ordered and (why := _needs_a_person(case, report, mark)):
        return Block(Rail.NEEDS_RELEASE, f"{why}: {advice.remediator('release', case.node)}")
    if block := None if plugin_will_be_fresh else _not_on_offer(case):
        return block
    if ordered or not faults:
        return None
    if why := _doubt(case, report, mark, faults):
        return Block(Rail.UNVERIFIED, why)
    wait, well_since = case.policy.timing.settle_seconds, case.fleet.past.well_since(case.node.name)
    if case.seconds_since(well_since or case.now) < wait:
        return Block(Rail.SETTLING, f"the fault must stay away for {duration(wait)}")
    return None


def can_wait(case: NodeCase, findings: list[Finding]) -> bool:
    """Whether all that calls for a cordon is a GPU that still works, as with a pending remap."""
    reasons = cordon_reasons(findings)
    only_cards = bool(reasons) and all(each.code is Code.GPU_FAULT for each in reasons)
    return only_cards and case.report is not None and all_gpus_work(case.report)


def may_give_way(case: NodeCase, mark: Mark, findings: list[Finding]) -> bool:
    """Whether the node could go back into service as it is, to free its place in the budget."""
    report = case.report
    if report is None or not can_wait(case, findings) or case.hand_off:
        return False
    if any(is_fault(finding) and not finding.confirmed for finding in findings):
        return False
    faults = _faults_under(case, mark)
    doubt = _needs_a_person(case, report, mark) or _doubt(case, report, mark, faults)
    return faults <= {Code.GPU_FAULT} and not doubt and not _not_on_offer(case)


def _not_on_offer(case: NodeCase) -> Block | None:
    """The scheduler goes by the Node, which follows the kubelet some seconds later."""
    if not case.devices.ids_match:
        return Block(Rail.UNVERIFIED, "the kubelet does not offer the GPUs that the driver has")
    stack, allocatable = case.stack, case.node.status.allocatable
    shown: dict[str, int] = {}
    for each in case.devices.offered:
        if vendor := device_vendor(each.resource, each.id):
            shown[vendor] = shown.get(vendor, 0) + amount(allocatable.get(each.resource, 0))
    for vendor in (vendor for vendor, devices in shown.items() if not devices):
        starting = stack.coming_up or stack.plugin_is_young(vendor)
        rail = Rail.VERIFYING if starting else Rail.UNVERIFIED
        return Block(rail, "the Node shows none of its GPUs as allocatable")
    return None


def _faults_under(case: NodeCase, mark: Mark) -> set[str]:
    """Those that the node had under this cordon, but for a loss that a person has accepted."""
    codes = {mark.finding, *(each.code for each in case.fleet.past.during(case.node.name, mark))}
    if expected_gpus(case) < mark.expected_gpus:
        codes.discard(Code.GPU_MISSING)
    return codes.intersection(FAULTS)


def _needs_a_person(case: NodeCase, report: Report, mark: Mark) -> str | None:
    if mark.drained:
        return "someone has drained the node, and may be at work on it"
    if mark.finding == UNREADABLE:
        return f"the annotation {ANNOTATION} cannot be read"
    if mark.finding not in (*FAULTS, Code.PLUGIN_STALE_INVENTORY):
        return f"this version does not know when {mark.finding} is over"
    if mark.finding == Code.POD_REJECTED_AT_ADMISSION and not _restarted_since(case, report, mark):
        # A cordoned node is sent no pods, so that it rejects none proves nothing.
        return "neither the node nor its kubelet has restarted since it rejected every GPU pod"
    past = case.fleet.past
    lately = past.during(case.node.name, mark)
    for uuid in filter(None, (gpu.uuid for gpu in report.gpus)):
        for first, second in combinations(past.faults_of(uuid), 2):
            if second in lately and _is_repeat(first, second):
                return f"{uuid} has failed twice within {REPEAT_WITHIN.days} days"
    return None


def _is_repeat(first: PastIncident, second: PastIncident) -> bool:
    """A fault that ends in the card's loss is one failure. A card's old node may miss it still."""
    ended = first.closed_at
    if first.node != second.node:
        ended = min(ended or first.opened_at, second.opened_at)
    elif ended is None or ended >= second.opened_at:
        return False
    return second.opened_at - ended <= REPEAT_WITHIN


def _restarted_since(case: NodeCase, report: Report, mark: Mark) -> bool:
    kubelet = report.host.kubelet_started_at if report.host else None
    return _rebooted(case, mark) or bool(kubelet and mark.since and kubelet > mark.since)


def _rebooted(case: NodeCase, mark: Mark) -> bool:
    return mark.boot_id not in (None, case.node.status.node_info.boot_id)


def _doubt(case: NodeCase, report: Report, mark: Mark, faults: set[str]) -> str | None:
    """A fault that can no longer be seen has not gone."""
    if not can_tell(case):
        return "the exporter cannot tell how every GPU is"
    blind = any(s.name == "kmsg" and s.state not in (OK, ABSENT) for s in report.sources)
    if blind and Code.GPU_FAULT in faults and not _rebooted(case, mark):
        return "the exporter cannot read the kernel log, which may still show the fault"
    return None


def is_release_overdue(case: NodeCase, mark: Mark) -> bool:
    """A pause, another controller's work or a failing write keeps a well node cordoned too."""
    past, name, timing = case.fleet.past, case.node.name, case.policy.timing
    moments = [mark.since, *(each.closed_at or case.now for each in past.during(name, mark))]
    if _faults_under(case, mark) and (well_since := past.well_since(name)):
        moments.append(well_since + timedelta(seconds=timing.settle_seconds))
    due = max(filter(None, moments), default=None)
    return due is None or case.seconds_since(due) >= timing.verify_seconds
