"""Trouble on many nodes at once, and reports that no exporter of ours would write."""

from contextlib import contextmanager

import pytest

from tests.cluster.expected import FAULT
from tests.lab.control_plane import ControlPlane
from tests.lab.fleet import Fleet, gpu_of
from tests.lab.product import CONTROL_PATH, Product
from tests.lab.programs import Unavailable
from tests.lab.waiting import wait_for
from tests.standins.host import make_uuid

BUDGET = 5
STALE_REPORT = "report-stale"


@pytest.fixture
def bare_plane(tmp_path):
    """A control plane of its own: quicker to throw away than to empty."""
    try:
        with ControlPlane(tmp_path / "control-plane", controllers=False) as plane:
            yield plane.install()
    except Unavailable as why:
        pytest.skip(f"the control-plane tier cannot run: {why}")


@pytest.fixture
def product(bare_plane, tmp_path):
    with Product(bare_plane, tmp_path) as product:
        yield product


@contextmanager
def running(product):
    """Until `kill -9`."""
    remediator = product.start_remediator()
    remediator.wait_for(product.lease_holder, "the Lease to be taken")
    yield remediator
    assert remediator.running, remediator.tail()
    remediator.kill()
    product.expire_lease()


def incidents(product, code):
    found = product.stored("incidents", "--open", "--limit=5000")["incidents"]
    return {each["node"]: each["blocked_by"] for each in found if each["code"] == code}


def wait_for_incidents(remediator, product, code, condition):
    remediator.wait_for(
        lambda: condition(incidents(product, code)), f"incidents of {code}", interval=1, timeout=180
    )


def evicted_from(product):
    return {name.removeprefix("train-") for kind, name in product.changes() if "eviction" in kind}


def test_200_of_1000_nodes_fail_at_once(bare_plane, product):
    def held_by(rail, most):
        return lambda rails: len(rails) == 200 and list(rails.values()).count(rail) >= most

    def breaker():
        return (bare_plane.api.find(CONTROL_PATH) or {}).get("data", {}).get("breaker")

    fleet = Fleet(bare_plane.api, 1000)
    failing = fleet.names[::5]
    fleet.start_pods(failing)
    with running(product) as remediator:
        last = make_uuid(fleet.names[-1])
        remediator.wait_for(lambda: product.has_seen(last), "the fleet's record", timeout=180)
        fleet.break_gpus(failing)
        wait_for_incidents(remediator, product, FAULT, held_by("breaker", 200 - BUDGET))
        wait_for(breaker, "the breaker to be stored")
    before_the_breaker = fleet.cordoned(), evicted_from(product)
    assert len(fleet.cordoned()) <= BUDGET

    # With room in the budget, a new database and a breaker that cannot trip, only the API knows.
    product.database = f"sqlite:///{product.directory / 'empty.db'}"
    product.configure(limits={"cordonedNodes": 2 * BUDGET}, breaker={"nodes": 1000, "share": 1})
    with running(product) as remediator:
        wait_for_incidents(remediator, product, FAULT, held_by("breaker", 200 - BUDGET))
    assert (fleet.cordoned(), evicted_from(product)) == before_the_breaker

    product.configure(limits={"cordonedNodes": 2 * BUDGET})
    assert "nodes failed within" in product.order("resume").stdout
    with running(product) as remediator:
        wait_for_incidents(remediator, product, FAULT, held_by("cordon-budget", 200 - 2 * BUDGET))
        remediator.wait_for(lambda: len(evicted_from(product)) >= 2 * BUDGET, "the evictions")
    cordoned, after_the_reset = fleet.cordoned(), product.changes()
    assert len(cordoned) == 2 * BUDGET
    assert evicted_from(product) == cordoned < set(failing)

    product.repair()
    assert (product.changes(), breaker()) == (after_the_reset, None)


def test_all_exporters_go_silent(bare_plane, product):
    """Among them are a node that waits for the budget, and one that waits to be released."""
    product.configure(limits={"cordonedNodes": 1}, timing={"settleSeconds": 600})
    fleet = Fleet(bare_plane.api, 30)
    settling, waiting = fleet.names[:2]
    fleet.start_pods([waiting])
    fleet.break_gpus([settling])
    with running(product) as remediator:
        remediator.wait_for(fleet.cordoned, "a cordon")
        fleet.mend_gpus([settling])
        fleet.break_gpus([waiting])
        remediator.wait_to_say("is held by cordon-budget")
        for name in fleet.names:
            fleet.amend(name, heartbeatSeconds=1)
        wait_for_incidents(remediator, product, STALE_REPORT, lambda found: len(found) == 30)

    product.configure(limits={"cordonedNodes": 30})
    result = product.repair()

    assert (result.actions, product.changes()) == ([], [("nodes", settling)])
    assert waiting in incidents(product, FAULT)


def bad_reports(name):
    gpu, long_text = gpu_of(name), "\x1b[2J\x00'); DROP TABLE incidents; --" * 10_000
    crowd = [gpu | {"uuid": make_uuid(n), "pciAddress": f"{n:04x}:00:00.0"} for n in range(4000)]
    return [
        {"observedAt": "0000-01-01T00:00:00Z"},
        {"observedAt": "9999-12-31T23:59:59-23:00"},
        {"heartbeatSeconds": -(2**63)},
        {"sources": [{}]},
        {"gpus": [{}, {}], "resources": [{"name": "", "devices": [{"id": ""}]}]},
        {"gpus": [gpu, gpu]},
        {"gpus": [gpu | {"model": long_text, "health": long_text}]},
        {"gpus": [gpu | {"uuid": long_text, "pciAddress": long_text}]},
        {"gpus": crowd},
        {"allocations": [{"pod": "/", "ids": [long_text]}], "host": {"limits": [{"name": ""}]}},
        {"host": {"bootedAt": "0001-01-01T00:00:00+23:00"}},
    ]


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_malformed_or_huge_report_affects_its_node_alone(bare_plane, product, request, engine):
    if engine == "postgres":
        product.database = request.getfixturevalue("postgres_url")
    product.configure(limits={"cordonedNodes": 30, "cordonedShare": 1}, breaker={"share": 1})
    fleet = Fleet(bare_plane.api, 30)
    *others, first, second = fleet.names
    fleet.start_pods([first, second])
    spoiled = dict(zip(others, bad_reports(others[0]), strict=False))

    with running(product) as remediator:
        remediator.wait_for(lambda: product.has_seen(make_uuid(first)), "the fleet's record")
        for name, fields in spoiled.items():
            fleet.amend(name, **fields)
        fleet.break_gpus([first])
        remediator.wait_for(lambda: evicted_from(product), "a repair beside them", timeout=120)
    fleet.break_gpus([second])
    result = product.repair()

    assert fleet.cordoned() - spoiled.keys() == evicted_from(product) == {first, second}
    named = {finding["node"] for finding in result.json["findings"]}
    assert others[3] in named <= {first, second, *spoiled}
    assert "\x1b" not in remediator.log.read_text() + result.stderr
    assert not remediator.said("until the database is back")
