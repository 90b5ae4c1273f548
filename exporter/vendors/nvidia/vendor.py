"""NVIDIA, as the rest of the exporter sees it."""

from exporter.report.device_ids import NVIDIA
from exporter.sources.pci import PciRules
from exporter.vendor import Vendor
from exporter.vendors.nvidia.cluster import NvidiaCluster
from exporter.vendors.nvidia.driver import NvmlDriver
from exporter.vendors.nvidia.driver_files import PCI_VENDOR_ID
from exporter.vendors.nvidia.health import NvidiaHealth
from exporter.vendors.nvidia.host import NvidiaHost
from exporter.vendors.nvidia.xids import xid_samples

VENDOR = Vendor(
    name=NVIDIA,
    pci=PciRules(vendor_id=PCI_VENDOR_ID),
    driver=NvmlDriver,
    host=NvidiaHost(),
    health=NvidiaHealth,
    cluster=NvidiaCluster(),
    error_samples=xid_samples,
)
