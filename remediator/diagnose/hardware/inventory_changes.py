"""GPUs that were swapped, moved or partitioned anew."""

from collections.abc import Iterator

from remediator.context.node import NodeContext
from remediator.diagnose.detector import Detector
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding
from remediator.model.history import Change, ChangeKind
from remediator.model.text import moment, some_of

# How long a change that no longer troubles any pod or plugin stays in the findings.
_RECENT_SECONDS = 3600
_CHANGE_CODES = {
    ChangeKind.REPLACED: Code.GPU_UUID_DRIFT,
    ChangeKind.MOVED: Code.GPU_UUID_DRIFT,
    ChangeKind.MIG_RECREATED: Code.MIG_LAYOUT_CHANGED,
}


def changed_identities(node: NodeContext) -> Iterator[Finding]:
    if node.history is None or node.report is None:
        return
    for change in node.history.latest_changes:
        code = _CHANGE_CODES.get(change.kind)
        if code is None or not set(change.old) - set(change.new):
            continue
        in_use = {device.id for device in node.devices.dead_offers}
        in_use |= {held.device.id for held in node.devices.dead_pod_devices}
        still_used = bool(in_use.intersection(change.old))
        if still_used or node.seconds_since(change.at) < _RECENT_SECONDS:
            yield _changed(node, code, change, still_used)


def _changed(node: NodeContext, code: Code, change: Change, still_used: bool) -> Finding:
    drift = code is Code.GPU_UUID_DRIFT
    return Finding(
        id=node.id_for(code, change.slot, *change.old, *change.new),
        code=code,
        severity=Severity.WARNING if still_used else Severity.INFO,
        confidence=Confidence.CONFIRMED,
        node=node.name,
        devices=change.old + change.new,
        summary=(
            f"Slot {change.slot} now holds a different GPU."
            if drift
            else f"The MIG instances of the GPU in slot {change.slot} were recreated."
        ),
        evidence=(
            f"before: {some_of(change.old)}",
            f"since {moment(change.at)}: {some_of(change.new) or 'none'}",
        ),
        fix=(
            "A pod or the device plugin still uses the old id. Fix the symptoms of this finding."
            if still_used
            else "No action is needed, because no pod or plugin uses the old id."
        ),
    )


DETECTORS = [Detector(changed_identities)]
