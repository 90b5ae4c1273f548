"""A double-bit error, from the kernel log to the API server."""

from tests.cluster.expected import evicted, patched
from tests.lab import workloads


def test_only_an_error_with_no_remap_evicts(cluster, product):
    node = cluster.add_node("gpu-1", gpus=2)
    cluster.start(*(workloads.deployment(name, node.name) for name in ("remapped", "alone")))
    node.wait_for_report()
    remapped, alone = cluster.pod("remapped"), cluster.pod("alone")
    remediator = product.start_remediator()

    node.host.log_xid(remapped.gpus[0], 48)
    node.host.log_xid(remapped.gpus[0], 63)
    remediator.wait_for(lambda: node.cordoned, "the cordon")
    node.host.log_xid(alone.gpus[0], 48)

    remediator.wait_for(lambda: alone.uid not in node.kubelet.holdings, "the eviction")
    assert remediator.stop() == 0
    assert product.changes()[:2] == [patched(node), evicted(alone.name)]
    assert cluster.pod("remapped") == remapped
