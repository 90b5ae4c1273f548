"""What a device id from the kubelet names, and whether the node still has it."""

import re
from enum import Enum

from exporter.report.schema import MIG_UNREADABLE, Gpu, Report

NVIDIA, AMD, INTEL = "nvidia", "amd", "intel"
DRIVER_SOURCE = {NVIDIA: "nvml", AMD: "amdgpu", INTEL: "intel"}
DRA_VENDORS = {"gpu.nvidia.com": NVIDIA, "gpu.amd.com": AMD, "gpu.intel.com": INTEL}

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_GPU_UUID = re.compile(rf"GPU-{_UUID}", re.IGNORECASE)
_REPLICA = re.compile(r"(?:::|/vgpu)\d+$")
_HAMI_SHARE = re.compile(rf"(GPU-{_UUID})-\d+", re.IGNORECASE)
_INTEL_SHARE = re.compile(r"(card\d+)-\d+")
_MIG_UUID = re.compile(rf"MIG-{_UUID}", re.IGNORECASE)
# Numbers only as aliases spell them: "01" would match no alias, and so look vanished.
_INDEX = "(?:0|[1-9][0-9]?)"
_NUMBER = "(?:0|[1-9][0-9]*)"
_MIG_BY_PARENT = re.compile(rf"MIG-GPU-{_UUID}/{_NUMBER}/{_NUMBER}", re.IGNORECASE)
# Not a bare index: sharing plugins number their shares that way.
_GPU_POSITION = re.compile(f"nvidia{_NUMBER}")
_MIG_POSITIONS = (re.compile(f"{_INDEX}:{_INDEX}"), re.compile(f"nvidia{_NUMBER}/gi{_NUMBER}"))
_POSITIONS = {
    AMD: re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"),
    INTEL: re.compile(f"card{_NUMBER}"),
}
_NVIDIA_PLUGIN_RESOURCE = re.compile(r"nvidia\.com/(?:gpu(?:\.shared)?|mig-.+)")
_AMD_RESOURCE = re.compile(r"amd\.com/(?:gpu|[a-z]px_nps\d+)")
_INTEL_RESOURCE = re.compile(r"gpu\.intel\.com/(?:i915|xe|dxg)")


class Presence(Enum):
    PRESENT = "present"
    LOST = "lost"
    VANISHED = "vanished"
    CANNOT_TELL = "cannot tell"

    @property
    def gone(self) -> bool:
        return self in (Presence.LOST, Presence.VANISHED)


def resource_vendor(resource: str) -> str | None:
    """The vendor of a resource that its GPU plugin offers by default, else None."""
    if _NVIDIA_PLUGIN_RESOURCE.fullmatch(resource):
        return NVIDIA
    if _AMD_RESOURCE.fullmatch(resource):
        return AMD
    return INTEL if _INTEL_RESOURCE.fullmatch(resource) else None


def device_vendor(resource: str, device_id: str) -> str | None:
    """Like `resource_vendor`, but a renamed NVIDIA resource is known by its UUIDs.

    Network and passthrough plugins use nvidia.com/ too, with bare numbers as ids.
    """
    if resource.startswith("nvidia.com/") and is_nvidia_uuid(whole_device(device_id)):
        return NVIDIA
    return resource_vendor(resource)


def without_replica(device_id: str) -> str:
    """The id of the device that a time-sliced or shared id is a share of."""
    if share := _INTEL_SHARE.fullmatch(device_id):
        return share[1]
    return _REPLICA.sub("", device_id)


def whole_device(device_id: str) -> str:
    """Like `without_replica`, for HAMi's shares too. Only for an id that is on offer.

    HAMi gives a container the GPU in the pod's annotation, whichever id the kubelet picked.
    """
    share = _HAMI_SHARE.fullmatch(device_id)
    return share[1] if share else without_replica(device_id)


def is_nvidia_uuid(device_id: str) -> bool:
    bare = without_replica(device_id)
    return any(form.fullmatch(bare) for form in (_GPU_UUID, _MIG_UUID, _MIG_BY_PARENT))


def is_mig(device_id: str) -> bool:
    bare = without_replica(device_id)
    return any(form.fullmatch(bare) for form in (_MIG_UUID, _MIG_BY_PARENT, *_MIG_POSITIONS))


