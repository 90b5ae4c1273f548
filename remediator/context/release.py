"""Whether a node that we cordoned is fit to go back into service."""

from datetime import timedelta
from itertools import combinations

from exporter.report.device_ids import NVIDIA, device_vendor
from exporter.report.schema import ABSENT, OK, Report
from remediator.context import advice, requests, validation
from remediator.context.expected_gpus import expected_gpus
from remediator.context.health import all_gpus_work, is_conclusive, why_unfit
from remediator.context.node import NodeContext
from remediator.model.catalog import Code, codes_with
from remediator.model.cordon import ANNOTATION, UNREADABLE, CordonRecord
from remediator.model.finding import Finding
from remediator.model.history import PastIncident
from remediator.model.incident_history import REPEAT_WITHIN, is_fault
from remediator.model.orders import release_ordered
from remediator.model.rail import Block, RailName
from remediator.model.remedies import FAULTS, cordon_reasons
from remediator.model.resources import amount
from remediator.model.run import ANNOTATION as RUN_ANNOTATION
from remediator.model.run import RunStage, is_unreadable
from remediator.model.text import duration, some_of
from remediator.model.traits import Trait


def release_block(
    node: NodeContext,
    record: CordonRecord,
    findings: list[Finding],
    *,
    plugin_will_be_fresh: bool = False,
) -> Block | None:
    report, run = node.report, node.run
    if run and run.request:
        state = requests.progress(node, run, run.request, findings)
        ending = Block(RailName.REPAIRING, f"the {run.stage} has only just ended")
        return state if isinstance(state, Block) else ending
    if report is None:
        return Block(RailName.UNVERIFIED, "the node has no recent exporter report")
    present = {gpu.vendor for gpu in report.gpus}
    vendors = {NVIDIA} if NVIDIA in present else present
    if why := next(filter(None, (why_unfit(g) for g in report.gpus if g.vendor in vendors)), None):
        return Block(RailName.GPU_NOT_HEALTHY, why)
    if suspected := next(filter(is_fault, findings), None):
        return Block(RailName.UNVERIFIED, f"{suspected.code} is suspected")
    ordered, faults = release_ordered(node.object), _faults_under(node, record)
    asked = any(finding.code is Code.REPAIR_REQUESTED for finding in findings)
    if not (ordered or asked) and (why := _needs_a_person(node, report, record)):
        return Block(
            RailName.NEEDS_RELEASE,
            f"{why}. To release the node: {advice.remediator('release', node.object)}",
        )
    if block := _test_failed(node):
        return block
    if block := None if plugin_will_be_fresh else _not_on_offer(node):
        return _coming_back(node) or block
    waived = ordered and not (asked or (node.current_run and node.current_run.has_failed))
    lost_a_gpu = _loss_is_accepted(node, record)
    to_test = asked or _has_been_worked_on(node) or (lost_a_gpu and validation.next_test(node))
    if waived or not (faults or to_test):
        return None
    return _unproven(node, report, record, faults)


def _has_been_worked_on(node: NodeContext) -> bool:
    """A cancelled test leaves nothing to prove, but a reset with no result may have begun."""
    run = node.current_run
    if run is None:
        return False
    was_tested = run.tested_at and run.order is None
    return run.stage is RunStage.RESET or any((run.tried, run.has_failed, run.unwell, was_tested))


def _coming_back(node: NodeContext) -> Block | None:
    run = node.current_run
    if run is None or run.stage not in (RunStage.RESET, RunStage.REBOOT):
        return None
    if node.seconds_since(run.since) >= node.policy.timing.reset_seconds:
        return None
    return Block(RailName.REPAIRING, f"waiting for the GPUs to be offered after the {run.stage}")


def _test_failed(node: NodeContext) -> Block | None:
    run, unwell = validation.standing_results(node), validation.unwell_gpus(node)
    if run is None or not (unwell or run.no_verdicts >= validation.MOST_NO_VERDICTS):
        return None
    what = f"{some_of(unwell)} did not prove well" if unwell else "the test gave no verdict"
    again, release = (advice.remediator(each, node.object) for each in ("validate", "release"))
    return Block(
        RailName.TEST_FAILED,
        f"{what} ({run.describe()}). To test again: {again}. To release it: {release} --force",
    )


def _unproven(
    node: NodeContext, report: Report, record: CordonRecord, faults: set[str]
) -> Block | None:
    """Tests prove that a fault is over. Where there are none, only time does."""
    if why := _doubt(node, report, record, faults):
        return Block(RailName.UNVERIFIED, why)
    if test := validation.next_test(node):
        return Block(RailName.UNTESTED, f"the GPUs have yet to pass the test {test}")
    if not faults or validation.has_passed(node):
        return None
    wait, well_since = node.policy.timing.settle_seconds, node.fleet.incidents.well_since(node.name)
    if node.seconds_since(well_since or node.now) < wait:
        return Block(RailName.SETTLING, f"the fault must be gone for {duration(wait)}")
    return None


def is_well(node: NodeContext, findings: list[Finding]) -> bool:
    """Whether a fresh and complete report shows no fault, not even a suspected one."""
    return node.report is not None and is_conclusive(node) and not any(map(is_fault, findings))


def can_wait(node: NodeContext, findings: list[Finding]) -> bool:
    """Whether all that calls for a cordon is a GPU that still works, as with a pending remap."""
    reasons = cordon_reasons(findings)
    faults = (each for each in reasons if each.code is not Code.REPAIR_REQUESTED)
    only_cards = bool(reasons) and all(each.code is Code.GPU_FAULT for each in faults)
    return only_cards and node.report is not None and all_gpus_work(node.report)


