"""Which pods and DaemonSets stand in the way of a reset or a reboot. None means "cannot tell"."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from exporter.report.device_ids import NVIDIA, find_gpu
from exporter.report.schema import Allocation, Report
from remediator.context.dra import DRA_DRIVER
from remediator.context.health import pod_gpus, repair_name
from remediator.context.node import NodeContext
from remediator.model import gpu_clients
from remediator.model.drains import is_left_by_a_drain
from remediator.model.objects import Pod
from remediator.model.orders import opts_out
from remediator.model.owners import daemon_set_of
from remediator.model.plugins import Role
from remediator.model.repair_pods import is_repair_pod
from remediator.model.resources import gpu_requests
from remediator.model.scheduling import why_not_placed
from remediator.model.trust import is_admins

_CLIENT_ROLES = (Role.PLUGIN, Role.DISCOVERY, Role.ALLOCATOR)
_CLIENTS = ("dcgm", "mps-control", "mig-manager")


def gpu_pods(node: NodeContext) -> list[Pod] | None:
    if node.report is None or not node.report.is_ok("podresources"):
        return None
    reported = {allocation.pod for allocation in node.report.allocations if allocation.claim}
    users = {claim.pod for claim in _gpu_claims(node.report)}
    users |= {held.pod.key for held in pod_gpus(node)}
    offered, has_claims = node.status.capacity.keys(), bool(node.view.slices_on(node.name))
    return [
        pod
        for pod in node.pods
        if not pod.finished
        and (
            pod.key in users
            or offered & gpu_requests(pod.spec).keys()
            or (has_claims and pod.status.resource_claim_statuses and pod.key not in reported)
        )
    ]


def _gpu_claims(report: Report) -> list[Allocation]:
    """The vendors name their drivers gpu.nvidia.com, gpu.amd.com and gpu.intel.com."""
    claims = (allocation for allocation in report.allocations if allocation.claim)
    return [claim for claim in claims if claim.driver is None or "gpu" in claim.driver]


def pods_using(node: NodeContext, uuids: Collection[str]) -> list[Pod] | None:
    """With those whose GPUs we cannot name, as any of them may be one of these."""
    pods, report = gpu_pods(node), node.report
    if pods is None or report is None:
        return None
    elsewhere: dict[str, bool] = {}
    holdings = pod_gpus(node)
    for held in holdings:
        gpu = find_gpu(report, held.device.id)
        is_other = repair_name(gpu) not in uuids if gpu else held.device.presence.gone
        elsewhere[held.pod.key] = is_other and elsewhere.get(held.pod.key, True)
    # A faulty device may have left its ResourceSlice, and then has no UUID.
    unnamed = Counter(claim.pod for claim in _gpu_claims(report) for _ in claim.ids)
    unnamed -= Counter(held.pod.key for held in holdings if held.device.resource == DRA_DRIVER)
    return [pod for pod in pods if unnamed[pod.key] or not elsewhere.get(pod.key)]


def reset_takes_the_node(node: NodeContext, uuids: Collection[str]) -> bool:
    """The MPS daemon and the MIG manager serve the whole node, and have to be stopped."""
    gpus = node.report.gpus if node.report else ()
    helpers = node.stack.serving(NVIDIA, Role.HELPER)
    shared = any(_has_container(pod, "mps-control") for pod in helpers)
    return shared or any(gpu.mig_enabled for gpu in gpus if gpu.uuid in uuids)


def hangs_in_termination(node: NodeContext, pod: Pod) -> bool:
    """The deletion time is the end of the grace period."""
    end = pod.metadata.deletion_timestamp
    return end is not None and node.seconds_since(end) >= node.policy.timing.verify_seconds


def ordinary_pods(node: NodeContext) -> list[Pod]:
    """Those that a drain removes, and any that has asked never to be evicted."""
    return [
        pod
        for pod in node.pods
        if not (pod.finished or is_repair_pod(pod, node.view.namespace))
        and (opts_out(pod) or not is_left_by_a_drain(pod))
    ]


def clients_to_evict(node: NodeContext) -> list[Pod]:
    """The GPU stack's pods that no label stops, that our taint keeps away, and that come back."""
    taints = gpu_clients.other_taints(node.object)
    plain, tainted = (
        replace(node.object, spec=replace(node.spec, taints=each))
        for each in (taints, (*taints, gpu_clients.TAINT))
    )
    return [
        pod
        for pod in node.pods
        if (component := node.stack.components.get(pod.key)) and component.vendor == NVIDIA
        if component.role in _CLIENT_ROLES or any(_has_container(pod, c) for c in _CLIENTS)
        if not any(key.startswith("nvidia.com/gpu.deploy.") for key in pod.spec.node_selector)
        if not opts_out(pod) and (daemon_set := daemon_set_of(node.view, pod))
        if why_not_placed(daemon_set, tainted) and not why_not_placed(daemon_set, plain)
    ]


def needs_our_taint(node: NodeContext) -> bool:
    """A plugin that is between two pods would be back in time to hold the GPU."""
    return bool(clients_to_evict(node)) or not node.stack.is_run_by_operator


def clients_leaving(node: NodeContext) -> list[Pod]:
    stopped = set(gpu_clients.stopped_labels(node.object))
    pods = (pod for pod in node.pods if not pod.finished and is_admins(pod))
    by_label = [pod for pod in pods if stopped.intersection(pod.spec.node_selector)]
    return by_label + (clients_to_evict(node) if gpu_clients.is_tainted(node.object) else [])


def _has_container(pod: Pod, name: str) -> bool:
    return any(name in container.name for container in pod.spec.containers)
