"""Which faults stand: how they begin, are confirmed, and end."""

from exporter.config import Config
from exporter.health import fabric, symptoms, xid_sequences
from exporter.health.records import (
    Clearance,
    Condition,
    DeviceLog,
    ErrorCount,
    HealthState,
    LoggedError,
    Slot,
)
from exporter.health.recovery import recovery
from exporter.health.symptoms import READINGS_TO_END, RECOVERY_ACTION, RESET_REQUIRED
from exporter.health.xids import MEMORY_XIDS, XidTable
from exporter.report.actions import Recovery
from exporter.report.schema import FAILED, LOST
from exporter.report.xids import RECOVERY_XID, ROW_REMAPPED
from exporter.sources.card import Card
from exporter.sources.nvidia_events import (
    FELL_OFF,
    INIT_FAILED,
    NAMED,
    SXID,
    XID,
    Event,
)

_MAX_SLOTS = 256
_MAX_COUNTS = 128
_MAX_ERRORS = 8  # of faults, and again of all else
_REMAP_FAILED_XID = 64


class FaultTracker:
    def __init__(self, state: HealthState, config: Config) -> None:
        self.state = state
        self.table = XidTable(config.xids, config.sxids)
        self._config = config

    def begin_boot(self, boot_id: str | None) -> None:
        """Kept is only what a boot itself tests: a link's width, and joining the fabric."""
        kept = {
            address: Slot(
                uuid=slot.uuid, widest_link=slot.widest_link, failed_to_join=slot.failed_to_join
            )
            for address, slot in self.state.slots.items()
            if slot.uuid and (slot.widest_link or slot.failed_to_join)
        }
        self.state = HealthState(boot_id=boot_id, slots=kept)

    def slot(self, address: str) -> Slot:
        return self.state.slots.setdefault(address, Slot())

    def note(self, event: Event, sequence: int, uptime: float, when: float) -> bool:
        """Take in a line of the kernel log. True if a verdict may change with it."""
        state = self.state
        known = event.address in state.slots or event.address in state.switches
        full = len(state.slots) + len(state.switches) >= _MAX_SLOTS
        if sequence <= state.sequence or (full and not known):
            return False
        state.sequence = sequence
        if event.kind == SXID:
            switch = state.switches.setdefault(event.address, DeviceLog())
            return self._record(switch, event, sequence, uptime, when)
        slot = self._slot_of(event.address, event.uuid)
        slot.sequence = sequence
        if event.kind == NAMED:
            slot.init_sequence = sequence
            return False
        if event.recovery:
            before, after = event.recovery
            if 0 in event.recovery:
                self._end_request(slot, sequence)
            _drop_recovery_xids(slot, sequence)
            if after == 0:
                _count(slot, event, when)
                if recovery(before)[0].ends_with_reset:
                    self._was_reset(slot, sequence)
                return True
        if event.number == ROW_REMAPPED:
            xid_sequences.note_remap(slot, uptime)
        return self._record(slot, event, sequence, uptime, when)

    def expire_remaps(self, now: float) -> bool:
        """Call it after reading the log. True if a verdict changes with it."""
        overdue = [xid_sequences.expire_remaps(slot, now) for slot in self.state.slots.values()]
        return any(overdue)

    def _record(
        self, log: DeviceLog, event: Event, sequence: int, uptime: float, when: float
    ) -> bool:
        _count(log, event, when)
        # A failed initialisation is often followed by one that works.
        confirmed = self.state.caught_up and event.kind != INIT_FAILED
        key = f"{event.kind} {event.number} {event.fatal} {event.instance} {event.port}"
        earlier = log.errors.pop(key, None)
        seen = log.errors[key] = earlier or LoggedError(event, when, when, sequence, confirmed)
        news = earlier is None or (confirmed and not seen.confirmed)
        before = self.table.assess(seen).action
        # An error that has gone without its remap stays urgent, unless it was only suspected.
        if self.table.look_up(event).if_remapped and (news or seen.remap):
            xid_sequences.await_remap(log, seen, uptime, when)
        xid_sequences.extend_run(seen, when)
        seen.sequence, seen.confirmed, seen.init_sequence = (
            sequence,
            seen.confirmed or confirmed,
            log.init_sequence,
        )
        action = self.table.assess(seen).action
        alike = [k for k, s in log.errors.items() if self._rank(s) == self._rank(seen)]
        if len(alike) > _MAX_ERRORS:
            # Of faults the first is the likeliest cause; of the rest the latest matter.
            del log.errors[alike[-2] if action.is_fault else alike[0]]
        return (news or action is not before) and action not in (Recovery.NONE, Recovery.UNKNOWN)

    def _rank(self, error: LoggedError) -> tuple[Recovery, bool]:
        return self.table.assess(error).action, error.confirmed

    def _slot_of(self, address: str, uuid: str | None) -> Slot:
        """Another card in the slot inherits nothing."""
        slot = self.slot(address)
        if uuid and slot.uuid and uuid != slot.uuid:
            slot = self.state.slots[address] = Slot(cleared_at=slot.cleared_at)
        slot.uuid = uuid or slot.uuid
        return slot

    def note_driver_unloaded(self) -> None:
        for slot in self.state.slots.values():
            fabric.restart_join_timer(slot)

    def examine(self, card: Card, sequence: int, now: float, *, plugin_runs: bool) -> None:
        """Take in a reading, which began when the log had come as far as `sequence`."""
        gpu, slot = card.gpu, self.slot(card.gpu.pci_address)
        if gpu.kernel_driver == "vfio-pci":
            self.state.slots[gpu.pci_address] = Slot(cleared_at=slot.cleared_at)
            return
        if not card.asked or (slot.sequence > sequence and slot.uuid not in (None, gpu.uuid)):
            return
        slot = self._slot_of(gpu.pci_address, gpu.uuid)
        slot.switch_ports = card.switch_ports or slot.switch_ports
        if card.values.get("recovery_action") == 0:
            self._end_request(slot, sequence)
            _drop_recovery_xids(slot, sequence)
        found = symptoms.of_errors(card.errors, answered=card.answered)
        found |= symptoms.of_values(card.values, slot, now, mig_enabled=bool(gpu.mig_enabled))
        reset_meanwhile = sequence < slot.reset_sequence <= self.state.sequence
        for code, symptom in found.items():
            # The reading may be from before the reset, and would make one fault into two.
            if not (reset_meanwhile and symptom and symptom.action.ends_with_reset):
                self._update(slot, code, symptom, sequence, now)
        # Last, because the readings above may have shown a reset.
        joining = fabric.symptoms(card, slot, self._config, now, plugin_runs=plugin_runs)
        for code, symptom in joining.items():
            self._update(slot, code, symptom, sequence, now)
        for key, error in list(slot.errors.items()):
            if error.sequence <= sequence and not self._is_still_active(error, slot, card):
                del slot.errors[key]

    def _update(
        self, slot: Slot, code: str, symptom: symptoms.Symptom | None, sequence: int, now: float
    ) -> None:
        active = slot.conditions.get(code)
        streak = slot.streaks.pop(code, 0) + 1
        if symptom and (active or streak >= symptom.readings_to_begin):
            since = active.since if active else now
            slot.conditions[code] = Condition(symptom.action, symptom.message, since, sequence)
        elif active and streak >= READINGS_TO_END.get(code, 1):
            del slot.conditions[code]
            if active.action.ends_with_reset:
                # Only as far as we saw it stand: a later line may be from after the reset.
                self._was_reset(slot, active.sequence)
        elif symptom or active:
            slot.streaks[code] = streak

    def _is_still_active(self, error: LoggedError, slot: Slot, card: Card) -> bool:
        """Weigh a line against a reading that came after it."""
        event = error.event
        if self.table.is_loss(event) or event.kind == INIT_FAILED:
            if card.answered:
                return not (error.unanswered or event.kind in (FELL_OFF, INIT_FAILED))
            if not card.errors & {"NoPermission", "OperatingSystem"}:
                error.confirmed = error.unanswered = True
        elif event.kind == XID:
            error.confirmed = error.confirmed or _confirms(event, slot, card)
        return True

    def _end_request(self, slot: Slot, sequence: int) -> None:
        """The driver asked for nothing at `sequence`. If it had asked for a reset, there was one.

        The reset itself logs nothing.
        """
        for error in list(slot.errors.values()):
            change = error.event.recovery
            if change and error.sequence <= sequence and recovery(change[1])[0].ends_with_reset:
                self._was_reset(slot, error.sequence, error.init_sequence)

    def _was_reset(self, slot: Slot, sequence: int, init_sequence: int | None = None) -> None:
        """Ends the faults logged up to `sequence`, and the later ones of that set-up."""
        slot.reset_sequence = max(slot.reset_sequence, sequence)
        fabric.restart_join_timer(slot)
        slot.errors = {
            key: error
            for key, error in slot.errors.items()
            if (
                error.sequence > sequence
                and (init_sequence is None or error.init_sequence != init_sequence)
            )
            or not self.table.look_up(error.event).action.ends_with_reset
        }

    def clear(self, address: str, clearance: Clearance) -> None:
        """Forget all but the counts. What the driver still reports returns with the next probe."""
        slot = self.slot(address)
        if clearance.boot_id == self.state.boot_id and clearance.at != slot.cleared_at:
            later = {k: s for k, s in slot.errors.items() if s.sequence > clearance.sequence}
            self.state.slots[address] = Slot(
                errors=later,
                counts=slot.counts,
                init_sequence=slot.init_sequence,
                uuid=slot.uuid,
                sequence=slot.sequence,
                reset_sequence=max(slot.reset_sequence, clearance.sequence),
                cleared_at=clearance.at,
                switch_ports=slot.switch_ports,
                failed_to_join=slot.failed_to_join,
                offered=slot.offered,
            )


def _count(log: DeviceLog, event: Event, when: float) -> None:
    key = f"{event.number} {event.fatal} {event.recovery and event.recovery[1]}"
    if event.kind in (XID, SXID) and (key in log.counts or len(log.counts) < _MAX_COUNTS):
        count = log.counts.setdefault(key, ErrorCount(event, 0, when))
        count.total, count.last = count.total + 1, when


def _drop_recovery_xids(slot: Slot, sequence: int) -> None:
    slot.errors = {
        key: error
        for key, error in slot.errors.items()
        if error.event.number != RECOVERY_XID or error.sequence > sequence
    }


def _confirms(event: Event, slot: Slot, card: Card) -> bool:
    demands = (slot.conditions.get(code) for code in (LOST, RECOVERY_ACTION, RESET_REQUIRED))
    if any(demand and demand.action.health == FAILED for demand in demands):
        return True
    if event.number in MEMORY_XIDS:  # a reset would have zeroed this count
        return bool(card.values.get("ecc_errors_total:uncorrected"))
    return event.number == _REMAP_FAILED_XID and "remap-pending" in slot.conditions
