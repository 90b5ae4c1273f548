"""From a host's files, through `gpu-exporter report` and a snapshot, to `remediator diagnose`."""

from datetime import UTC, datetime

import pytest

from tests.exporter.host.reading import gpu_node
from tests.standins.host import Mig, make_gpu, make_uuid
from tests.standins.host_files import (
    CRIO_CRUN,
    CRIO_NVIDIA,
    DOCKER_NVIDIA,
    WITH_NVIDIA,
    cdi_spec,
    containerd_config,
)
from tests.standins.kubelet_files import KubeletFiles
from tests.unit import builders
from tests.unit.builders import GPU, PLUGIN_IMAGE, container, crashing, daemon_pod, daemon_set

MIG_RESOURCE = "nvidia.com/mig-3g.40gb"
NO_LIBRARY = "E0105 factory.go:115] could not load NVML library: libnvidia-ml.so.1: cannot open\n"
NO_PERMISSION = "E0105 main.go:123] error getting MIG devices: Insufficient Permissions\n"
NO_WATCHER = "E0105 main.go:149] failed to create FS watcher: {}\n"
REGISTERED = f"I0105 server.go:125] Registered device plugin for '{GPU}' with Kubelet\n"
MIXED = {"MIG_STRATEGY": "mixed"}
MONITORING = {**MIXED, "NVIDIA_MIG_MONITOR_DEVICES": "all"}


@pytest.fixture
def diagnose(system, monkeypatch):
    """The plugin offers the host's devices as `offers`, or nothing if that is None."""
    monkeypatch.setattr(builders, "NOW", datetime.fromtimestamp(system.now, UTC))
    system.host.set_gpus([make_gpu(0)])

    def diagnose(log, offers=None, env=None, status=None, **spec):
        ids = system.host.plugin_ids if offers else []
        node = builders.node(gpus=len(ids) or None, resource=offers or GPU, bootID="first-boot")
        system.host.set_boot_id("first-boot")
        with KubeletFiles(system.host) as kubelet:
            kubelet.set(allocatable={offers: ids} if offers else {})
            report = gpu_node(system, builders.NODE)
        program = container("nvidia-device-plugin-ctr", image=PLUGIN_IMAGE, env=env)
        plugins = daemon_set(containers=[program], **spec)
        plugin = daemon_pod(plugins, status=status)
        return builders.diagnose([node, plugins, plugin, report], {builders.key(plugin): log})

    return diagnose


def the_cause(result, code):
    assert result.roots == [code]
    return result.one(code)


def from_kubelet(finding):
    return " ".join([*finding["evidence"], finding["fix"]])


@pytest.mark.parametrize(
    ("error", "inotify", "limits", "sysctl"),
    [
        ("too many open files", [1] * 127, {}, "fs.inotify.max_user_instances"),
        ("no space left on device", [8192], {}, "fs.inotify.max_user_watches"),
        ("too many open files in system", [1] * 9, {"file_max": 2400}, "fs.file-max"),
    ],
    ids=["instances", "watches", "descriptors"],
)
def test_a_spent_limit(system, diagnose, error, inotify, limits, sysctl):
    system.run_containerd(WITH_NVIDIA)
    system.start("promtail", inotify=inotify)
    system.set_limits(**limits)
    result = diagnose(NO_WATCHER.format(error), status=crashing())
    finding = the_cause(result, "plugin-out-of-watchers")
    assert finding["confidence"] == "confirmed"
    assert "promtail" in from_kubelet(finding)
    assert sysctl in finding["fix"]

    system.set_limits(instances=1024, watches=524_288)
    assert diagnose(REGISTERED, offers=GPU).codes == []


def containerd(system, fixed):
    system.write("/etc/docker/daemon.json", {**DOCKER_NVIDIA, "default-runtime": "nvidia"})
    system.start("dockerd")
    system.run_containerd(containerd_config(3, imports=["conf.d/*.toml"]))
    if fixed:
        system.write("/etc/containerd/conf.d/99-nvidia.toml", containerd_config(3, "nvidia", True))


