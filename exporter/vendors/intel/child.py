"""Reads Intel's cards: `python -m exporter.vendors.intel.child DEADLINE FOLDER...`"""

import sys

from exporter.vendors.drm.child import main
from exporter.vendors.drm.sysfs import MEGA, Folder, number

_THROTTLES = {
    "power_cap": ("pl1", "pl2", "pl4"),
    "hw_thermal": ("thermal", "vr_thermalert"),
    "hw_slowdown": ("prochot",),
}


def _read_card(card: Folder) -> dict[str, str]:
    i915 = min(card.path.glob("drm/card*"), default=card.path)
    xe, hwmon = card.path / "tile0/gt0/freq0", card.hwmon
    card.keep("clock_hertz:graphics", xe / "act_freq", i915 / "gt_act_freq_mhz", times=MEGA)
    card.keep("clock_max_hertz:graphics", xe / "rp0_freq", i915 / "gt_RP0_freq_mhz", times=MEGA)
    card.keep("energy_joules_total", hwmon / "energy1_input", hwmon / "energy2_input", over=MEGA)
    card.keep("power_limit_watts", hwmon / "power1_max", hwmon / "power2_max", over=MEGA)
    if not card.values.get("power_limit_watts"):  # 0 is "no limit"
        card.values.pop("power_limit_watts", None)
    for name, reasons in _THROTTLES.items():
        files = [xe / f"throttle/reason_{reason}" for reason in reasons]
        files += [i915 / f"gt/gt0/throttle_reason_{reason}" for reason in reasons]
        if flags := [flag for flag in map(number, files) if flag is not None]:
            card.values[f"throttled:{name}"] = int(any(flags))
    return {}


if __name__ == "__main__":
    main(_read_card, *sys.argv[1:])
