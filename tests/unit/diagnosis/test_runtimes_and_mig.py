"""The container runtime and MIG, from reports. tests/exporter/host goes there from real files."""

import pytest

from tests.unit.builders import (
    crashing,
    daemon_pod,
    dry_run,
    gpu,
    gpu_id,
    gpu_node,
    key,
    mig_id,
    node,
    pending_pod,
    pod,
)
from tests.unit.diagnosis.stacks import (
    GPU_LABEL,
    NO_LIBRARY,
    REGISTERED,
    assert_quiet,
    explained,
    full_text,
    nvidia_plugin,
    operand,
    run,
)

RUNC = {"name": "containerd", "default": "runc", "handlers": ["runc"], "restartPending": False}
SPARE = RUNC | {"handlers": ["runc", "nvidia"]}
NVIDIA = SPARE | {"default": "nvidia"}
SLICE = "nvidia.com/mig-3g.20gb"
SPLIT = gpu(migEnabled=True, partitions=[{"id": mig_id(0), "profile": "3g.20gb"}])
MIXED = {"MIG_STRATEGY": "mixed"}
MONITORING = MIXED | {"NVIDIA_MIG_MONITOR_DEVICES": "all"}
REFUSED = "E0105 main.go:123] error getting device memory info: Insufficient Permissions"


def offering_nothing(runtime, **options):
    report = {"offered": [], "host": {"runtime": runtime, "cdiKinds": []}}
    return run(node(gpus=None), pending_pod(), report=report, **options)


@pytest.mark.parametrize("log", [NO_LIBRARY, None], ids=["with-log", "without"])
@pytest.mark.parametrize(
    ("runtime", "fix"),
    [
        (RUNC, "--runtime=containerd --set-as-default"),
        (SPARE | {"name": "docker"}, "--runtime=docker --set-as-default"),
        (RUNC | {"name": "cri-o"}, "--runtime=crio"),
        (SPARE, '"runtimeClassName":"nvidia"'),
        (SPARE | {"distribution": "rke2"}, "/etc/rancher/rke2/config.yaml"),
    ],
)
def test_containers_do_not_get_nvidias_runtime(runtime, fix, log):
    result = offering_nothing(runtime, log=log)
    assert fix in explained(result, "runtime-not-configured", "confirmed")["fix"]
    assert result.codes == ["pod-cannot-fit", "runtime-not-configured"]


@pytest.mark.parametrize(
    ("host", "spec"),
    [
        ({"runtime": NVIDIA}, {}),
        ({"runtime": RUNC, "cdiKinds": ["nvidia.com/gpu"]}, {}),
        ({"runtime": SPARE}, {"runtimeClassName": "nvidia"}),
        ({"runtime": NVIDIA | {"restartPending": True}}, {}),
    ],
    ids=["default", "cdi", "runtime-class", "edited-and-working"],
)
def test_runtimes_that_work(host, spec):
    assert_quiet(run(plugins=nvidia_plugin(**spec), log=REGISTERED, report={"host": host}))


@pytest.mark.parametrize(
    ("name", "confidence"), [("containerd", "confirmed"), ("docker", "suspected")]
)
def test_the_daemon_was_never_restarted(name, confidence):
    result = offering_nothing(NVIDIA | {"name": name, "restartPending": True}, log=NO_LIBRARY)
    assert f"restart {name}" in explained(result, "runtime-restart-pending", confidence)["fix"]


def test_a_workload_lacks_the_runtime_class_that_the_plugin_has():
    job = pod(status=crashing())
    logs = {key(job): "RuntimeError: Found no NVIDIA driver on your system."}
    result = run(node(), job, plugins=nvidia_plugin(runtimeClassName="nvidia"), logs=logs)
    assert "runtimeClassName" in explained(result, "runtime-not-configured")["fix"]


def test_a_workload_that_asks_for_no_gpu_is_not_the_nodes_fault():
    job = pod(gpus=None, status=crashing())
    result = run(node(), job, logs={key(job): "sh: 1: nvidia-smi: not found"})
    assert "nvidia.com/gpu: 1" in explained(result, "runtime-not-configured", "suspected")["fix"]


def with_mig(env, *others, toolkit="1.17.8", **options):
    report = {"gpus": [SPLIT], "offered": [], "host": {"toolkitVersion": toolkit}}
    return run(node(gpus=None), *others, plugins=nvidia_plugin(env), report=report, **options)


def test_mig_that_is_offered():
    report = {"gpus": [SPLIT], "offered": [mig_id(0)], "resource": SLICE}
    assert_quiet(
        run(node(gpus=1, resource=SLICE), plugins=nvidia_plugin(MONITORING), report=report)
    )


def test_the_strategy_none_offers_only_the_whole_gpus():
    report = {"gpus": [SPLIT, gpu(1)], "offered": [gpu_id(1)]}
    result = run(node(gpus=1), pending_pod(resource=SLICE), log=REGISTERED, report=report)
    finding = explained(result, "mig-not-exposed", "confirmed")
    assert "strategy is none" in full_text(finding)
    order = finding["fix"].partition("in this order")[2]
    assert order.index("kubelet") < order.index("plugin") < order.index("feature discovery")


def test_the_plugin_may_not_monitor_mig():
    finding = explained(with_mig(MIXED, status=crashing(), log=REFUSED), "mig-not-exposed")
    assert "NVIDIA_MIG_MONITOR_DEVICES=all" in finding["fix"]


@pytest.mark.parametrize("status", [crashing(), None], ids=["crashing", "running"])
def test_feature_discovery_may_not_monitor_mig_and_there_is_no_exporter(status):
    discovery = daemon_pod(operand("gpu-feature-discovery"), status=status)
    result = run(node(), discovery, logs={key(discovery): "nvml: Insufficient Permissions"})
    finding = explained(result, "mig-not-exposed", "suspected")
    assert "daemonset gpu-feature-discovery NVIDIA_MIG_MONITOR_DEVICES=all" in finding["fix"]


def test_the_toolkit_is_too_old_for_mig():
    result = with_mig(MONITORING, toolkit="1.2.0", status=crashing(), log=REFUSED)
    assert "1.3.0" in full_text(explained(result, "toolkit-too-old"))
    assert result.codes == ["mig-not-exposed", "toolkit-too-old"]


def test_a_refusal_at_nvmls_start_is_not_about_mig():
    log = "Failed to initialize NVML: Insufficient Permissions"
    result = run(node(gpus=None, labels=GPU_LABEL), status=crashing(), log=log)
    assert "SELinux" in explained(result, "plugin-crash-looping")["fix"]


@pytest.mark.parametrize(("partitions", "confidence"), [([], "confirmed"), (None, "suspected")])
def test_mig_mode_with_no_instances(partitions, confidence):
    report = {"gpus": [gpu(migEnabled=True, partitions=partitions)], "offered": []}
    result = run(node(gpus=0), plugins=nvidia_plugin(MONITORING), report=report)
    explained(result, "mig-instances-missing", confidence)


def test_instances_that_are_made_on_demand_may_be_absent():
    machine = node(gpus=None)
    slicer = daemon_pod(operand("instaslice-daemonset"))
    empty = gpu_node(machine, [gpu(migEnabled=True, partitions=[])], offered=[])
    assert_quiet(dry_run([machine, slicer, empty]))
