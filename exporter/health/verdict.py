"""One verdict for each GPU, from what stands in the ledger."""

from collections.abc import Iterator

from msgspec.structs import replace

from exporter.health import fabric
from exporter.health.ledger import Ledger
from exporter.health.records import Sighting, Slot
from exporter.health.symptoms import ALARM_SECONDS
from exporter.report.actions import Action
from exporter.report.device_ids import NVIDIA
from exporter.report.schema import DEGRADED, FAILED, HEALTHY, LOST, UNKNOWN, Gpu, Reason
from exporter.sources.card import Card
from exporter.sources.nvidia_events import SXID, XID

_Finding = tuple[Action, Reason]
_MAX_REASONS = 24


def with_fallen(cards: list[Card], ledger: Ledger) -> list[Card]:
    """A GPU that fell off the bus keeps its row, even once the bus and the driver forget it."""
    listed = {card.gpu.pci_address for card in cards}
    uuids = {card.gpu.uuid for card in cards} - {None}
    fallen = [
        Card(Gpu(pci_address=address, vendor=NVIDIA, seen_by=(), uuid=slot.uuid))
        for address, slot in ledger.memory.slots.items()
        if address not in listed and slot.uuid not in uuids
        if any(s.certain and ledger.table.is_loss(s.event) for s in slot.sightings.values())
    ]
    return sorted([*cards, *fallen], key=lambda card: card.gpu.pci_address)


def judge(card: Card, ledger: Ledger, now: float) -> Gpu:
    gpu, slot = card.gpu, ledger.slot(card.gpu.pci_address)
    if gpu.set_aside:
        return replace(gpu, uuid=gpu.uuid or card.remembered_uuid, health=UNKNOWN, reasons=())
    if gpu.uuid and slot.uuid and gpu.uuid != slot.uuid:  # the log knows of a swap before we do
        return replace(gpu, health=UNKNOWN)
    found = [(c.action, c.action.reason(k, c.message, c.since)) for k, c in slot.conditions.items()]
    for sighting in (*slot.sightings.values(), *_of_switches(gpu, ledger)):
        found += _of_sighting(sighting, card, ledger, now)
    found = _distinct(found)
    certain = {action for action, reason in found if not reason.suspected}
    faulty = any(action.is_fault for action in certain)
    doubted = fabric.is_in_doubt(slot) or any(reason.suspected for _, reason in found)
    if any(action.health == FAILED for action in certain):
        health = FAILED
    elif not faulty and (doubted or not card.answered):
        health = UNKNOWN
    else:
        health = DEGRADED if any(action.health == DEGRADED for action in certain) else HEALTHY
    reasons = (*(reason for _, reason in found[:_MAX_REASONS]), *gpu.reasons)
    # The driver may be unable to name a faulty card, and its pods can only be found by name.
    uuid = gpu.uuid or ((card.remembered_uuid or slot.uuid) if faulty else None)
    return replace(gpu, uuid=uuid, health=health, reasons=reasons)


def _distinct(found: list[_Finding]) -> list[_Finding]:
    """Worst first, and one for each code and partition."""

    def rank(finding: _Finding) -> tuple[object, ...]:
        action, reason = finding
        gravity = list(Action).index(action)
        return (reason.code != LOST, bool(reason.suspected), -gravity, reason.since, reason.code)

    distinct: dict[tuple[str, str | None], _Finding] = {}
    for action, reason in sorted(found, key=rank):
        distinct.setdefault((reason.code, reason.partition), (action, reason))
    return list(distinct.values())


def _of_sighting(sighting: Sighting, card: Card, ledger: Ledger, now: float) -> Iterator[_Finding]:
    event = sighting.event
    action, meaning, contained, *_ = ledger.table.weigh(sighting)
    if action is Action.WATCH and not event.recovery and now > sighting.last + ALARM_SECONDS:
        action = Action.NONE
    code = f"{event.kind}-{event.number}" if event.kind in (XID, SXID) else event.kind
    suspected = action.is_fault and not sighting.certain
    scopes: tuple[str | None, ...] = (None,)
    if contained and event.instance is not None:
        # Settled once: a new layout can give the instance's number to another partition.
        sighting.partitions = sighting.partitions or tuple(
            mig.uuid for mig in card.instances if mig.gpu_instance == event.instance
        )
        scopes = sighting.partitions or (f"gi{event.instance}",)
    for scope in scopes:
        reason = action.reason(code, meaning, sighting.first, suspected=suspected, partition=scope)
        yield action, reason
    if sighting.certain and ledger.table.is_loss(event):
        yield action, action.reason(LOST, meaning, sighting.first)


def _of_switches(gpu: Gpu, ledger: Ledger) -> Iterator[Sighting]:
    if gpu.vendor != NVIDIA:
        return
    slots, own = ledger.memory.slots, ledger.slot(gpu.pci_address)
    for switch in ledger.memory.switches.values():
        for sighting in switch.sightings.values():
            matters = ledger.table.look_up(sighting.event).action is not Action.NONE
            if matters and sighting.sequence > own.reset_sequence:
                concerned = _behind(sighting, slots)
                if not concerned or gpu.pci_address in concerned:
                    yield sighting


def _behind(sighting: Sighting, slots: dict[str, Slot]) -> list[str]:
    """The GPU on that port of the switch, else those on the switch. Empty if none is known."""
    switch, port = sighting.event.address, sighting.event.port
    return [a for a, slot in slots.items() if (switch, port) in slot.switch_ports] or [
        a for a, slot in slots.items() if any(far == switch for far, _ in slot.switch_ports)
    ]
