from contextlib import ExitStack

import pytest

from exporter import observe, probe
from exporter.health import monitor
from tests.exporter.probing import Clock, Probes
from tests.exporter.running import Exporter
from tests.standins.host import StandInHost, make_gpu
from tests.standins.kubelet_files import KubeletFiles


@pytest.fixture
def host(tmp_path):
    host = StandInHost(tmp_path / "host")
    host.set_gpus([make_gpu(0), make_gpu(1)])
    return host


@pytest.fixture
def kubelet(host):
    with KubeletFiles(host) as kubelet:
        kubelet.set(allocatable={"nvidia.com/gpu": host.plugin_ids})
        yield kubelet


@pytest.fixture
def probes(host):
    """An exporter that has followed the kernel log since before the test began."""
    probes = Probes(host)
    probes.next()
    return probes


@pytest.fixture
def clock(host, monkeypatch):
    clock = Clock(host.kernel_log)
    for module in (observe, probe, monitor):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def start(host, tmp_path):
    """Starts `gpu-exporter run` on the host, and waits for its first probe."""
    with ExitStack() as stack:

        def start(*flags, ready=True, **options):
            exporter = stack.enter_context(Exporter(host, tmp_path, *flags, **options))
            stack.callback(exporter.stop)
            if ready:
                exporter.until(lambda: exporter.get("/readyz").status == 200, "a first probe")
            return exporter

        yield start
