"""What one reading says is wrong. A code that is left out is one that it cannot tell about."""

from typing import NamedTuple

from exporter.health.records import Slot, Trend
from exporter.health.recovery import recovery
from exporter.report.actions import Recovery
from exporter.report.schema import LOST
from exporter.sources.card import nvlink_states
from exporter.sources.reading import Values

RECOVERY_ACTION = "recovery-action"
RESET_REQUIRED = "reset-required"


class Symptom(NamedTuple):
    action: Recovery
    message: str
    readings_to_begin: int = 1


Symptoms = dict[str, Symptom | None]

# So that a card at the edge of its cooling is one incident and not many.
READINGS_TO_END = dict.fromkeys(("thermal-slowdown", "hardware-slowdown", "power-brake"), 4)

_FLAGS = {
    "remap_pending": ("remap-pending", Recovery.DRAIN, "a memory row waits to be remapped"),
    "remap_failed": ("remap-failed", Recovery.RETIRE, "a memory row could not be remapped"),
    "retirement_pending": ("retirement-pending", Recovery.DRAIN, "a page waits to be retired"),
    "retirement_failed": ("retirement-failed", Recovery.INSPECT, "a bad page is still in use"),
    "sram_threshold_exceeded": ("sram-threshold", Recovery.RETIRE, "too many errors in its SRAM"),
    "throttled:power_brake": ("power-brake", Recovery.INSPECT, "the power supply slows it down"),
}
NVML_ERRORS = {
    "GpuIsLost": (LOST, Recovery.REBOOT, "NVML says that the GPU is lost"),
    "ResetRequired": (RESET_REQUIRED, Recovery.RESET, "NVML says that it needs a reset"),
    "InsufficientPower": ("insufficient-power", Recovery.SERVICE, "a power cable is not attached"),
    "IrqIssue": ("irq-issue", Recovery.REBOOT, "its interrupts do not arrive"),
    "CorruptedInforom": ("inforom-corrupt", Recovery.INSPECT, "its InfoROM is corrupt"),
}
WINDOW_SECONDS = 600
ALARM_SECONDS = 3600
# The rise within the window that counts.
RISING = {
    "ecc-uncorrected-rising": ("ecc_errors_total:uncorrected", 1, "uncorrected memory errors"),
    "ecc-corrected-rising": ("ecc_errors_total:corrected", 1000, "corrected memory errors"),
    "pcie-replays-rising": ("pcie_replays_total", 100, "PCIe replays"),
    "nvlink-errors-rising": ("nvlink_errors_total", 1000, "NVLink errors"),
}
_FABRIC_UNHEALTHY = (2, 3)  # unhealthy, limited capacity
_SLOWEST_WORKING_STATE = 2


def of_errors(errors: set[str], *, answered: bool) -> Symptoms:
    return {
        code: Symptom(action, message) if name in errors else None
        for name, (code, action, message) in NVML_ERRORS.items()
        if answered or name in errors
    }


def of_values(values: Values, slot: Slot, now: float, *, mig_enabled: bool) -> Symptoms:
    """Also moves the slot's baselines on."""
    found: Symptoms = {
        code: Symptom(action, message) if values[key] else None
        for key, (code, action, message) in _FLAGS.items()
        if key in values
    }
    if (request := values.get("recovery_action")) is not None:
        found[RECOVERY_ACTION] = Symptom(*recovery(int(request))) if request else None
    if "fabric_state" in values:
        unhealthy = values.get("fabric_status") or values.get("fabric_health") in _FABRIC_UNHEALTHY
        message = "it is not a full member of the NVLink fabric"
        found["fabric-error"] = Symptom(Recovery.WATCH, message, 2) if unhealthy else None
    for code, (counter, limit, what) in RISING.items():
        if counts := {key: value for key, value in values.items() if key.startswith(counter)}:
            rising = _is_rising(slot.trends.setdefault(code, Trend()), counts, limit, now)
            found[code] = Symptom(Recovery.WATCH, f"{what} are rising") if rising else None
    return found | _slowdowns(values) | _pcie(values, slot) | _nvlinks(values, slot, mig_enabled)


def _is_rising(trend: Trend, counts: Values, limit: int, now: float) -> bool:
    """A counter that falls has been reset, which says nothing of the hardware."""
    trend.rises = [rise for rise in trend.rises if rise[0] > now - WINDOW_SECONDS]
    if risen := sum(max(0, count - trend.last.get(key, count)) for key, count in counts.items()):
        trend.rises.append((now, risen))
    trend.last = counts
    if sum(by for _, by in trend.rises) >= limit:
        trend.alarm_until, trend.rises = now + ALARM_SECONDS, []
    return now < trend.alarm_until


def _slowdowns(values: Values) -> Symptoms:
    """Changing clocks sets the vaguer flags for a moment, and so does idling on some cards."""
    found: Symptoms = {}
    working = not values.get("throttled:idle")
    hardware, software = values.get("throttled:hw_thermal"), values.get("throttled:sw_thermal")
    near_limits = [
        values[temperature] >= limit
        for key, limit in values.items()
        if key.startswith("temperature_threshold_celsius:") and key.endswith(":slowdown")
        if (temperature := f"temperature_celsius:{key.split(':')[1]}") in values
    ]
    has_flags = hardware is not None or software is not None
    if has_flags or near_limits:
        hot = (hardware or (software and working)) if has_flags else any(near_limits)
        symptom = Symptom(Recovery.INSPECT, "heat slows it down", 1 if hardware else 3)
        found["thermal-slowdown"] = symptom if hot else None
    if (slowed := values.get("throttled:hw_slowdown")) is not None:
        explained = hardware or values.get("throttled:power_brake")
        symptom = Symptom(Recovery.INSPECT, "the hardware has cut its clocks", 3)
        found["hardware-slowdown"] = symptom if slowed and working and not explained else None
    return found


def _pcie(values: Values, slot: Slot) -> Symptoms:
    """Against its own past, since many slots are narrower than their cards. Speed is not judged."""
    if not (width := int(values.get("pcie_link_width", 0))):
        return {}
    slot.widest_link = max(slot.widest_link, width)
    if width == slot.widest_link:
        return {"pcie-narrowed": None}
    state = values.get("performance_state")
    busy = values.get("utilization_ratio:gpu") if state is None else state <= _SLOWEST_WORKING_STATE
    message = f"its PCIe link is x{width}, and was x{slot.widest_link}"
    return {"pcie-narrowed": Symptom(Recovery.INSPECT, message, 2)} if busy else {}


def _nvlinks(values: Values, slot: Slot, mig_enabled: bool) -> Symptoms:
    if mig_enabled:  # which turns them off
        slot.nvlinks_seen_up = frozenset()
        return {"nvlink-down": None}
    states = nvlink_states(values)
    slot.nvlinks_seen_up |= {link for link, up in states.items() if up}
    if down := [link for link in sorted(slot.nvlinks_seen_up) if states.get(link) is False]:
        message = f"NVLinks that were up are down: {', '.join(map(str, down))}"
        return {"nvlink-down": Symptom(Recovery.INSPECT, message, 2)}
    return {"nvlink-down": None} if states and slot.nvlinks_seen_up <= states.keys() else {}
