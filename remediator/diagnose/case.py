"""All that is known about one node at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from exporter.report.device_ids import (
    NVIDIA,
    Presence,
    device_vendor,
    find_gpu,
    inventory_doubt,
    is_mig,
    presence,
    resource_vendor,
    without_replica,
)
from exporter.report.schema import Allocation, Report
from remediator.diagnose.clues import Clue, Suspect, read_clue
from remediator.diagnose.dra import DRA_DRIVER, published_uuids
from remediator.diagnose.fleet import Fleet
from remediator.diagnose.lazy import lazy
from remediator.diagnose.meanings import by_meaning
from remediator.diagnose.planned_work import PlannedWork, planned_work_on
from remediator.diagnose.pod_state import State
from remediator.diagnose.stack import Stack
from remediator.diagnose.suspects import find_suspects
from remediator.model.finding import MOST_PODS, Code, Confidence, Finding, Severity, finding_id
from remediator.model.gpunode import published_at, staleness
from remediator.model.history import Machine, MachineHistory
from remediator.model.objects import ManagedMetadata, Node, Pod
from remediator.model.plugins import Role
from remediator.model.policy import Policy
from remediator.model.view import Kind, View

_NAME = attrgetter("metadata.namespace", "metadata.name")
# What a driver upgrade or a change of MIG layout gives while it lasts.
_EXPECTED_IN_MAINTENANCE = (
    *(Code.DRIVER_NOT_LOADED, Code.RUNTIME_NOT_CONFIGURED, Code.RUNTIME_RESTART_PENDING),
    *(Code.MIG_INSTANCES_MISSING, Code.MIG_NOT_EXPOSED, Code.NODE_RESOURCES_STALE),
    *(Code.PLUGIN_CRASH_LOOPING, Code.PLUGIN_NOT_REGISTERED, Code.PLUGIN_NOT_SCHEDULED),
)


class DeviceUse(NamedTuple):
    resource: str
    id: str
    presence: Presence


class Holding(NamedTuple):
    """A device that the kubelet has given to a pod that is not finished."""

    pod: Pod
    device: DeviceUse
    proven: bool  # by the pod's UID; a name alone may be a predecessor's


def machine_of(node: Node) -> Machine:
    return Machine(
        node=node.name, node_uid=node.metadata.uid, system_uuid=node.status.node_info.system_uuid
    )


def fresh_report(view: View, node: Node, now: datetime) -> Report | None:
    gpu_node = view.gpu_nodes.get(node.name)
    if gpu_node is None or staleness(gpu_node, node, now, live=view.live):
        return None
    return gpu_node.status


def is_gpu_node(view: View, node: Node) -> bool:
    gpu_node = view.gpu_nodes.get(node.name)
    if gpu_node and any(not gpu.ignored for gpu in gpu_node.status.gpus):
        return True
    return any(resource_vendor(name) for name in node.status.capacity)


@dataclass(frozen=True)
class NodeCase:
    fleet: Fleet
    node: Node
    history: MachineHistory | None
    now: datetime

    @property
    def view(self) -> View:
        return self.fleet.view

    @property
    def policy(self) -> Policy:
        return self.fleet.policy

    def id_for(self, code: Code, *subject: str) -> str:
        return finding_id(code, self.node.name, self.node.metadata.uid, *subject)

    def finding(
        self,
        code: Code,
        *subject: str,
        confirmed: bool,
        summary: str,
        fix: str,
        evidence: Sequence[str] = (),
        vendor: str | None = None,
        severity: Severity | None = None,
        critical: bool = False,
        clues: Sequence[Clue] = (),
        pods: Sequence[str] = (),
        devices: Sequence[str] = (),
        group: str | None = None,
    ) -> Finding:
        """Unless told otherwise, it is critical if the node has the GPUs and offers none."""
        if severity is None and (work := self.planned_work) and self._is_expected(code, clues):
            severity, evidence = Severity.INFO, [*evidence, f"as expected while {work.what}"]
        elif severity is None:
            critical = critical or vendor in self.stack.unserved
            severity = Severity.CRITICAL if critical else Severity.WARNING
        keys = tuple(dict.fromkeys((*(clue.pod.key for clue in clues), *pods)))
        return Finding(
            id=self.id_for(code, vendor or "", *subject),
            code=code,
            severity=severity,
            confidence=Confidence.CONFIRMED if confirmed else Confidence.SUSPECTED,
            node=self.node.name,
            pods=keys[:MOST_PODS],
            pod_count=len(keys),
            devices=tuple(devices),
            summary=summary,
            evidence=(*evidence, *(line for clue in clues[:2] for line in clue.evidence)),
            fix=fix,
            vendor=vendor,
            group=group,
        )

    def _is_expected(self, code: Code, clues: Sequence[Clue]) -> bool:
        troubles = (clue.suspect.trouble for clue in clues if clue.suspect.role is Role.DRIVER)
        installer_fails = any(each and each.state is not State.WAITING for each in troubles)
        return self.resting and code in _EXPECTED_IN_MAINTENANCE and not installer_fails

    def seconds_since(self, moment: datetime) -> float:
        return (self.now - moment).total_seconds()

    @lazy
    def report(self) -> Report | None:
        """The node's report, only if it is fresh."""
        return fresh_report(self.view, self.node, self.now)

    @lazy
    def reported_at(self) -> datetime | None:
        if self.report is None:
            return None
        return published_at(self.view.gpu_nodes[self.node.name], live=self.view.live)

    @lazy
    def pods(self) -> list[Pod]:
        return sorted(self.view.pods_on(self.node.name), key=_NAME)

    @lazy
    def stack(self) -> Stack:
        return Stack(self.fleet, self.node, self.pods, self.report, self.now)

    @lazy
    def suspects(self) -> list[Suspect]:
        return find_suspects(self.stack)

    @lazy
    def clues(self) -> dict[Code, list[Clue]]:
        """What each suspect says, under the code that it points to on this node."""
        if not self.suspects:
            return {}
        return by_meaning(
            self.stack, (read_clue(self.view, each, self.now) for each in self.suspects)
        )

    def clues_for(self, code: Code, vendor: str | None = None) -> list[Clue]:
        if code not in self.clues:
            return []
        return [clue for clue in self.clues[code] if vendor in (None, clue.vendor)]

    def clues_by_vendor(self, code: Code) -> list[tuple[str, list[Clue]]]:
        if code not in self.clues:
            return []
        vendors = sorted({clue.vendor for clue in self.clues[code]})
        return [(vendor, self.clues_for(code, vendor)) for vendor in vendors]

    @lazy
    def planned_work(self) -> PlannedWork | None:
        return planned_work_on(self.stack)

    @property
    def resting(self) -> bool:
        """Planned work takes the GPU stack down, which is no fault while it is not overdue."""
        return self.planned_work is not None and not self.planned_work.stuck

    @property
    def offers_partitions(self) -> bool:
        return any(is_mig(device.id) for device in self.offered)

    @lazy
    def offered(self) -> list[DeviceUse]:
        """The GPU devices that the kubelet would give to a new pod."""
        report = self.report
        if report is None or not report.is_ok("podresources"):
            return []
        return [
            self._use(report, resource.name, device.id)
            for resource in report.resources
            for device in resource.devices
            if device_vendor(resource.name, device.id)
        ] + [_dra_use(report, uuid) for uuid in self._dra_uuids.values()]

    @lazy
    def _dra_uuids(self) -> dict[str, str]:
        slices = self.view.slices_on(self.node.name)
        return published_uuids(slices, self.reported_at) if slices and self.reported_at else {}

    @lazy
    def dead_offers(self) -> list[DeviceUse]:
        return [] if self.all_ids_work else [each for each in self.offered if each.presence.gone]

    @lazy
    def dead_holdings(self) -> list[Holding]:
        return [] if self.all_ids_work else [h for h in self.holdings if h.device.presence.gone]

    @lazy
    def _working(self) -> set[str | None]:
        gpus = self.report.gpus if self.report else ()
        return {gpu.uuid for gpu in gpus if gpu.vendor == NVIDIA and not (gpu.reasons and gpu.lost)}

    @lazy
    def all_ids_work(self) -> bool:
        """The usual case, told quickly: the kubelet knows only UUIDs that the driver has."""
        report = self.report
        if report is None:
            return True
        ids = {device.id for resource in report.resources for device in resource.devices}
        for allocation in report.allocations:
            ids.update(allocation.ids)
        return ids <= self._working and not self._dra_uuids

    @lazy
    def _numbers_are_indexes(self) -> bool:
        """Some sharing plugins number their shares from 0, which names no GPU."""
        report = self.report
        if report is None:
            return False
        ids = [(r.name, device.id) for r in report.resources for device in r.devices]
        ids += [(held.resource or "", each) for held in report.allocations for each in held.ids]
        numbers = (each for name, each in ids if each.isdecimal() and resource_vendor(name))
        return all(find_gpu(report, number) for number in numbers)

    def _is_share_number(self, device_id: str) -> bool:
        return device_id.isdecimal() and not self._numbers_are_indexes

    def _use(self, report: Report, resource: str, device_id: str) -> DeviceUse:
        if device_id in self._working and resource.startswith("nvidia.com/"):
            return DeviceUse(resource, device_id, Presence.PRESENT)
        if self._is_share_number(device_id):
            return DeviceUse(resource, device_id, Presence.CANNOT_TELL)
        return DeviceUse(
            resource, without_replica(device_id), presence(report, resource, device_id)
        )

    @lazy
    def ids_match(self) -> bool:
        """Positive proof: an empty offer is what a restarting plugin or kubelet gives."""
        if self.report is None or self.dead_offers:
            return False
        offering = {device_vendor(device.resource, device.id) for device in self.offered}
        offering |= {NVIDIA} if self._dra_uuids else set()
        # Another vendor's plugin, such as an integrated GPU's, does not answer for NVIDIA's.
        needed = {NVIDIA} if any(gpu.vendor == NVIDIA for gpu in self.report.gpus) else offering
        return bool(needed) and all(
            vendor and vendor in offering and not inventory_doubt(self.report, vendor)
            for vendor in needed
        )

    @lazy
    def holdings(self) -> list[Holding]:
        report = self.report
        if report is None or not report.is_ok("podresources"):
            return []
        live = [pod for pod in self.pods if not pod.finished]
        by_uid = {pod.metadata.uid: pod for pod in live}
        by_name = {pod.key: pod for pod in live}
        found = []
        for allocation in report.allocations:
            uid = allocation.pod_uid
            pod = by_uid.get(uid) if uid else by_name.get(allocation.pod or "")
            if pod and allocation.claim:
                found += self._claimed(report, pod, allocation)
            if pod is None or allocation.resource is None or _was_only_for_init(pod, allocation):
                continue
            proven = bool(uid) and report.source("checkpoint").state != "unknown"
            found += [
                Holding(pod, self._use(report, allocation.resource, device_id), proven)
                for device_id in allocation.ids
                if not self._is_share_number(device_id)
            ]
        return found

    def _claimed(self, report: Report, pod: Pod, allocation: Allocation) -> list[Holding]:
        """The kubelet gives no UID here, but a claim made from a template is one pod's alone."""
        if allocation.driver != DRA_DRIVER:
            return []
        own = (status.resource_claim_name for status in pod.status.resource_claim_statuses)
        proven = allocation.claim in {f"{pod.metadata.namespace}/{name}" for name in own}
        uuids = [self._dra_uuids[name] for name in allocation.ids if name in self._dra_uuids]
        return [Holding(pod, _dra_use(report, uuid), proven) for uuid in uuids]


