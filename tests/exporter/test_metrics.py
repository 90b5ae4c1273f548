"""Scrapes of whole nodes. UPDATE_GOLDEN=1 rewrites the golden ones and the metric reference."""

import gzip
import os
import re
import subprocess
from pathlib import Path

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from exporter.metrics import reference
from exporter.metrics.catalogue import METRICS, PREFIX
from exporter.probe import VERSION
from exporter.vendors.nvidia import dcgm
from tests.exporter.hosts import HOSTS, POD_UID, A, run_in_pod
from tests.exporter.running import GPU, holder
from tests.lab import monitoring
from tests.lab.programs import Unavailable
from tests.standins.host_files import HostSystem
from tests.standins.models import MIB

GOLDEN = Path(__file__).with_name("golden")
REFERENCE = Path(__file__).parents[2] / "docs/exporter-metrics.md"


def steady(scrape, prefix=PREFIX):
    """The series with this prefix, without the values that differ from run to run."""
    ours = "".join(line for line in scrape.splitlines(keepends=True) if prefix in line)
    changing = r"(?m)^(gpuwarden_(?:\w+_seconds|publishes_total)(?:\{.*\})?) \S+$"
    return re.sub(changing, r"\1 X", ours).replace(f'version="{VERSION}"', 'version="X"')


def compare(path, text):
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(text)
    assert text == path.read_text()


def samples(scrape):
    return [s for family in text_string_to_metric_families(scrape) for s in family.samples]


def scrape_of(exporter):
    return exporter.get("/metrics").data.decode()


@pytest.fixture(scope="module")
def promtool():
    try:
        return monitoring.find("promtool")
    except Unavailable as why:
        pytest.skip(str(why))


@pytest.mark.parametrize("name", HOSTS)
def test_golden_scrape(host, kubelet, start, promtool, name):
    HOSTS[name](host, kubelet)
    scrape = scrape_of(start("--interval=600", "--dcgm-names"))
    compare(GOLDEN / f"{name}.prom", steady(scrape))
    if name in ("faulty", "h100-mig", "k80"):
        compare(GOLDEN / f"{name}.dcgm", steady(scrape, "DCGM_FI_"))
    series = [(sample.name, *sorted(sample.labels.items())) for sample in samples(scrape)]
    assert len(series) == len(set(series))

    ours = "".join(line for line in scrape.splitlines(keepends=True) if "DCGM_FI_" not in line)
    lint = subprocess.run(
        [promtool, "check", "metrics"], input=ours, capture_output=True, text=True, check=False
    )
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")


def test_the_reference_is_the_codes():
    compare(REFERENCE, reference.render())


def test_every_metric_is_in_a_scrape(host, kubelet, start):
    system = HostSystem(host)
    with system.plugin_socket("nvidia-gpu.sock"):
        scrape = scrape_of(start("--interval=600"))
    assert "DCGM" not in scrape
    compare(GOLDEN / "host.prom", steady(scrape))
    goldens = "".join(path.read_text() for path in GOLDEN.glob("*.prom"))
    seen = set(re.findall(rf"(?m)^{PREFIX}(\w+)", goldens))
    assert METRICS.keys() - seen == {"publish_last_success_timestamp_seconds"}  # needs a cluster


def test_dcgms_names_carry_its_units_and_labels(host, kubelet, start):
    HOSTS["h100-nvswitch"](host, kubelet)
    host.set_readings(A, vgpu_licensed=1)
    host.log_xid(A, 31)
    found = samples(scrape_of(start("--interval=600", "--dcgm-names")))
    first = {s.name: s for s in found if s.labels.get("UUID") == A}
    assert first.keys() == {*dcgm.FIELDS, dcgm.XID_ERRORS}
    expected = {
        "DEV_SM_CLOCK": 1380,
        "DEV_POWER_USAGE": 612.25,
        "DEV_TOTAL_ENERGY_CONSUMPTION": 9_876_543_210,
        "DEV_GPU_UTIL": 87,
        "DEV_FB_USED": 30000,
        "DEV_XID_ERRORS": 31,
        "PROF_PIPE_TENSOR_ACTIVE": 0.62,
        "PROF_PCIE_RX_BYTES": 950 * MIB,
    }
    assert {name: first[f"DCGM_FI_{name}"].value for name in expected} == expected
    assert first["DCGM_FI_DEV_GPU_UTIL"].labels == {
        "gpu": "0",
        "UUID": A,
        "pci_bus_id": "00000000:3B:00.0",
        "device": "nvidia0",
        "modelName": "NVIDIA H100 80GB HBM3",
        "Hostname": "gpu-1",
        "hostname": "gpu-1",
        "DCGM_FI_DRIVER_VERSION": host.driver,
        "namespace": "ml",
        "pod": "train-0",
        "container": "main",
    }


def test_each_pods_memory_on_a_shared_card(host, kubelet, start):
    other, stranger = POD_UID.replace("5d0c", "6e1d"), POD_UID.replace("5d0c", "7f2e")
    shares = [f"{A}::{n}" for n in range(4)]
    kubelet.set(
        {GPU: shares}, [holder("a", shares[0], uid=POD_UID), holder("b", shares[1], uid=other)]
    )
    for pid, uid in ((11, POD_UID), (12, POD_UID), (13, other), (14, stranger)):
        run_in_pod(host, pid, uid)
    (host.root / f'var/log/pods/ops_odd"name_{stranger}').mkdir(parents=True)
    host.change_gpu(A, processes=((11, 100), (12, 20), (13, 3), (14, 4), (15, 5), (16, 2**64 - 1)))
    exporter = start("--interval=600")
    used = [s for s in samples(scrape_of(exporter)) if s.name.endswith("pod_gpu_memory_used_bytes")]
    assert {s.labels["pod"]: s.value for s in used} == {"a": 120, "b": 3, 'odd"name': 4, "": 5}
    units = [exporter.value(f"{kind}_units", resource=GPU) for kind in ("allocatable", "allocated")]
    assert units == [4, 2]
    assert [exporter.value("gpu_advertised", uuid=gpu.uuid) for gpu in host.gpus] == [1, 0]


def test_a_compressed_scrape_is_the_same(start):
    exporter = start("--interval=600")
    url, headers = f"http://127.0.0.1:{exporter.port}/metrics", {"Accept-Encoding": "gzip"}
    for _ in range(2):
        packed = urllib3.request("GET", url, headers=headers, decode_content=False).data
        assert steady(gzip.decompress(packed).decode()) == steady(scrape_of(exporter))
