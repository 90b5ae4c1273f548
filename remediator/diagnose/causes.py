"""Put symptoms under their cause, so that each fault is told once."""

from collections.abc import Iterable

from msgspec.structs import replace

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Finding
from remediator.model.remedies import CARD_FAULTS

_CHANGES = (Code.GPU_UUID_DRIFT, Code.MIG_LAYOUT_CHANGED, Code.GPU_MISSING)
_DRIVER = (Code.DRIVER_VERSION_MISMATCH, Code.DRIVER_NOT_LOADED)
_RUNTIME = (Code.RUNTIME_RESTART_PENDING, Code.RUNTIME_NOT_CONFIGURED, Code.TOOLKIT_TOO_OLD)
_MIG = (Code.MIG_INSTANCES_MISSING, Code.MIG_NOT_EXPOSED)
_PLUGIN_START = (Code.PLUGIN_MOUNT_FAILED, Code.PLUGIN_OUT_OF_WATCHERS)
# What leaves a node with fewer GPUs to offer, deepest first.
_OUTAGES = (
    *CARD_FAULTS,
    *_DRIVER,
    Code.DRIVER_TOO_OLD,
    *_RUNTIME,
    *_MIG,
    *_PLUGIN_START,
    Code.PLUGIN_NOT_SCHEDULED,
    Code.PLUGIN_CRASH_LOOPING,
    Code.PLUGIN_WITHHOLDS_HEALTHY_GPU,
)

# The codes that can cause each code on the same node, deepest first. They must name the same
# device, pod or vendor.
_BY_DEVICE: dict[Code, tuple[Code, ...]] = {
    Code.PLUGIN_STALE_INVENTORY: _CHANGES,
    Code.POD_PINNED_TO_VANISHED_GPU: (*_CHANGES, Code.PLUGIN_STALE_INVENTORY),
}
_BY_POD: dict[Code, tuple[Code, ...]] = {
    Code.PLUGIN_CRASH_LOOPING: (Code.POD_DEVICE_UNRESOLVABLE, Code.POD_PINNED_TO_VANISHED_GPU),
}
_BY_VENDOR: dict[Code, tuple[Code, ...]] = {
    Code.NODE_UNLIKE_PEERS: (*CARD_FAULTS, Code.DRIVER_NOT_LOADED),
    Code.RUNTIME_NOT_CONFIGURED: _DRIVER,
    Code.RUNTIME_RESTART_PENDING: _DRIVER,
    Code.FABRIC_MANAGER_DOWN: _DRIVER,
    Code.MIG_NOT_EXPOSED: (*_DRIVER, *_RUNTIME, *_PLUGIN_START, Code.MIG_INSTANCES_MISSING),
    Code.PLUGIN_MOUNT_FAILED: (Code.DRIVER_NOT_LOADED,),
    Code.PLUGIN_NOT_SCHEDULED: (Code.MAINTENANCE_STUCK,),
    Code.PLUGIN_CRASH_LOOPING: (
        *CARD_FAULTS,
        *_DRIVER,
        Code.FABRIC_MANAGER_DOWN,
        *_RUNTIME,
        *_MIG,
        *_PLUGIN_START,
    ),
    Code.MAINTENANCE_STUCK: (*CARD_FAULTS, Code.DRIVER_VERSION_MISMATCH),
    Code.POD_LOST_DEVICE_ACCESS: CARD_FAULTS,
    Code.POD_REJECTED_AT_ADMISSION: (
        *_OUTAGES,
        *(Code.PLUGIN_NOT_REGISTERED, Code.PLUGIN_STALE_INVENTORY, Code.NODE_RESOURCES_STALE),
    ),
}


def link_causes(findings: list[Finding]) -> list[Finding]:
    """`findings` are those of one node."""
    if len(findings) < 2:
        return findings
    by_code: dict[Code, list[Finding]] = {}
    for finding in findings:
        by_code.setdefault(finding.code, []).append(finding)
    return [_with_cause(each, by_code) for each in findings if not _is_redundant(each, by_code)]


def outage_among(findings: Iterable[Finding], vendor: str) -> Finding | None:
    """Why a node offers fewer of a vendor's GPUs than it should."""
    codes = (*_OUTAGES, Code.PLUGIN_NOT_REGISTERED)
    found = [f for f in findings if f.code in codes and f.vendor in (None, vendor)]
    return min(found, key=lambda finding: codes.index(finding.code), default=None)


def _is_redundant(finding: Finding, by_code: dict[Code, list[Finding]]) -> bool:
    if finding.code is Code.PLUGIN_NOT_REGISTERED:
        # It means that nothing else explains the empty offer, and it leads to a restart.
        codes = (*_OUTAGES, Code.PLUGIN_ON_GPULESS_NODE, Code.PLUGIN_STALE_INVENTORY)
        return any(
            _same_vendor(other, finding) and not _spares_the_plugin(other, finding)
            for code in codes
            for other in by_code.get(code, ())
        )
    if finding.code in CARD_FAULTS and not finding.devices and not finding.confirmed:
        return any(other.confirmed for code in CARD_FAULTS for other in by_code.get(code, ()))
    return False


def _spares_the_plugin(other: Finding, idle: Finding) -> bool:
    """Another pod of the stack that fails does not say why the plugin offers nothing."""
    about_pods = other.code in (Code.PLUGIN_CRASH_LOOPING, Code.DRIVER_TOO_OLD, *_PLUGIN_START)
    return about_pods and bool(idle.pods) and not _same_pod(idle, other)


def _same_vendor(one: Finding, other: Finding) -> bool:
    return None in (one.vendor, other.vendor) or one.vendor == other.vendor


def _with_cause(symptom: Finding, by_code: dict[Code, list[Finding]]) -> Finding:
    if symptom.severity is Severity.INFO and symptom.code is Code.POD_REJECTED_AT_ADMISSION:
        return symptom  # leftovers of something that is over
    if symptom.code is Code.POD_DEVICE_UNRESOLVABLE and not (symptom.confirmed or symptom.devices):
        # An error that names no device is what a GPU in any of these states gives.
        for code in (*CARD_FAULTS, *_DRIVER, Code.MIG_INSTANCES_MISSING):
            for cause in by_code.get(code, ()):
                if cause.confirmed and _same_vendor(cause, symptom):
                    return replace(symptom, caused_by=cause.id)
    for table, related in (
        (_BY_DEVICE, _same_device),
        (_BY_POD, _same_pod),
        (_BY_VENDOR, _same_vendor),
    ):
        for code in table.get(symptom.code, ()):
            for cause in by_code.get(code, ()):
                if related(cause, symptom):
                    return replace(symptom, caused_by=cause.id)
    return symptom


def _same_device(one: Finding, other: Finding) -> bool:
    return not set(one.devices).isdisjoint(other.devices)


def _same_pod(one: Finding, other: Finding) -> bool:
    return not set(one.pods).isdisjoint(other.pods)
