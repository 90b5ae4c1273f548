"""Add what tenants say to the findings that stand without it. It explains, and decides nothing."""

from msgspec.structs import replace

from remediator.model.catalog import Code
from remediator.model.finding import Confidence, Finding
from remediator.model.incident_history import is_fault


def with_tenant_evidence(proven: list[Finding], with_tenants: list[Finding]) -> list[Finding]:
    """Both are findings of one node: without the tenants' facts, and with them."""
    extra = {finding.id: finding for finding in with_tenants}
    findings = [_with_evidence(finding, extra.pop(finding.id, None)) for finding in proven]
    added = [
        replace(finding, confidence=Confidence.SUSPECTED, from_tenant=True)
        for finding in extra.values()
    ]
    still_found = {finding.id for finding in with_tenants} | {
        finding.caused_by for finding in proven
    }
    return added + [f for f in findings if f.id in still_found or not _is_superseded(f, added)]


def _is_guess(finding: Finding) -> bool:
    return not (finding.confirmed or is_fault(finding))


def _is_superseded(finding: Finding, added: list[Finding]) -> bool:
    """A guess does so to the Events of the pod that it is about, or of the DaemonSet."""
    same_subject = (
        set(finding.pods) & set(other.pods) if finding.pods else not other.pods for other in added
    )
    return _is_guess(finding) and any(same_subject)


def _with_evidence(proven: Finding, with_tenants: Finding | None) -> Finding:
    if with_tenants is None:
        return proven
    # That no plugin is installed is all that can be proven of one that has never had a pod.
    if _is_guess(proven) or proven.code is Code.PLUGIN_NOT_SCHEDULED:
        # Alerts and Slack tell only of the cause, so no tenant may supply one for what is certain.
        cause = with_tenants.caused_by if _is_guess(proven) else proven.caused_by
        proven = replace(
            proven, evidence=with_tenants.evidence, fix=with_tenants.fix, caused_by=cause
        )
    pods = tuple(dict.fromkeys(proven.pods + with_tenants.pods))
    return replace(
        proven,
        evidence=tuple(dict.fromkeys(proven.evidence + with_tenants.evidence)),
        pods=pods,
        pod_count=None if proven.pod_count is None else len(pods),
    )
