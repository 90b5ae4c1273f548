"""Pending pods for which no node has the GPUs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from exporter.report.device_ids import resource_vendor
from remediator.context.errors.matches import events_of
from remediator.context.fleet import Fleet
from remediator.diagnose.causes import cause_among
from remediator.diagnose.detector import ClusterDetector, FindingsOn
from remediator.diagnose.plugin import placement
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding, finding_id
from remediator.model.maintenance import AMD_UPGRADE_TAINT
from remediator.model.objects import Condition, Node, Pod, Taint
from remediator.model.resources import amount, container_requests, gpu_requests, likely_vendor
from remediator.model.scheduling import selector_mismatch, untolerated_taints
from remediator.model.text import count, excerpt, some_of
from remediator.model.view import Kind, Lookup

_SCALER_EVENTS = ("TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp", "Nominated")
_MOST_LOOKUPS = 50
_NEW_SECONDS = 120
_MOST_COMPARISONS = 250_000  # of a pod's shape with a node; past it, the scheduler's word must do
_WAIT = "Wait for a GPU to come free, add nodes, or share GPUs by time-slicing or MIG."


class _Verdict(NamedTuple):
    cause: str
    resource: str
    reason: str
    fix: str
    severity: Severity = Severity.WARNING
    short_nodes: tuple[str, ...] = ()  # those that may have the GPUs, and not offer them


class UnschedulablePods(NamedTuple):
    finding: Finding
    short_nodes: tuple[str, ...]
    may_scale_up: bool


def pending_pods(fleet: Fleet, findings_on: FindingsOn) -> Iterator[Finding]:
    for finding, short_nodes, may_scale_up in cannot_fit(fleet):
        causes = (cause_among(findings_on(name), finding) for name in short_nodes)
        cause = next(filter(None, causes), None)
        # Under an autoscaler, a plugin with no pod may only mean a pool with no node.
        unexplained = cause is None and short_nodes and finding.confirmed and not may_scale_up
        if unexplained and (cause := placement.runs_nowhere(fleet, finding.vendor or "")):
            yield cause
        yield replace(finding, caused_by=cause.id) if cause else finding


def cannot_fit(fleet: Fleet) -> Iterator[UnschedulablePods]:
    for verdicts in _groups(fleet).values():
        (pod, verdict), keys = verdicts[0], [pod.key for pod, _ in verdicts]
        evidence = [_request(pod, verdict.resource)]
        if (refusal := _refusal(pod)) and refusal.message:
            reasons = refusal.message.partition(" preemption:")[0]
            evidence.append(f"the scheduler says: {excerpt(reasons)}")
        if scaler := _autoscaler(fleet, pod):
            evidence.append(f"an autoscaler may add a node to a pool that is empty now: {scaler}")
        # Anyone can write an Event, so one explains and no more.
        sure = not fleet.autoscaler and Kind.NODE not in fleet.view.unread
        who = f"Pod {pod.key}" if len(keys) == 1 else count(len(keys), "pod")
        finding = Finding(
            id=finding_id(Code.POD_CANNOT_FIT, verdict.cause, verdict.resource),
            code=Code.POD_CANNOT_FIT,
            severity=verdict.severity,
            confidence=Confidence.CONFIRMED if sure else Confidence.SUSPECTED,
            node=None,
            pods=tuple(keys),
            pod_count=len(keys),
            summary=f"{who} cannot be scheduled: {verdict.reason}.",
            evidence=tuple(evidence),
            fix=verdict.fix,
            vendor=likely_vendor(verdict.resource),
        )
        yield UnschedulablePods(finding, verdict.short_nodes, scaler is not None)


def lookups(fleet: Fleet) -> Iterator[Lookup]:
    """A managed autoscaler shows itself only in events."""
    for verdicts in list(_groups(fleet).values())[:_MOST_LOOKUPS]:
        pod, verdict = verdicts[0]
        if verdict.severity is not Severity.INFO:
            yield Lookup(Kind.EVENT, pod.key)
    yield from placement.fleet_lookups(fleet)


def _groups(fleet: Fleet) -> dict[tuple[str, str], list[tuple[Pod, _Verdict]]]:
    groups = defaultdict(list)
    checker = _FitChecker(fleet)
    for pod in fleet.unscheduled:
        if not _was_refused(fleet, pod):
            continue
        for resource, wanted in sorted(gpu_requests(pod.spec).items()):
            if verdict := checker.verdict(pod, resource, wanted):
                groups[verdict.cause, resource].append((pod, verdict))
                break
    return groups


def _was_refused(fleet: Fleet, pod: Pod) -> bool:
    """Until the scheduler has refused it, a pod may be gated, queued or simply new."""
    if refusal := _refusal(pod):
        return refusal.reason != "SchedulingGated"
    if any(
        event.reason == "FailedScheduling" for event in events_of(fleet.all_facts, pod, fleet.now)
    ):
        return True
    created = pod.metadata.creation_timestamp
    is_new = created is not None and (fleet.now - created).total_seconds() < _NEW_SECONDS
    return pod.status.phase == "Pending" and not (is_new and fleet.view.live)


def _refusal(pod: Pod) -> Condition | None:
    refusals = (
        c for c in pod.status.conditions if c.type == "PodScheduled" and c.status == "False"
    )
    return next(refusals, None)


def _request(pod: Pod, resource: str) -> str:
    parts = [
        f"{container.name}: {asked}"
        for container in pod.spec.init_containers + pod.spec.containers
        if (asked := container_requests(container)[resource])
    ]
    split = f" ({some_of(parts)})" if len(parts) > 1 else ""
    return f"{pod.key} needs {gpu_requests(pod.spec)[resource]} {resource} on one node{split}"


def _autoscaler(fleet: Fleet, pod: Pod) -> str | None:
    for event in events_of(fleet.all_facts, pod, fleet.now):
        if event.reason in _SCALER_EVENTS:
            return f"{pod.key} has the Event {event.reason}"
    return fleet.autoscaler


class _FitChecker:
    """Remembers its verdicts: thousands of pending pods have a few shapes between them."""

    def __init__(self, fleet: Fleet) -> None:
        self._view = fleet.view
        self._verdicts: dict[bytes, _Verdict | None] = {}
        self._used: dict[str, Counter[str]] = {}

    def verdict(self, pod: Pod, resource: str, wanted: int) -> _Verdict | None:
        if not self._view.nodes:
            fix = "Diagnose again with the Nodes, to tell a full cluster from one with no GPU."
            return _by_the_scheduler(pod, resource, fix, Severity.WARNING)
        spec = pod.spec
        shape = (resource, wanted, spec.node_selector, spec.affinity, spec.tolerations)
        key = msgspec.json.encode(shape)
        if key not in self._verdicts:
            if len(self._verdicts) * len(self._view.nodes) >= _MOST_COMPARISONS:
                return _by_the_scheduler(pod, resource, _WAIT, Severity.INFO)
            self._verdicts[key] = self._check(pod, resource, wanted)
        return self._verdicts[key]

    def _check(self, pod: Pod, resource: str, wanted: int) -> _Verdict | None:
        nodes = self._view.nodes.values()
        offers = {node.name: amount(node.status.allocatable.get(resource, 0)) for node in nodes}
        if not any(offers.values()):
            return self._not_offered(resource)
        large = [node for node in nodes if offers[node.name] >= wanted]
        if not large:
            verdict = _too_large(resource, wanted, max(offers.values()))
            able = (n.name for n in nodes if amount(n.status.capacity.get(resource, 0)) >= wanted)
            return verdict._replace(short_nodes=tuple(able))
        allowed = [node for node in large if not _why_excluded(pod, node)]
        if not allowed:
            return _excluded_everywhere(pod, resource, large)
        for node in allowed:
            if _is_open(node) and offers[node.name] - self._in_use(node)[resource] >= wanted:
                return None  # it waits for something else than a GPU
        reason = f"every node with enough {resource} is full, cordoned or down"
        return _Verdict("full", resource, reason, _WAIT, Severity.INFO)

    def _in_use(self, node: Node) -> Counter[str]:
        if node.name not in self._used:
            live = (pod for pod in self._view.pods_on(node.name) if not pod.finished)
            self._used[node.name] = sum((gpu_requests(pod.spec) for pod in live), Counter())
        return self._used[node.name]

    def _not_offered(self, resource: str) -> _Verdict:
        offered = {
            name
            for node in self._view.nodes.values()
            for name, quantity in node.status.allocatable.items()
            if likely_vendor(name) and amount(quantity)
        }
        fix = "Add a GPU node, or repair the device plugin on the one that should offer it."
        if offered:
            closest = get_close_matches(resource, offered, n=4, cutoff=0)
            fix = f"{fix} Or request a resource that is offered: {', '.join(closest)}."
        elif held := some_of(list(self._passed_through(likely_vendor(resource)))):
            fix = (
                f"The GPUs of {held} are bound to vfio-pci, which keeps them for virtual machines."
                " To use them in pods, remove that binding (often vfio-pci.ids on the kernel's"
                " command line or in /etc/modprobe.d) and reboot. Or add a GPU node."
            )
        reason = f"no node offers {resource}"
        short = self._short_of(resource, offered)
        return _Verdict("not-offered", resource, reason, fix, short_nodes=short)

    def _passed_through(self, vendor: str | None) -> Iterator[str]:
        for name, gpu_node in sorted(self._view.gpu_nodes.items()):
            gpus = [gpu for gpu in gpu_node.status.gpus if gpu.vendor == vendor]
            if gpus and all(gpu.kernel_driver == "vfio-pci" for gpu in gpus):
                yield name

    def _short_of(self, resource: str, offered: set[str]) -> tuple[str, ...]:
        """No node is to blame for a misspelt name, or for a profile that none ever had."""
        vendor = resource_vendor(resource)
        none_at_all = vendor is not None and vendor not in map(likely_vendor, offered)
        return tuple(
            name
            for name, node in sorted(self._view.nodes.items())
            if none_at_all or resource in node.status.capacity or self._has_profile(name, resource)
        )

    def _has_profile(self, node: str, resource: str) -> bool:
        gpu_node = self._view.gpu_nodes.get(node)
        gpus = gpu_node.status.gpus if gpu_node else ()
        profiles = (part.profile or "" for gpu in gpus for part in gpu.partitions or ())
        return resource in (f"nvidia.com/mig-{each.replace('+', '.')}" for each in profiles)


def _is_open(node: Node) -> bool:
    upgrading = any(taint.key == AMD_UPGRADE_TAINT for taint in node.spec.taints)
    return not (node.spec.unschedulable or node.not_ready or upgrading)


def _why_excluded(pod: Pod, node: Node) -> str | None:
    """What keeps the pod off the node for good."""
    if taints := _lasting_taints(pod, node):
        return f"it does not tolerate the taint {taints[0]}"
    return selector_mismatch(pod.spec, node)


def _lasting_taints(pod: Pod, node: Node) -> list[Taint]:
    """Kubernetes' own come and go, as does that of a driver upgrade."""
    return [
        taint
        for taint in untolerated_taints(node, pod.spec.tolerations)
        if not taint.key.startswith("node.kubernetes.io/") and taint.key != AMD_UPGRADE_TAINT
    ]


