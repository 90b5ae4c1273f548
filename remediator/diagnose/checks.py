"""Run every check. A view, history, policy and the time go in, and findings come out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from remediator.diagnose import (
    admission,
    cdi_specs,
    drivers,
    failures,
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
from remediator.diagnose.explanations import explained
from remediator.diagnose.fleet import Fleet
from remediator.model.finding import Code, Finding, Unchecked, worst_first
from remediator.model.view import ADMISSION_KINDS, Kind, Lookup, View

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
    cdi_specs.instances_not_in_the_spec,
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
    proven: list[Finding]  # without what tenants have written: only these bear on the plan
    all_pods: dict[str, tuple[str, ...]]  # by id, of the findings above that were cut short

    def note_failure(self, error: Exception) -> None:
        failure = failures.gap(f"node {self.case.node.name}", error)
        if failure not in self.unchecked:
            self.unchecked.append(failure)
        if not any(finding.code is Code.CHECK_FAILED for finding in self.proven):
            for findings in (self.findings, self.proven):
                findings.append(failures.check_failed(self.case, failure))


class Diagnosis(NamedTuple):
    nodes: list[NodeDiagnosis]
    findings: list[Finding]  # of those nodes, and those of the cluster as a whole, uncut
    unchecked: list[Unchecked]


def diagnose_node(case: NodeCase) -> NodeDiagnosis:
    """Never raises: one odd object must not stop the work on every other node."""
    errors: list[Exception] = []
    findings = proven = _run_checks(case, errors)
    gaps: list[Unchecked] = []
    try:
        if _tenants_may_explain(case):
            findings = explained(proven, _run_checks(case.as_told, errors=None))
    except Exception as error:  # what a tenant wrote holds nothing back, and is not quoted
        what = f"what the pods on {case.node.name} say"
        gaps.append(Unchecked(what, f"a check failed with {type(error).__name__}"))
    ours: list[Finding] = []
    sure = False
    try:
        ours += halts.long_node_pause(case)
        ours += release.awaiting_release(case, proven)
        gaps += reports.gaps(case, findings + ours)
        sure = not errors and reports.can_tell(case)
    except Exception as error:
        errors.append(error)
    all_pods = {each.id: each.pods for each in proven + findings if each.cut() is not each}
    findings, proven = (
        sorted(map(Finding.cut, each + ours), key=worst_first) for each in (findings, proven)
    )
    diagnosis = NodeDiagnosis(case, findings, gaps, sure, proven, all_pods)
    for failure in errors:
        diagnosis.note_failure(failure)
    return diagnosis


def _run_checks(case: NodeCase, errors: list[Exception] | None) -> list[Finding]:
    """With a list for `errors`, a check that raises does not hide what the others find."""
    findings: list[Finding] = []
    for check in _NODE_CHECKS:
        try:
            findings += check(case)
        except Exception as error:
            if errors is None:
                raise
            errors.append(error)
    return link_causes(findings)


def _tenants_may_explain(case: NodeCase) -> bool:
    """False for nearly every node, which is then checked only once."""
    stack, fleet, logs = case.stack, case.fleet, case.view.logs
    if stack.restless or (logs and any(pod.key in logs for pod in case.pods)):
        return True
    if not all(map(stack.allocatable.get, stack.gpus)):
        return True
    may_be_kept_off = bool(case.node.spec.taints) and not stack.gpus
    wanted = fleet.wanted_vendors
    return bool(wanted) and (may_be_kept_off or not wanted <= fleet.offered_vendors)


def diagnose_cluster(fleet: Fleet, nodes: list[NodeDiagnosis]) -> Diagnosis:
    """Gather the nodes' diagnoses, and add what no single node shows."""
    findings = [finding for node in nodes for finding in node.findings]
    findings += [f for case in cases_without_nodes(fleet) for f in diagnose_node(case).findings]
    unchecked = list(_cluster_gaps(fleet.view, nodes))
    known = {node.case.node.name: node.findings for node in nodes}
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
        ("the breaker", halts.tripped_breaker(fleet)),
        ("the global pause", halts.long_global_pause(fleet)),
        ("pending pods", _pending_pods(fleet, dict(known or {}))),
    ):
        try:
            findings.update((finding.id, finding) for finding in found)
        except Exception as error:
            failure = failures.gap(what, error)
            finding = failures.cluster_check_failed(failure)
            findings[finding.id] = finding
            if unchecked is not None:
                unchecked.append(failure)
    return list(findings.values())


def _pending_pods(fleet: Fleet, by_node: dict[str, list[Finding]]) -> Iterator[Finding]:
    for finding, short_nodes, may_scale_up in fit.cannot_fit(fleet):
        vendor = finding.vendor or ""
        cause = _first_outage(fleet, short_nodes, vendor, by_node)
        # Under an autoscaler, a plugin with no pod may only mean a pool with no node.
        unexplained = cause is None and short_nodes and finding.confirmed and not may_scale_up
        if unexplained and (cause := plugin_placement.runs_nowhere(fleet, vendor)):
            yield cause
        yield replace(finding, caused_by=cause.id) if cause else finding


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
    with suppress(Exception):  # the check itself fails in the same way, and tells of it
        yield from fit.lookups(fleet)
        yield from plugin_placement.fleet_lookups(fleet)


def lookups(case: NodeCase) -> Iterator[Lookup]:
    """What to fetch for this node's suspects. Fetching it may reveal more to fetch."""
    with suppress(Exception):  # as above
        yield from health.eviction_lookups(case)
        yield from plugin_placement.lookups(case)
    yield from _suspects_lookups(case)


def logs_to_decide_on(case: NodeCase) -> Iterator[Lookup]:
    """Those of `lookups` that a step can rest on. A tenant can make the others slow."""
    with suppress(Exception):
        yield from (each for each in suspect_lookups.lookups(case) if each.kind is Kind.LOG)


def all_lookups(fleet: Fleet, cases: Iterable[NodeCase]) -> Iterator[Lookup]:
    yield from fleet_lookups(fleet)
    for case in cases:
        yield from lookups(case)


def _lookups_behind_findings(nodes: list[NodeDiagnosis]) -> Iterator[Lookup]:
    return (lookup for node in nodes if node.findings for lookup in _suspects_lookups(node.case))


def _suspects_lookups(case: NodeCase) -> Iterator[Lookup]:
    with suppress(Exception):
        yield from suspect_lookups.lookups(case.as_told if _tenants_may_explain(case) else case)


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
