"""Failures that say little or mislead, each beside the twin that must not be taken for it."""

import pytest

from tests.unit.builders import (
    GPU,
    NODE,
    allocation,
    container,
    crashing,
    daemon_pod,
    daemon_set,
    dry_run,
    event,
    gpu,
    gpu_id,
    gpu_node,
    key,
    node,
    pending_pod,
    pod,
    waiting,
)
from tests.unit.diagnosis.stacks import (
    GPU_LABEL,
    NO_LIBRARY,
    REGISTERED,
    RESTART,
    amd_plugin,
    assert_quiet,
    explained,
    full_text,
    nvidia_plugin,
    run,
)

AMD_GPU = "amd.com/gpu"
AMD_IDLES = "I0105 03:00:00.793416       1 manager.go:66] Handling incoming signals\n"
AMD_GOES_ON = "I0105 03:00:00.793500       1 manager.go:71] Received new list of plugins: [gpu]\n"
AMD_LABEL = {"feature.node.kubernetes.io/amd-gpu": "true"}
GKE_LABEL = {"cloud.google.com/gke-accelerator": "nvidia-l4"}
NO_DEVICE = "RuntimeError: No CUDA GPUs are available\n"
INSUFFICIENT = "CUDA driver version is insufficient for CUDA runtime version\n"
ABSENT = "plugin-not-scheduled"


def crash(log, machine=None, *, plugins=None, report=None, **options):
    job = pod(status=crashing(), **options)
    return run(machine or node(), job, plugins=plugins, report=report, logs={key(job): log})


@pytest.mark.parametrize(
    ("log", "code"),
    [(AMD_IDLES, "driver-not-loaded"), (AMD_IDLES + AMD_GOES_ON, "plugin-not-registered")],
)
def test_amds_plugin_falls_silent_without_kfd(log, code):
    finding = explained(run(node(gpus=None, labels=AMD_LABEL), plugins=amd_plugin(), log=log), code)
    assert ("/sys/class/kfd" in finding["fix"]) == (code == "driver-not-loaded")


def test_amds_plugin_may_idle_where_there_is_no_gpu():
    machine = node(gpus=None, labels={"node.kubernetes.io/instance-type": "m5.large"})
    assert_quiet(run(machine, plugins=amd_plugin(), log=AMD_IDLES))


@pytest.mark.parametrize(("capacity", "steps"), [(0, [RESTART]), (None, [])])
def test_amds_silent_plugin_is_restarted_only_where_it_has_worked(capacity, steps):
    card = gpu(vendor="amd", kernelDriver="amdgpu", seenBy=["pci", "amdgpu"], uuid=None)
    report = {"gpus": [card], "sources": {"amdgpu": "ok", "nvml": "absent"}}
    machine = node(gpus=capacity, resource=AMD_GPU)
    assert run(machine, plugins=amd_plugin(), log=AMD_IDLES, report=report).steps == steps


@pytest.mark.parametrize("status", [None, waiting("ContainerCreating")])
def test_gkes_plugin_waits_in_silence_for_a_driver(status):
    result = run(node(gpus=None, labels=GKE_LABEL), status=status)
    assert "gpu-driver-version" in explained(result, "driver-not-loaded", "suspected")["fix"]


@pytest.mark.parametrize(
    "options", [{"gpus": 0}, {"gpus": None, "age": 200}], ids=["has-worked", "is-new"]
)
def test_a_gke_node_is_not_otherwise_thought_to_lack_its_driver(options):
    assert "driver-not-loaded" not in run(node(labels=GKE_LABEL, **options)).codes


@pytest.mark.parametrize(
    ("default", "code"), [("nvidia", "driver-not-loaded"), ("runc", "runtime-not-configured")]
)
def test_the_runtime_cannot_give_a_library_that_the_host_lacks(default, code):
    report = {
        "gpus": [gpu(uuid=None, seenBy=["pci"], health="unknown")],
        "sources": {"nvml": "unknown:LibraryNotFound"},
        "host": {"runtime": {"default": default, "handlers": ["runc", "nvidia"]}},
    }
    explained(run(node(gpus=None), log=NO_LIBRARY, report=report), code)


@pytest.mark.parametrize(
    ("needed", "given", "code"),
    [
        ("nvidia", None, "runtime-not-configured"),
        ("nvidia", "nvidia", "driver-too-old"),
        (None, None, "driver-too-old"),
    ],
)
def test_an_insufficient_driver_may_be_a_missing_runtime_class(needed, given, code):
    plugins = nvidia_plugin(runtimeClassName=needed)
    explained(crash(INSUFFICIENT, plugins=plugins, runtimeClassName=given), code, "suspected")


@pytest.mark.parametrize(
    "log", [NO_DEVICE, INSUFFICIENT, "dlerror: libcuda.so.1: cannot open shared object file"]
)
def test_a_pod_that_asks_for_no_gpu_may_find_none(log):
    assert_quiet(crash(log, gpus=None))


