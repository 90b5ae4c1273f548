"""What the API server holds for a simulated machine."""

from datetime import UTC, datetime, timedelta

from exporter.report import schema
from remediator.model import handoff
from remediator.model import objects as k8s
from remediator.model.gpunode import GpuNode
from remediator.model.view import CONTROL_CONFIG_MAP, OWN_NODE_POLICY, Kind, Lookup

START = datetime(2026, 1, 5, tzinfo=UTC)
LONG_AGO = START - timedelta(days=30)
GRACE = timedelta(seconds=30)
_RESOURCE = "nvidia.com/gpu"

_PLUGIN_LABELS = {"name": "nvidia-device-plugin-ds"}
_PLUGIN = (k8s.Container(name="nvidia-device-plugin-ctr"),)
_WORKER = (k8s.Container(name="main", resources=k8s.Resources(limits={_RESOURCE: 1})),)
_OWNERS = {
    kind: (k8s.OwnerReference(api_version=api, kind=kind, name=name, uid=name, controller=True),)
    for kind, api, name in (
        ("DaemonSet", "apps/v1", "plugin"),
        ("StatefulSet", "apps/v1", "train"),
        ("PyTorchJob", "kubeflow.org/v1", "gang"),
    )
}
_CORDON_FIELD = k8s.ManagedSet(spec=k8s.ManagedSpec(unschedulable=k8s.Fields()))
_MANAGERS = {
    None: (),
    "us": (k8s.ManagedFields(manager=k8s.FIELD_MANAGER, fields=_CORDON_FIELD),),
    "person": (k8s.ManagedFields(manager="kubectl-cordon", fields=_CORDON_FIELD),),
}
_OUR_SIGNAL = k8s.ManagedFields(
    manager=k8s.FIELD_MANAGER,
    fields=k8s.ManagedSet(
        metadata=k8s.ManagedNames(annotations={f"f:{handoff.ANNOTATION}": k8s.Fields()}),
        status=k8s.ManagedStatus(),
    ),
)
_STATUS_FIELD = k8s.ManagedSet(status=k8s.ManagedStatus())
_HEALTH = {
    "well": ("healthy", ()),
    "harmless-xid": ("healthy", (schema.Reason(code="xid-69", needs="nothing"),)),
    "remap-pending": (
        "degraded",
        (schema.Reason(code="remap-pending", needs="reset", can_wait=True),),
    ),
    "failed": ("failed", (schema.Reason(code="xid-48", needs="reset"),)),
    "lost": ("failed", (schema.Reason(code="lost", needs="reboot"),)),
}
_SOURCES = {
    sight: tuple(
        schema.Source(name=name, state="unknown" if name == blind else "ok")
        for name in ("pci", "nvml", "podresources", "checkpoint", "kmsg")
    )
    for sight, blind in (("full", None), ("no-driver", "nvml"), ("no-kubelet", "podresources"))
}


def furnish(view):
    """With the objects that no event changes."""
    template = k8s.PodTemplate(
        metadata=k8s.TemplateMetadata(labels=_PLUGIN_LABELS), spec=k8s.PodSpec(containers=_PLUGIN)
    )
    metadata = k8s.Metadata(name="plugin", namespace="kube-system", uid="plugin")
    view.put(k8s.DaemonSet(metadata=metadata, spec=k8s.DaemonSetSpec(template=template)))
    named = k8s.Metadata(name=OWN_NODE_POLICY)
    denying = k8s.AdmissionPolicyBindingSpec(validation_actions=("Deny",))
    view.put(k8s.AdmissionPolicy(metadata=named))
    view.put(k8s.AdmissionPolicyBinding(metadata=named, spec=denying))
    train = k8s.Workload(metadata=k8s.Metadata(name="train", namespace="ml", uid="train"))
    view.workloads[Lookup(Kind.STATEFUL_SET, "ml/train")] = train


