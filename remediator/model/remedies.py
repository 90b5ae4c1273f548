"""Which findings have which remedy. A finding that is only suspected has none."""

from exporter.report.device_ids import is_mig
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Finding

CARD_FAULTS = (Code.GPU_MISSING, Code.GPU_FAULT)
# A cordon for one of these is lifted only after a settling time.
FAULTS = (
    *CARD_FAULTS,
    Code.DRIVER_VERSION_MISMATCH,
    Code.FABRIC_MANAGER_DOWN,
    Code.POD_REJECTED_AT_ADMISSION,
)
# Strongest first: a step is booked to the first finding that calls for it.
_CORDONED = (*FAULTS, Code.PLUGIN_STALE_INVENTORY)
_RESTARTED = (
    Code.PLUGIN_STALE_INVENTORY,
    Code.PLUGIN_NOT_REGISTERED,
    Code.PLUGIN_WITHHOLDS_HEALTHY_GPU,
    Code.POD_DEVICE_UNRESOLVABLE,
)
ALWAYS_REMEDIED = {*_CORDONED, *_RESTARTED, Code.POD_PINNED_TO_VANISHED_GPU} - {
    Code.POD_REJECTED_AT_ADMISSION,
    Code.POD_DEVICE_UNRESOLVABLE,
}
# A reboot or a new machine cures these.
HANDED_OFF = (*CARD_FAULTS, Code.DRIVER_VERSION_MISMATCH)
ASKED_BY_DEFAULT = (Code.DRIVER_VERSION_MISMATCH, Code.FABRIC_MANAGER_DOWN)


def has_remedy(finding: Finding) -> bool:
    if not finding.confirmed:
        return False
    if finding.code is Code.POD_REJECTED_AT_ADMISSION:
        return finding.severity is Severity.CRITICAL  # the node rejects every GPU pod
    if finding.code is Code.POD_DEVICE_UNRESOLVABLE:
        return any(map(is_mig, finding.devices))  # a new instance that the CDI spec lacks
    return finding.code in ALWAYS_REMEDIED


def cordon_reasons(findings: list[Finding]) -> list[Finding]:
    return _with_remedy(findings, _CORDONED)


def restart_reasons(findings: list[Finding]) -> list[Finding]:
    return _with_remedy(findings, _RESTARTED)


def _with_remedy(findings: list[Finding], codes: tuple[Code, ...]) -> list[Finding]:
    found = [finding for finding in findings if finding.code in codes and has_remedy(finding)]
    return sorted(found, key=lambda finding: codes.index(finding.code))
