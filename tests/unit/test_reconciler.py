"""The reconciler on a real store: a crowd of new machines, and a database that is down."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from benchmarks import objects
from remediator.diagnose.runner import diagnose_node
from remediator.model.clock import FixedClock
from remediator.model.gpunode import GpuNode
from remediator.model.objects import Node
from remediator.model.policy import Policy
from remediator.model.view import Kind, View
from remediator.reconcile.reconciler import Reconciler
from remediator.store.store import Store

CROWD = [objects.node_name(number) for number in range(30)]
NAME = CROWD[-1]
FAULT = {"health": "failed", "reasons": [{"code": "xid-79", "needs": "reset"}]}


class Run:
    def __init__(self, store):
        self.view, self.now = View(live=True), datetime.now(UTC)
        self.reconciler = Reconciler(
            store, Policy(), FixedClock(self.now), dry_run=False, lasting=True
        )

    def report(self, name, *, machine="first", gpus=8, **first_gpu):
        self.now += timedelta(seconds=1)
        node = objects.node(name)
        node["metadata"]["uid"] = objects.uid(name, machine)
        report = objects.gpu_node(node, [])
        report["metadata"]["managedFields"] = [{"time": self.now, "fieldsV1": {"f:status": {}}}]
        report["status"]["observedAt"] = self.now
        report["status"]["gpus"][0] |= first_gpu
        del report["status"]["gpus"][gpus:]
        self.view.put(msgspec.convert(node, Node))
        self.view.put(msgspec.convert(report, GpuNode))

    def look(self):
        self.now += timedelta(seconds=1)
        self.fleet = self.reconciler.fleet(self.view, self.now)
        self.reconciler.tidy(self.view, self.now)
        nodes = list(
            map(diagnose_node, self.reconciler.observe(self.fleet, self.view.nodes, self.now))
        )
        self.reconciler.plan(self.fleet, nodes, self.now)
        return {finding.code for node in nodes for finding in node.findings}


@pytest.fixture
def store():
    with Store.open(None) as store:
        yield store


@pytest.fixture
def run(store):
    return Run(store)


def test_a_crowd_is_recorded_later_and_a_swap_in_the_meantime_is_not_lost(store, run):
    for name in CROWD:
        run.report(name)
    run.look()
    assert store.inventory() == []

    run.report(NAME, uuid=f"GPU-{objects.uid('another')}")

    assert "gpu-uuid-drift" in run.look()
    run.reconciler.inventories.record_first_sights(every=True)
    assert len(store.inventory()) == objects.GPUS * len(CROWD)
    assert [change.node for change in store.changes(limit=999) if change.old] == [NAME]


def test_a_gpu_that_goes_missing_is_found_while_the_database_is_down(store, run):
    run.report(NAME)
    run.look()
    run.reconciler.outage.error = "down"

    run.report(NAME, gpus=7)

    assert "gpu-missing" in run.look()
    assert len([gpu for gpu in store.inventory() if gpu.state == "present"]) == objects.GPUS


def test_a_new_machines_one_fault_counts_once_while_the_database_is_down(run):
    run.report(NAME)
    run.look()
    run.reconciler.outage.error = "down"
    run.report(NAME, machine="second", **FAULT)

    for _ in range(3):
        run.look()

    assert len(run.fleet.incidents.faults_of(objects.gpus(NAME)[0]["uuid"])) == 1


def test_the_peer_stats_follow_nodes_that_change_and_leave(run):
    def usual():
        return {kind: dict(counts) for kind, counts in run.fleet.peer_stats.gpus.items()}

    for name in CROWD[:3]:
        run.report(name)
    run.look()
    run.report(CROWD[0], gpus=7)
    run.look()
    assert usual() == {"p5.48xlarge": {8: 2, 7: 1}}

    run.reconciler.close_node(CROWD[0], run.now)
    assert usual() == {"p5.48xlarge": {8: 2}}

    run.view.remove(Kind.NODE, CROWD[1])  # as when it cannot be decoded
    run.reconciler.observe(run.fleet, [CROWD[1]], run.now)
    assert usual() == {"p5.48xlarge": {8: 1}}


def test_a_cordoned_node_does_not_wait_in_the_crowd_as_its_release_goes_by_its_history(store, run):
    for name in CROWD:
        run.report(name)
    run.view.nodes[NAME].spec.unschedulable = True
    run.view.put(run.view.nodes[NAME])

    run.look()

    assert {gpu.node for gpu in store.inventory()} == {NAME}
