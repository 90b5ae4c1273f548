"""The least disruptive repair that a node's faults need, and that has not failed already."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from exporter.report.schema import Gpu
from remediator.context.gpu_users import (
    gpu_pods,
    hangs_in_termination,
    ordinary_pods,
    pods_using,
    reset_takes_the_node,
)
from remediator.context.health import fault_id, fault_reasons, pod_devices_on, repair_name
from remediator.context.node import NodeContext
from remediator.context.validation import unwell_gpus
from remediator.model.catalog import Code
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.orders import approved, repair_id
from remediator.model.policy import ENABLED
from remediator.model.remedies import needs_repair, strongest_first
from remediator.model.run import Run, RunStage
from remediator.model.traits import MODES, Mode
from remediator.remedy.rail import FindingRef, NextRepair
from remediator.remedy.rails.policy import effective_policy, policy_block, ref_of, repair_mode

RESET, REBOOT, SERVICE = range(3)
_LEVELS = {"reset": RESET, "reboot": REBOOT, "service": SERVICE}


class _Need(NamedTuple):
    finding: FindingRef
    level: int
    gpus: tuple[str, ...]


def next_repair(node: NodeContext, findings: list[Finding]) -> NextRepair | None:
    """One that policy only shows gives way to a stronger one that it allows."""
    if ordered := _ordered(node, findings):
        return ordered
    needs = [n for n in _needs(node, findings) if effective_policy(node, n.finding).mode != "off"]
    if not needs:
        return None
    needs = [need for need in needs if not policy_block(node, need.finding, None)] or needs
    lead = max(needs, key=lambda need: (need.level, _freedom_to_reset(node, need)))
    gpus, strengths = _gpus_of(needs), _strengths(node)
    tried = tried_before(node, lead.finding.code, gpus)
    floor = max([lead.level, *(strengths.get(stage, RESET) + 1 for stage in tried)])
    # A card whose rules allow less is not reset along with its neighbour.
    least = _freedom_to_reset(node, lead)
    to_reset = _gpus_of([need for need in needs if _freedom_to_reset(node, need) >= least])
    repairs = [
        _repair(node, stage, lead.finding, to_reset if stage is RunStage.RESET else gpus)
        for stage, strength in strengths.items()
        if strength >= floor
    ]
    shown = [r._replace(needs_service=lead.level == SERVICE) for r in repairs if r.mode != "off"]
    return next((each for each in shown if each.mode in ENABLED), shown[0] if shown else None)


def _gpus_of(needs: list[_Need]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(uuid for need in needs for uuid in need.gpus))


def _freedom_to_reset(node: NodeContext, need: _Need) -> int:
    return MODES.index(repair_mode(node, need.finding, "reset"))


def _ordered(node: NodeContext, findings: list[Finding]) -> NextRepair | None:
    order = node.order
    finding = next((each for each in findings if each.code is Code.REPAIR_REQUESTED), None)
    if order is None or finding is None or order.stage == "validate":
        return None
    return _repair(node, RunStage(order.stage), ref_of(node, finding, findings), order.gpus)


def _needs(node: NodeContext, findings: list[Finding]) -> Iterator[_Need]:
    gpus = node.report.gpus if node.report else ()
    for finding in filter(needs_repair, strongest_first(findings)):
        if finding.code is Code.GPU_FAULT:
            cards = [gpu for gpu in gpus if fault_id(node, gpu) == finding.id]
            least = RESET if all(map(repair_name, cards)) else REBOOT
        else:
            cards = [gpu for gpu in gpus if gpu.lost and finding.code is Code.GPU_MISSING]
            least = REBOOT
        uuids = tuple(filter(None, map(repair_name, cards)))
        yield _Need(ref_of(node, finding, findings), max([least, *map(_level, cards)]), uuids)
    if (run := node.current_run) and (unwell := unwell_gpus(node)):
        yield _Need(FindingRef(run.finding, run.finding_id), RESET, unwell)


def _level(gpu: Gpu) -> int:
    proven = (reason for reason in fault_reasons(gpu) if not reason.suspected)
    return max((_LEVELS[reason.needs or "reset"] for reason in proven), default=RESET)


def _strengths(node: NodeContext) -> dict[RunStage, int]:
    """With a single signal we cannot know what the other tool does, so it is the last resort."""
    hand_off = node.policy.hand_off
    signal = REBOOT if hand_off.replace.is_set else SERVICE
    return {
        RunStage.RESET: RESET,
        RunStage.REBOOT: REBOOT,
        RunStage.HAND_OFF: signal,
        RunStage.REPLACE: SERVICE,
    }


def _repair(
    node: NodeContext, stage: RunStage, finding: FindingRef, gpus: tuple[str, ...]
) -> NextRepair:
    hand_off, is_built_in = node.policy.hand_off, stage in (RunStage.RESET, RunStage.REBOOT)
    setting = str(stage) if is_built_in else "replace"
    mode: Mode = repair_mode(node, finding, setting)
    if stage is RunStage.HAND_OFF and hand_off.replace.is_set:
        # It asks for a reboot. The default, `notify`, holds only our own: the signal is consent.
        setting, allowed = "reboot", node.policy.repairs.reboot
        mode = repair_mode(node, finding, setting, "auto" if allowed == "notify" else allowed)
    if not (is_built_in or (hand_off.replace if stage is RunStage.REPLACE else hand_off).is_set):
        mode = "off"
    if approved(node.object, repair_id(finding.id, setting)):
        finding = finding._replace(approved=True)
    return NextRepair(stage, finding, mode, gpus, setting)


def tried_before(node: NodeContext, code: str, gpus: tuple[str, ...]) -> tuple[RunStage, ...]:
    """Under this cordon, or for the same cards within their probation."""
    run = node.current_run
    if run is None:
        return _tried_lately(node, last_repair(node.run), code, gpus)
    return run.earlier + run.tried + _tried_lately(node, run.interrupted, code, gpus)


def last_repair(run: Run | None) -> Run | None:
    """The last run for a fault. An order proves none."""
    return run and (replace(run, interrupted=None) if run.fault else run.interrupted)


def _tried_lately(
    node: NodeContext, run: Run | None, code: str, gpus: tuple[str, ...]
) -> tuple[RunStage, ...]:
    failed_at, timing = (node.cordon and node.cordon.since) or node.now, node.policy.timing
    if run is None or (failed_at - run.since).total_seconds() >= timing.probation_seconds:
        return ()
    # A card that has left the bus may have no UUID.
    lost_again = code == run.fault == Code.GPU_MISSING and not (gpus and run.gpus)
    return run.earlier + run.tried if lost_again or set(gpus) & set(run.gpus) else ()


def pods_in_the_way(node: NodeContext, repair: NextRepair) -> list[Pod] | None:
    """None if we cannot tell. The tool that takes a hand-off moves the other pods itself."""
    if repair.stage is RunStage.RESET:
        whole = reset_takes_the_node(node, repair.gpus)
        return gpu_pods(node) if whole else pods_using(node, repair.gpus)
    pods = gpu_pods(node)
    if pods is None or repair.stage is not RunStage.REBOOT:
        return pods
    # A pod that was killed and still does not end hangs in the driver, which a reboot clears.
    by_key = {pod.key: pod for pod in (*pods, *ordinary_pods(node))}
    return [pod for pod in by_key.values() if not hangs_in_termination(node, pod)]


def pods_to_drain(node: NodeContext, repair: NextRepair) -> list[Pod]:
    """A pod that only may be on the card holds up its reset, but is not evicted for it."""
    pods = pods_in_the_way(node, repair) or []
    if repair.stage is not RunStage.RESET or reset_takes_the_node(node, repair.gpus):
        return pods
    known = {
        held.pod.key
        for gpu in (node.report.gpus if node.report else ())
        if repair_name(gpu) in repair.gpus
        for held in pod_devices_on(node, gpu)
    }
    return [pod for pod in pods if pod.key in known]
