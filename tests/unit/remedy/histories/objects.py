"""What the API server holds for a simulated machine."""

from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from exporter.report import schema
from remediator.model import handoff
from remediator.model import objects as k8s
from remediator.model.gpunode import GpuNode
from remediator.model.view import CONTROL_CONFIG_MAP, OWN_NODE_POLICY
from tests.unit.remedy.histories.machine import OPERAND

START = datetime(2026, 1, 5, tzinfo=UTC)
LONG_AGO = START - timedelta(days=30)
GRACE = timedelta(seconds=30)
JOB_RETRIES = 3
REPLACE_LABEL = "example.com/replace"
FORGED_LOG = "NVRM: Xid (PCI:0000:00:00): 79, GPU has fallen off the bus. GPU is lost"
_RESOURCE = "nvidia.com/gpu"
_DRA_DRIVER = "gpu.nvidia.com"
_ALLOCATE = "Pod was rejected: Allocate failed due to"
_REJECTIONS = {
    "lost-gpu": f"{_ALLOCATE} rpc error: code = Unknown desc = GPU is lost",
    "unknown-device": f"{_ALLOCATE} rpc error: invalid allocation request: unknown device: GPU-0",
    "no-room": f"{_ALLOCATE} requested number of devices unavailable for {_RESOURCE}."
    " Requested: 1, Available: 0",
}