def may_make_room(node: NodeContext, record: CordonRecord, findings: list[Finding]) -> bool:
    """Whether the node could go back into service as it is, to free its place in the budget."""
    # With only a request left, the fault is over, but may have been one that could not wait.
    if _faults_under(node, record) and not any(map(is_fault, findings)):
        return False
    return can_wait(node, findings) and may_serve_around(node, record, findings)


def may_serve_around(node: NodeContext, record: CordonRecord, findings: list[Finding]) -> bool:
    """Whether nothing but known faults of single cards keeps it cordoned, and no repair began."""
    report = node.report
    if report is None or node.hand_off or node.current_run:
        return False
    if any(is_fault(finding) and not finding.confirmed for finding in findings):
        return False
    faults = _faults_under(node, record)
    doubt = _needs_a_person(node, report, record) or _doubt(node, report, record, faults)
    return faults <= {Code.GPU_FAULT} and not doubt and not _not_on_offer(node)


def _not_on_offer(node: NodeContext) -> Block | None:
    """The scheduler goes by the Node, which follows the kubelet some seconds later."""
    if not node.devices.ids_match:
        return Block(RailName.UNVERIFIED, "the kubelet does not offer the GPUs that the driver has")
    stack, allocatable = node.stack, node.status.allocatable
    shown: dict[str, int] = {}
    for each in node.devices.offered:
        if vendor := device_vendor(each.resource, each.id):
            shown[vendor] = shown.get(vendor, 0) + amount(allocatable.get(each.resource, 0))
    for vendor in (vendor for vendor, devices in shown.items() if not devices):
        starting = stack.is_starting or stack.plugin_is_young(vendor)
        rail = RailName.VERIFYING if starting else RailName.UNVERIFIED
        return Block(rail, "the Node shows none of its GPUs as allocatable")
    return None


def _loss_is_accepted(node: NodeContext, record: CordonRecord) -> bool:
    return expected_gpus(node) < record.expected_gpus


def _faults_under(node: NodeContext, record: CordonRecord) -> set[str]:
    """Those that the node had under this cordon, but for a loss that a person has accepted."""
    incidents = node.fleet.incidents.during(node.name, record)
    codes = {record.finding, *(each.code for each in incidents)}
    lost = {uuid for each in incidents if each.code == Code.GPU_MISSING for uuid in each.devices}
    one_is_back = node.report and any(gpu.uuid in lost for gpu in node.report.gpus)
    if _loss_is_accepted(node, record) and not one_is_back:
        codes.discard(Code.GPU_MISSING)
    return codes.intersection(FAULTS)


def _needs_a_person(node: NodeContext, report: Report, record: CordonRecord) -> str | None:
    if record.drained:
        return "someone has drained the node, and may be working on it"
    if record.finding == UNREADABLE:
        return f"the annotation {ANNOTATION} cannot be read"
    if is_unreadable(node.object):
        return f"the annotation {RUN_ANNOTATION} cannot be read"
    if record.finding not in codes_with(Trait.CORDONS):
        return f"this version of gpu-warden does not know when {record.finding} is over"
    if record.finding == Code.POD_REJECTED_AT_ADMISSION and not _restarted_since(
        node, report, record
    ):
        # A cordoned node is sent no pods, so that it rejects none proves nothing.
        return "neither the node nor its kubelet has restarted since it rejected every GPU pod"
    if (run := node.current_run) and run.earlier and run.tried:
        return None  # the relapse got a stronger repair, and there are only so many of those
    incidents = node.fleet.incidents
    lately = incidents.during(node.name, record)
    for uuid in filter(None, (gpu.uuid for gpu in report.gpus)):
        for first, second in combinations(incidents.faults_of(uuid), 2):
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


def _restarted_since(node: NodeContext, report: Report, record: CordonRecord) -> bool:
    kubelet = report.host.kubelet_started_at if report.host else None
    return _rebooted(node, record) or bool(kubelet and record.since and kubelet > record.since)


def _rebooted(node: NodeContext, record: CordonRecord) -> bool:
    return record.boot_id not in (None, node.status.node_info.boot_id)


def _doubt(node: NodeContext, report: Report, record: CordonRecord, faults: set[str]) -> str | None:
    """A fault that can no longer be seen has not gone."""
    if not is_conclusive(node):
        return "the exporter cannot tell the health of every GPU"
    blind = any(s.name == "kmsg" and s.state not in (OK, ABSENT) for s in report.sources)
    if blind and Code.GPU_FAULT in faults and not _rebooted(node, record):
        return "the exporter cannot read the kernel log, which may still show the fault"
    return None


def is_release_overdue(node: NodeContext, record: CordonRecord) -> bool:
    """A pause, another controller's work or a failing write keeps a well node cordoned too."""
    incidents, name, timing = node.fleet.incidents, node.name, node.policy.timing
    moments = [
        record.since,
        *(each.closed_at or node.now for each in incidents.during(name, record)),
    ]
    if _faults_under(node, record) and (well_since := incidents.well_since(name)):
        moments.append(well_since + timedelta(seconds=timing.settle_seconds))
    due = max(filter(None, moments), default=None)
    return due is None or node.seconds_since(due) >= timing.verify_seconds
