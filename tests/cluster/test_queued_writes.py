"""Writes that wait for a writer, or are on their way, when something happens."""

import pytest

from tests.cluster.expected import FAULT, REQUESTS
from tests.lab.control_plane import ControlPlane
from tests.lab.fleet import NODES, Fleet
from tests.lab.product import LEASE_PATH, Product
from tests.lab.programs import Unavailable
from tests.lab.waiting import wait_for

WRITERS, FAILING = 8, 12
HAND_OFF = {"labels": {"example.com/reboot": "true"}}


@pytest.fixture
def control_plane(tmp_path):
    """One of its own, with no controllers to touch the Nodes."""
    try:
        with ControlPlane(tmp_path / "control-plane", controllers=False) as plane:
            yield plane.install()
    except Unavailable as why:
        pytest.skip(f"the control-plane tier cannot run: {why}")


@pytest.fixture
def product(control_plane, tmp_path):
    with Product(control_plane, tmp_path) as product:
        yield product


class Jam:
    """Every writer waits for the answer to a cordon, and four more cordons wait for a writer."""

    def __init__(self, plane, product, gate):
        limits = {"cordonedNodes": FAILING, "cordonedShare": 1, "nodeAttempts": 1}
        product.configure(limits=limits, breaker={"nodes": 100, "share": 1})
        self.product, self.fleet = product, Fleet(plane.api, FAILING + 1)
        self.failing = set(self.fleet.names[:FAILING])
        self.fleet.break_gpus(self.failing)
        self._traps = [gate.hold(REQUESTS["cordon"], delivered=True) for _ in range(WRITERS)]
        self.remediator = product.start_remediator()
        self.remediator.wait_for(lambda: all(t.sprung for t in self._traps), "eight cordons")
        self.sent = self.fleet.cordoned()
        self.queued = self.failing - self.sent

    def withdrawn(self):
        incidents = self.product.stored("incidents")["incidents"]
        actions = [action for each in incidents for action in each["actions"]]
        return {a["node"] for a in actions if (a["detail"] or "").startswith("not sent")}

    def clear(self):
        for trap in self._traps:
            trap.let_go()


@pytest.fixture
def jam(control_plane, product, gate):
    return Jam(control_plane, product, gate)


def test_a_pause_stops_queued_writes_and_spends_none_of_their_attempts(jam):
    one = min(jam.queued)

    jam.product.order("pause", one)
    jam.remediator.wait_for(lambda: jam.withdrawn() == {one}, "the node's cordon to be withdrawn")
    jam.product.order("pause")
    jam.remediator.wait_for(lambda: jam.withdrawn() == jam.queued, "the others too")
    jam.clear()
    jam.remediator.wait_for(
        lambda: jam.product.journal() == [("cordon", "done")] * WRITERS, "the answers"
    )
    assert jam.fleet.cordoned() == jam.sent

    jam.product.order("resume")
    jam.remediator.wait_for(lambda: jam.fleet.cordoned() == jam.failing - {one}, "the cordons")
    jam.product.order("resume", one)
    jam.remediator.wait_for(lambda: jam.fleet.cordoned() == jam.failing, "the last cordon")


def test_sigterm_stops_queued_writes_and_spends_none_of_their_attempts(jam):
    jam.remediator.process.terminate()
    wait_for(lambda: jam.withdrawn() == jam.queued, "the queued cordons to be withdrawn")
    jam.clear()

    assert jam.remediator.process.wait(60) == 0
    assert jam.fleet.cordoned() == jam.sent
    assert jam.product.journal() == [("cordon", "done")] * WRITERS
    jam.product.repair()
    assert jam.fleet.cordoned() == jam.failing


@pytest.mark.parametrize(
    ("request_", "settings", "rail"),
    [
        (REQUESTS["cordon"], {"limits": {"cordonedNodes": 1}}, "cordon-budget"),
        (
            lambda method, path, body: "example.com/reboot" in body,
            {"limits": {"cordonedShare": 1, "handedOffNodes": 1}, "handOff": HAND_OFF},
            "hand-off-budget",
        ),
    ],
    ids=["cordon", "hand-off"],
)
def test_a_write_in_flight_keeps_its_budget_though_the_database_is_lost(
    control_plane, product, gate, request_, settings, rail
):
    def out_of_service():
        if rail == "cordon-budget":
            return fleet.cordoned()
        nodes = control_plane.api.list(NODES, labelSelector="example.com/reboot")
        return {node["metadata"]["name"] for node in nodes}

    def lose_the_leader_and_its_database(number):
        leader.kill()
        product.expire_lease()
        product.database = f"sqlite:///{product.directory / f'empty-{number}.db'}"

    def has_decided():
        return out_of_service() or leader.said(f"held by {rail}")

    product.configure(**settings)
    fleet = Fleet(control_plane.api, 4)
    second, first = fleet.names[:2]
    fleet.break_gpus([first])
    late = gate.hold(request_)
    leader = product.start_remediator()
    leader.wait_for(lambda: late.sprung, "the write")

    for number in range(2):  # the next leader passes on what it was left
        lose_the_leader_and_its_database(number)
        fleet.amend(first, bootID="silent, so that it is not tried again")
        fleet.break_gpus([second])
        leader = product.start_remediator()
        leader.wait_for(has_decided, "a decision")
    late.let_go()

    assert wait_for(lambda: late.status, "the late write's answer") == 200
    assert out_of_service() == {first}
    assert product.rails()[FAULT] == rail


def test_the_lease_names_no_write_that_has_its_answer(control_plane, product):
    fleet = Fleet(control_plane.api, 2)
    fleet.break_gpus(fleet.names[:1])

    product.repair()

    assert fleet.cordoned()
    assert "annotations" not in control_plane.api.get(LEASE_PATH)["metadata"]