def cases_without_history(fleet: Fleet) -> list[NodeCase]:
    return [NodeCase(fleet, node, None, fleet.now) for _, node in sorted(fleet.view.nodes.items())]


def cases_without_nodes(fleet: Fleet) -> list[NodeCase]:
    """A snapshot of pods alone still shows what fails on their nodes. No plan is made for these."""
    view = fleet.view
    if view.live or Kind.NODE not in view.unread:
        return []
    names = sorted({pod.spec.node_name for pod in view.pods.values()} - {"", *view.nodes})
    nodes = (Node(metadata=ManagedMetadata(name=name)) for name in names)
    return [NodeCase(fleet, node, None, fleet.now) for node in nodes]


def _dra_use(report: Report, uuid: str) -> DeviceUse:
    found = presence(report, "nvidia.com/gpu", uuid)
    # The DRA driver binds a GPU to vfio-pci on demand, which hides its UUID.
    hidden = any(gpu.vendor == NVIDIA and gpu.set_aside for gpu in report.gpus)
    doubtful = hidden and found is Presence.VANISHED
    return DeviceUse(DRA_DRIVER, uuid, Presence.CANNOT_TELL if doubtful else found)


def _was_only_for_init(pod: Pod, allocation: Allocation) -> bool:
    """An init container that has succeeded has no more need of its GPU."""
    if any(c.name == allocation.container and c.restart_policy for c in pod.spec.init_containers):
        return False
    return any(
        status.name == allocation.container
        and status.state.terminated is not None
        and status.state.terminated.exit_code == 0
        for status in pod.status.init_container_statuses
    )