def find_gpu(report: Report, device_id: str, vendor: str | None = None) -> Gpu | None:
    """The GPU that the id, or the partition with that id, belongs to."""
    wanted = without_replica(device_id).lower()
    lost = None
    for gpu in report.gpus:
        names = (gpu.uuid, gpu.pci_address, *gpu.aliases, *_partition_names(gpu))
        if vendor in (None, gpu.vendor) and wanted in map(str.lower, filter(None, names)):
            if not gpu.lost:
                return gpu
            lost = gpu  # its names are remembered ones, which a working GPU may have by now
    return lost


def inventory_doubt(report: Report, vendor: str) -> str | None:
    """Why the report may not name all of a vendor's GPUs, or None if it does."""
    driver = DRIVER_SOURCE.get(vendor, vendor)
    if doubt := source_doubt(report, "pci", driver):
        return doubt
    for gpu in report.gpus:
        if gpu.vendor not in DRIVER_SOURCE:
            return f"the vendor of the GPU at {gpu.pci_address} is not known"
        if gpu.vendor != vendor or gpu.lost or gpu.set_aside:
            continue
        seen = gpu.seen_by is None or driver in gpu.seen_by
        if not seen or (vendor == NVIDIA and not _GPU_UUID.fullmatch(gpu.uuid or "")):
            return f"the driver does not identify the GPU at {gpu.pci_address}"
    return None


def source_doubt(report: Report, *names: str) -> str | None:
    """The first of these sources that is not ok, in words."""
    for name in names:
        if not report.is_ok(name):
            source = report.source(name)
            why = f" ({source.reason})" if source.reason else ""
            return f"the exporter's source {name} is {source.state or 'unknown'}{why}"
    return None


def presence(report: Report, resource: str, device_id: str) -> Presence:
    """Whether the node has the device. Anything short of proof is CANNOT_TELL."""
    vendor = device_vendor(resource, device_id)
    if vendor is None:
        return Presence.CANNOT_TELL
    if gpu := find_gpu(report, device_id, vendor):
        if not gpu.lost:
            return Presence.PRESENT
        return Presence.LOST if report.is_ok(DRIVER_SOURCE[vendor]) else Presence.CANNOT_TELL
    if not report.is_ok("podresources") or inventory_doubt(report, vendor):
        return Presence.CANNOT_TELL
    gpus = [gpu for gpu in report.gpus if gpu.vendor == vendor]
    bare = without_replica(device_id)
    listed = _would_be_listed(bare, gpus) if vendor == NVIDIA else _is_position(bare, vendor, gpus)
    return Presence.VANISHED if listed else Presence.CANNOT_TELL


def _is_position(device_id: str, vendor: str, gpus: list[Gpu]) -> bool:
    """Whether it is a slot or card number, which the report gives for each of the vendor's GPUs."""
    form = _POSITIONS[vendor]
    working = [gpu for gpu in gpus if not gpu.lost and not gpu.set_aside]
    named = all(any(map(form.fullmatch, (gpu.pci_address, *gpu.aliases))) for gpu in working)
    return named and bool(form.fullmatch(device_id))


def _would_be_listed(device_id: str, gpus: list[Gpu]) -> bool:
    """Whether the report would name this id if the node had the device."""
    # An ignored GPU need not be identified, but a plugin may still offer it.
    ignored = [gpu for gpu in gpus if gpu.ignored and gpu.kernel_driver == "nvidia"]
    if any(gpu.uuid is None for gpu in ignored):
        return False
    if _GPU_UUID.fullmatch(device_id):
        return True
    if any(gpu.mig_enabled is not False and gpu.partitions is None for gpu in ignored):
        return False
    working = [gpu for gpu in gpus if not gpu.lost and not gpu.set_aside]
    # A passed-through GPU has no minor number that we know.
    positions_known = not any(gpu.set_aside for gpu in gpus)
    if _GPU_POSITION.fullmatch(device_id):
        numbered = all(any(map(_GPU_POSITION.fullmatch, gpu.aliases)) for gpu in working)
        return positions_known and numbered
    for form in (_MIG_UUID, _MIG_BY_PARENT, *_MIG_POSITIONS):
        if form.fullmatch(device_id):
            return all(_lists_partitions_as(form, gpu) for gpu in working)
    return False


def _lists_partitions_as(form: re.Pattern[str], gpu: Gpu) -> bool:
    if gpu.partitions is None:
        return not gpu.mig_enabled and all(r.code != MIG_UNREADABLE for r in gpu.reasons)
    return all(any(map(form.fullmatch, (part.id, *part.aliases))) for part in gpu.partitions)


def _partition_names(gpu: Gpu) -> list[str]:
    return [name for part in gpu.partitions or () for name in (part.id, *part.aliases)]
