"""AMD's cards and partitions, by the names that its plugin and DRA driver give them."""

import re
from collections import defaultdict

from exporter.report.device_ids import AMD
from exporter.report.schema import Gpu
from exporter.vendors.drm.reader import DrmDriver
from exporter.vendors.drm.sysfs import drm_minor, text


class AmdDriver(DrmDriver):
    vendor = AMD
    kernel_drivers = ("amdgpu",)
    child_module = "exporter.vendors.amd.child"

    def dra_name(self, gpu: Gpu, card: int, render: int | None) -> str | None:
        return f"gpu-{card}-{render}" if render else None

    def partitions(self) -> dict[str, list[str]]:
        """A card's first partition is the card itself, and is not listed.

        The platform devices exist in every mode; those in use have a node in KFD's topology.
        """
        owners = {}
        for path in self._root.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
            facts = {key: int(value) for key, value in re.findall(r"(?m)^(\w+) (\d+)$", text(path))}
            if (minor := facts.get("drm_render_minor")) and (place := facts.get("location_id")):
                bus, slot = place >> 8 & 0xFF, place >> 3 & 0x1F
                owners[minor] = f"{facts.get('domain', 0):04x}:{bus:02x}:{slot:02x}.0"
        found = defaultdict(list)
        for device in sorted(self._root.glob("sys/devices/platform/amdgpu_xcp_*")):
            if owner := owners.get(drm_minor(device, "renderD") or 0):
                found[owner].append(device.name)
        return found
