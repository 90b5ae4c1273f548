"""Intel's cards, by the names that its plugin and DRA driver give them."""

import re

from exporter.report.device_ids import INTEL
from exporter.report.schema import Gpu
from exporter.vendors.drm.reader import DrmDriver


class IntelDriver(DrmDriver):
    vendor = INTEL
    kernel_drivers = ("i915", "xe")
    child_module = "exporter.vendors.intel.child"

    def dra_name(self, gpu: Gpu, card: int, render: int | None) -> str:
        model = (gpu.pci_id or "").partition(":")[2]
        return f"{re.sub('[:.]', '-', gpu.pci_address)}-0x{model}"
