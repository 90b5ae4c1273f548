"""The ids that plugins and DRA drivers offer and that pods hold, set against the inventory."""

from dataclasses import dataclass
from typing import NamedTuple

from exporter.cluster.slices import SliceDevice
from exporter.report.device_ids import DRA_VENDORS, Presence, device_vendor, find_gpu, presence
from exporter.report.schema import Allocation, Gpu, Report


class LocatedDevice(NamedTuple):
    resource: str  # or the DRA driver
    id: str
    name: str  # what the inventory calls it: for DRA, the published UUID
    gpu: Gpu | None
    presence: Presence


@dataclass(frozen=True)
class DeviceMap:
    offered: list[LocatedDevice]
    held: list[tuple[Allocation, LocatedDevice]]

    def is_advertised(self, gpu: Gpu) -> bool:
        return any(device.gpu is gpu for device in self.offered)


def locate(report: Report, published: frozenset[SliceDevice]) -> DeviceMap:
    of_plugins = {
        (resource.name, device.id): _of_plugin(report, resource.name, device.id)
        for resource in report.resources
        for device in resource.devices
    }
    of_dra = {d[:3]: _of_dra(report, d) for d in sorted(published, key=lambda device: device[:3])}
    held = []
    for allocation in report.allocations:
        for name in allocation.ids:
            if allocation.driver:
                key = (allocation.driver, allocation.pool or "", name)
                device = of_dra.get(key) or _of_dra(report, SliceDevice(*key, None))
            else:
                resource = allocation.resource or ""
                device = of_plugins.get((resource, name)) or _of_plugin(report, resource, name)
            held.append((allocation, device))
    return DeviceMap([*of_plugins.values(), *of_dra.values()], held)


def _of_plugin(report: Report, resource: str, device_id: str) -> LocatedDevice:
    gpu = find_gpu(report, device_id, device_vendor(resource, device_id))
    verdict = Presence.PRESENT if gpu and not gpu.lost else presence(report, resource, device_id)
    return LocatedDevice(resource, device_id, device_id, gpu, verdict)


def _of_dra(report: Report, device: SliceDevice) -> LocatedDevice:
    """A name is a position, which a swapped GPU keeps: only a UUID can prove a device gone."""
    if device.plugin_id:
        found = _of_plugin(report, *device.plugin_id)
        return found._replace(resource=device.driver, id=device.name)
    gpu = find_gpu(report, device.name, DRA_VENDORS[device.driver])
    verdict = Presence.PRESENT if gpu and not gpu.lost else Presence.CANNOT_TELL
    return LocatedDevice(device.driver, device.name, device.name, gpu, verdict)
