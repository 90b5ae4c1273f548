"""What reaches the GPUNode between probes. The interval here is longer than any test."""

import secrets

import msgspec
import psutil
import pytest

from exporter.report.schema import API_PATH, Report
from tests.exporter.probing import verdicts
from tests.exporter.running import GPU, holder, run
from tests.lab.control_plane import EXPORTER_ACCOUNT
from tests.standins.host import make_gpu, make_uuid
from tests.standins.host_files import HostSystem
from tests.standins.kubelet_files import Claim

A, B = make_gpu(0).uuid, make_gpu(1).uuid
SLICES = "/apis/resource.k8s.io/v1/resourceslices"


class Cluster:
    def __init__(self, plane, start):
        self.api, self._start = plane.api, start
        self.name = f"exporter-{secrets.token_hex(4)}"
        self.kubeconfig = plane.kubeconfig_for(*EXPORTER_ACCOUNT)
        self._kubectl = plane.kubectl
        self.slices = []

    def add_node(self, labels=None, gpus=2):
        counts = {GPU: str(gpus)}
        metadata = {"name": self.name, "labels": labels or {}}
        status = {"capacity": counts, "allocatable": counts}
        self.api.create("/api/v1/nodes", {"metadata": metadata, "status": status})

    def label(self, label):
        self._kubectl("label", "--overwrite", "node", self.name, label)

    def add_slice(self, uuids, generation=1, of=1):
        devices = [{"name": n, "attributes": {"uuid": {"string": u}}} for n, u in uuids.items()]
        pool = {"name": self.name, "generation": generation, "resourceSliceCount": of}
        spec = {"driver": "gpu.nvidia.com", "nodeName": self.name, "pool": pool, "devices": devices}
        self.slices.append(f"{self.name}-{len(self.slices)}")
        self.api.create(SLICES, {"metadata": {"name": self.slices[-1]}, "spec": spec})

    def start(self, *flags):
        usual = (f"--kubeconfig={self.kubeconfig}", "--interval=3600", "--nvml-timeout=3600")
        self.exporter = self._start(*usual, *flags, NODE_NAME=self.name)
        return self.until(bool)

    def until(self, condition):
        def matching():
            found = self.api.find(f"{API_PATH}/{self.name}")
            report = found and msgspec.convert(found["status"], Report)
            return report if report and condition(report) else None

        return self.exporter.until(matching, "the GPUNode to change")

    def table(self, host):
        flags = (f"--host-root={host.root}", f"--kubeconfig={self.kubeconfig}")
        code, output, errors = run("report", *flags, NODE_NAME=self.name)
        assert (code, errors) == (0, "")
        return [" ".join(line.split()) for line in output.splitlines()]


@pytest.fixture
def cluster(control_plane, start, kubelet):
    cluster = Cluster(control_plane, start)
    yield cluster
    for path in ("/api/v1/nodes", API_PATH):
        cluster.api.delete(f"{path}/{cluster.name}")
    for name in cluster.slices:
        cluster.api.delete(f"{SLICES}/{name}")


def test_each_trigger_sets_off_a_probe(host, cluster):
    system = HostSystem(host)
    cluster.add_node()
    cluster.start()
    host.break_gpu(A)
    cluster.until(lambda found: "recovery-action" in verdicts(found)[0])
    host.reset_gpu(A)  # which is no trigger: the next probe finds it
    host.log_xid(A, 119)
    cluster.until(lambda found: verdicts(found) == ["failed xid-119", "healthy"])
    assert run("clear", "--all", GPU_WARDEN_HOST_ROOT=str(host.root))[0] == 0
    cluster.until(lambda found: found.summary.state == "OK")

    host.change_gpu(B, on_bus=False, lost=True)
    cluster.until(lambda found: verdicts(found) == ["healthy", "failed lost"])
    with system.plugin_socket("nvidia-gpu.sock"):
        cluster.until(lambda found: found.host.plugin_sockets)
    assert cluster.exporter.lines(f"GPU {host.gpus[1].pci_address}: failed: lost")
    held = psutil.Process(cluster.exporter.process.pid).memory_maps()
    assert not [part.path for part in held if "nvidia" in part.path or "grpc" in part.path]


def test_news_does_not_wait_for_a_hung_nvml(host, cluster):
    system = HostSystem(host)
    cluster.add_node()
    cluster.start()
    host.set_nvml("hang")
    host.log_xid(A, 119)
    cluster.until(lambda found: verdicts(found) == ["failed xid-119", "healthy"])
    host.remove_pci_device(host.gpus[1].pci_address)
    cluster.until(lambda found: verdicts(found) == ["failed xid-119", "unknown off-bus"])
    with system.plugin_socket("nvidia-gpu.sock"):
        cluster.until(lambda found: found.host.plugin_sockets)
    assert cluster.exporter.value("gpu_health", health="failed") == 1
    assert len(psutil.Process(cluster.exporter.process.pid).children()) <= 1