def docker(system, fixed):
    system.run_docker(DOCKER_NVIDIA | ({"default-runtime": "nvidia"} if fixed else {}))


def crio(system, fixed):
    system.run_crio(crun=CRIO_CRUN, **({"nvidia": CRIO_NVIDIA} if fixed else {}))


def k3s(system, fixed):
    system.run_k3s(containerd_config(3, "nvidia" if fixed else None, nvidia=True))


@pytest.mark.parametrize(
    ("set_up", "fix"),
    [
        (containerd, "--runtime=containerd"),
        (docker, "--runtime=docker"),
        (crio, "--runtime=crio"),
        (k3s, "runtimeClassName"),
    ],
)
def test_the_default_runtime_is_not_nvidias(system, diagnose, set_up, fix):
    set_up(system, fixed=False)
    finding = the_cause(diagnose(NO_LIBRARY), "runtime-not-configured")
    assert finding["confidence"] == "confirmed"
    assert fix in finding["fix"]


@pytest.mark.parametrize("set_up", [containerd, docker, crio, k3s])
def test_the_default_runtime_is_nvidias(system, diagnose, set_up):
    set_up(system, fixed=True)
    assert diagnose(REGISTERED, offers=GPU).codes == []


def test_runc_is_fine_with_cdi_or_a_runtime_class(system, diagnose):
    system.run_containerd(containerd_config(3, nvidia=True))
    assert diagnose(REGISTERED, offers=GPU, runtimeClassName="nvidia").codes == []
    system.write("/run/cdi/nvidia.yaml", cdi_spec(system.host.plugin_ids))
    assert diagnose(REGISTERED, offers=GPU).codes == []


def test_a_config_edited_without_a_restart(system, diagnose):
    system.run_containerd(WITH_NVIDIA, config_age=3600)
    finding = the_cause(diagnose(NO_LIBRARY), "runtime-restart-pending")
    assert finding["confidence"] == "confirmed"
    assert "restart containerd" in finding["fix"]
    assert diagnose(REGISTERED, offers=GPU).codes == []


@pytest.fixture
def mig(system, diagnose):
    system.run_containerd(WITH_NVIDIA)
    system.install_toolkit("1.17.8")
    system.host.set_gpus([make_gpu(0, mig=(Mig(make_uuid(0, "MIG"), "3g.40gb"),))])


@pytest.mark.usefixtures("mig")
def test_mig_that_is_offered(diagnose):
    assert diagnose(REGISTERED, offers=MIG_RESOURCE, env=MONITORING).codes == []


@pytest.mark.usefixtures("mig")
def test_mig_under_the_strategy_none(diagnose):
    finding = the_cause(diagnose(REGISTERED), "mig-not-exposed")
    assert "strategy is none" in from_kubelet(finding)


@pytest.mark.usefixtures("mig")
def test_mig_that_the_plugin_may_not_monitor(diagnose):
    finding = the_cause(diagnose(NO_PERMISSION, env=MIXED, status=crashing()), "mig-not-exposed")
    assert "NVIDIA_MIG_MONITOR_DEVICES=all" in finding["fix"]


@pytest.mark.usefixtures("mig")
def test_mig_with_an_old_toolkit(system, diagnose):
    system.install_toolkit("1.2.0")
    result = diagnose(NO_PERMISSION, env=MONITORING, status=crashing())
    finding = the_cause(result, "toolkit-too-old")
    assert finding["confidence"] == "confirmed"
    assert "1.2.0" in from_kubelet(finding)

    system.set_dev_capabilities(False)
    assert diagnose(REGISTERED, offers=MIG_RESOURCE, env=MONITORING).codes == []


@pytest.mark.usefixtures("mig")
def test_mig_mode_with_no_instances(system, diagnose):
    system.host.set_gpus([make_gpu(0, mig_enabled=True)])
    finding = the_cause(diagnose("", env=MONITORING), "mig-instances-missing")
    assert finding["confidence"] == "confirmed"
