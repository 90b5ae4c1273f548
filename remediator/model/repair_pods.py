"""The pods that reset, reboot and test. The chart's admission policy allows these and no others."""

import hashlib

import msgspec

from exporter.report.repair import RepairResult
from remediator.model.objects import Pod, Terminated
from remediator.model.policy import GpuTest, RepairPod, Repairs
from remediator.model.run import Request, Run, RunStage

LABELS = {"app.kubernetes.io/name": "gpu-warden", "app.kubernetes.io/component": "repair"}
_COMMANDS = {RunStage.VALIDATE: "test"}
# The usual place is in /dev, which is the node's.
_RESULT_FILE = "/termination-log"

Manifest = dict[str, object]


def request_id(run: Run) -> str:
    """The same until the node has answered, so that asking again cannot double the work."""
    tests = [run.tests_ended] if run.stage is RunStage.VALIDATE else []
    parts = (run.node_uid, run.cordoned_at, run.boot_id, run.stage, run.answered, *tests)
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:16]


def pod_name(run: Run, request: Request) -> str:
    return f"gpu-warden-{run.stage}-{request.id}"


def is_repair_pod(pod: Pod, namespace: str) -> bool:
    """`namespace` is our own, in which no tenant can make a pod."""
    metadata = pod.metadata
    return metadata.namespace == namespace and LABELS.items() <= metadata.labels.items()


def user_test(repairs: Repairs, request: Request) -> GpuTest | None:
    return next((test for test in repairs.tests if test.name == request.test), None)


def manifest(node: str, run: Run, request: Request, repairs: Repairs) -> Manifest:
    test = user_test(repairs, request)
    spec = _test_spec(test, request) if test else _built_in_spec(run, request, repairs.pod)
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": pod_name(run, request), "labels": LABELS},
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never",
            "tolerations": [{"operator": "Exists"}],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": name} for name in repairs.pod.image_pull_secrets],
            **spec,
        },
    }


def _built_in_spec(run: Run, request: Request, pod: RepairPod) -> Manifest:
    container = {
        "name": "repair",
        "image": pod.image,
        "imagePullPolicy": "IfNotPresent",  # the exporter has pulled it
        "command": ["gpu-repair", _COMMANDS.get(run.stage, run.stage)],
        "args": [
            f"--request={request.id}",
            f"--boot-id={run.boot_id}",
            f"--expires={request.expires.isoformat(timespec='seconds')}",
            *(f"--gpu={uuid}" for uuid in request.gpus),
        ],
        "env": _env(
            GPU_WARDEN_HOST_ROOT="/host",
            GPU_WARDEN_STATE_DIR="/var/lib/gpu-warden",
            GPU_WARDEN_EXPORTER_CONFIG="/etc/gpu-warden/exporter.toml",
            GPU_WARDEN_RESULT_FILE=_RESULT_FILE,
            NVIDIA_VISIBLE_DEVICES="void",
        ),
        "securityContext": {"privileged": True, "runAsUser": 0, "runAsGroup": 0},
        "terminationMessagePath": _RESULT_FILE,
        "volumeMounts": [
            {
                "name": "host",
                "mountPath": "/host",
                "readOnly": True,
                "mountPropagation": pod.mount_propagation,
            },
            {"name": "dev", "mountPath": "/dev"},
            {"name": "state", "mountPath": "/var/lib/gpu-warden"},
            {"name": "config", "mountPath": "/etc/gpu-warden", "readOnly": True},
        ],
    }
    volumes = [
        {"name": "host", "hostPath": {"path": pod.host_root, "type": "Directory"}},
        {"name": "dev", "hostPath": {"path": "/dev", "type": "Directory"}},
        {"name": "state", "hostPath": {"path": pod.state_dir, "type": "Directory"}},
        {"name": "config", "configMap": {"name": "gpu-exporter"}},
    ]
    return {
        "hostPID": True,
        # If its pod is deleted, a reset that has begun still runs to its end.
        "terminationGracePeriodSeconds": 600 if run.stage is RunStage.RESET else 30,
        "containers": [container],
        "volumes": volumes,
    }


def _test_spec(test: GpuTest, request: Request) -> Manifest:
    """It names its GPUs to the runtime, since a request for one could get a healthy neighbour."""
    gpus = ",".join(request.gpus)
    container = {
        "name": "test",
        "image": test.image,
        "command": test.command,
        "env": _env(
            NVIDIA_VISIBLE_DEVICES=gpus,
            NVIDIA_DRIVER_CAPABILITIES="compute,utility",
            GPU_WARDEN_GPUS=gpus,
        ),
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    return {
        "runtimeClassName": test.runtime_class_name,
        "containers": [container],
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }


def _env(**values: str) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]


def ending_of(pod: Pod) -> Terminated | None:
    return next((each.state.terminated for each in pod.status.container_statuses), None)


def has_begun(pod: Pod) -> bool:
    return pod.status.phase not in ("", "Pending")


def result_of(pod: Pod, request: Request) -> RepairResult | None:
    ending = ending_of(pod)
    try:
        result = msgspec.json.decode(ending.message if ending else "", type=RepairResult)
    except (msgspec.DecodeError, RecursionError):
        return None
    return result if result.request == request.id else None
