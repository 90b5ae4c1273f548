"""A GPU changes under a pod, and the remediator puts it right."""

from datetime import datetime

from tests.cluster.expected import (
    DRIFT,
    FULL_REPAIR,
    MISSING,
    PINNED,
    STALE,
    changes_of_kind,
    evicted,
    full_repair,
    patched,
)
from tests.lab import workloads
from tests.lab.product import LEASE_PATH
from tests.lab.waiting import wait_for


def test_a_deployment_a_stateful_set_and_a_job_are_repaired_as_the_dry_run_said(cluster, product):
    """The drift happens between two runs, so while the remediator is down."""
    node = cluster.add_node("gpu-1", gpus=4)
    names = ("serve", "train", "batch")
    *affected, neighbour = cluster.start(
        workloads.deployment("serve", node.name),
        workloads.stateful_set("train", node.name),
        workloads.job("batch", node.name),
        workloads.deployment("neighbour", node.name),
    )
    plugin = node.plugin_pod
    node.wait_for_report()
    healthy = product.repair()
    assert (healthy.json["findings"], healthy.json["plan"]) == ([], [])

    new = cluster.swap_gpus_under(node, *names)
    earlier_writes, earlier_requests = product.writes(), len(product.requests())
    rehearsal = product.dry_run()
    assert len(product.requests()) > earlier_requests
    assert product.writes() == earlier_writes
    repair = product.repair()

    assert repair.codes == {DRIFT, STALE, PINNED}
    assert repair.actions == [*FULL_REPAIR, "evict-pod", "evict-pod"]
    assert repair.json["plan"] == rehearsal.json["plan"]
    assert product.changes()[:3] == [patched(node), evicted(plugin), patched(node)]
    assert sorted(product.changes()[3:]) == sorted(evicted(pod.name) for pod in affected)
    assert {cluster.wait_until_ready(name).gpus[0] for name in names} == set(new)
    assert cluster.pod("neighbour") == neighbour
    assert not node.cordoned
    assert "gpuwarden.io/cordon" not in node.object["metadata"].get("annotations", {})
    assert not cluster.api.get(LEASE_PATH)["spec"].get("holderIdentity")
    swaps = [([pod.gpus[0]], [uuid]) for pod, uuid in zip(affected, new, strict=True)]
    assert sorted(changes_of_kind(product, "replaced")) == sorted(swaps)


def test_a_drift_from_before_gpu_warden_was_installed_is_repaired(cluster, product):
    node = cluster.add_node("gpu-1", gpus=1, exporter=False)
    (pod,) = cluster.start(workloads.deployment("trainer", node.name))
    plugin, new = node.plugin_pod, node.swap_gpu(pod.gpus[0])
    cluster.wait_until_crash_looping("trainer")
    without_exporter = product.diagnose()
    assert without_exporter.finding(PINNED)["confidence"] == "suspected"

    node.exporter = product.start_exporter(node.name, node.host)
    node.wait_for_report()
    repair = product.repair()

    assert repair.codes == {STALE, PINNED}
    assert product.changes() == full_repair(node, plugin, pod)
    assert cluster.wait_until_ready("trainer").gpus == (new,)
    node.wait_for_report()
    assert product.diagnose().status == 0


def test_a_running_remediator_repairs_a_drift_as_it_happens(cluster, product, node):
    pod, plugin = cluster.pod("trainer"), node.plugin_pod
    node.wait_for_report()
    remediator = product.start_remediator()
    remediator.wait_for(lambda: product.has_seen(pod.gpus[0]), "the GPU to be on record")

    new = node.swap_gpu(pod.gpus[0])

    remediator.wait_for(lambda: (now := cluster.pod("trainer")) and now.gpus == (new,), "a repair")
    cluster.wait_until_ready("trainer")
    wait_for(lambda: not product.open_incidents() & {STALE, PINNED}, "the incidents to close")
    assert remediator.stop() == 0
    assert product.changes() == full_repair(node, plugin, pod)
    assert changes_of_kind(product, "replaced", f"--uuid={new}") == [([*pod.gpus], [new])]


