"""The machine against its own past: GPUs that were swapped, lost or partitioned anew."""

from collections.abc import Iterator

from exporter.report.device_ids import source_doubt
from exporter.report.schema import LOST, Reason, Report
from remediator.diagnose import advice
from remediator.diagnose.case import NodeCase
from remediator.model.cordon import our_cordon
from remediator.model.finding import Code, Confidence, Finding, Severity
from remediator.model.history import Change, ChangeKind
from remediator.model.orders import accepted_at, accepted_gpus
from remediator.model.text import count, excerpt, moment, some_of

# How long a change that no longer troubles any pod or plugin stays in the findings.
_NEWS_SECONDS = 3600
_XID_NAMES = {"xid": "Xid", "sxid": "SXid"}
_CHANGE_CODES = {
    ChangeKind.REPLACED: Code.GPU_UUID_DRIFT,
    ChangeKind.MOVED: Code.GPU_UUID_DRIFT,
    ChangeKind.MIG_RECREATED: Code.MIG_LAYOUT_CHANGED,
}


def changed_identities(case: NodeCase) -> Iterator[Finding]:
    if case.history is None or case.report is None:
        return
    for change in case.history.latest_changes:
        code = _CHANGE_CODES.get(change.kind)
        if code is None or not set(change.old) - set(change.new):
            continue
        in_use = {device.id for device in case.devices.dead_offers}
        in_use |= {held.device.id for held in case.devices.dead_holdings}
        troubling = bool(in_use.intersection(change.old))
        if troubling or case.seconds_since(change.at) < _NEWS_SECONDS:
            yield _changed(case, code, change, troubling)


def _changed(case: NodeCase, code: Code, change: Change, troubling: bool) -> Finding:
    drift = code is Code.GPU_UUID_DRIFT
    return Finding(
        id=case.id_for(code, change.slot, *change.old, *change.new),
        code=code,
        severity=Severity.WARNING if troubling else Severity.INFO,
        confidence=Confidence.CONFIRMED,
        node=case.node.name,
        devices=change.old + change.new,
        summary=(
            f"Slot {change.slot} holds another GPU than before."
            if drift
            else f"The MIG instances of the GPU in slot {change.slot} were recreated."
        ),
        evidence=(
            f"before: {some_of(change.old)}",
            f"since {moment(change.at)}: {some_of(change.new) or 'none'}",
        ),
        fix=(
            "The old id is still in use: repair the findings that this one causes."
            if troubling
            else "Nothing to do: no pod or plugin uses the old id."
        ),
    )


def expected_gpus(case: NodeCase) -> int:
    """The most GPUs that the machine is known to have had, less those removed on purpose."""
    mark = our_cordon(case.node)
    expected = mark.expected_gpus if mark else 0
    if case.history:
        present = sum(not placement.is_partition for placement in case.history.placements)
        expected = max(expected, present + len(case.history.missing))
    accepted = accepted_gpus(case.node)
    if accepted is None or _has_outgrown(case, accepted):
        return expected
    return min(expected, accepted)


def _has_outgrown(case: NodeCase, accepted: int) -> bool:
    """A card put in after the acceptance raises the count, and a later loss is a new one."""
    at, mark, history = accepted_at(case.node), our_cordon(case.node), case.history
    if at is None:
        return False
    if mark and mark.since and mark.since > at and mark.expected_gpus > accepted:
        return True
    known = (*history.placements, *history.missing) if history else ()
    cards = [placement for placement in known if not placement.is_partition]
    return any(card.since > at for card in cards) and any(
        card.until and card.until > at for card in cards
    )


def missing_gpus(case: NodeCase) -> Iterator[Finding]:
    report = case.report
    if report is None:
        return
    lost = [gpu for gpu in report.gpus if gpu.reasons and gpu.lost]
    short = _shortfall(case, report)
    if not lost and not short:
        return
    evidence = []
    for gpu in lost:
        evidence.append(f"the driver has lost {gpu.uuid or 'the GPU'} in slot {gpu.pci_address}")
        evidence += [describe_reason(each) for each in gpu.reasons[:8] if each.code != LOST]
    devices = [gpu.uuid or gpu.pci_address for gpu in lost]
    if short:
        evidence.append(
            f"the bus and the driver show {count(len(report.gpus), 'GPU')};"
            f" this machine had {len(report.gpus) + short}"
        )
        for gone in case.history.missing if case.history else ():
            devices.append(gone.uuid or gone.slot)
            since = f" at {moment(gone.until)}" if gone.until else ""
            evidence.append(f"{gone.uuid or 'a GPU'} left slot {gone.slot}{since}")
    accept = f"{advice.remediator('release', case.node)} --accept-gpus"
    yield Finding(
        id=case.id_for(Code.GPU_MISSING),
        code=Code.GPU_MISSING,
        severity=Severity.CRITICAL,
        confidence=Confidence.CONFIRMED,
        node=case.node.name,
        devices=tuple(devices),
        summary=f"The node has lost {count(len(lost) + short, 'GPU')}.",
        evidence=tuple(evidence),
        fix="Power-cycle the machine, and have the card serviced if it stays away."
        + ("" if lost else f" If it was removed on purpose: {accept}"),
    )


def describe_reason(reason: Reason) -> str:
    """With an Xid written as the kernel log and NVIDIA's docs write it."""
    kind, _, number = reason.code.partition("-")
    name = f"{_XID_NAMES[kind]} {number} ({reason.code})" if kind in _XID_NAMES else reason.code
    since = f", since {moment(reason.since)}" if reason.since else ""
    return excerpt(": ".join(filter(None, (name, reason.message)))) + since


def _shortfall(case: NodeCase, report: Report) -> int:
    """History counts a GPU as gone only on full evidence; our cordon remembers that it did."""
    mark = our_cordon(case.node)
    on_record = bool(case.history and case.history.missing) or bool(mark and mark.expected_gpus)
    if not on_record or source_doubt(report, "pci"):
        return 0
    return max(0, expected_gpus(case) - len(report.gpus))
