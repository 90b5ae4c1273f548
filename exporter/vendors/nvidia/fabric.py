"""A GPU that has not joined its NVLink fabric. CUDA cannot start on it until it has."""

from exporter.config import Config
from exporter.health.records import Slot
from exporter.health.symptoms import Symptom, Symptoms
from exporter.report.actions import Recovery
from exporter.report.schema import FABRIC_NOT_READY
from exporter.sources.card import Card

STARTING = "fabric-starting"
_NOT_JOINED = {1: "has not begun to join", 2: "has not finished joining"}
_NO_SYMPTOMS: Symptoms = {FABRIC_NOT_READY: None, STARTING: None}


def restart_join_timer(slot: Slot) -> None:
    """The driver sets the GPU up again, so it must join again."""
    slot.joining_since = None
    slot.conditions.pop(FABRIC_NOT_READY, None)


def symptoms(card: Card, slot: Slot, config: Config, now: float, *, plugin_runs: bool) -> Symptoms:
    """Also moves the slot's join timer on."""
    state = card.values.get("fabric_state")
    if state in _NOT_JOINED:
        _notice_reload(card, slot)
    # With MIG on, the driver stops trying to join, and does not make CUDA wait for it.
    exempt = not config.require_fabric or card.gpu.mig_enabled
    if state is None and not exempt and (slot.joining_since or not card.answered):
        return {}  # a failed call clears nothing
    if exempt or state not in _NOT_JOINED:
        slot.joining_since, slot.failed_to_join = None, False
        return _NO_SYMPTOMS
    # The driver lets go of a GPU that nothing holds open, so that it begins anew in each probe.
    held_open = plugin_runs or card.processes or card.values.get("persistence_enabled") != 0
    if slot.joining_since is None or slot.joining_since > now or not held_open:
        slot.joining_since = now
    overdue = now >= slot.joining_since + config.fabric_start_seconds
    if overdue or FABRIC_NOT_READY in slot.conditions:
        slot.failed_to_join = True
        message = f"it {_NOT_JOINED[int(state)]} the NVLink fabric, so CUDA cannot start"
        return _NO_SYMPTOMS | {FABRIC_NOT_READY: Symptom(Recovery.WATCH, message)}
    return _NO_SYMPTOMS | {STARTING: Symptom(Recovery.NONE, "it is joining the NVLink fabric")}


def _notice_reload(card: Card, slot: Slot) -> None:
    """NVML counts energy from the driver's loading, which may have come between two probes."""
    if (energy := card.values.get("energy_joules_total")) is not None:
        if slot.joining_since is not None and energy < slot.joining_energy:
            restart_join_timer(slot)
        slot.joining_energy = energy


def is_in_doubt(slot: Slot) -> bool:
    """A reset or a reboot gives a GPU time to join, but must not pass for a cure."""
    return slot.failed_to_join and FABRIC_NOT_READY not in slot.conditions