def control(data):
    metadata = k8s.Metadata(
        name=CONTROL_CONFIG_MAP, namespace="gpu-warden", creation_timestamp=LONG_AGO
    )
    return k8s.ConfigMap(metadata=metadata, data=dict(data))


def node(machine):
    state = "pod-restart-required" if machine.upgrading else "upgrade-done"
    signal = (_OUR_SIGNAL,) if handoff.ANNOTATION in machine.annotations else ()
    return k8s.Node(
        metadata=k8s.ManagedMetadata(
            name=machine.name,
            uid=machine.uid,
            creation_timestamp=machine.created,
            labels={"nvidia.com/gpu-driver-upgrade-state": state},
            annotations=dict(machine.annotations),
            managed_fields=_MANAGERS[machine.cordoned_by] + signal,
        ),
        spec=k8s.NodeSpec(unschedulable=machine.cordoned_by is not None),
        status=k8s.NodeStatus(
            capacity={_RESOURCE: len(machine.listed)},
            allocatable={_RESOURCE: len(machine.offered)},
            conditions=(k8s.Condition(type="Ready", status=str(machine.ready)),),
            node_info=k8s.NodeInfo(boot_id=machine.boot, system_uuid=machine.uid),
        ),
    )


def pod(machine, truth):
    is_plugin = truth.kind == "DaemonSet"
    containers = _PLUGIN if is_plugin else _WORKER
    state = k8s.ContainerState(running=k8s.Running(started_at=truth.created))
    return k8s.Pod(
        metadata=k8s.Metadata(
            name=truth.name,
            namespace="kube-system" if is_plugin else "ml",
            uid=truth.uid,
            creation_timestamp=truth.created,
            deletion_timestamp=truth.evicted_at and truth.evicted_at + GRACE,
            labels=_PLUGIN_LABELS if is_plugin else {},
            owner_references=_OWNERS.get(truth.kind, ()),
        ),
        spec=k8s.PodSpec(node_name=machine.name, containers=containers),
        status=k8s.PodStatus(
            phase="Running",
            start_time=truth.created,
            conditions=(k8s.Condition(type="Ready", status="True"),),
            container_statuses=(
                k8s.ContainerStatus(name=containers[0].name, ready=True, state=state),
            ),
        ),
    )


def gpu_node(machine, now):
    offered = tuple(schema.Device(id=gpu) for gpu in machine.offered)
    allocations = tuple(
        schema.Allocation(
            pod=f"ml/{each.name}", pod_uid=each.uid, resource=_RESOURCE, ids=(each.gpu,)
        )
        for each in machine.pods
    )
    kubelet = machine.sight != "no-kubelet"
    return GpuNode(
        metadata=k8s.ManagedMetadata(
            name=machine.name,
            owner_references=(k8s.OwnerReference(kind="Node", uid=machine.uid),),
            managed_fields=(k8s.ManagedFields(time=now, fields=_STATUS_FIELD),),
        ),
        status=schema.Report(
            boot_id=machine.boot,
            observed_at=now,
            heartbeat_seconds=60,
            sources=_SOURCES[machine.sight],
            gpus=tuple(_gpu(machine, slot) for slot in sorted(machine.cards)),
            resources=(schema.Resource(name=_RESOURCE, devices=offered),) if kubelet else (),
            allocations=allocations if kubelet else (),
        ),
    )


def _gpu(machine, slot):
    on_the_bus = {
        "pci_address": f"0000:0{slot}:00.0",
        "vendor": "nvidia",
        "kernel_driver": "nvidia",
    }
    if machine.sight == "no-driver":
        return schema.Gpu(**on_the_bus, seen_by=("pci",), health="unknown")
    card = machine.cards[slot]
    health, reasons = _HEALTH[card.state]
    return schema.Gpu(
        **on_the_bus,
        seen_by=("pci", "nvml"),
        driver_version=f"{machine.driver}.1",
        uuid=card.uuid,
        health=health,
        reasons=reasons,
    )