def test_the_repair_and_its_record_on_postgres(cluster, product, node, postgres_url):
    product.database = postgres_url
    pod, plugin = cluster.pod("trainer"), node.plugin_pod
    node.wait_for_report()
    product.dry_run()
    (new,) = cluster.swap_gpus_under(node, "trainer")

    product.repair()

    assert product.changes() == full_repair(node, plugin, pod)
    assert cluster.wait_until_ready("trainer").gpus == (new,)
    assert changes_of_kind(product, "replaced") == [([*pod.gpus], [new])]
    journal = [a for i in product.stored("incidents")["incidents"] for a in i["actions"]]
    done = [a for a in sorted(journal, key=lambda a: a["id"]) if a["outcome"] == "done"]
    assert [action["action"] for action in done] == FULL_REPAIR
    assert all(action["evidence"] for action in done)
    live = [each for each in product.stored("incidents")["incidents"] if not each["dry_run"]]
    stages = [stage for incident in live for stage in incident["stages"] if stage["started_at"]]
    stages.sort(key=lambda stage: datetime.fromisoformat(stage["started_at"]))
    assert [stage["stage"] for stage in stages] == ["cordon", "restart-plugin", "uncordon", "evict"]
    assert all(stage["outcome"] == "done" for stage in stages)
    assert all(stage["ended_at"] for stage in stages[:-1])  # the pod may still be terminating


def test_a_recreated_pod_of_the_same_name_is_not_evicted_on_the_old_report(cluster, product):
    node = cluster.add_node("gpu-1", gpus=1, heartbeat=300)
    (old_pod,) = cluster.start(workloads.stateful_set("train", node.name))
    (new,) = cluster.swap_gpus_under(node, "train")
    node.restart_plugin()
    node.wait_for_report()
    node.exporter.kill()

    assert product.repair().actions == ["evict-pod"]
    new_pod = cluster.wait_until_ready("train")
    again = product.repair()

    assert (new_pod.name, new_pod.gpus) == ("train-0", (new,))
    assert [(a["pod"], a["podUID"]) for a in node.report["allocations"]] == [
        ("ml/train-0", old_pod.uid)
    ]
    assert (again.codes, again.actions) == (set(), [])
    assert product.changes() == [evicted("train-0")]
    assert cluster.pod("train") == new_pod


def test_one_of_two_gpus_is_removed_and_only_its_pod_moves(cluster, product):
    node = cluster.add_node("gpu-1", gpus=2)
    mover, neighbour = cluster.start(
        workloads.deployment("mover", node=None), workloads.deployment("neighbour", node.name)
    )
    spare, plugin = cluster.add_node("gpu-2", gpus=1), node.plugin_pod
    node.wait_for_report()
    product.dry_run()

    node.remove_gpu(mover.gpus[0])
    cluster.wait_until_crash_looping("mover")
    node.wait_for_report()
    repair = product.repair()

    assert repair.finding(MISSING)["devices"] == [*mover.gpus]
    assert product.changes() == [patched(node), evicted(plugin), evicted(mover.name)]
    assert cluster.wait_until_ready("mover").gpus == (*spare.host.plugin_ids,)
    assert cluster.pod("neighbour") == neighbour
    assert node.cordoned
    assert changes_of_kind(product, "removed", "--node=gpu-1") == [([*mover.gpus], [])]


def test_a_new_machine_with_an_old_name_and_fewer_gpus_raises_nothing(cluster, product):
    old = cluster.add_node("gpu-1", gpus=2)
    old.wait_for_report()
    product.dry_run()
    assert product.has_seen(old.host.plugin_ids[1])

    cluster.remove_node("gpu-1")
    new = cluster.add_node("gpu-1", gpus=1)
    new.wait_for_report()
    result = product.repair()

    assert (result.codes, result.actions, product.touches()) == (set(), [], [])
    assert [gpu["uuid"] for gpu in product.stored("inventory")["inventory"]] == new.host.plugin_ids
    assert product.stored("incidents")["incidents"] == []
