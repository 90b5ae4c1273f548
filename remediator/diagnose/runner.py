"""Run every check. A view, history, policy and the time go in, and findings come out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from remediator.context.diagnosis import Diagnosis, NodeDiagnosis, cluster_check_failed, gap
from remediator.context.fleet import Fleet
from remediator.context.health import is_conclusive
from remediator.context.node import NodeContext, contexts_without_nodes
from remediator.diagnose.causes import cause_among, link_causes
from remediator.diagnose.hardware import gpu_health as health
from remediator.diagnose.hardware import peers
from remediator.diagnose.hardware.external_faults import external_faults
from remediator.diagnose.hardware.gpu_health import cards_with_a_record, unwell_gpus
from remediator.diagnose.hardware.inventory_changes import changed_identities
from remediator.diagnose.hardware.missing_gpus import missing_gpus
from remediator.diagnose.node import maintenance, reports
from remediator.diagnose.node.cordon import awaiting_release
from remediator.diagnose.node.driver import driver_not_loaded
from remediator.diagnose.node.stopped_repairs import (
    long_global_pause,
    long_node_pause,
    tripped_breaker,
)
from remediator.diagnose.plugin import placement as plugin_placement
from remediator.diagnose.plugin import registration
from remediator.diagnose.plugin.failures import (
    crash_looping,
    failed_mounts,
    on_gpuless_node,
    out_of_watchers,
)
from remediator.diagnose.plugin.placement import kept_off_by_gpu_taint, not_scheduled, runs_nowhere
from remediator.diagnose.plugin.stale_inventory import stale_plugin
from remediator.diagnose.pods import admission
from remediator.diagnose.pods import lookups as suspect_lookups
from remediator.diagnose.pods import pending as fit
from remediator.diagnose.pods.device_errors import lost_access, toolkit_errors, unresolvable_devices
from remediator.diagnose.pods.pending import cannot_fit
from remediator.diagnose.pods.pinned import pinned_pods
from remediator.diagnose.tenant_evidence import explained
from remediator.diagnose.vendors.nvidia import cdi_specs, mig, withheld
from remediator.diagnose.vendors.nvidia.driver import (
    driver_too_old,
    fabric_manager_down,
    version_mismatch,
)
from remediator.diagnose.vendors.nvidia.runtime import old_toolkit, runtime_findings
from remediator.model.finding import Finding, Unchecked, worst_first
from remediator.model.view import ADMISSION_KINDS, Kind, Lookup, View

_NODE_CHECKS: tuple[Callable[[NodeContext], Iterable[Finding]], ...] = (
    changed_identities,
    missing_gpus,
    stale_plugin,
    pinned_pods,
    unwell_gpus,
    cards_with_a_record,
    external_faults,
    peers.unlike_peers,
    peers.fewer_links,
    driver_not_loaded,
    version_mismatch,
    driver_too_old,
    fabric_manager_down,
    runtime_findings,
    old_toolkit,
    mig.instances_missing,
    mig.not_exposed,
    not_scheduled,
    kept_off_by_gpu_taint,
    on_gpuless_node,
    failed_mounts,
    out_of_watchers,
    crash_looping,
    registration.not_registered,
    registration.unlisted_gpus,
    registration.stale_resources,
    withheld.withheld_gpus,
    cdi_specs.instances_not_in_the_spec,
    unresolvable_devices,
    toolkit_errors,
    lost_access,
    admission.rejected_pods,
    maintenance.stuck_maintenance,
    reports.stale_report,
)


def diagnose_node(node: NodeContext) -> NodeDiagnosis:
    """Never raises: one odd object must not stop the work on every other node."""
    errors: list[Exception] = []
    findings = proven = _run_checks(node, errors)
    gaps: list[Unchecked] = []
    try:
        if _tenants_may_explain(node):
            findings = explained(proven, _run_checks(node.with_tenant_facts, errors=None))
    except Exception as error:  # what a tenant wrote holds nothing back, and is not quoted
        what = f"what the pods on {node.name} say"
        gaps.append(Unchecked(what, f"a check failed with {type(error).__name__}"))
    ours: list[Finding] = []
    conclusive = False
    try:
        ours += long_node_pause(node)
        ours += awaiting_release(node, proven)
        gaps += reports.gaps(node, findings + ours)
        conclusive = not errors and is_conclusive(node)
    except Exception as error:
        errors.append(error)
    all_pods = {each.id: each.pods for each in proven + findings if each.cut() is not each}
    findings, proven = (
        sorted(map(Finding.cut, each + ours), key=worst_first) for each in (findings, proven)
    )
    diagnosis = NodeDiagnosis(node, findings, gaps, conclusive, proven, all_pods)
    for failure in errors:
        diagnosis.note_failure(failure)
    return diagnosis


def _run_checks(node: NodeContext, errors: list[Exception] | None) -> list[Finding]:
    """With a list for `errors`, a check that raises does not hide what the others find."""
    findings: list[Finding] = []
    for check in _NODE_CHECKS:
        try:
            findings += check(node)
        except Exception as error:
            if errors is None:
                raise
            errors.append(error)
    return link_causes(findings)


def _tenants_may_explain(node: NodeContext) -> bool:
    """False for nearly every node, which is then checked only once."""
    stack, fleet, logs = node.stack, node.fleet, node.view.logs
    if stack.unstable_pods or (logs and any(pod.key in logs for pod in node.pods)):
        return True
    if not all(map(stack.allocatable.get, stack.gpus)):
        return True
    may_be_kept_off = bool(node.spec.taints) and not stack.gpus
    wanted = fleet.wanted_vendors
    return bool(wanted) and (may_be_kept_off or not wanted <= fleet.offered_vendors)


def diagnose_cluster(fleet: Fleet, nodes: list[NodeDiagnosis]) -> Diagnosis:
    """Gather the nodes' diagnoses, and add what no single node shows."""
    findings = [finding for node in nodes for finding in node.findings]
    for unlisted in contexts_without_nodes(fleet):
        findings += diagnose_node(unlisted).findings
    unchecked = list(_cluster_gaps(fleet.view, nodes))
    known = {node.name: node.findings for node in nodes}
    findings += fleet_findings(fleet, known, unchecked)
    unchecked += (gap for node in nodes for gap in node.unchecked)
    return Diagnosis(nodes, sorted(findings, key=worst_first), unchecked)


