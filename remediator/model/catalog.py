"""Every finding code, with all that the rest of the program needs to know about it."""

from enum import StrEnum
from functools import cache
from typing import Self

from exporter.report.device_ids import is_mig
from remediator.model.traits import CodeInfo, Link, Selector, same
from remediator.model.traits import Trait as T

_NO_INFO = CodeInfo()


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


class Code(StrEnum):
    """Also a metric label and a runbook heading. The deepest causes come first."""

    info: CodeInfo

    def __new__(cls, code: str, info: CodeInfo = _NO_INFO) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.info = code, info
        return member

    # fmt: off
    # The hardware.
    GPU_UUID_DRIFT = "gpu-uuid-drift", CodeInfo((T.INVENTORY_CHANGE, T.ONLY_A_RECORD))
    MIG_LAYOUT_CHANGED = "mig-layout-changed", CodeInfo((T.INVENTORY_CHANGE, T.ONLY_A_RECORD))
    GPU_MISSING = "gpu-missing", CodeInfo(
        (T.CARD_FAULT, T.INVENTORY_CHANGE, T.OUTAGE, T.CORDONS, T.MUST_SETTLE, T.NEEDS_REBOOT,
         T.DISPROVED_BY_DRIVER, T.CARD_HEALTH, T.IN_A_TICKET),
        workflow="gpu-fault", priority=1,
    )
    GPU_FAULT = "gpu-fault", CodeInfo(
        (T.CARD_FAULT, T.ONE_GPU, T.OUTAGE, T.GPU_UNUSABLE, T.CORDONS, T.MUST_SETTLE,
         T.DISPROVED_BY_DRIVER, T.CARD_HEALTH, T.IN_A_TICKET),
        workflow="gpu-fault", priority=2,
    )
    GPU_DEGRADED = "gpu-degraded", CodeInfo((T.ONE_GPU, T.CARD_HEALTH, T.IN_A_TICKET))
    HARMLESS_XID = "harmless-xid", CodeInfo((T.CARD_HEALTH,))
    GPU_HAS_FAULT_RECORD = "gpu-has-fault-record", CodeInfo((T.ONE_GPU,))
    NODE_UNLIKE_PEERS = "node-unlike-peers", CodeInfo(
        caused_by=same(Link.VENDOR, T.CARD_FAULT, "driver-not-loaded"),
    )

    # The driver and the container runtime.
    DRIVER_VERSION_MISMATCH = "driver-version-mismatch", CodeInfo(
        (T.DRIVER, T.OUTAGE, T.NODE_UNUSABLE, T.CORDONS, T.MUST_SETTLE, T.NEEDS_REBOOT,
         T.DISPROVED_BY_DRIVER),
        workflow="driver-mismatch", priority=3, default_mode="ask",
    )
    DRIVER_NOT_LOADED = "driver-not-loaded", CodeInfo(
        (T.DRIVER, T.OUTAGE, T.NODE_UNUSABLE, T.DISPROVED_BY_DRIVER, T.EXPECTED_DURING_INSTALL,
         T.EXPECTED_IN_MAINTENANCE),
    )
    DRIVER_TOO_OLD = "driver-too-old", CodeInfo((T.ONE_POD, T.OUTAGE))
    FABRIC_MANAGER_DOWN = "fabric-manager-down", CodeInfo(
        (T.DRIVER_SERVICE, T.NODE_UNUSABLE, T.CORDONS, T.MUST_SETTLE),
        caused_by=same(Link.VENDOR, T.DRIVER),
        workflow="cordon-only", priority=4, default_mode="ask",
    )
    VGPU_UNLICENSED = "vgpu-unlicensed", CodeInfo(
        (T.DRIVER_SERVICE,),
        caused_by=same(Link.VENDOR, T.DRIVER),
    )
    RUNTIME_RESTART_PENDING = "runtime-restart-pending", CodeInfo(
        (T.RUNTIME, T.OUTAGE, T.EXPECTED_IN_MAINTENANCE),
        caused_by=same(Link.VENDOR, T.DRIVER),
    )
    RUNTIME_NOT_CONFIGURED = "runtime-not-configured", CodeInfo(
        (T.RUNTIME, T.OUTAGE, T.EXPECTED_DURING_INSTALL, T.EXPECTED_IN_MAINTENANCE),
        caused_by=same(Link.VENDOR, T.DRIVER),
    )
    TOOLKIT_TOO_OLD = "toolkit-too-old", CodeInfo((T.RUNTIME, T.OUTAGE))
    MIG_INSTANCES_MISSING = "mig-instances-missing", CodeInfo(
        (T.MIG, T.OUTAGE, T.EXPECTED_IN_MAINTENANCE),
    )
    MIG_NOT_EXPOSED = "mig-not-exposed", CodeInfo(
        (T.MIG, T.OUTAGE, T.PLUGIN_ONLY, T.EXPECTED_IN_MAINTENANCE),
        caused_by=same(Link.VENDOR, T.DRIVER, T.RUNTIME, T.PLUGIN_START, "mig-instances-missing"),
    )

    # The device plugin.
    PLUGIN_MOUNT_FAILED = "plugin-mount-failed", CodeInfo(
        (T.PLUGIN_START, T.ONE_POD, T.OUTAGE, T.PLUGIN_ONLY),
        caused_by=same(Link.VENDOR, "driver-not-loaded"),
    )
    PLUGIN_OUT_OF_WATCHERS = "plugin-out-of-watchers", CodeInfo(
        (T.PLUGIN_START, T.ONE_POD, T.OUTAGE, T.PLUGIN_ONLY),
    )
    PLUGIN_ON_GPULESS_NODE = "plugin-on-gpuless-node"
    PLUGIN_DUPLICATED = "plugin-duplicated"
    PLUGIN_NOT_SCHEDULED = "plugin-not-scheduled", CodeInfo(
        (T.OUTAGE, T.EXPECTED_IN_MAINTENANCE),
        caused_by=same(Link.VENDOR, "maintenance-stuck"),
    )
    PLUGIN_CRASH_LOOPING = "plugin-crash-looping", CodeInfo(
        (T.ONE_POD, T.OUTAGE, T.PLUGIN_ONLY, T.UNSPECIFIC, T.EXPECTED_DURING_INSTALL,
         T.EXPECTED_IN_MAINTENANCE, T.CURED_WITH_ITS_CAUSE),
        caused_by=same(Link.POD, "pod-device-unresolvable", "pod-pinned-to-vanished-gpu")
        + same(Link.VENDOR, T.CARD_FAULT, T.DRIVER, "fabric-manager-down")
        + same(Link.VENDOR, T.RUNTIME, T.MIG, T.PLUGIN_START),
    )
    PLUGIN_WITHHOLDS_HEALTHY_GPU = "plugin-withholds-healthy-gpu", CodeInfo(
        (T.OUTAGE, T.GPU_UNUSABLE),
        workflow="plugin-restart", priority=8,
    )
    # It means that nothing else explains the empty offer, and it leads to a restart.
    PLUGIN_NOT_REGISTERED = "plugin-not-registered", CodeInfo(
        (T.PLUGIN_ONLY, T.UNSPECIFIC, T.EXPECTED_IN_MAINTENANCE),
        caused_by=same(Link.VENDOR, "maintenance-stuck"),
        replaced_by=(T.OUTAGE, "plugin-on-gpuless-node", "plugin-stale-inventory"),
        workflow="plugin-restart", priority=7,
    )
    PLUGIN_STALE_INVENTORY = "plugin-stale-inventory", CodeInfo(
        (T.CORDONS,),
        caused_by=same(Link.DEVICE, T.INVENTORY_CHANGE),
        workflow="stale-plugin", priority=6,
    )
    NODE_RESOURCES_STALE = "node-resources-stale", CodeInfo((T.EXPECTED_IN_MAINTENANCE,))
    GPU_COMPONENT_FAILING = "gpu-component-failing", CodeInfo(
        (T.EXPECTED_IN_MAINTENANCE,),
        caused_by=same(Link.VENDOR, T.CARD_FAULT, T.DRIVER, T.RUNTIME, "fabric-manager-down")
        + same(Link.VENDOR, "maintenance-stuck"),
    )
    DRA_DEVICES_MISSING = "dra-devices-missing", CodeInfo(
        (T.EXPECTED_IN_MAINTENANCE,),
        caused_by=same(Link.POD, "gpu-component-failing")
        + same(Link.VENDOR, T.CARD_FAULT, T.DRIVER),
    )

    # Pods.
    POD_PINNED_TO_VANISHED_GPU = "pod-pinned-to-vanished-gpu", CodeInfo(
        caused_by=same(Link.DEVICE, T.INVENTORY_CHANGE, "plugin-stale-inventory"),
        workflow="pinned-pod",
    )
    POD_DEVICE_UNRESOLVABLE = "pod-device-unresolvable", CodeInfo(
        (T.UNSPECIFIC,),
        caused_by=same(Link.VENDOR_IF_VAGUE, T.CARD_FAULT, T.DRIVER, "mig-instances-missing")
        + same(Link.VENDOR_IF_VAGUE, "vgpu-unlicensed"),
        workflow="plugin-restart", priority=9,
        only_if=lambda finding: any(map(is_mig, finding.devices)),  # the CDI spec lacks a new one
    )
    POD_LOST_DEVICE_ACCESS = "pod-lost-device-access", CodeInfo(
        caused_by=same(Link.VENDOR, T.CARD_FAULT),
    )
    POD_REJECTED_AT_ADMISSION = "pod-rejected-at-admission", CodeInfo(
        (T.NODE_UNUSABLE, T.CORDONS, T.MUST_SETTLE),
        caused_by=same(Link.VENDOR, T.OUTAGE, "plugin-not-registered", "plugin-stale-inventory")
        + same(Link.VENDOR, "node-resources-stale"),
        workflow="rejecting-node", priority=5,
        only_if=lambda finding: finding.severity is Severity.CRITICAL,  # it rejects every GPU pod
    )
    POD_CANNOT_FIT = "pod-cannot-fit", CodeInfo(
        (T.CURED_WITH_ITS_CAUSE,),
        caused_by=same(Link.VENDOR, T.OUTAGE, "plugin-not-registered"),
    )
    # It means that nothing else explains the pod.
    POD_STUCK = "pod-stuck", CodeInfo(
        (T.UNSPECIFIC,),
        caused_by=same(Link.VENDOR_IF_VAGUE, T.CARD_FAULT, T.NODE_UNUSABLE, T.RUNTIME)
        + same(Link.VENDOR_IF_VAGUE, "vgpu-unlicensed", "dra-devices-missing"),
    )

    # Maintenance, and gpu-warden itself.
    MAINTENANCE_STUCK = "maintenance-stuck", CodeInfo(
        caused_by=same(Link.VENDOR, T.CARD_FAULT, "driver-version-mismatch"),
    )
    REPAIR_REQUESTED = "repair-requested", CodeInfo(
        (T.CORDONS, T.IN_A_TICKET),
        workflow="gpu-fault", priority=10,
    )
    NODE_AWAITING_RELEASE = "node-awaiting-release", CodeInfo((T.DELAYS_RELEASE,))
    BREAKER_TRIPPED = "breaker-tripped"
    NODE_NOT_READY = "node-not-ready", CodeInfo((T.DELAYS_RELEASE, T.ENDS_WITHOUT_VERDICT))
    REPORT_STALE = "report-stale", CodeInfo(
        (T.HIDES_HEALTH, T.DELAYS_RELEASE, T.ENDS_WITHOUT_VERDICT))
    CHECK_FAILED = "check-failed", CodeInfo((T.HIDES_HEALTH,))
    # fmt: on


@cache
def codes_with(*selectors: Selector) -> tuple[Code, ...]:
    """In the order of the selectors, and then of the catalog."""
    codes: list[Code] = []
    for each in selectors:
        codes += (c for c in Code if each in c.info.traits) if isinstance(each, T) else [Code(each)]
    return tuple(codes)
