"""The API server answers 429 with Retry-After. The gate does it here, in the server's words."""

from itertools import pairwise

import pytest
import urllib3

from tests.cluster.expected import FULL_REPAIR, REQUESTS, full_repair
from tests.lab.processes import free_port
from tests.lab.product import LEASE_PATH, remediator
from tests.lab.waiting import wait_for

AT_START = {
    "cluster": lambda method, path, body: "/namespaces/kube-system?" in path,
    "permissions": lambda method, path, body: "selfsubjectaccessreviews" in path,
    "lease": lambda method, path, body: "/leases" in path,
    "list": lambda method, path, body: path.startswith("/api/v1/pods?") and "limit" in path,
}


def wait_out(daemon, throttle, refusals=2):
    daemon.wait_for(lambda: len(throttle.refused_at) >= refusals, "requests to be turned away")
    throttle.lift()
    daemon.wait_for(lambda: throttle.passed_at, "the next try")
    tries = [*throttle.refused_at, throttle.passed_at[0]]
    assert all(later - earlier >= throttle.seconds for earlier, later in pairwise(tries))


def status(address, path):
    return urllib3.request("GET", f"http://{address}{path}", timeout=60).status


def test_each_write_is_put_off_for_as_long_as_the_server_says(cluster, product, gate, node, pinned):
    """No retry would come within the test if it counted as a failure, nor if as an attempt."""
    product.configure(timing={"retrySeconds": 600}, limits={"nodeAttempts": 1})
    plugin = node.plugin_pod
    throttles = [gate.throttle(REQUESTS[action], seconds=2) for action in FULL_REPAIR]
    daemon = product.start_remediator()

    for throttle in throttles:
        wait_out(daemon, throttle)

    assert cluster.wait_until_ready("trainer").gpus == (*node.host.plugin_ids,)
    assert daemon.stop() == 0
    assert product.changes() == full_repair(node, plugin, pinned)
    assert product.journal() == [(action, "done") for action in FULL_REPAIR]
    actions = [a for each in product.stored("incidents")["incidents"] for a in each["actions"]]
    put_off = [a["action"] for a in actions if "put off" in (a["detail"] or "")]
    assert sorted(put_off) == sorted(FULL_REPAIR)


def test_no_call_at_the_start_ends_the_run(cluster, product, gate, node, pinned):
    throttles = [gate.throttle(matches, seconds=3) for matches in AT_START.values()]
    address = f"127.0.0.1:{free_port()}"
    daemon = product.start_remediator(f"--listen={address}")

    for throttle in throttles:
        daemon.wait_for(lambda throttle=throttle: throttle.refused_at, "the first try")
        assert status(address, "/healthz") == 200
        wait_out(daemon, throttle)

    daemon.wait_for(product.changes, "the repair to begin")


@pytest.mark.parametrize("call", AT_START)
def test_sigterm_ends_the_wait(cluster, product, gate, call):
    throttle = gate.throttle(AT_START[call], seconds=200)
    daemon = product.start_remediator()
    daemon.wait_for(lambda: throttle.refused_at, "the first try")

    assert daemon.stop() == 0


def test_a_watch_waits_too(cluster, product, gate):
    throttle = gate.throttle(lambda method, path, body: "/nodes?watch" in path, seconds=3)
    daemon = product.start_remediator()

    wait_out(daemon, throttle)

    daemon.wait_for(lambda: gate.is_watched("/api/v1/nodes"), "the watch")


@pytest.mark.parametrize("rival", [False, True], ids=["alone", "with a rival"])
def test_a_leader_that_cannot_renew_stands_by_and_writes_nothing(
    cluster, product, gate, node, rival
):
    pod, plugin = cluster.pod("trainer"), node.plugin_pod
    node.wait_for_report()
    daemon = product.start_remediator()
    daemon.wait_for(lambda: product.has_seen(pod.gpus[0]), "the GPU to be on record")

    throttle = gate.throttle(AT_START["lease"], seconds=3)
    daemon.wait_to_say("standing by")
    cluster.swap_gpus_under(node, "trainer")
    assert product.touches() == []
    if rival:
        cluster.api.patch(LEASE_PATH, {"spec": {"holderIdentity": "another"}})
    wait_out(daemon, throttle)
    if rival:
        daemon.wait_to_say("held by another")
        assert product.touches() == []
        product.expire_lease()

    daemon.wait_for(lambda: product.changes() == full_repair(node, plugin, pod), "the repair")
    assert daemon.stop() == 0


def test_a_run_once_says_what_it_could_not_write(cluster, product, gate, node, pinned):
    throttle = gate.throttle(REQUESTS["cordon"], seconds=200)

    once = product.start_remediator("--once", "--timeout=20")

    wait_for(lambda: not once.running, "its end")
    assert (once.process.returncode, len(throttle.refused_at)) == (2, 1)
    assert "could not cordon on gpu-1: put off" in once.tail(1)


def test_a_command_waits_too(cluster, product, gate):
    throttle = gate.throttle(
        lambda method, path, body: "/pods?" in path and not throttle.refused_at
    )

    result = remediator("diagnose", f"--kubeconfig={product.kubeconfig}")

    assert (result.status, len(throttle.refused_at)) == (0, 1), result.stderr