def fleet_findings(
    fleet: Fleet,
    known: Mapping[str, list[Finding]] | None = None,
    unchecked: list[Unchecked] | None = None,
) -> list[Finding]:
    """`known` has the findings of nodes that are diagnosed already. Failures go to `unchecked`."""
    findings: dict[str, Finding] = {}
    for what, found in (
        ("the breaker", tripped_breaker(fleet)),
        ("the global pause", long_global_pause(fleet)),
        ("pending pods", _pending_pods(fleet, dict(known or {}))),
    ):
        try:
            findings.update((finding.id, finding) for finding in found)
        except Exception as error:
            failure = gap(what, error)
            finding = cluster_check_failed(failure)
            findings[finding.id] = finding
            if unchecked is not None:
                unchecked.append(failure)
    return list(findings.values())


def _pending_pods(fleet: Fleet, by_node: dict[str, list[Finding]]) -> Iterator[Finding]:
    for finding, short_nodes, may_scale_up in cannot_fit(fleet):
        vendor = finding.vendor or ""
        cause = _first_outage(fleet, short_nodes, finding, by_node)
        # Under an autoscaler, a plugin with no pod may only mean a pool with no node.
        unexplained = cause is None and short_nodes and finding.confirmed and not may_scale_up
        if unexplained and (cause := runs_nowhere(fleet, vendor)):
            yield cause
        yield replace(finding, caused_by=cause.id) if cause else finding


def _first_outage(
    fleet: Fleet, names: Iterable[str], symptom: Finding, by_node: dict[str, list[Finding]]
) -> Finding | None:
    for name in names:
        if name not in by_node:
            node = NodeContext(fleet, fleet.view.nodes[name], None, fleet.now)
            by_node[name] = diagnose_node(node).findings
        if cause := cause_among(by_node[name], symptom):
            return cause
    return None


def fleet_lookups(fleet: Fleet) -> Iterator[Lookup]:
    with suppress(Exception):  # the check itself fails in the same way, and tells of it
        yield from fit.lookups(fleet)
        yield from plugin_placement.fleet_lookups(fleet)


def lookups(node: NodeContext) -> Iterator[Lookup]:
    """What to fetch for this node's failing pods. Fetching it may reveal more to fetch."""
    with suppress(Exception):  # as above
        yield from health.eviction_lookups(node)
        yield from plugin_placement.lookups(node)
    yield from _pod_lookups(node)


def logs_to_decide_on(node: NodeContext) -> Iterator[Lookup]:
    """Those of `lookups` that a step can rest on. A tenant can make the others slow."""
    with suppress(Exception):
        yield from (each for each in suspect_lookups.lookups(node) if each.kind is Kind.LOG)


def all_lookups(fleet: Fleet, nodes: Iterable[NodeContext]) -> Iterator[Lookup]:
    yield from fleet_lookups(fleet)
    for node in nodes:
        yield from lookups(node)


def _lookups_behind_findings(nodes: list[NodeDiagnosis]) -> Iterator[Lookup]:
    return (lookup for node in nodes if node.findings for lookup in _pod_lookups(node.context))


def _pod_lookups(node: NodeContext) -> Iterator[Lookup]:
    with suppress(Exception):
        yield from suspect_lookups.lookups(
            node.with_tenant_facts if _tenants_may_explain(node) else node
        )


def _cluster_gaps(view: View, nodes: list[NodeDiagnosis]) -> Iterator[Unchecked]:
    for kind in (Kind.NODE, Kind.POD, Kind.GPU_NODE, Kind.DAEMON_SET):
        if kind in view.unread:
            yield Unchecked(f"{kind}s", view.unread[kind])
    for kind in (Kind.EVENT, Kind.LOG):
        wanted = _lookups_behind_findings(nodes)
        if kind in view.unread and any(kind is lookup.kind for lookup in wanted):
            yield Unchecked(f"{kind.lower()}s of the suspect pods", view.unread[kind])
    if view.live and Kind.CONFIG_MAP in view.unread:
        yield Unchecked("the global pause", view.unread[Kind.CONFIG_MAP])
    if not view.gpu_nodes and Kind.GPU_NODE not in view.unread:
        yield Unchecked("GPUNodes", "there are none: without gpu-exporter, no GPU can be verified")
    for (kind, key), reason in view.malformed.items():
        yield Unchecked(f"{kind} {key}", reason)
    for lookup, reason in view.failed_lookups.items():
        if lookup.kind not in ADMISSION_KINDS:  # they bear on steps alone, whose rail tells
            yield Unchecked(f"{lookup.kind} {lookup.key}", reason)
