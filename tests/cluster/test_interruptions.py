"""The remediator dies or freezes in the middle of a repair, and no step is lost or doubled."""

import signal

import pytest

from tests.cluster.expected import FULL_REPAIR, PINNED, REQUESTS, STALE, full_repair, patched
from tests.lab import workloads
from tests.lab.waiting import wait_for

WAITING = "waiting for the Lease"


@pytest.fixture
def node(cluster):
    """Its pod is a StatefulSet's, so a late or repeated eviction would name the replacement."""
    node = cluster.add_node("gpu-1", gpus=1)
    cluster.start(workloads.stateful_set("trainer", node.name))
    return node


def wait_until_repaired(cluster, node):
    pod = cluster.wait_until_ready("trainer")
    assert pod.gpus == (*node.host.plugin_ids,)
    wait_for(lambda: not cluster.product.open_incidents() & {STALE, PINNED}, "incidents to close")
    assert (node.cordoned, node.our_annotations) == (False, set())
    return pod


def test_kill_9_before_and_after_each_step(cluster, product, gate, node, pinned):
    expected = full_repair(node, node.plugin_pod, pinned)

    for done, action in enumerate(FULL_REPAIR):
        for delivered in (False, True):
            trap = gate.hold(REQUESTS[action], delivered)
            remediator = product.start_remediator()
            remediator.wait_for(lambda trap=trap: trap.sprung, f"a request to {action}")
            remediator.kill()
            trap.drop()
            product.expire_lease()

            so_far = expected[: done + delivered]
            wait_for(lambda so_far=so_far: product.changes() == so_far, f"just {so_far}")

    replacement = cluster.wait_until_ready("trainer")
    last = product.start_remediator()
    assert wait_until_repaired(cluster, node) == replacement
    assert last.stop() == 0
    assert product.changes() == expected
    unanswered = [action for action, outcome in product.journal() if outcome is None]
    assert unanswered == [action for action in FULL_REPAIR for _ in range(2)]


def test_a_standby_takes_over_from_a_killed_leader(
    cluster, product, gate, node, pinned, postgres_url
):
    product.database, plugin = postgres_url, node.plugin_pod
    trap = gate.hold(REQUESTS["restart-plugin"], delivered=True)
    leader = product.start_remediator()
    leader.wait_for(lambda: trap.sprung, "the plugin's restart")
    standby = product.start_remediator()

    leader.kill()

    standby.wait_to_say(WAITING)
    wait_until_repaired(cluster, node)
    assert product.changes() == full_repair(node, plugin, pinned)


def test_the_late_writes_of_frozen_leaders_do_nothing(
    cluster, product, gate, node, pinned, postgres_url
):
    """One leader freezes at each step, with its request on the wire. They arrive at the end."""
    product.database, plugin = postgres_url, node.plugin_pod
    traps = {action: gate.hold(REQUESTS[action]) for action in FULL_REPAIR}
    leader, frozen = product.start_remediator(), []
    for action, trap in traps.items():
        leader.wait_for(lambda trap=trap: trap.sprung, f"a request to {action}")
        successor = product.start_remediator()
        successor.wait_to_say(WAITING)
        leader.process.send_signal(signal.SIGSTOP)
        if action != FULL_REPAIR[-1]:  # the last one's Lease is left to run out
            product.expire_lease()
        frozen.append(leader)
        leader = successor
    replacement, holder = wait_until_repaired(cluster, node), product.lease_holder()

    for action, trap in traps.items():
        if action == "uncordon":
            assert not node.cordoned
            cluster.control_plane.kubectl("cordon", node.name)
        trap.let_go()
        wait_for(lambda trap=trap: trap.status, f"the answer to the late {action}")
    for old in frozen:
        old.process.send_signal(signal.SIGCONT)

    assert [trap.status for trap in traps.values()] == [409, 404, 409, 409]
    for old in frozen:
        assert old.process.wait(60) == 2
        assert "lost the Lease" in old.tail(1)
    assert product.changes() == full_repair(node, plugin, pinned)
    assert (node.cordoned, cluster.pod("trainer")) == (True, replacement)
    assert (leader.running, product.lease_holder()) == (True, holder)
    wait_for(lambda: not product.open_incidents() & {STALE, PINNED}, "incidents to stay closed")


@pytest.mark.parametrize("order", [("pause",), ("pause", "gpu-1")], ids=" ".join)
def test_a_pause_stops_an_eviction_whose_pod_is_being_read(product, gate, node, pinned, order):
    plugin = node.plugin_pod
    reading = gate.hold(lambda method, path, body: path.endswith(f"/pods/{plugin}"))
    remediator = product.start_remediator()
    remediator.wait_for(lambda: reading.sprung, "the plugin's pod to be read")

    product.order(*order)
    product.order("pause", "cpu-1")  # which takes far longer than the first one's news
    reading.let_go()

    remediator.wait_to_say("is held by paused")
    assert product.changes() == [patched(node)]
    assert product.journal() == [("cordon", "done")]
