"""Which runtime is the kubelet's, and Docker, CRI-O and the distributions."""

import json

import pytest

from tests.exporter.host.reading import facts, gpu_node, host_reader, runtime, source_state
from tests.standins.host_files import (
    CONTAINERD_CONFIG,
    CRIO_CRUN,
    CRIO_NVIDIA,
    DOCKER_NVIDIA,
    NVIDIA_RUNTIME,
    WITH_NVIDIA,
    containerd_config,
)

HOOK = {"path": "/usr/bin/nvidia-container-runtime-hook", "args": ["prestart"]}


def test_docker_is_configured_but_the_kubelet_uses_containerd(system):
    system.write("/etc/docker/daemon.json", {**DOCKER_NVIDIA, "default-runtime": "nvidia"})
    system.start("/usr/bin/dockerd -H fd://")
    system.run_containerd(containerd_config(2))
    found = runtime(system)
    assert (found["name"], found["default"], found["nvidiaHandlers"]) == ("containerd", "runc", [])


def test_other_containerds_are_not_mistaken_for_the_kubelets(system):
    system.write("/run/docker/containerd.toml", '[grpc]\naddress = "/run/docker/containerd.sock"')
    system.start("containerd --config /var/run/docker/containerd.toml", age=90_000)
    system.start("containerd -c /in/a/pod.toml", age=90_000, in_pod=True)
    system.start("containerd -c /home/me/rootless.toml", age=90_000, uid=1000)
    system.start("kubelet --container-runtime=docker", age=90_000, in_pod=True)
    daemon = system.run_containerd(WITH_NVIDIA)
    assert runtime(system)["default"] == "nvidia"
    system.stop(daemon)
    assert runtime(system) == {"name": "containerd"}
    assert source_state(system, "runtime") == ("unknown", "NotRunning")


def test_a_socket_of_any_name_is_settled_by_the_node(system):
    system.write(CONTAINERD_CONFIG, WITH_NVIDIA)
    system.start("containerd --address /run/cri.sock")
    system.start("dockerd")
    system.start("kubelet --container-runtime-endpoint unix:///var/run/cri.sock")
    assert source_state(system, "runtime") == ("unknown", "Ambiguous")
    assert host_reader(system).read([], "containerd://1.7.2").host.runtime.default == "nvidia"


def test_a_kubelet_drop_in_overrides_the_endpoint(system):
    system.write("/etc/kubelet.json", {"containerRuntimeEndpoint": "unix:///run/crio/crio.sock"})
    system.write("/etc/kubelet.d/9.conf", "containerRuntimeEndpoint: unix:///run/cri-dockerd.sock")
    system.start("kubelet --config /etc/kubelet.json --config-dir=/etc/kubelet.d")
    system.start("crio")
    system.start("dockerd")
    assert runtime(system)["name"] == "docker"


def test_no_kubelet_no_runtime(system):
    system.start("containerd")
    system.start("k3s kubectl get pods")
    assert source_state(system, "runtime") == ("absent", "NoKubelet")
    assert not {"runtime", "kubeletStartedAt", "pluginServices"} & facts(system).keys()


@pytest.mark.parametrize(
    ("config", "default", "nvidia"),
    [
        ({**DOCKER_NVIDIA, "default-runtime": "nvidia"}, "nvidia", ["nvidia"]),
        (DOCKER_NVIDIA, "runc", ["nvidia"]),
        ("\n", "runc", []),
    ],
)
def test_docker(system, config, default, nvidia):
    system.run_docker(config)
    found = runtime(system)
    assert (found["name"], found["default"], found["nvidiaHandlers"]) == ("docker", default, nvidia)
    assert found["restartPending"] is False


def test_docker_by_flags_under_dockershim(system):
    system.write("/run/dockershim.sock", "")
    system.start("kubelet --network-plugin=cni")
    system.start("containerd")
    system.start(f"dockerd --add-runtime=gpu={NVIDIA_RUNTIME} --default-runtime gpu")
    found = runtime(system)
    assert (found["name"], found["default"], found["nvidiaHandlers"]) == ("docker", "gpu", ["gpu"])


