"""Run every check. A view, history, policy and the time go in, and findings come out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from remediator.diagnose import (
    admission,
    drivers,
    fit,
    halts,
    hardware,
    health,
    hearsay,
    maintenance,
    mig,
    peers,
    plugin_failures,
    plugin_placement,
    pod_devices,
    registration,
    release,
    reports,
    runtimes,
    stale_ids,
    suspect_lookups,
    withheld,
)
from remediator.diagnose.case import NodeCase, cases_without_nodes
from remediator.diagnose.causes import link_causes, outage_among
from remediator.diagnose.fleet import Fleet
from remediator.model.finding import Finding, Unchecked, worst_first
from remediator.model.view import Kind, Lookup, View

_NODE_CHECKS: tuple[Callable[[NodeCase], Iterable[Finding]], ...] = (
    hardware.changed_identities,
    hardware.missing_gpus,
    stale_ids.stale_plugin,
    stale_ids.pinned_pods,
    health.unwell_gpus,
    health.cards_with_a_record,
    hearsay.rumoured_faults,
    peers.unlike_peers,
    peers.fewer_links,
    drivers.driver_not_loaded,
    drivers.version_mismatch,
    drivers.driver_too_old,
    drivers.fabric_manager_down,
    runtimes.runtime_findings,
    runtimes.old_toolkit,
    mig.instances_missing,
    mig.not_exposed,
    plugin_placement.not_scheduled,
    plugin_placement.kept_off_by_gpu_taint,
    plugin_failures.on_gpuless_node,
    plugin_failures.failed_mounts,
    plugin_failures.out_of_watchers,
    plugin_failures.crash_looping,
    registration.not_registered,
    registration.unlisted_gpus,
    registration.stale_resources,
    withheld.withheld_gpus,
    pod_devices.unresolvable_devices,
    pod_devices.toolkit_errors,
    pod_devices.lost_access,
    admission.rejected_pods,
    maintenance.stuck_maintenance,
    reports.stale_report,
)


class NodeDiagnosis(NamedTuple):
    case: NodeCase
    findings: list[Finding]
    unchecked: list[Unchecked]
    sure: bool  # that the lack of a finding means that all is well


class Diagnosis(NamedTuple):
    nodes: list[NodeDiagnosis]
    findings: list[Finding]  # of those nodes, and of the cluster as a whole
    unchecked: list[Unchecked]


def diagnose_node(case: NodeCase) -> NodeDiagnosis:
    findings = link_causes([finding for check in _NODE_CHECKS for finding in check(case)])
    findings += release.awaiting_release(case, list(findings))
    findings += halts.long_node_pause(case)
    gaps = list(reports.gaps(case, findings))
    return NodeDiagnosis(case, sorted(findings, key=worst_first), gaps, reports.can_tell(case))


def diagnose_cluster(fleet: Fleet, nodes: list[NodeDiagnosis]) -> Diagnosis:
    """Gather the nodes' diagnoses, and add what no single node shows."""
    findings = [finding for node in nodes for finding in node.findings]
    findings += [f for case in cases_without_nodes(fleet) for f in diagnose_node(case).findings]
    findings += fleet_findings(fleet, {node.case.node.name: node.findings for node in nodes})
    unchecked = [
        *_cluster_gaps(fleet.view, nodes),
        *(gap for node in nodes for gap in node.unchecked),
    ]
    return Diagnosis(nodes, sorted(findings, key=worst_first), unchecked)


def fleet_findings(fleet: Fleet, known: Mapping[str, list[Finding]] | None = None) -> list[Finding]:
    """`known` has the findings of nodes that are diagnosed already."""
    stops = (*halts.tripped_breaker(fleet), *halts.long_global_pause(fleet))
    findings = {finding.id: finding for finding in stops}
    by_node = dict(known or {})
    for finding, short_nodes in fit.cannot_fit(fleet):
        vendor = finding.vendor or ""
        cause = _first_outage(fleet, short_nodes, vendor, by_node)
        # Under an autoscaler, a plugin with no pod may only mean a pool with no node.
        unexplained = cause is None and bool(short_nodes) and finding.confirmed
        if unexplained and (cause := plugin_placement.runs_nowhere(fleet, vendor)):
            findings[cause.id] = cause
        findings[finding.id] = replace(finding, caused_by=cause.id) if cause else finding
    return list(findings.values())


def _first_outage(
    fleet: Fleet, names: Iterable[str], vendor: str, by_node: dict[str, list[Finding]]
) -> Finding | None:
    for name in names:
        if name not in by_node:
            case = NodeCase(fleet, fleet.view.nodes[name], None, fleet.now)
            by_node[name] = diagnose_node(case).findings
        if cause := outage_among(by_node[name], vendor):
            return cause
    return None


def fleet_lookups(fleet: Fleet) -> Iterator[Lookup]:
    yield from fit.lookups(fleet)
    yield from plugin_placement.fleet_lookups(fleet)


def lookups(case: NodeCase) -> Iterator[Lookup]:
    """What to fetch for this node's suspects. Fetching it may reveal more to fetch."""
    yield from health.eviction_lookups(case)
    yield from suspect_lookups.lookups(case)
    yield from plugin_placement.lookups(case)


def all_lookups(fleet: Fleet, cases: Iterable[NodeCase]) -> Iterator[Lookup]:
    yield from fleet_lookups(fleet)
    for case in cases:
        yield from lookups(case)


def _lookups_behind_findings(nodes: list[NodeDiagnosis]) -> Iterator[Lookup]:
    return (
        lookup for node in nodes if node.findings for lookup in suspect_lookups.lookups(node.case)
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
        yield Unchecked(f"{lookup.kind} {lookup.key}", reason)
