"""Which faults stand: how they begin, are confirmed, and end."""

from exporter.config import Config
from exporter.health import fabric, sequels, symptoms
from exporter.health.records import Clearance, Condition, Count, Log, Memory, Sighting, Slot
from exporter.health.recovery import recovery
from exporter.health.symptoms import READINGS_TO_END, RECOVERY_ACTION, RESET_REQUIRED
from exporter.health.xids import MEMORY_XIDS, XidTable
from exporter.report.actions import Action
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
_MAX_SIGHTINGS = 8  # of faults, and again of all else
_REMAP_FAILED_XID = 64


class Ledger:
    def __init__(self, memory: Memory, config: Config) -> None:
        self.memory = memory
        self.table = XidTable(config.xids, config.sxids)
        self._config = config

    def begin_boot(self, boot_id: str | None) -> None:
        """Kept is only what a boot itself tests: a link's width, and joining the fabric."""
        kept = {
            address: Slot(
                uuid=slot.uuid, widest_link=slot.widest_link, failed_to_join=slot.failed_to_join
            )
            for address, slot in self.memory.slots.items()
            if slot.uuid and (slot.widest_link or slot.failed_to_join)
        }
        self.memory = Memory(boot_id=boot_id, slots=kept)

    def slot(self, address: str) -> Slot:
        return self.memory.slots.setdefault(address, Slot())

    def note(self, event: Event, sequence: int, uptime: float, when: float) -> bool:
        """Take in a line of the kernel log. True if a verdict may change with it."""
        memory = self.memory
        known = event.address in memory.slots or event.address in memory.switches
        full = len(memory.slots) + len(memory.switches) >= _MAX_SLOTS
        if sequence <= memory.sequence or (full and not known):
            return False
        memory.sequence = sequence
        if event.kind == SXID:
            switch = memory.switches.setdefault(event.address, Log())
            return self._record(switch, event, sequence, uptime, when)
        slot = self._slot_of(event.address, event.uuid)
        slot.sequence = sequence
        if event.kind == NAMED:
            slot.set_up = sequence
            return False
        if event.recovery:
            before, after = event.recovery
            if 0 in event.recovery:
                self._end_wish(slot, sequence)
            _drop_recovery_xids(slot, sequence)
            if after == 0:
                _count(slot, event, when)
                if recovery(before)[0].ends_with_reset:
                    self._was_reset(slot, sequence)
                return True
        if event.number == ROW_REMAPPED:
            sequels.note_remap(slot, uptime)
        return self._record(slot, event, sequence, uptime, when)

    def give_up_on_remaps(self, now: float) -> bool:
        """Call it after reading the log. True if a verdict changes with it."""
        overdue = [sequels.give_up_on_remaps(slot, now) for slot in self.memory.slots.values()]
        return any(overdue)

    def _record(self, log: Log, event: Event, sequence: int, uptime: float, when: float) -> bool:
        _count(log, event, when)
        # A failed initialisation is often followed by one that works.
        certain = self.memory.on_watch and event.kind != INIT_FAILED
        key = f"{event.kind} {event.number} {event.fatal} {event.instance} {event.port}"
        earlier = log.sightings.pop(key, None)
        seen = log.sightings[key] = earlier or Sighting(event, when, when, sequence, certain)
        news = earlier is None or (certain and not seen.certain)
        before = self.table.weigh(seen).action
        # An error that has gone without its remap stays urgent, unless it was only suspected.
        if self.table.look_up(event).if_remapped and (news or seen.remap):
            sequels.await_remap(log, seen, uptime, when)
        sequels.extend_run(seen, when)
        seen.sequence, seen.certain, seen.set_up = sequence, seen.certain or certain, log.set_up
        action = self.table.weigh(seen).action
        alike = [k for k, s in log.sightings.items() if self._rank(s) == self._rank(seen)]
        if len(alike) > _MAX_SIGHTINGS:
            # Of faults the first is the likeliest cause; of the rest the latest matter.
            del log.sightings[alike[-2] if action.is_fault else alike[0]]
        return (news or action is not before) and action not in (Action.NONE, Action.UNKNOWN)

    def _rank(self, sighting: Sighting) -> tuple[Action, bool]:
        return self.table.weigh(sighting).action, sighting.certain

    def _slot_of(self, address: str, uuid: str | None) -> Slot:
        """Another card in the slot inherits nothing."""
        slot = self.slot(address)
        if uuid and slot.uuid and uuid != slot.uuid:
            slot = self.memory.slots[address] = Slot(cleared_at=slot.cleared_at)
        slot.uuid = uuid or slot.uuid
        return slot

    def note_driver_unloaded(self) -> None:
        for slot in self.memory.slots.values():
            fabric.allow_anew(slot)

    def examine(self, card: Card, sequence: int, now: float, *, plugin_runs: bool) -> None:
        """Take in a reading, which began when the log had come as far as `sequence`."""
        gpu, slot = card.gpu, self.slot(card.gpu.pci_address)
        if gpu.kernel_driver == "vfio-pci":
            self.memory.slots[gpu.pci_address] = Slot(cleared_at=slot.cleared_at)
            return
        if not card.asked or (slot.sequence > sequence and slot.uuid not in (None, gpu.uuid)):
            return
        slot = self._slot_of(gpu.pci_address, gpu.uuid)
        slot.switch_ports = card.switch_ports or slot.switch_ports
        if card.values.get("recovery_action") == 0:
            self._end_wish(slot, sequence)
            _drop_recovery_xids(slot, sequence)
        found = symptoms.of_errors(card.errors, answered=card.answered)
        found |= symptoms.of_values(card.values, slot, now, mig_enabled=bool(gpu.mig_enabled))
        reset_meanwhile = sequence < slot.reset_sequence <= self.memory.sequence
        for code, symptom in found.items():
            # The reading may be from before the reset, and would make one fault into two.
            if not (reset_meanwhile and symptom and symptom.action.ends_with_reset):
                self._update(slot, code, symptom, sequence, now)
        # Last, because the readings above may have shown a reset.
        joining = fabric.symptoms(card, slot, self._config, now, plugin_runs=plugin_runs)
        for code, symptom in joining.items():
            self._update(slot, code, symptom, sequence, now)
        for key, sighting in list(slot.sightings.items()):
            if sighting.sequence <= sequence and not self._still_stands(sighting, slot, card):
                del slot.sightings[key]

    def _update(
        self, slot: Slot, code: str, symptom: symptoms.Symptom | None, sequence: int, now: float
    ) -> None:
        standing = slot.conditions.get(code)
        streak = slot.streaks.pop(code, 0) + 1
        if symptom and (standing or streak >= symptom.readings_to_begin):
            since = standing.since if standing else now
            slot.conditions[code] = Condition(symptom.action, symptom.message, since, sequence)
        elif standing and streak >= READINGS_TO_END.get(code, 1):
            del slot.conditions[code]
            if standing.action.ends_with_reset:
                # Only as far as we saw it stand: a later line may be from after the reset.
                self._was_reset(slot, standing.sequence)
        elif symptom or standing:
            slot.streaks[code] = streak

    def _still_stands(self, sighting: Sighting, slot: Slot, card: Card) -> bool:
        """Weigh a line against a reading that came after it."""
        event = sighting.event
        if self.table.is_loss(event) or event.kind == INIT_FAILED:
            if card.answered:
                return not (sighting.unanswered or event.kind in (FELL_OFF, INIT_FAILED))
            if not card.errors & {"NoPermission", "OperatingSystem"}:
                sighting.certain = sighting.unanswered = True
        elif event.kind == XID:
            sighting.certain = sighting.certain or _confirms(event, slot, card)
        return True

    def _end_wish(self, slot: Slot, sequence: int) -> None:
        """The driver asked for nothing at `sequence`. If it had asked for a reset, there was one.

        The reset itself logs nothing.
        """
        for sighting in list(slot.sightings.values()):
            change = sighting.event.recovery
            if change and sighting.sequence <= sequence and recovery(change[1])[0].ends_with_reset:
                self._was_reset(slot, sighting.sequence, sighting.set_up)

    def _was_reset(self, slot: Slot, sequence: int, set_up: int | None = None) -> None:
        """Ends the faults logged up to `sequence`, and the later ones of that set-up."""
        slot.reset_sequence = max(slot.reset_sequence, sequence)
        fabric.allow_anew(slot)
        slot.sightings = {
            key: sighting
            for key, sighting in slot.sightings.items()
            if (sighting.sequence > sequence and (set_up is None or sighting.set_up != set_up))
            or not self.table.look_up(sighting.event).action.ends_with_reset
        }

    def clear(self, address: str, clearance: Clearance) -> None:
        """Forget all but the counts. What the driver still reports returns with the next probe."""
        slot = self.slot(address)
        if clearance.boot_id == self.memory.boot_id and clearance.at != slot.cleared_at:
            later = {k: s for k, s in slot.sightings.items() if s.sequence > clearance.sequence}
            self.memory.slots[address] = Slot(
                sightings=later,
                counts=slot.counts,
                set_up=slot.set_up,
                uuid=slot.uuid,
                sequence=slot.sequence,
                reset_sequence=max(slot.reset_sequence, clearance.sequence),
                cleared_at=clearance.at,
                switch_ports=slot.switch_ports,
                failed_to_join=slot.failed_to_join,
                offered=slot.offered,
            )


def _count(log: Log, event: Event, when: float) -> None:
    key = f"{event.number} {event.fatal} {event.recovery and event.recovery[1]}"
    if event.kind in (XID, SXID) and (key in log.counts or len(log.counts) < _MAX_COUNTS):
        count = log.counts.setdefault(key, Count(event, 0, when))
        count.total, count.last = count.total + 1, when


def _drop_recovery_xids(slot: Slot, sequence: int) -> None:
    slot.sightings = {
        key: sighting
        for key, sighting in slot.sightings.items()
        if sighting.event.number != RECOVERY_XID or sighting.sequence > sequence
    }


def _confirms(event: Event, slot: Slot, card: Card) -> bool:
    demands = (slot.conditions.get(code) for code in (LOST, RECOVERY_ACTION, RESET_REQUIRED))
    if any(demand and demand.action.health == FAILED for demand in demands):
        return True
    if event.number in MEMORY_XIDS:  # a reset would have zeroed this count
        return bool(card.values.get("ecc_errors_total:uncorrected"))
    return event.number == _REMAP_FAILED_XID and "remap-pending" in slot.conditions
