"""The database or the API server fails under a running remediator."""

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from remediator.store.store import Store
from tests.cluster.expected import (
    FULL_REPAIR,
    MISSING,
    PINNED,
    REQUESTS,
    STALE,
    changes_of_kind,
    evicted,
    full_repair,
    patched,
)
from tests.lab.processes import free_port
from tests.lab.waiting import wait_for


@pytest.fixture
def database(product, postgres, postgres_url):
    product.database = postgres_url
    yield postgres
    if not postgres.running:
        postgres.start()


@pytest.fixture
def api_server(control_plane, empty_cluster):
    yield control_plane
    if not control_plane.is_up:
        control_plane.start_api_server()


def held_by_database(address):
    scrape = urllib3.request("GET", f"http://{address}/metrics", timeout=60).data.decode()
    samples = (s for family in text_string_to_metric_families(scrape) for s in family.samples)
    held = (s.labels for s in samples if s.value and s.labels.get("rail") == "database")
    return {labels["action"] for labels in held if "action" in labels}


def wait_for_new_gpu(cluster, node):
    def runs_on_it():
        pod = cluster.pod("trainer")
        return pod and pod.ready and pod.gpus == (*node.host.plugin_ids,)

    wait_for(runs_on_it, "the trainer to run on the new GPU", timeout=180)


def test_postgres_crashes_before_the_drift_and_again_in_mid_repair(
    cluster, product, gate, node, database
):
    pod, plugin = cluster.pod("trainer"), node.plugin_pod
    node.wait_for_report()
    address = f"127.0.0.1:{free_port()}"
    remediator = product.start_remediator(f"--listen={address}")
    remediator.wait_for(lambda: product.has_seen(pod.gpus[0]), "the GPU to be on record")

    database.stop()
    (new,) = cluster.swap_gpus_under(node, "trainer")
    remediator.wait_for(lambda: held_by_database(address) == set(FULL_REPAIR), "every step to wait")
    remediator.wait_to_say(f"found {PINNED} (confirmed)")
    assert product.touches() == []

    trap = gate.hold(REQUESTS["restart-plugin"], delivered=True)
    database.start()
    remediator.wait_for(lambda: trap.sprung, "the plugin's restart")
    database.stop()
    trap.let_go()
    wait_for(lambda: node.kubelet.offered == [new], "the new plugin")
    node.wait_for_report()
    remediator.wait_for(lambda: held_by_database(address) == set(FULL_REPAIR[2:]), "the rest too")
    assert product.changes() == [patched(node), evicted(plugin)]

    database.start()
    wait_for_new_gpu(cluster, node)
    wait_for(lambda: not product.open_incidents() & {STALE, PINNED}, "the incidents to close")
    assert remediator.stop() == 0
    assert product.changes() == full_repair(node, plugin, pod)
    assert product.journal() == [(action, "done") for action in FULL_REPAIR]
    assert changes_of_kind(product, "replaced") == [([*pod.gpus], [new])]


def test_with_the_database_lost_our_cordons_are_found_again(cluster, product, gate, node):
    """One is in mid-repair, and must be lifted. One is for a missing GPU, and must stay."""
    short = cluster.add_node("gpu-2", gpus=2)
    product.configure(limits={"cordonedShare": 1})
    short.wait_for_report()
    product.dry_run()
    short.remove_gpu(short.host.plugin_ids[1])
    short.restart_plugin()
    short.wait_for_report()
    cluster.swap_gpus_under(node, "trainer")
    pod, plugin = cluster.pod("trainer"), node.plugin_pod
    trap = gate.hold(REQUESTS["restart-plugin"])
    remediator = product.start_remediator()
    remediator.wait_for(lambda: trap.sprung and short.cordoned, "both cordons")
    remediator.kill()
    product.expire_lease()

    product.database = f"sqlite:///{product.directory / 'empty.db'}"
    product.repair()

    wait_for_new_gpu(cluster, node)
    assert [c for c in product.changes() if c != patched(short)] == full_repair(node, plugin, pod)
    assert (node.cordoned, short.cordoned) == (False, True)
    assert product.changes().count(patched(short)) == 1
    assert MISSING in product.open_incidents()


def test_the_api_server_restarts_in_mid_repair(cluster, product, api_server, node, pinned):
    plugin, node.kubelet.plugin = node.plugin_pod, "waits"
    leader = product.start_remediator()
    leader.wait_to_say("is held by verifying")
    standby = product.start_remediator()
    standby.wait_to_say("waiting for the Lease")
    onlooker = product.start_remediator("--dry-run")
    onlooker.wait_to_say(f"found {PINNED}")

    api_server.stop_api_server()
    assert leader.process.wait(60) == 2
    api_server.start_api_server()
    node.kubelet.plugin = "works"

    wait_for_new_gpu(cluster, node)
    assert "lost the Lease" in leader.tail(1)
    assert standby.running
    assert product.changes() == full_repair(node, plugin, pinned)
    assert not node.cordoned
    onlooker.wait_to_say(f"{PINNED} is over")