def test_a_memory_error_with_no_remap_turns_urgent_by_itself(host, cluster):
    cluster.add_node()
    cluster.start()
    host.set_nvml("hang")
    host.log_xid(A, 48)
    cluster.until(lambda found: verdicts(found) == ["failed xid-48", "healthy"])
    slot = f"GPU {host.gpus[0].pci_address}: "
    cluster.exporter.until(lambda: cluster.exporter.lines(f"{slot}failed"), "its log to say so")
    assert slot + "degraded" in cluster.exporter.lines(slot)[0]


def test_the_nodes_labels_keep_it_from_nvml(host, cluster):
    cluster.add_node({"nvidia.com/mig.config.state": "pending"})
    cluster.start("--interval=0.2")
    for label, expected in (
        ("nvidia.com/gpu.deploy.device-plugin=true", "mig.config.state=pending"),
        ("nvidia.com/gpu-driver-upgrade-state=pod-restart-required", "pod-restart-required"),
    ):
        cluster.label(label)
        cluster.until(lambda found, why=expected: why in (found.source("nvml").message or ""))
    host.nvml_calls()
    cluster.exporter.until_more(2, "probe_timestamp_seconds")
    assert host.nvml_calls() == []
    cluster.label("nvidia.com/gpu-driver-upgrade-state=upgrade-done")
    cluster.label("nvidia.com/mig.config.state=success")
    cluster.until(lambda found: found.summary.healthy == 2)


def test_slices_and_claims_are_held_against_the_inventory(host, kubelet, cluster):
    gone = make_uuid("gone")
    kubelet.set({})
    kubelet.claims = [
        Claim("ml", "train-0", "train-0-gpu", ("gpu-1",), pool=cluster.name),
        Claim("ml", "net", "nic", ("eth-3",), driver="dra.net"),
    ]
    (host.plugin_dir.parent / "plugins/gpu.nvidia.com").mkdir(parents=True)
    cluster.add_node(gpus=0)
    cluster.add_slice({"gpu-0": A, "gpu-1": gone})
    cluster.start("--interval=0.2", "--heartbeat=0.5")
    (held,) = cluster.until(lambda found: found.summary.state == "Mismatch").allocations
    assert (held.claim, held.driver, held.ids) == ("ml/train-0-gpu", "gpu.nvidia.com", ("gpu-1",))
    value = cluster.exporter.value
    cluster.exporter.until(lambda: value("offered_devices", presence="vanished"), "the scrape")
    assert value("allocation_info", claim="ml/train-0-gpu", presence="vanished") == 1
    assert [value("gpu_advertised", uuid=uuid) for uuid in (A, B)] == [1, 0]

    cluster.add_slice({"gpu-0": A}, generation=2, of=2)
    cluster.until(lambda found: found.source("resourceslices").reason == "Incomplete")
    cluster.add_slice({"gpu-1": B}, generation=2, of=2)
    cluster.until(lambda found: (found.summary.offered, found.summary.state) == (2, "OK"))
    row = f"0000:3c:00.0 10de:20b2 {B} gpu.nvidia.com ResourceSlice ml/train-0"
    assert row in cluster.table(host)


def test_the_table_has_five_views_and_their_disagreements(host, kubelet, cluster):
    gone = make_uuid("gone")
    host.set_gpus([*host.gpus, make_gpu(2, kernel_driver="nouveau")])
    kubelet.set({GPU: [A]}, [holder("a", A)])
    cluster.add_node(gpus=3)
    lines = cluster.table(host)
    assert lines[2:10] == [
        "PCI BUS DRIVER KUBELET API SERVER PODS",
        f"0000:3b:00.0 10de:20b2 {A} nvidia.com/gpu 3 of 3 ml/a",
        f"0000:3c:00.0 10de:20b2 {B} not offered - -",
        "0000:3d:00.0 10de:20b2 ? not offered - -",
        "",
        "BETWEEN DISAGREEMENT",
        "bus and driver the driver does not describe the GPU in slot 0000:3d:00.0 (not listed)",
        "driver and kubelet nothing offers the GPU in slot 0000:3c:00.0",
    ]
    assert lines[10].endswith("offers 1 nvidia.com/gpu, and the Node's allocatable is 3")

    host.set_gpus(host.gpus[:1])
    kubelet.set({GPU: [A, gone]}, [holder("b", gone)])
    assert {
        f"no card vanished: {gone} nvidia.com/gpu 3 of 3 ml/b",
        f"driver and kubelet nvidia.com/gpu offers {gone}, which is gone",
        f"driver and pods ml/b holds {gone}, which is gone",
    } <= set(cluster.table(host))
