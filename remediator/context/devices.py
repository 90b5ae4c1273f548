"""The devices that a node's kubelet offers and its pods hold, and whether each still exists."""

from dataclasses import dataclass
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
    whole_device,
    without_replica,
)
from exporter.report.schema import Allocation, Report
from remediator.context.dra import DRA_DRIVER, published_uuids
from remediator.context.lazy import lazy
from remediator.model.gpunode import published_at
from remediator.model.objects import Node, Pod
from remediator.model.view import View


class DeviceUse(NamedTuple):
    resource: str
    id: str
    presence: Presence


class PodDevice(NamedTuple):
    """A device that the kubelet has given to a pod that is not finished."""

    pod: Pod
    device: DeviceUse
    proven: bool  # by the pod's UID; a name alone may be a predecessor's


@dataclass(frozen=True)
class Devices:
    view: View
    node: Node
    pods: list[Pod]
    report: Report | None  # only a fresh one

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
            self._use(report, resource.name, whole_device(device.id))
            for resource in report.resources
            for device in resource.devices
            if device_vendor(resource.name, device.id)
        ] + [_dra_use(report, uuid) for uuid in self._dra_uuids.values()]

    @lazy
    def _dra_uuids(self) -> dict[str, str]:
        slices = self.view.slices_on(self.node.name)
        if not slices or self.report is None:
            return {}
        reported_at = published_at(self.view.gpu_nodes[self.node.name], live=self.view.live)
        return published_uuids(slices, reported_at) if reported_at else {}

    @lazy
    def dead_offers(self) -> list[DeviceUse]:
        return [] if self.all_ids_work else [each for each in self.offered if each.presence.gone]

    @lazy
    def dead_pod_devices(self) -> list[PodDevice]:
        return [] if self.all_ids_work else [h for h in self.pod_devices if h.device.presence.gone]

    @lazy
    def _working(self) -> set[str | None]:
        gpus = self.report.gpus if self.report else ()
        return {gpu.uuid for gpu in gpus if gpu.vendor == NVIDIA and not (gpu.reasons and gpu.lost)}

    @lazy
    def all_ids_work(self) -> bool:
        """A quick check for the usual case: the kubelet knows only UUIDs that the driver has."""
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
        offering |= {NVIDIA for device in self.offered if device.resource == DRA_DRIVER}
        # Another vendor's plugin, such as an integrated GPU's, does not answer for NVIDIA's.
        needed = {NVIDIA} if any(gpu.vendor == NVIDIA for gpu in self.report.gpus) else offering
        return bool(needed) and all(
            vendor and vendor in offering and not inventory_doubt(self.report, vendor)
            for vendor in needed
        )

    @lazy
    def pod_devices(self) -> list[PodDevice]:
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
                PodDevice(pod, self._use(report, allocation.resource, device_id), proven)
                for device_id in allocation.ids
                if not self._is_share_number(device_id)
            ]
        return found

    def _claimed(self, report: Report, pod: Pod, allocation: Allocation) -> list[PodDevice]:
        """The kubelet gives no UID here, but a claim made from a template is one pod's alone."""
        if allocation.driver != DRA_DRIVER:
            return []
        own = (status.resource_claim_name for status in pod.status.resource_claim_statuses)
        proven = allocation.claim in {f"{pod.metadata.namespace}/{name}" for name in own}
        uuids = [self._dra_uuids[name] for name in allocation.ids if name in self._dra_uuids]
        return [PodDevice(pod, _dra_use(report, uuid), proven) for uuid in uuids]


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