def test_a_first_list_that_gets_no_answer_is_tried_again(cluster, product, gate, node, pinned):
    """As when a standby wins the Lease from an API server that is still starting."""
    plugin = node.plugin_pod
    traps = [gate.hold(lambda method, path, body: path == "/api/v1/pods") for _ in range(3)]
    for trap in traps:
        trap.drop()

    remediator = product.start_remediator()

    remediator.wait_for(product.changes, "the repair to begin")
    assert all(trap.sprung for trap in traps)
    assert remediator.log.read_text().count("cannot see Pods, and will try again") == 1
    wait_for_new_gpu(cluster, node)
    assert product.changes() == full_repair(node, plugin, pinned)


def test_a_run_once_ends_at_a_list_that_gets_no_answer(cluster, product, gate):
    for _ in range(10):
        gate.hold(lambda method, path, body: path == "/api/v1/pods").drop()

    once = product.start_remediator("--once")

    assert once.process.wait(50) == 2
    assert "cannot read Pods: cannot reach the API server" in once.tail(1)


def test_watches_that_break_or_expire_stop_the_repair_only_for_a_while(
    cluster, product, gate, node
):
    pod, plugin = cluster.pod("trainer"), node.plugin_pod
    node.wait_for_report()
    remediator = product.start_remediator()
    remediator.wait_for(lambda: product.has_seen(pod.gpus[0]), "the GPU to be on record")
    remediator.wait_for(lambda: gate.is_watched("/api/v1/pods"), "the watch of pods")

    relist = gate.hold(lambda method, path, body: path == "/api/v1/pods")
    gate.cut_watches()
    remediator.wait_for(lambda: relist.sprung, "the pods to be listed again")
    cluster.swap_gpus_under(node, "trainer")
    assert product.touches() == []
    cordon = gate.hold(REQUESTS["cordon"])
    relist.let_go()
    remediator.wait_for(lambda: cordon.sprung, "the cordon")
    with gate.expiring_watches():
        remediator.wait_to_say("too old resource version")
        cordon.let_go()

    wait_for_new_gpu(cluster, node)
    assert remediator.stop() == 0
    assert product.changes() == full_repair(node, plugin, pod)


def test_writes_that_get_no_answer_are_neither_lost_nor_doubled(
    cluster, product, gate, node, pinned
):
    product.configure(timing={"retrySeconds": 0.5})
    plugin = node.plugin_pod
    for action in FULL_REPAIR:
        gate.hold(REQUESTS[action], delivered=True).drop()
    gate.hold(lambda method, path, body: path.endswith(plugin)).drop()

    remediator = product.start_remediator()

    wait_for_new_gpu(cluster, node)
    assert remediator.stop() == 0
    assert product.changes() == full_repair(node, plugin, pinned)
    assert [action for action, outcome in product.journal() if outcome == "failed"] == FULL_REPAIR


def test_a_remediator_that_starts_while_postgres_is_down_alerts_and_waits(
    cluster, product, node, database
):
    """Only the history knows that gpu-2 had two GPUs."""
    short = cluster.add_node("gpu-2", gpus=2)
    product.configure(limits={"cordonedShare": 1})
    short.wait_for_report()
    product.repair()
    database.stop()
    short.remove_gpu(short.host.plugin_ids[1])
    short.restart_plugin()
    short.wait_for_report()
    cluster.swap_gpus_under(node, "trainer")
    address = f"127.0.0.1:{free_port()}"

    remediator = product.start_remediator(f"--listen={address}")

    remediator.wait_to_say(f"found {PINNED} (confirmed)")
    remediator.wait_for(lambda: held_by_database(address) == set(FULL_REPAIR), "every step to wait")
    events = {"fieldSelector": "reason=PodPinnedToVanishedGPU"}
    remediator.wait_for(lambda: cluster.api.list("/api/v1/events", **events), "an Event")
    assert urllib3.request("GET", f"http://{address}/readyz", timeout=60).status == 200
    assert product.touches() == []

    database.start()
    wait_for_new_gpu(cluster, node)
    remediator.wait_for(lambda: short.cordoned, "the cordon for the missing GPU")


def test_a_standby_takes_the_lease_while_postgres_is_down(cluster, product, node, pinned, database):
    plugin, node.kubelet.plugin = node.plugin_pod, "waits"
    leader = product.start_remediator()
    leader.wait_to_say("is held by verifying")
    standby = product.start_remediator()
    standby.wait_to_say("waiting for the Lease")

    database.stop()
    assert leader.stop() == 0
    standby.wait_to_say("is held by database")
    database.start()

    standby.wait_to_say("is held by verifying")  # which only the journal tells
    node.kubelet.plugin = "works"
    wait_for_new_gpu(cluster, node)
    assert product.changes() == full_repair(node, plugin, pinned)


def test_a_database_that_comes_up_as_another_clusters_ends_the_wait(cluster, product, database):
    with Store.open(product.database) as store:
        store.claim("another")
    database.stop()
    remediator = product.start_remediator()
    remediator.wait_to_say("no step is taken until the database is back")

    database.start()

    assert remediator.process.wait(60) == 2
    assert "serves another cluster" in remediator.tail(1)
