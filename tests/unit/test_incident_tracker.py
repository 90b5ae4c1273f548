"""Incidents through the controller: outages, replaced machines, and who hears of an ending."""

import logging
from contextlib import closing, contextmanager

import pytest

from remediator.cluster.updates import Relisted
from remediator.model.policy import Rule
from remediator.model.view import Kind
from remediator.notify.notifier import SlackNotifier
from remediator.notify.pipeline import Pipeline
from remediator.notify.settings import Settings
from remediator.notify.thread import State
from remediator.reconcile.jobs import Job
from remediator.store import incidents
from remediator.store.database import StoreError
from remediator.store.outbox import Outbox
from remediator.store.store import Store
from remediator.telemetry.decision_log import DecisionLog
from remediator.telemetry.events import EventReporter
from tests.store.samples import connection_to
from tests.unit import builders as make
from tests.unit.remedy.scenes import FAILED, cluster
from tests.unit.test_controller import Rig

FAULTY, HEALTHY = cluster(FAILED, idle=True, spare=False), cluster(idle=True, spare=False)
# The same card on another mainboard, under the same Node. Its finding keeps its id.
NEXT_NODE = make.node(boot="next", systemUUID="next")
NEXT_FAULTY = cluster(FAILED, idle=True, spare=False, node=NEXT_NODE)


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'warden.db'}"


@pytest.fixture
def store(url):
    with Store.open(url) as store:
        yield store


def start(store, *notifiers):
    return Rig(store, rules=(Rule(mode="ask"),), notifiers=notifiers)


def at(rig, second, objects=()):
    rig.clock.advance(second - rig.clock.monotonic())
    rig.settle(objects)
    rig.settle()


def times(store, code="gpu-fault"):
    """When each incident opened and closed, in seconds from the start."""
    return [
        tuple(time and (time - make.NOW).total_seconds() for time in (i.opened_at, i.closed_at))
        for i in store.incidents()
        if i.code == code
    ]


@contextmanager
def outage(store):
    def refuse(*_, **__):
        raise StoreError("the database is down")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store._database, "_transaction", refuse)
        yield


def test_the_store_the_log_events_and_slack_agree_on_a_node_that_cannot_be_assessed(store, caplog):
    def ended():
        slack.pipeline.turn(slack.take_news(), rig.now().timestamp())
        problems = (p for t in slack.pipeline._cache.threads.values() for p in t.problems.values())
        fields = [each.fields for each in caplog.records if hasattr(each, "fields")]
        stored = {each.code for each in store.incidents() if each.closed_at}
        assert {each["code"] for each in fields if each["event"] == "resolved"} == stored
        assert {e.message.split()[0] for e in events if e.reason == "GPUFindingResolved"} == stored
        assert {each.finding.code for each in problems if each.state is State.GONE} == stored
        return stored

    caplog.set_level(logging.INFO)
    with closing(Outbox(None, dry_run=False)) as outbox:
        # It may not send, so it only follows the news.
        slack, events = SlackNotifier(Pipeline(Settings(), outbox, None, lambda: False, 0)), []
        rig = start(store, DecisionLog(dry_run=False), EventReporter(events.append), slack)
        at(rig, 0, FAULTY)
        at(rig, 3600, [make.node()])
        assert times(store, "report-stale") == [(3600, None)]
        assert ended() == set()

        at(rig, 3610, cluster(idle=True, spare=False, sources={"nvml": "unknown:Timeout"}))
        assert ended() == {"report-stale"}

        at(rig, 3620, HEALTHY)
        assert "gpu-fault" in ended()


def test_a_cure_during_an_outage_keeps_its_time_though_the_node_is_then_deleted(store):
    rig = start(store)
    at(rig, 0, FAULTY)
    with outage(store):
        at(rig, 10, HEALTHY)
        rig.controller.tell(Relisted(Kind.NODE, []))
        at(rig, 20)
    at(rig, 30)

    assert times(store) == [(0, 10)]


def test_a_machine_that_is_replaced_as_an_outage_ends_has_its_fault_on_record_once(store):
    rig = start(store)
    at(rig, 0, FAULTY)
    with outage(store):
        at(rig, 10, cluster(idle=True, spare=False, gpus=[make.gpu(0, **FAILED)]))
        assert rig.reconciler.outage.error
    at(rig, 30, NEXT_FAULTY)

    assert times(store) == [(0, 30), (30, None)]


def test_a_fault_that_ends_before_the_database_is_first_read_counts_against_its_card(store):
    with outage(store):
        rig = start(store)
        at(rig, 10, FAULTY)
        at(rig, 20, HEALTHY)
    at(rig, 30)

    (fault,) = rig.reconciler.incidents.history.faults_of(make.gpu_id(0))
    assert (fault.opened_at - make.NOW).total_seconds() == 10
    assert fault.closed_at


def test_a_start_without_the_database_gives_no_machine_the_incident_of_the_one_before(store):
    at(start(store), 0, FAULTY)
    with outage(store):
        rig = start(store)
        at(rig, 10, NEXT_FAULTY)
    at(rig, 30)

    assert times(store) == [(0, 10), (10, None)]


def test_an_incident_of_the_last_release_ends_with_the_machine_that_it_was_found_on(store, url):
    at(start(store), 0, FAULTY)
    with connection_to(url) as connection:
        connection.exec_driver_sql("UPDATE incidents SET machine = NULL")

    at(start(store), 10, NEXT_FAULTY)

    assert times(store) == [(0, 10), (10, None)]


def test_a_machine_that_another_process_closed_takes_no_incident_of_the_next_with_it(store, url):
    rig = start(store)
    at(rig, 0, HEALTHY)
    with Store.open(url) as dry_run:
        dry_run.close_machine("gpu-1", rig.now())
    at(rig, 10, [NEXT_NODE])
    assert times(store, "report-stale") == [(10, None)]

    rig.controller.tell(Job.EXPIRY)
    at(rig, 20)

    assert times(store, "report-stale") == [(10, None)]


def test_an_incident_that_an_older_copy_of_the_database_lacks_is_recorded_again(store, url):
    rig = start(store)
    at(rig, 0, FAULTY)
    with outage(store):
        at(rig, 10, HEALTHY)
    with connection_to(url) as connection:
        connection.exec_driver_sql("DELETE FROM incidents")
    at(rig, 30)

    assert times(store) == [(0, 10)]


def test_an_incident_closes_even_if_the_database_refuses_its_values(store, monkeypatch):
    def refuse(_):
        raise OverflowError("out of range")

    rig = start(store)
    at(rig, 0, FAULTY)
    monkeypatch.setattr(incidents, "_row", refuse)
    at(rig, 10, HEALTHY)
    rig.controller.tell(Job.EXPIRY)
    at(rig, 20)

    assert times(store) == [(0, 10)]
