"""Host facts from `gpu-exporter run`: in its metrics, and on a real API server."""

import secrets

import pytest

from exporter.report.schema import API_PATH
from tests.exporter.host.reading import facts
from tests.lab.control_plane import EXPORTER_ACCOUNT
from tests.standins.host import make_gpu
from tests.standins.host_files import cdi_spec, containerd_config


@pytest.fixture
def host(system):
    return system.host


def test_metrics(system, start):
    system.start("promtail", inotify=[30, 12])
    with system.plugin_socket("nvidia-gpu.sock"):
        exporter = start()
        assert exporter.value("plugin_socket_accepting", socket="nvidia-gpu.sock") == 1
    exporter.until(
        lambda: b'accepting{socket="nvidia-gpu.sock"} 0' in exporter.get("/metrics").data,
        "the socket to be dead",
    )
    assert exporter.value("host_limit_used", limit="inotify-instances") == 2
    assert exporter.value("host_limit_used", limit="inotify-watches") == 42
    assert exporter.value("host_limit_max", limit="inotify-watches") == 8192


def test_every_fact_is_stored_and_the_node_gives_the_runtimes_version(system, start, control_plane):
    system.host.set_gpus([make_gpu(0)])
    system.run_containerd(containerd_config(2, "nvidia", nvidia=True), config_age=60)
    system.write("/etc/cdi/nvidia.yaml", cdi_spec(["0"]))
    system.install_toolkit("1.17.8")
    system.add_nvswitches(1)
    system.start("nvidia-device-plugin", inotify=[1] * 128)
    with system.plugin_socket("nvidia-gpu.sock"):
        pass
    expected = facts(system)
    assert "cdiEnabled" not in expected["runtime"]
    expected["runtime"]["cdiEnabled"] = True

    name, api = f"host-{secrets.token_hex(4)}", control_plane.api
    status = {"nodeInfo": {"containerRuntimeVersion": "containerd://2.1.4"}}
    api.create("/api/v1/nodes", {"metadata": {"name": name}, "status": status})
    kubeconfig = control_plane.kubeconfig_for(*EXPORTER_ACCOUNT)

    def stored():
        found = api.find(f"{API_PATH}/{name}")
        return found and "cdiEnabled" in found["status"]["host"]["runtime"] and found

    try:
        exporter = start(f"--kubeconfig={kubeconfig}", NODE_NAME=name)
        assert exporter.until(stored, "the runtime's version")["status"]["host"] == expected
    finally:
        api.delete(f"/api/v1/nodes/{name}")
        api.delete(f"{API_PATH}/{name}")
