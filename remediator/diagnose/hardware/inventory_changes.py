"""GPUs that were swapped, moved or partitioned anew."""

from collections.abc import Iterator

from remediator.context.node import NodeCase
from remediator.model.finding import Code, Confidence, Finding, Severity
from remediator.model.history import Change, ChangeKind
from remediator.model.text import moment, some_of

# How long a change that no longer troubles any pod or plugin stays in the findings.
_NEWS_SECONDS = 3600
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
