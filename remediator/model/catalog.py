"""Every finding code, with all that the rest of the program needs to know about it."""

from enum import StrEnum


class Code(StrEnum):
    """Also a metric label and a runbook heading."""

    GPU_UUID_DRIFT = "gpu-uuid-drift"
    GPU_MISSING = "gpu-missing"
    MIG_LAYOUT_CHANGED = "mig-layout-changed"
    PLUGIN_STALE_INVENTORY = "plugin-stale-inventory"
    POD_PINNED_TO_VANISHED_GPU = "pod-pinned-to-vanished-gpu"
    GPU_FAULT = "gpu-fault"
    GPU_DEGRADED = "gpu-degraded"
    NODE_UNLIKE_PEERS = "node-unlike-peers"
    POD_DEVICE_UNRESOLVABLE = "pod-device-unresolvable"
    POD_LOST_DEVICE_ACCESS = "pod-lost-device-access"
    POD_REJECTED_AT_ADMISSION = "pod-rejected-at-admission"
    POD_CANNOT_FIT = "pod-cannot-fit"
    PLUGIN_NOT_REGISTERED = "plugin-not-registered"
    PLUGIN_WITHHOLDS_HEALTHY_GPU = "plugin-withholds-healthy-gpu"
    PLUGIN_NOT_SCHEDULED = "plugin-not-scheduled"
    PLUGIN_ON_GPULESS_NODE = "plugin-on-gpuless-node"
    PLUGIN_MOUNT_FAILED = "plugin-mount-failed"
    PLUGIN_OUT_OF_WATCHERS = "plugin-out-of-watchers"
    PLUGIN_CRASH_LOOPING = "plugin-crash-looping"
    RUNTIME_NOT_CONFIGURED = "runtime-not-configured"
    RUNTIME_RESTART_PENDING = "runtime-restart-pending"
    MIG_NOT_EXPOSED = "mig-not-exposed"
    MIG_INSTANCES_MISSING = "mig-instances-missing"
    TOOLKIT_TOO_OLD = "toolkit-too-old"
    DRIVER_NOT_LOADED = "driver-not-loaded"
    DRIVER_VERSION_MISMATCH = "driver-version-mismatch"
    DRIVER_TOO_OLD = "driver-too-old"
    FABRIC_MANAGER_DOWN = "fabric-manager-down"
    NODE_RESOURCES_STALE = "node-resources-stale"
    MAINTENANCE_STUCK = "maintenance-stuck"
    GPU_HAS_FAULT_RECORD = "gpu-has-fault-record"
    NODE_AWAITING_RELEASE = "node-awaiting-release"
    BREAKER_TRIPPED = "breaker-tripped"
    REPORT_STALE = "report-stale"
    CHECK_FAILED = "check-failed"


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"