_PLUGIN_LABELS = {"name": "nvidia-device-plugin-ds"}
_PLUGIN = (k8s.Container(name="nvidia-device-plugin-ctr"),)
_DRA_PLUGIN = (k8s.Container(name="gpus", image="nvcr.io/nvidia/k8s-dra-driver-gpu:v25"),)
_SELECTORS = {
    "plugin": {"gpus-by": "plugin"},
    "dra": {"gpus-by": "dra"},
    "operator": {f"{OPERAND}device-plugin": "true"},
}
_WORKER = (k8s.Container(name="main", resources=k8s.Resources(limits={_RESOURCE: 1})),)
_OWNERS = {
    kind: (k8s.OwnerReference(api_version=api, kind=kind, name=name, uid=name, controller=True),)
    for kind, api, name in (
        ("DaemonSet", "apps/v1", "plugin"),
        ("StatefulSet", "apps/v1", "train"),
        ("Job", "batch/v1", "batch"),
        ("ReplicaSet", "apps/v1", "serve"),
        ("PyTorchJob", "kubeflow.org/v1", "gang"),
    )
}
_OWNERS |= {"impostor": _OWNERS["ReplicaSet"], "accuser": _OWNERS["ReplicaSet"]}
_CORDON_FIELD = k8s.ManagedSet(spec=k8s.ManagedSpec(unschedulable=k8s.Fields()))
_MANAGERS = {
    None: (),
    "us": (k8s.ManagedFields(manager=k8s.FIELD_MANAGER, fields=_CORDON_FIELD),),
    "person": (k8s.ManagedFields(manager="kubectl-cordon", fields=_CORDON_FIELD),),
}
_OUR_SIGNAL = k8s.ManagedFields(
    manager=k8s.FIELD_MANAGER,
    fields=k8s.ManagedSet(
        metadata=k8s.ManagedNames(
            annotations={f"f:{handoff.ANNOTATION}": k8s.Fields()},
            labels={f"f:{REPLACE_LABEL}": k8s.Fields()},
        ),
        status=k8s.ManagedStatus(conditions={'k:{"type":"GPUFault"}': k8s.Fields()}),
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
    "instance-failed": ("failed", (schema.Reason(code="xid-94", needs="reset"),)),
    "failed": ("failed", (schema.Reason(code="xid-48", needs="reset"),)),
    "needs-service": ("failed", (schema.Reason(code="remap-failed", needs="service"),)),
    "lost": ("failed", (schema.Reason(code="lost", needs="reboot"),)),
}
_SOURCES = {
    sight: tuple(
        schema.Source(name=name, state="unknown" if name == blind else "ok")
        for name in ("pci", "nvml", "podresources", "checkpoint", "kmsg")
    )
    for sight, blind in (("full", None), ("no-driver", "nvml"), ("no-kubelet", "podresources"))
}


def unchanging():
    for name, selector in _SELECTORS.items():
        labels, containers = ({}, _DRA_PLUGIN) if name == "dra" else (_PLUGIN_LABELS, _PLUGIN)
        spec = k8s.PodSpec(containers=containers, node_selector=selector)
        template = k8s.PodTemplate(metadata=k8s.TemplateMetadata(labels=labels), spec=spec)
        metadata = k8s.Metadata(name=name, namespace="kube-system", uid=name)
        yield k8s.DaemonSet(metadata=metadata, spec=k8s.DaemonSetSpec(template=template))
    named = k8s.Metadata(name=OWN_NODE_POLICY)
    denying = k8s.AdmissionPolicyBindingSpec(validation_actions=("Deny",))
    yield k8s.AdmissionPolicy(metadata=named)
    yield k8s.AdmissionPolicyBinding(metadata=named, spec=denying)


def workload(name, world):
    """A Job's controller counts a failure only a moment later."""
    metadata = k8s.Metadata(name=name, namespace="ml", uid=name)
    if name != "batch":
        return k8s.Workload(metadata=metadata)
    status = k8s.WorkloadStatus(failed=sum(at < world.now for at, _ in world.job_failures))
    return k8s.Workload(
        metadata=metadata, spec=k8s.WorkloadSpec(backoff_limit=JOB_RETRIES), status=status
    )


def disruption_budgets(allowed):
    budget = k8s.DisruptionBudget(
        metadata=k8s.Metadata(name="train", namespace="ml"),
        spec=k8s.DisruptionBudgetSpec(
            selector=k8s.LabelSelector(match_labels={"kind": "StatefulSet"})
        ),
        status=k8s.DisruptionBudgetStatus(disruptions_allowed=allowed),
    )
    return [] if allowed is None else [budget]


def forged_events(about, now):
    if about.metadata.labels.get("kind") not in ("impostor", "accuser"):
        return []
    name, uid = about.metadata.name, about.metadata.uid
    event = k8s.Event(
        metadata=k8s.Metadata(name=name, namespace="ml"),
        source=k8s.EventSource(component="kubelet"),
        involved_object=k8s.ObjectReference(kind="Pod", namespace="ml", name=name, uid=uid),
        type="Warning",
        reason="UnexpectedAdmissionError",
        message=_REJECTIONS["lost-gpu"],
        last_timestamp=now,
    )
    return [event]


def control(data):
    metadata = k8s.Metadata(
        name=CONTROL_CONFIG_MAP, namespace="gpu-warden", creation_timestamp=LONG_AGO
    )
    return k8s.ConfigMap(metadata=metadata, data=dict(data))


def _plugin_of(machine):
    return "plugin" if machine.stack == "mig" else machine.stack


def node(machine):
    state = "pod-restart-required" if machine.upgrading else "upgrade-done"
    signal = (_OUR_SIGNAL,) if handoff.ANNOTATION in machine.annotations else ()
    upgrade = (k8s.ManagedFields(time=machine.upgrading),) if machine.upgrading else ()
    conditions = [
        k8s.Condition(
            type="Ready",
            status=str(machine.ready and not machine.down),
            last_heartbeat_time=machine.heartbeat,
            last_transition_time=machine.booted_at,
        )
    ]
    conditions += [k8s.Condition(type=machine.condition, status="True")] * bool(machine.condition)
    by_plugin = machine.stack != "dra"
    labels = {"nvidia.com/gpu-driver-upgrade-state": state, "gpus-by": _plugin_of(machine)}
    labels |= {"node-role.kubernetes.io/control-plane": ""} if machine.is_control_plane else {}
    taints = msgspec.convert(machine.taints, tuple[k8s.Taint, ...]) if machine.taints else ()
    return k8s.Node(
        metadata=k8s.ManagedMetadata(
            name=machine.name,
            uid=machine.uid,
            creation_timestamp=machine.created,
            labels=labels | machine.labels,
            annotations=dict(machine.annotations),
            managed_fields=_MANAGERS[machine.cordoned_by] + signal + upgrade,
        ),
        spec=k8s.NodeSpec(unschedulable=machine.cordoned_by is not None, taints=taints),
        status=k8s.NodeStatus(
            capacity={_RESOURCE: len(machine.listed)} if by_plugin else {},
            allocatable={_RESOURCE: len(machine.offered)} if by_plugin else {},
            conditions=tuple(conditions),
            node_info=k8s.NodeInfo(boot_id=machine.boot, system_uuid=machine.uid),
        ),
    )


def pod(machine, truth):
    labels, containers, owners = {"kind": truth.kind}, _WORKER, _OWNERS.get(truth.kind, ())
    is_plugin, by_dra = truth.kind == "DaemonSet", machine.stack == "dra"
    namespace, selector = "kube-system" if is_plugin else "ml", {}
    if truth.wish == "is-the-remediator":
        namespace, labels = "gpu-warden", {"app.kubernetes.io/name": "gpu-warden"}
    if is_plugin and by_dra:
        containers, owners = _DRA_PLUGIN, (replace(owners[0], name="dra", uid="dra"),)
    elif truth is machine.second_plugin:
        containers, owners = _PLUGIN, (replace(owners[0], name="other", uid="other"),)
    elif is_plugin or truth.kind == "impostor":
        labels, containers = labels | _PLUGIN_LABELS, _PLUGIN
        if is_plugin and machine.stack == "operator":
            owners = (replace(owners[0], name="operator", uid="operator"),)
            selector = _SELECTORS["operator"]
    elif (by_dra and truth.gpu) or (truth.kind == "StatefulSet" and not truth.gpu):
        containers = (k8s.Container(name="main"),)
    status = _pod_status(truth, containers[0].name)
    if by_dra and truth.gpu and truth.kind != "bare":  # whose claim is not from a template
        status.resource_claim_statuses = (k8s.ClaimStatus(resource_claim_name=truth.uid),)
    if truth.evicted:
        why = {"reason": "EvictionByEvictionAPI", "last_transition_time": truth.ended_at}
        status.conditions += (k8s.Condition(type="DisruptionTarget", status="True", **why),)
    return k8s.Pod(
        metadata=k8s.Metadata(
            name=truth.name,
            namespace=namespace,
            uid=truth.uid,
            creation_timestamp=truth.created,
            deletion_timestamp=truth.ended_at and truth.ended_at + GRACE,
            labels=labels,
            annotations={"gpuwarden.io/evict": "false"} if truth.wish == "never-evict" else {},
            owner_references=owners,
        ),
        spec=k8s.PodSpec(node_name=machine.name, containers=containers, node_selector=selector),
        status=status,
    )


def _pod_status(truth, container):
    if truth.rejected_for:
        message = _REJECTIONS[truth.rejected_for]
        return k8s.PodStatus(phase="Failed", reason="UnexpectedAdmissionError", message=message)
    if truth.kind == "accuser":
        return k8s.PodStatus(phase="Pending")
    running = k8s.ContainerState(running=k8s.Running(started_at=truth.created))
    status = k8s.ContainerStatus(name=container, ready=True, state=running)
    if truth.kind == "impostor":
        crash = k8s.Terminated(
            exit_code=1,
            reason="Error",
            message=FORGED_LOG,
            started_at=truth.created,
            finished_at=truth.created,
        )
        status = k8s.ContainerStatus(
            name=container,
            restart_count=9,
            state=k8s.ContainerState(waiting=k8s.Waiting(reason="CrashLoopBackOff")),
            last_state=k8s.ContainerState(terminated=crash),
        )
    return k8s.PodStatus(
        phase="Running",
        start_time=truth.created,
        conditions=(k8s.Condition(type="Ready", status=str(status.ready)),),
        container_statuses=(status,),
    )


def repair_pod(machine, truth):
    state = k8s.ContainerState()
    if truth.ending:
        code, message, at = truth.ending
        state.terminated = k8s.Terminated(exit_code=code, message=message, finished_at=at)
    return k8s.Pod(
        metadata=k8s.Metadata(
            name=truth.name,
            namespace="gpu-warden",
            uid=truth.uid,
            creation_timestamp=truth.created,
            deletion_timestamp=truth.deleted_at and truth.deleted_at + GRACE,
            labels=truth.labels,
        ),
        spec=k8s.PodSpec(node_name=machine.name, containers=(k8s.Container(name="repair"),)),
        status=k8s.PodStatus(
            phase=truth.phase, container_statuses=(k8s.ContainerStatus(name="repair", state=state),)
        ),
    )


def taint_rule(manifest, created):
    rule = msgspec.convert(manifest, k8s.DeviceTaintRule)
    rule.metadata.creation_timestamp, rule.metadata.uid = created, f"{rule.metadata.name}@{created}"
    return rule


def resource_slice(machine):
    name, at = machine.name, machine.listed_at
    devices = tuple(
        k8s.SliceDevice(
            name=f"gpu-{slot}", attributes=k8s.DeviceAttributes(uuid=k8s.Attribute(string=uuid))
        )
        for slot, uuid in zip(machine.listed_slots, machine.listed, strict=True)
    )
    pool = k8s.Pool(name=name, resource_slice_count=1)
    return k8s.ResourceSlice(
        metadata=k8s.ManagedMetadata(name=name, managed_fields=(k8s.ManagedFields(time=at),)),
        spec=k8s.ResourceSliceSpec(driver=_DRA_DRIVER, node_name=name, pool=pool, devices=devices),
    )


def _allocation(machine, holder):
    name = f"ml/{holder.name}"
    if machine.stack != "dra":
        return schema.Allocation(
            pod=name, pod_uid=holder.uid, resource=_RESOURCE, ids=(holder.gpu,)
        )
    claim, ids = f"ml/{holder.uid}", (f"gpu-{holder.slot}",)
    return schema.Allocation(pod=name, claim=claim, driver=_DRA_DRIVER, pool=machine.name, ids=ids)


def gpu_node(machine, now):
    offered = tuple(schema.Device(id=gpu) for gpu in machine.offered)
    resources = (schema.Resource(name=_RESOURCE, devices=offered),)
    allocations = tuple(_allocation(machine, each) for each in machine.pods)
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
            resources=resources if kubelet and machine.stack != "dra" else (),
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
    if card.state == "instance-failed":
        reasons = (replace(reasons[0], partition=card.instances[0]),)
    instances = tuple(schema.Partition(id=each, profile="3g.40gb") for each in card.instances)
    return schema.Gpu(
        **on_the_bus,
        seen_by=("pci", "nvml"),
        driver_version=f"{machine.driver}.1",
        uuid=card.uuid,
        health=health,
        reasons=reasons,
        mig_enabled=bool(instances),
        partitions=instances or None,
    )
