"""From a stand-in fault to a receiver, through the real exporter, Prometheus and Alertmanager."""

from tests.lab import workloads
from tests.lab.monitoring import Alertmanager, Prometheus, receiving
from tests.lab.processes import free_port
from tests.lab.waiting import wait_for
from tests.monitoring.rules import without_waits
from tests.monitoring.watching import Watched


def test_a_lost_gpu_reaches_the_pager(monitoring_programs, cluster, tmp_path):
    node = cluster.add_node("gpu-1", gpus=2)
    (pod,) = cluster.start(workloads.bare_pod("notebook", node.name))
    exporters = {node.name: node.exporter.port}
    port, rule_files = free_port(), without_waits(tmp_path)
    with (
        receiving() as inbox,
        Alertmanager(tmp_path, inbox) as manager,
        Prometheus(tmp_path, exporters, [port], rule_files, manager) as prometheus,
    ):

        def received(name, status="firing"):
            def find():
                return [
                    each for each in inbox.alerts(status) if each["labels"]["alertname"] == name
                ]

            return wait_for(find, lambda: f"{name} among {manager.alerts()}", timeout=120)[0]

        def state_of(name):
            found = (each for each in manager.alerts() if each["labels"]["alertname"] == name)
            return [each["status"]["state"] for each in found]

        # With the exporter alone.
        received("GPURemediatorSilent")
        wait_for(lambda: prometheus.query("gpuwarden_gpu_health"), "a scrape")
        assert not prometheus.query('ALERTS{alertname=~"GPUCard(Lost|Failed)|GPUPod.*"}')
        node.host.lose_gpu(pod.gpus[0])
        lost = received("GPUCardLost")
        slot = lost["labels"]["pci_address"]
        assert (lost["receiver"], lost["labels"]["node"]) == ("gpu-pager", "gpu-1")
        assert slot == next(gpu.pci_address for gpu in node.host.gpus if gpu.uuid == pod.gpus[0])
        assert slot in lost["annotations"]["summary"]
        wait_for(lambda: state_of("GPUPodHoldsVanished") == ["suppressed"], "its symptom")

        # The remediator's alert takes over. It cordons, and may not evict a bare pod.
        Watched(cluster.product, port=port)
        assert received("GPUMissing")["annotations"]["summary"] == "gpu-1 has lost a GPU."
        received("GPUCardLost", "resolved")
        received("GPURemediatorSilent", "resolved")
        wait_for(lambda: state_of("GPUPodPinnedToVanishedGPU") == ["suppressed"], "its symptom")
        assert node.cordoned
