"""Values from one card's sysfs folder. One that is missing or refuses to be read is absent."""

import math
from pathlib import Path

MEGA = 1_000_000
_GENERATIONS = {"2.5": 1, "5.0": 2, "8.0": 3, "16.0": 4, "32.0": 5, "64.0": 6}
_UNKNOWN_WIDTHS = (0, 63, 255)
_SENSORS = {"edge": "gpu", "pkg": "gpu", "junction": "hotspot", "mem": "memory", "vram": "memory"}


def text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def number(path: Path) -> float | None:
    try:
        value = float(text(path))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def drm_minor(device: Path, prefix: str) -> int | None:
    """The number of its `card` or `renderD` node, once the driver has set it up."""
    numbers = (path.name.removeprefix(prefix) for path in device.glob(f"drm/{prefix}*"))
    return min((int(number) for number in numbers if number.isdecimal()), default=None)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.hwmon = min(path.glob("hwmon/hwmon*"), default=path / "hwmon")
        self.values: dict[str, float] = {}

    def keep(self, key: str, *files: Path, times: int = 1, over: int = 1) -> None:
        """From the first file that answers."""
        value = next((value for value in map(number, files) if value is not None), None)
        if value is not None:
            self.values[key] = value * times / over

    def keep_link(self) -> None:
        for prefix, infix in (("current", ""), ("max", "max_")):
            width = number(self.path / f"{prefix}_link_width")
            if width is not None and width not in _UNKNOWN_WIDTHS:
                self.values[f"pcie_link_{infix}width"] = width
            speed = text(self.path / f"{prefix}_link_speed").partition(" ")[0]
            if generation := _GENERATIONS.get(speed):
                self.values[f"pcie_link_{infix}generation"] = generation

    def keep_temperatures(self) -> None:
        for path in sorted(self.hwmon.glob("temp*_input")):
            stem = path.name.removesuffix("_input")
            if sensor := _SENSORS.get(text(self.hwmon / f"{stem}_label") or "edge"):
                self.keep(f"temperature_celsius:{sensor}", path, over=1000)
                for name, suffix in (("slowdown", "crit"), ("shutdown", "emergency")):
                    # Some firmware gives 0 or absolute zero for a limit that it lacks.
                    if (limit := number(self.hwmon / f"{stem}_{suffix}") or 0) > 0:
                        self.values[f"temperature_threshold_celsius:{sensor}:{name}"] = limit / 1000
