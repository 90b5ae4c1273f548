"""A GPU breaks, or a node turns every GPU pod away."""

import time
from datetime import datetime

import pytest

from tests.cluster.expected import FAULT, evicted, patched
from tests.lab import workloads
from tests.lab.played_cluster import PODS
from tests.lab.waiting import wait_for

AWAITING = "node-awaiting-release"
REJECTED = "pod-rejected-at-admission"
HAND_OFF = {"condition": "GPUNeedsReboot", "labels": {"example.com/reboot": "wanted"}}


@pytest.fixture
def node(cluster):
    """Two GPUs, under `mover`, which may go to any node, and `neighbour`."""
    node = cluster.add_node("gpu-1", gpus=2)
    cluster.start(
        workloads.deployment("mover", node=None), workloads.deployment("neighbour", node.name)
    )
    node.wait_for_report()
    return node


def test_a_broken_gpu_is_cordoned_until_it_has_been_healthy_for_a_while(cluster, product, node):
    """And when the same card breaks again, only a person releases it."""
    settle = 4
    product.configure(timing={"settleSeconds": settle})
    mover, neighbour, plugin = cluster.pod("mover"), cluster.pod("neighbour"), node.plugin_pod
    (uuid,), spare = mover.gpus, cluster.add_node("gpu-2", gpus=1)
    remediator = product.start_remediator()

    node.break_gpu(uuid)

    remediator.wait_for(lambda: spare.kubelet.holdings, "the pod to move")
    assert product.changes() == [patched(node), evicted(mover.name)]
    assert (node.cordoned, node.plugin_pod) == (True, plugin)

    reset_at = time.monotonic()
    node.host.reset_gpu(uuid)

    remediator.wait_for(lambda: not node.cordoned, "the release")
    assert time.monotonic() - reset_at > settle - 1  # the server's clock is read in whole seconds
    assert remediator.said("is held by settling")
    assert node.our_annotations == set()

    node.break_gpu(uuid)
    remediator.wait_for(lambda: node.cordoned, "the second cordon")
    node.host.reset_gpu(uuid)

    remediator.wait_to_say(
        "has failed twice within 7 days. To release the node: remediator release gpu-1"
    )
    assert node.cordoned
    assert AWAITING in product.open_incidents()
    assert product.order("release", node.name).stdout == "Released gpu-1.\n"
    wait_for(lambda: not product.open_incidents() & {FAULT, AWAITING}, "the incidents to close")
    assert (node.cordoned, node.our_annotations) == (False, set())
    assert cluster.pod("neighbour") == neighbour


def test_a_fault_that_can_wait_lets_pods_finish_unless_policy_asks_for_a_drain(
    cluster, product, node
):
    pods = [cluster.pod("mover"), cluster.pod("neighbour")]
    node.host.set_readings(pods[0].gpus[0], remap_pending=1)
    node.wait_for_health(pods[0].gpus[0], "degraded")

    product.repair()

    assert product.changes() == [patched(node)]

    product.configure(rules=[{"findings": [FAULT], "drain": True}])
    product.repair()

    assert product.changes()[1:] == [evicted(pod.name) for pod in pods]


def test_a_harmless_xid_costs_one_restart_of_the_plugin_and_nothing_else(cluster, product, node):
    product.configure(timing={"pluginStartSeconds": 0})
    mover, plugin = cluster.pod("mover"), node.plugin_pod
    remediator = product.start_remediator()

    node.host.log_xid(mover.gpus[0], 63)
    node.kubelet.mark_unhealthy(mover.gpus[0])

    remediator.wait_for(lambda: len(node.kubelet.offered) == 2, "the GPU to be offered again")
    remediator.wait_to_say("plugin-withholds-healthy-gpu is over")
    assert (product.changes(), cluster.pod("mover")) == ([evicted(plugin)], mover)


def test_a_persons_uncordon_stands_but_a_reboot_tools_does_not(cluster, product, node):
    uuid = cluster.pod("mover").gpus[0]
    node.host.set_readings(uuid, remap_failed=1)
    remediator = product.start_remediator()
    remediator.wait_for(lambda: node.cordoned, "the cordon")

    cluster.control_plane.kubectl("uncordon", node.name)

    remediator.wait_to_say("cordon is held by overridden")
    wait_for(lambda: product.rails() == {FAULT: "overridden"}, "the incident to say so")
    assert (node.cordoned, product.changes()) == (False, [patched(node)])

    node.kubelet.reboot()

    remediator.wait_for(lambda: node.cordoned, "one more cordon")
    cluster.control_plane.kubectl("uncordon", node.name)
    assert remediator.stop() == 0
    assert product.repair().blocked == {"cordon": "overridden"}
    assert product.changes() == [patched(node)] * 2


def test_a_node_is_handed_off_once_its_gpu_pods_have_left_and_taken_back_after_the_reboot(
    cluster, product, node
):
    def signals():
        label = node.object["metadata"]["labels"].get("example.com/reboot")
        return node.conditions.get("GPUNeedsReboot"), label

    product.configure(handOff=HAND_OFF)
    mover = cluster.pod("mover")
    node.break_gpu(mover.gpus[0])
    remediator = product.start_remediator()
    remediator.wait_for(lambda: mover.uid not in node.kubelet.holdings, "the eviction")
    remediator.wait_to_say("hand-off is held by gpu-pods-remain")
    assert signals() == (None, None)

    cluster.api.delete(f"{PODS}/{cluster.pod('neighbour').name}")

    remediator.wait_for(lambda: signals() == ("True", "wanted"), "the hand-off")
    assert (node.cordoned, node.conditions["Ready"]) == (True, "True")

    node.kubelet.reboot()

    cluster.wait_until_ready("neighbour")
    assert (signals(), node.our_annotations) == ((None, None), set())
    assert node.conditions["Ready"] == "True"
    assert remediator.stop() == 0
    done = [action for action, outcome in product.journal() if outcome == "done"]
    assert done == ["cordon", "evict-pod", "hand-off", "take-back", "uncordon"]


def test_a_storm_of_rejected_pods_is_stopped_and_cleared_at_a_bounded_rate(cluster, product):
    def rejected():
        pods = cluster.api.list(PODS, fieldSelector="status.phase=Failed")
        return {pod["metadata"]["name"] for pod in pods}

    def configure(rate):
        product.configure(timing={"pluginStartSeconds": 0}, limits={"rejectedPodsPerMinute": rate})

    node = cluster.add_node("gpu-1", gpus=2, exporter=False)
    node.kubelet.allocate_error = (
        "device plugin GetPreferredAllocation rpc failed with err: rpc error: code = Unknown"
        " desc = unable to get device link information"
    )
    cluster.create(workloads.bare_pod("bare", node.name))
    cluster.create(workloads.deployment("trainer", node.name))
    wait_for(lambda: len(rejected()) > 8, "a storm")
    configure(rate=4)

    remediator = product.start_remediator()

    remediator.wait_for(lambda: len(product.changes()) >= 5, "four pods to be cleared")
    wait_for(lambda: product.rails() == {REJECTED: "clear-rate"}, "the limit to show")
    assert remediator.stop() == 0
    times = [
        datetime.fromisoformat(request["requestReceivedTimestamp"]).timestamp()
        for request in product.requests()
        if request["requestURI"].split("?")[0].endswith("/eviction")
    ]
    assert all(fifth - first > 50 for first, fifth in zip(times, times[4:], strict=False))
    assert node.cordoned

    configure(rate=1000)
    product.repair()

    assert (rejected(), node.cordoned) == ({"bare"}, True)
