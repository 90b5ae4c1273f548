"""Which nodes the remediator cordons, and whose cordons it lifts."""

import pytest

from tests.cluster.expected import evicted, full_repair, patched
from tests.lab import workloads
from tests.lab.waiting import wait_for


def test_a_persons_cordon_is_neither_adopted_nor_lifted(cluster, product, node, pinned):
    plugin = node.plugin_pod
    cluster.control_plane.kubectl("cordon", node.name)

    assert product.repair().actions == ["restart-plugin", "evict-pod"]

    assert product.changes() == [evicted(plugin), evicted(pinned.name)]
    assert node.cordoned


def test_our_cordon_becomes_theirs_when_a_person_lifts_and_sets_it(cluster, product, node, pinned):
    plugin, node.kubelet.plugin = node.plugin_pod, "waits"
    remediator = product.start_remediator("--once")
    remediator.wait_for(lambda: not node.kubelet.offered, "the plugin to be restarted")
    assert node.cordoned

    cluster.control_plane.kubectl("uncordon", node.name)
    cluster.control_plane.kubectl("cordon", node.name)
    node.kubelet.plugin = "works"

    assert remediator.process.wait(120) == 0
    assert product.changes() == [patched(node), evicted(plugin), evicted(pinned.name)]
    assert node.cordoned


def test_a_node_whose_field_owners_were_stripped_is_released_all_the_same(
    cluster, product, node, pinned
):
    plugin = node.plugin_pod
    cluster.api.patch(node.kubelet.path, {"metadata": {"managedFields": [{}]}})
    assert "managedFields" not in node.object["metadata"]

    product.repair()

    assert (product.changes(), node.cordoned) == (full_repair(node, plugin, pinned), False)


def test_the_last_node_is_repaired_without_a_cordon(cluster, product, node, pinned):
    plugin = node.plugin_pod
    cluster.remove_node("cpu-1")

    assert product.repair().blocked == {"cordon": "last-node"}

    assert product.changes() == [evicted(plugin), evicted(pinned.name)]
    assert cluster.wait_until_ready("trainer").gpus == (*node.host.plugin_ids,)


def test_a_second_node_waits_until_the_cordon_budget_has_room(cluster, product):
    product.configure(limits={"cordonedNodes": 1, "cordonedShare": 1})
    nodes = [cluster.add_node(name, gpus=1) for name in ("gpu-1", "gpu-2")]
    cluster.start(*(workloads.deployment(f"on-{node.name}", node.name) for node in nodes))
    for node in nodes:
        cluster.swap_gpus_under(node, f"on-{node.name}")

    plan = product.repair().json["plan"]

    rails = {step["node"]: step["blocked_by"] for step in plan if step["action"] == "cordon"}
    assert rails == {"gpu-1": None, "gpu-2": "cordon-budget"}
    cordons_and_releases = [name for resource, name in product.changes() if resource == "nodes"]
    assert cordons_and_releases == ["gpu-1", "gpu-1", "gpu-2", "gpu-2"]
    for node in nodes:
        assert cluster.wait_until_ready(f"on-{node.name}").gpus == (*node.host.plugin_ids,)


@pytest.mark.parametrize("plugin", ["stays-stale", "crashes"])
def test_two_failed_restarts_leave_the_node_cordoned_and_the_pod_evicted(
    cluster, product, node, pinned, plugin
):
    product.configure(timing={"verifySeconds": 6})
    node.kubelet.plugin = plugin

    product.repair()

    cordon, *restarts, eviction = product.changes()
    assert (cordon, eviction) == (patched(node), evicted(pinned.name))
    assert [name.startswith("nvidia-device-plugin-") for _, name in restarts] == [True, True]
    assert node.cordoned
    wait_for(lambda: pinned.uid not in node.kubelet.holdings, "the pinned pod to end")
    assert product.repair().blocked == {"restart-plugin": "restart-attempts"}
    assert len(product.changes()) == 4