def _too_large(resource: str, wanted: int, most: int) -> _Verdict:
    return _Verdict(
        f"too-large-{wanted}",
        resource,
        f"no node offers {wanted} {resource}, and the largest offers only {most}",
        "A pod cannot span nodes, and its containers cannot share a GPU, so their requests add up."
        " Request the GPU in one container only, split the pod, or add a larger node.",
    )


def _excluded_everywhere(pod: Pod, resource: str, nodes: list[Node]) -> _Verdict:
    node = min(nodes, key=lambda each: (bool(selector_mismatch(pod.spec, each)), each.name))
    excluded = _why_excluded(pod, node) or ""
    fix = "Correct the pod's nodeSelector or affinity, or label the node."
    if taints := _lasting_taints(pod, node):
        tolerations = (f"{{key: {t.key}, operator: Exists, effect: {t.effect}}}" for t in taints)
        fix = f"Add this to the pod's spec: tolerations: [{', '.join(tolerations)}]"
    reason = f"every node with enough {resource} is ruled out; on {node.name}, {excluded}"
    return _Verdict("kept-off", resource, reason, fix)


def _by_the_scheduler(pod: Pod, resource: str, fix: str, severity: Severity) -> _Verdict | None:
    refusal = _refusal(pod)
    if refusal is None or f"Insufficient {resource}" not in (refusal.message or ""):
        return None
    return _Verdict("insufficient", resource, f"no node has enough free {resource}", fix, severity)


DETECTORS = [ClusterDetector("pending pods", pending_pods, lookups)]
