"""The action for a line of the kernel log: by the Xid table, unless the config says otherwise."""

from collections.abc import Mapping

from exporter.health.records import LoggedError
from exporter.health.recovery import recovery
from exporter.health.xid_sequences import has_recurred
from exporter.report.actions import Recovery
from exporter.report.xids import OFF_THE_BUS, XIDS, Xid
from exporter.sources.nvidia_events import FELL_OFF, INIT_FAILED, SXID, XID, Event

MEMORY_XIDS = frozenset({48, 95, 140})
_UNLISTED = Xid(Recovery.UNKNOWN, "an Xid that the exporter does not know")
_WITHOUT_XID = {
    FELL_OFF: XIDS[OFF_THE_BUS],
    INIT_FAILED: Xid(Recovery.REBOOT, "the driver could not initialise the GPU"),
}


class XidTable:
    def __init__(self, xids: Mapping[int, str], sxids: Mapping[int, str]) -> None:
        self._overrides = {XID: xids, SXID: sxids}

    def look_up(self, event: Event) -> Xid:
        entry = _default(event)
        if chosen := self._overrides.get(event.kind, {}).get(event.number):
            return Xid(Recovery(chosen), entry.meaning, entry.contained)
        return entry

    def assess(self, error: LoggedError) -> Xid:
        """Like `look_up`, in the light of the lines that followed."""
        entry = self.look_up(error.event)
        if entry.if_remapped and error.remap:
            return entry._replace(action=entry.if_remapped)
        if entry.if_recurring and has_recurred(error):
            return entry._replace(action=entry.if_recurring, meaning=f"{entry.meaning} repeatedly")
        return entry

    def is_loss(self, event: Event) -> bool:
        off_the_bus = event.kind == FELL_OFF or (event.kind, event.number) == (XID, OFF_THE_BUS)
        return off_the_bus and self.look_up(event).action.is_fault


def _default(event: Event) -> Xid:
    if event.kind == SXID:
        if event.fatal:
            return Xid(Recovery.DRAIN, f"fatal error of the NVSwitch at {event.address}")
        return Xid(Recovery.NONE, f"error of the NVSwitch at {event.address}")
    if event.recovery:
        return Xid(*recovery(event.recovery[1]))
    entry = _WITHOUT_XID.get(event.kind) or XIDS.get(event.number, _UNLISTED)
    if event.fatal and entry.if_fatal:
        return Xid(entry.if_fatal, f"fatal {entry.meaning}")
    return entry
