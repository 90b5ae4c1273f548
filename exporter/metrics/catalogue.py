"""Every metric that the exporter serves, without its `gpuwarden_` prefix."""

from typing import NamedTuple

PREFIX = "gpuwarden_"
GPU = ("pci_address", "uuid")


class Spec(NamedTuple):
    meaning: str
    labels: tuple[str, ...]
    sources: str


def _spec(meaning: str, labels: str = "", sources: str = "") -> Spec:
    return Spec(meaning, tuple(labels.split()), sources)


def _gpu(meaning: str, labels: str = "", sources: str = "nvml") -> Spec:
    return Spec(meaning, (*GPU, *labels.split()), sources)


_ALL, _NO_INTEL, _NO_AMD = "nvml amdgpu intel", "nvml amdgpu", "nvml intel"

SECTIONS = {
    "The exporter": {
        "exporter_build_info": _spec("The exporter's version.", "version"),
        "probe_timestamp_seconds": _spec("When the last probe ended."),
        "source_state": _spec("1 for the state that a source is in.", "source state"),
        "source_problem_info": _spec("Why a source is not ok.", "source reason"),
        "source_duration_seconds": _spec("How long a source took in the last probe.", "source"),
        "source_last_success_timestamp_seconds": _spec("When a source was last ok.", "source"),
        "publishes_total": _spec("Attempts to write the GPUNode.", "result"),
        "publish_last_success_timestamp_seconds": _spec("When the GPUNode was last written."),
    },
    "Inventory and verdict": {
        "gpu_info": _gpu(
            "A GPU that the PCI bus or the driver shows.",
            "vendor model serial kernel_driver driver_version",
            f"pci {_ALL}",
        ),
        "gpu_ignored": _gpu("1 for a GPU that gets no verdict.", "why", "pci"),
        "gpu_health": _gpu("1 for the verdict on a GPU.", "health", f"kmsg {_ALL}"),
        "gpu_health_reason": _gpu(
            "1 for each reason behind the verdict.",
            "code needs suspected partition",
            f"kmsg {_ALL}",
        ),
        "gpu_read_timestamp_seconds": _gpu("When its values were read.", "", _ALL),
        "gpu_recovery_action": _gpu("NVML's number of what the driver asks for. 0 is nothing."),
        "gpu_persistence_enabled": _gpu("1 in persistence mode."),
        "gpu_vgpu_licensed": _gpu("1 if a vGPU holds its licence."),
    },
    "Kernel log": {
        "gpu_xid_errors_total": _gpu("Xid lines of this card in this boot.", "xid action", "kmsg"),
        "gpu_xid_last_timestamp_seconds": _gpu("When the last was logged.", "xid action", "kmsg"),
        "nvswitch_sxid_errors_total": _spec(
            "SXids of an NVSwitch in this boot.", "pci_address sxid fatal", "kmsg"
        ),
        "kernel_log_missed_records_total": _spec(
            "Records that the kernel overwrote before they were read.", "", "kmsg"
        ),
    },
    "Load": {
        "gpu_utilization_ratio": _gpu(
            "Share of time that an engine was busy.", "engine", _NO_INTEL
        ),
        "gpu_activity_ratio": _gpu("Activity of a unit over 0.1 s, from Hopper on.", "unit"),
        "gpu_pcie_bytes_per_second": _gpu("PCIe traffic over 0.1 s, from Hopper on.", "direction"),
        "gpu_memory_total_bytes": _gpu("Its memory.", "", _NO_INTEL),
        "gpu_memory_used_bytes": _gpu("Memory in use.", "", _NO_INTEL),
        "gpu_memory_free_bytes": _gpu("Free memory.", "", _NO_INTEL),
        "gpu_memory_reserved_bytes": _gpu("Memory kept by the driver. Old ones count it as used."),
    },
    "Heat, power and clocks": {
        "gpu_temperature_celsius": _gpu("Temperature at a sensor.", "sensor", _ALL),
        "gpu_temperature_threshold_celsius": _gpu("A sensor's limit.", "sensor threshold", _ALL),
        "gpu_fan_speed_ratio": _gpu("The speed that its fan is set to.", "", _NO_INTEL),
        "gpu_power_watts": _gpu("Power drawn.", "", _NO_INTEL),
        "gpu_power_limit_watts": _gpu("The power limit in force.", "", _ALL),
        "gpu_energy_joules_total": _gpu("Energy used since the driver was loaded.", "", _NO_AMD),
        "gpu_clock_hertz": _gpu("A clock's rate.", "clock", _ALL),
        "gpu_clock_max_hertz": _gpu("A clock's highest rate.", "clock", _NO_AMD),
        "gpu_performance_state": _gpu("Its P-state, from 0, the fastest, to 15."),
        "gpu_throttled": _gpu("1 while this reason holds its clocks down.", "reason", _NO_AMD),
    },
    "Memory errors": {
        "gpu_ecc_enabled": _gpu("1 if ECC is on."),
        "gpu_ecc_errors_total": _gpu("ECC errors since the driver was loaded.", "type", _NO_INTEL),
        "gpu_ecc_lifetime_errors_total": _gpu("ECC errors in the card's life.", "type"),
        "gpu_remapped_rows_total": _gpu("Memory rows remapped.", "cause"),
        "gpu_remap_pending": _gpu("1 if a remap waits for a reset."),
        "gpu_remap_failed": _gpu("1 if a remap has ever failed."),
        "gpu_retired_pages_total": _gpu("Memory pages retired.", "cause", _NO_INTEL),
        "gpu_retirement_pending": _gpu("1 if a page's retirement waits for a reset."),
        "gpu_retirement_failed": _gpu("1 if a bad page could not be retired.", "", "amdgpu"),
        "gpu_sram_threshold_exceeded": _gpu("1 if its SRAM errors have passed NVIDIA's limit."),
    },
    "Links": {
        "gpu_pcie_link_width": _gpu("PCIe lanes in use.", "", _ALL),
        "gpu_pcie_link_max_width": _gpu("The most PCIe lanes that it can use.", "", _ALL),
        "gpu_pcie_link_generation": _gpu("The PCIe generation in use. It falls at idle.", "", _ALL),
        "gpu_pcie_link_max_generation": _gpu("Its highest PCIe generation.", "", _ALL),
        "gpu_pcie_replays_total": _gpu("PCIe packets sent again.", "", _NO_INTEL),
        "gpu_nvlink_up": _gpu("1 if an NVLink is up.", "link"),
        "gpu_nvlink_errors_total": _gpu("Errors on all its NVLinks.", "kind"),
        "gpu_fabric_state": _gpu(
            "Joining the fabric: 0 there is none, 1 not started, 2 under way, 3 done."
        ),
        "gpu_fabric_status": _gpu("NVML's return code for joining the fabric. 0 is success."),
        "gpu_fabric_health": _gpu("Its fabric: 1 healthy, 2 unhealthy, 3 of limited capacity."),
    },
    "Partitions": {
        "gpu_partition_info": _gpu(
            "A MIG instance or AMD partition.", "partition profile", _NO_INTEL
        ),
        "partition_memory_total_bytes": _gpu("A MIG instance's memory.", "partition"),
        "partition_memory_used_bytes": _gpu("Its memory in use.", "partition"),
        "partition_activity_ratio": _gpu("Activity of a unit in it.", "partition unit"),
    },
    "Plugins and pods": {
        "offered_devices": _spec(
            "GPUs and partitions that the kubelet or DRA offers, by whether the node has them.",
            "resource presence",
            "podresources resourceslices",
        ),
        "allocatable_units": _spec(
            "Units of a resource on offer, used or free. Each replica counts.",
            "resource",
            "podresources resourceslices",
        ),
        "allocated_units": _spec("Units of it that pods hold.", "resource", "podresources"),
        "gpu_advertised": _gpu(
            "1 if a plugin or DRA driver offers the GPU or a part of it.",
            "",
            "podresources resourceslices",
        ),
        "allocation_info": _spec(
            "A device that a container holds, and whether the node has it.",
            "namespace pod container resource claim device_id pci_address uuid presence",
            "podresources",
        ),
        "pod_gpu_memory_used_bytes": _gpu(
            "GPU memory of a pod's processes. With no pod_uid, of those outside any pod.",
            "partition namespace pod pod_uid",
        ),
        "plugin_socket_accepting": _spec(
            "1 if a device plugin's socket accepts connections.", "socket", "plugin-sockets"
        ),
        "host_limit_max": _spec(
            "A kernel limit that a device plugin needs room under.", "limit", "limits"
        ),
        "host_limit_used": _spec(
            "How much of that limit is in use. inotify is an estimate, made every 5 minutes.",
            "limit",
            "limits",
        ),
    },
}
METRICS = {name: spec for section in SECTIONS.values() for name, spec in section.items()}
