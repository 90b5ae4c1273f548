"""What NVIDIA's kernel module remembers of each slot. It is cached: identity, never health."""

from dataclasses import dataclass
from pathlib import Path

from exporter.report.device_ids import is_nvidia_uuid

_FOLDER = "proc/driver/nvidia"


@dataclass(frozen=True)
class ModuleSlot:
    uuid: str | None
    model: str | None
    minor: int | None
    excluded: bool
    mig_instances: frozenset[str]  # such as gi1/ci0


def module_loaded(root: Path) -> bool:
    return (root / _FOLDER).is_dir()


def module_in_transit(root: Path) -> str | None:
    try:
        state = (root / "sys/module/nvidia/initstate").read_text().strip()
    except OSError:
        return None
    return {"coming": "the driver is loading", "going": "the driver is unloading"}.get(state)


def addresses(root: Path) -> set[str]:
    """Unlike reading a slot's file, this does not wait for the driver."""
    return {path.name for path in (root / _FOLDER).glob("gpus/*")}


def read(root: Path, leaving_out: frozenset[str]) -> dict[str, ModuleSlot]:
    """By PCI address."""
    folder = root / _FOLDER
    return {
        path.parent.name: _slot(folder, path.read_text(errors="replace"))
        for path in folder.glob("gpus/*/information")
        if path.parent.name not in leaving_out
    }


def _slot(folder: Path, information: str) -> ModuleSlot:
    pairs = (line.partition(":") for line in information.splitlines())
    facts = {key.strip(): value.strip() for key, _, value in pairs}
    uuid, minor = facts.get("GPU UUID", ""), facts.get("Device Minor", "")
    number = int(minor) if minor.isdecimal() else None
    instances = folder.glob(f"capabilities/gpu{number}/mig/gi*/ci*")
    return ModuleSlot(
        uuid=uuid if is_nvidia_uuid(uuid) else None,
        model=facts.get("Model") or None,
        minor=number,
        excluded=facts.get("GPU Excluded") == "Yes",
        mig_instances=frozenset(f"{path.parent.name}/{path.name}" for path in instances),
    )