def test_a_pod_that_finds_no_gpu_is_a_symptom_of_a_lost_one():
    lost = gpu(1, health="failed", reasons=[{"code": "lost", "needs": "reboot"}])
    result = crash(NO_DEVICE, report={"gpus": [gpu(0), lost], "offered": [gpu_id(0)]})
    assert result.roots == ["gpu-missing"]
    assert "pod-device-unresolvable" in result.codes


def test_a_pinned_pod_is_not_reported_twice():
    result = crash(NO_DEVICE, report={"allocations": [allocation(pod(), gpu_id("gone"))]})
    assert result.codes == ["pod-pinned-to-vanished-gpu"]


def test_the_resource_name_from_before_device_plugins():
    result = run(node(), pending_pod(resource="alpha.kubernetes.io/nvidia-gpu"))
    assert f"offered: {GPU}" in explained(result, "pod-cannot-fit")["fix"]


def test_pods_wait_for_gpus_that_are_kept_for_virtual_machines():
    report = {"gpus": [gpu(kernelDriver="vfio-pci", uuid=None, seenBy=["pci"])]}
    result = run(node(gpus=None), pending_pod(), report=report)
    assert f"{NODE} are bound to vfio-pci" in explained(result, "pod-cannot-fit")["fix"]


def test_the_operators_validator_is_known_by_its_image_alone():
    image = "mirror.example/nvidia/gpu-operator-validator:v24.9.0"
    result = crash("no such luck\n", containers=[container(image=image)], namespace="kube-system")
    assert "validator keeps failing" in explained(result, "plugin-crash-looping")["summary"]


def without_plugin_pod(*objects):
    return dry_run([node(gpus=None, labels=GPU_LABEL), daemon_set(), *objects])


@pytest.mark.parametrize(
    ("message", "cure"),
    [
        ('violates PodSecurity "baseline:latest": hostPath volumes', "enforce=privileged"),
        ('pod rejected: RuntimeClass "nvidia" not found', "Create that RuntimeClass"),
        ("insufficient quota to match these scopes", "ResourceQuota"),
        ('serviceaccount "plugin" not found', "Create what"),
    ],
)
def test_the_api_server_refuses_the_plugins_pod(message, cure):
    finding = explained(without_plugin_pod(event(daemon_set(), "FailedCreate", message)), ABSENT)
    assert message in full_text(finding)
    assert cure in finding["fix"]


def test_a_refusal_that_is_over_is_not_quoted():
    refused = event(daemon_set(), "FailedCreate", "violates PodSecurity", age=900)
    created = event(daemon_set(), "SuccessfulCreate", "Created pod", type="Normal")
    result = without_plugin_pod(refused, created, pod(gpus=None))
    assert "violates" not in full_text(explained(result, ABSENT))


@pytest.mark.parametrize("target", [NODE, "another"])
def test_the_plugins_pod_finds_no_room(target):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [target]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    plugin = daemon_pod(node=None, affinity={"nodeAffinity": required})
    plugin["status"] = pending_pod(message="1 Too many pods.")["status"]
    finding = explained(without_plugin_pod(plugin), ABSENT)
    assert ("Too many pods" in full_text(finding)) == (target == NODE)


def test_the_plugins_pod_was_evicted():
    status = {"phase": "Failed", "reason": "Evicted", "message": "low on ephemeral-storage"}
    result = without_plugin_pod(daemon_pod() | {"status": status})
    assert "low on ephemeral-storage" in full_text(explained(result, ABSENT))


@pytest.mark.parametrize("labels", [GPU_LABEL, None])
def test_no_second_plugin_is_advised_beside_an_operator(labels):
    operator = pod("operator", containers=[container(image="nvcr.io/nvidia/gpu-operator:v25.3.0")])
    other = daemon_set("proxy", labels={}, containers=[container()])
    result = dry_run([node(gpus=None, labels=labels), operator, other, pending_pod()])
    fix = explained(result, ABSENT)["fix"]
    assert "ClusterPolicy" in fix
    assert "helm install" not in fix


def tainted(taint, *others, labels=None):
    machine = node("pool-2", None, taints=[taint], labels=labels)
    return run(node(), machine, pod("busy", gpus=2), *others, log=REGISTERED)


def test_a_taint_is_the_only_sign_of_the_gpu_node_that_it_keeps_the_plugin_off():
    finding = tainted("sku=gpu:NoSchedule", pending_pod()).one(ABSENT)
    assert (finding["node"], finding["confidence"]) == ("pool-2", "suspected")
    assert '"key":"sku"' in finding["fix"]


def test_other_tainted_nodes_need_no_plugin():
    taint, cpu_type = "sku=gpu:NoSchedule", {"node.kubernetes.io/instance-type": "m5.large"}
    empty_bus = gpu_node(node("pool-2"), [])
    assert ABSENT not in tainted(taint).codes
    assert ABSENT not in tainted("team=web:NoSchedule", pending_pod()).codes
    assert ABSENT not in tainted(taint, pending_pod(), labels=cpu_type).codes
    assert ABSENT not in tainted(taint, pending_pod(), empty_bus).codes
