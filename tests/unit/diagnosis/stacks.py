"""The vendors' stacks as they are installed, and clusters that several tests start from."""

from tests.unit.builders import (
    GPU,
    NODE,
    PLUGIN_IMAGE,
    Snapshot,
    container,
    daemon_pod,
    daemon_set,
    dry_run,
    gpu,
    gpu_node,
    key,
    node,
    owner,
    pod,
    rejected_pod,
    waiting,
)

I915 = "gpu.intel.com/i915"
REGISTERED = f"I0105 server.go:125] Registered device plugin for '{GPU}' with Kubelet\n"
NO_LIBRARY = "E0105 factory.go:115] Incompatible platform detected\n"
NO_DEVICES = "I0105 main.go:346] No devices found. Waiting indefinitely.\n"
HOOK = (
    "failed to create containerd task: OCI runtime create failed: error running hook #0: exit"
    " status 1, stdout: , stderr: nvidia-container-cli: "
)
NO_DRIVER = HOOK + "initialization error: driver error: failed to process request"
GPU_LABEL = {"nvidia.com/gpu.present": "true"}
CORDON, RESTART = ("cordon", None), ("restart-plugin", None)
UNCORDON, EVICT = ("uncordon", None), ("evict-pod", None)


def nvidia_plugin(env=None, **spec):
    program = container("nvidia-device-plugin-ctr", image=PLUGIN_IMAGE, env=env)
    return daemon_set(containers=[program], **spec)


def intel_plugin(**spec):
    program = container("intel-gpu-plugin", image="intel/intel-gpu-plugin:0.31.1")
    labels = {"app": "intel-gpu-plugin"}
    return daemon_set("intel-gpu-plugin", labels=labels, containers=[program], **spec)


def amd_plugin(**spec):
    program = container("amdgpu-dp-cntr", image="rocm/k8s-device-plugin")
    return daemon_set("amdgpu-dp", labels={"name": "amdgpu-dp-ds"}, containers=[program], **spec)


def hami_plugin():
    program = container("device-plugin", image="projecthami/hami:v2.8.0")
    labels = {"app.kubernetes.io/component": "hami-device-plugin"}
    return daemon_set("hami-device-plugin", labels=labels, containers=[program])


def operand(name, **spec):
    """One of the GPU Operator's DaemonSets."""
    labels = {"app": name, "app.kubernetes.io/managed-by": "gpu-operator"}
    spec = {"volumes": [{"name": "run-nvidia", "hostPath": {"path": "/run/nvidia"}}], **spec}
    return daemon_set(name, "gpu-operator", labels=labels, containers=[container()], **spec)


def in_init(item, name, status):
    """The pod, with its containers waiting for an init container that has this status."""
    item["status"] |= {"phase": "Pending", "initContainerStatuses": [{"name": name, **status}]}
    for each in item["status"]["containerStatuses"]:
        each |= waiting("PodInitializing")
    item["status"]["conditions"][0]["status"] = "False"
    return item


def intel_gpu(**fields):
    names = {"uuid": None, "model": None, "driverVersion": None, "aliases": ["card0"]}
    bound = {"kernelDriver": "i915", "seenBy": ["pci", "intel"]}
    return gpu(vendor="intel", **names | bound | fields)


def deployment():
    """A Deployment and its ReplicaSet, which owns the pods."""
    top = owner()
    return [top, owner("ReplicaSet", "train-5d4f", owner=top)]


def replica(name="train-0", **options):
    return pod(name, owner=deployment()[1], **options)


def storm(message, pods=5, **options):
    """Replacements that were rejected one after the other."""
    options = {"owner": deployment()[1], **options}
    return [rejected_pod(f"train-r{n}", message, age=5 + n % 600, **options) for n in range(pods)]


def rejection(cause):
    return f"Pod was rejected: Allocate failed due to {cause}, which is unexpected"


def cluster(machine=None, *others, plugins=None, status=None, log=None, report=None, logs=None):
    """One node with its plugin, beside a spare one so that it may be cordoned.

    `report` holds the arguments of its GPUNode; without it there is no exporter.
    """
    machine, plugins = machine or node(), plugins or daemon_set()
    plugin = daemon_pod(plugins, node=NODE, status=status)
    objects = [machine, node("cpu-1", None), plugins, plugin, *deployment(), *others]
    if report is not None:
        objects.append(gpu_node(machine, **report))
    return Snapshot(objects, ({key(plugin): log} if log else {}) | (logs or {}))


def run(*arguments, **options):
    return dry_run(cluster(*arguments, **options))


def explained(result, code, confidence=None):
    """The one root cause, for which no step is planned."""
    assert (result.roots, result.steps) == ([code], [])
    finding = result.one(code)
    assert confidence in (None, finding["confidence"])
    return finding


def full_text(finding):
    return " ".join([finding["summary"], *finding["evidence"], finding["fix"]])


def assert_quiet(result):
    assert (result.findings, result.plan) == ([], [])


def assert_harmless(result):
    assert ({finding["severity"] for finding in result.findings} - {"info"}) == set()
    assert result.plan == []