def test_a_broken_daemon_json_is_not_quoted(system):
    system.run_docker('{"proxies": {"http-proxy": "http://me:hunter2@proxy"},}')
    assert source_state(system, "runtime") == ("unknown", "Malformed")
    assert "hunter2" not in json.dumps(gpu_node(system))


@pytest.mark.parametrize(("crun_file", "default"), [("a", "nvidia"), ("z", "crun")])
def test_the_last_crio_drop_in_wins(system, crun_file, default):
    system.write("/etc/crio/crio.conf", '[crio.runtime]\ndefault_runtime = "runc"\n')
    system.run_crio(nvidia=CRIO_NVIDIA, **{crun_file: CRIO_CRUN})
    found = runtime(system)
    assert (found["name"], found["default"]) == ("cri-o", default)
    assert (found["handlers"], found["nvidiaHandlers"]) == (["crun", "nvidia"], ["nvidia"])
    assert found["nvidiaHook"] is False


@pytest.mark.parametrize("hook", [HOOK, HOOK["path"]], ids=["1.0.0", "0.1.0"])
def test_a_crio_hook_counts_only_in_a_folder_that_crio_reads(system, hook):
    system.run_crio(crun=CRIO_CRUN)
    system.write("/run/containers/oci/hooks.d/oci-nvidia-hook.json", {"hook": hook})
    assert runtime(system)["nvidiaHook"] is False
    folders = '[crio.runtime]\nhooks_dir = ["/run/containers/oci/hooks.d"]'
    system.write("/etc/crio/crio.conf.d/hooks.conf", folders)
    assert runtime(system)["nvidiaHook"] is True


def test_k3s_beside_a_system_containerd(system):
    system.write(CONTAINERD_CONFIG, WITH_NVIDIA)
    system.start("/usr/bin/containerd", age=90_000)
    system.write(NVIDIA_RUNTIME, "")
    system.run_k3s(containerd_config(3, nvidia=True))
    found = runtime(system)
    assert (found["distribution"], found["default"]) == ("k3s", "runc")
    assert (found["nvidiaHandlers"], found["restartPending"]) == (["nvidia"], False)


@pytest.mark.parametrize(
    "path", [NVIDIA_RUNTIME, "/var/lib/rancher/k3s/agent/etc/containerd/config-v3.toml.tmpl"]
)
def test_k3s_has_not_seen_a_new_toolkit_or_template(system, path):
    system.run_k3s(containerd_config(3))
    assert runtime(system)["restartPending"] is False
    system.write(path, "", age=60)
    assert runtime(system)["changedFiles"] == [path]


@pytest.mark.parametrize(
    ("distribution", "config", "address", "kubelet"),
    [
        (
            "rke2",
            "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
            "/run/k3s/containerd/containerd.sock",
            "kubelet --container-runtime-endpoint=unix://{}",
        ),
        (
            "k0s",
            "/etc/k0s/containerd.toml",
            "/run/k0s/containerd.sock",
            "/var/lib/k0s/bin/kubelet --container-runtime-endpoint=unix://{}",
        ),
        (
            "microk8s",
            "/var/snap/microk8s/7040/args/containerd.toml",
            "/var/snap/microk8s/common/run/containerd.sock",
            "/snap/microk8s/7040/kubelite --kubelet-args-file=/var/snap/microk8s/7040/args/kubelet",
        ),
    ],
)
def test_distributions(system, distribution, config, address, kubelet):
    system.start("/usr/bin/containerd", age=90_000)
    system.write(config, WITH_NVIDIA)
    system.start(f"containerd --config {config} --address={address}")
    system.start(kubelet.format(address))
    found = runtime(system)
    assert (found["distribution"], found["configPath"]) == (distribution, config)
    assert found["default"] == "nvidia"
