"""What diagnosis gives: findings, and what could not be checked."""

import hashlib
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

_MOST_PODS = 20  # named in one finding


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


class Confidence(StrEnum):
    CONFIRMED = "confirmed"
    SUSPECTED = "suspected"


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    code: Code
    severity: Severity
    confidence: Confidence
    node: str | None
    pods: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    summary: str
    evidence: tuple[str, ...]
    fix: str
    caused_by: str | None = None  # the id of another finding
    vendor: str | None = None
    pod_count: int | None = None  # set where `pods` may have been cut short
    group: str | None = None  # findings of several nodes that share one fix, such as a DaemonSet's
    from_tenant: bool = False  # it rests on what a tenant could have written, and holds nothing

    @property
    def confirmed(self) -> bool:
        return self.confidence is Confidence.CONFIRMED

    def cut(self) -> "Finding":
        """As it is shown and sent. Only an incident's timeline keeps every pod."""
        if len(self.pods) <= _MOST_PODS:
            return self
        return replace(self, pods=self.pods[:_MOST_PODS], pod_count=len(self.pods))


class Unchecked(Struct, frozen=True):
    what: str
    reason: str


def finding_id(code: Code, *subject: str) -> str:
    """Hashes the code and the subject, never text, so that rewording keeps an incident open."""
    return hashlib.sha256("\0".join((code, *subject)).encode()).hexdigest()[:12]


def worst_first(finding: Finding) -> tuple[int, bool, str, str, tuple[str, ...], str]:
    rank = list(Severity).index(finding.severity)
    return rank, not finding.confirmed, finding.node or "", finding.code, finding.pods, finding.id
