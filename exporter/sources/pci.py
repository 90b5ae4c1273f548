"""The GPUs on the PCI bus, from sysfs. Nothing here reaches a driver or wakes a card."""

import os
from pathlib import Path

from exporter.report.device_ids import AMD, INTEL, NVIDIA
from exporter.report.schema import Gpu
from exporter.sources.reading import Unreadable
from exporter.sources.small_files import head

NAME = "pci"
BUS = "sys/bus/pci/devices"
INTEGRATED, SR_IOV = "integrated", "sr-iov"

_HEAD_BYTES = 64
_VENDORS = {0x10DE: NVIDIA, 0x1002: AMD, 0x8086: INTEL}
# VGA, 3D, other display, accelerator. These vendors also make bridges, audio and USB functions.
_DISPLAYS = {0x0300, 0x0302, 0x0380}
_ALL_CLASSES = {*_DISPLAYS, 0x1200}
_CLASSES = {NVIDIA: _ALL_CLASSES, AMD: _ALL_CLASSES, INTEL: _DISPLAYS}
_SERVER_CONSOLES = {"1002:515e", "1002:4752", "1002:5159"}  # ES1000, Rage XL, Radeon 7000
_OTHER_BRIDGE = 0x0680
_FIRST_NVSWITCH = 0x1AC0  # older bridges of this class are nForce chipsets
_GUEST_DRIVERS = ("amdgpu", "i915", "xe")


def read(root: Path) -> list[Gpu]:
    bus = root / BUS
    if not (addresses := sorted(os.listdir(bus))):  # noqa: PTH208 - there can be hundreds
        raise Unreadable("EmptyBus", f"{bus} lists no device at all")
    found = []
    for address in addresses:
        try:
            gpu = _describe(f"{bus}/{address}")
        except FileNotFoundError:
            if (bus / address).exists():
                raise
        else:
            found += [gpu] if gpu else []
    return found


def count_nvswitches(root: Path) -> int:
    """One that is passed to a virtual machine is managed from there."""
    folders = (f"{root}/{BUS}/{name}" for name in os.listdir(root / BUS))  # noqa: PTH208
    return sum(
        _number(f"{folder}/class") >> 8 == _OTHER_BRIDGE
        and _VENDORS.get(_number(f"{folder}/vendor")) == NVIDIA
        and _number(f"{folder}/device") >= _FIRST_NVSWITCH
        and Path(folder, "driver").resolve().name != "vfio-pci"
        for folder in folders
    )


def is_suspended(root: Path, address: str) -> bool:
    return _text(f"{root}/{BUS}/{address}/power/runtime_status") in ("suspended", "suspending")


def _describe(folder: str) -> Gpu | None:
    if (kind := _number(f"{folder}/class") >> 8) not in _ALL_CLASSES:
        return None
    if (vendor := _VENDORS.get(code := _number(f"{folder}/vendor"))) is None:
        return None
    device, pci_id = Path(folder), f"{code:04x}:{_number(f'{folder}/device'):04x}"
    driver = (device / "driver").readlink().name if (device / "driver").is_symlink() else None
    if kind not in _CLASSES[vendor] or pci_id in _SERVER_CONSOLES or driver == "radeon":
        return None
    # Virtual functions come and go. One is a GPU of this node only if a plugin could offer it.
    if (device / "physfn").is_symlink() and driver not in _GUEST_DRIVERS:
        return None
    return Gpu(
        pci_address=device.name,
        pci_id=pci_id,
        vendor=vendor,
        seen_by=(NAME,),
        kernel_driver=driver,
        ignored=_why_ignored(device, vendor, driver),
    )


def _why_ignored(device: Path, vendor: str, driver: str | None) -> str | None:
    if _text(f"{device}/sriov_numvfs") not in ("", "0"):
        return SR_IOV
    if vendor == INTEL and device.name.startswith("0000:00:02."):
        return INTEGRATED
    # Only an APU has a north bridge voltage. With no driver, the console is the best guess.
    if vendor == AMD and (
        any(device.glob("hwmon/*/in1_input"))
        or (driver is None and _text(f"{device}/boot_vga") == "1")
    ):
        return INTEGRATED
    return None


def _text(path: str) -> str:
    try:
        return head(path, _HEAD_BYTES).decode(errors="replace").strip()
    except FileNotFoundError:
        return ""


def _number(path: str) -> int:
    try:
        return int(head(path, _HEAD_BYTES), 16)
    except ValueError:
        raise Unreadable("Malformed", f"{path} does not hold a number") from None
