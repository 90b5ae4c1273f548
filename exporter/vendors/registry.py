"""The vendors, in the order of their sources in the report."""

from exporter.vendors.amd import vendor as amd
from exporter.vendors.intel import vendor as intel
from exporter.vendors.nvidia import vendor as nvidia

VENDORS = (nvidia.VENDOR, amd.VENDOR, intel.VENDOR)
