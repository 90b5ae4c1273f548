"""The controller on a real store, turned by hand, with a stand-in for the API server."""

import json
import math
import threading
from copy import deepcopy
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import msgspec
import pytest

from remediator.cluster import lease
from remediator.cluster.client import ApiError, Client
from remediator.cluster.listing import LISTED_TYPES, decode_item
from remediator.cluster.updates import Changed, Relisted
from remediator.cluster.watch import TurnedAway
from remediator.cluster.writer import Result
from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.node import NodeContext
from remediator.diagnose.detector import ClusterDetector
from remediator.model.errors import UserFacingError
from remediator.model.policy import Policy, Rule
from remediator.model.step import Outcome
from remediator.model.view import Kind, View
from remediator.model.windows import Window
from remediator.notifier import Heartbeat, NodeChecked
from remediator.reconcile import dispatch, reconciler
from remediator.reconcile.controller import Controller
from remediator.reconcile.jobs import Job
from remediator.reconcile.reconciler import Reconciler
from remediator.remedy.attention import attention
from remediator.store import incidents, journal, observations, tables
from remediator.store.database import StoreError
from remediator.store.migrate import VERSION_TABLE
from remediator.store.store import Store
from tests.unit import builders as make
from tests.unit.manual import InlinePool, ManualClock, ManualScheduler
from tests.unit.remedy.scenes import (
    FAILED,
    STALE,
    cluster,
    control,
    failing_node,
    marked,
    train,
)


class Rig:
    """The controller's client, its writer and its notifier. It never stores a tripped breaker."""

    def __init__(self, store, *, rules=(), notifiers=(), new_pool=InlinePool):
        self.store, self.written, self.heard, self.looked_at = store, [], [], []
        self.clock = clock = ManualClock(make.NOW)
        self.scheduler = ManualScheduler(clock)
        self.after_write, self.view = {}, None
        self._versions = count(2)
        policy = Policy(trust_unproven_reports=True, rules=rules)
        self.reconciler = Reconciler(store, policy, clock, dry_run=False, lasting=True)
        self.controller = Controller(
            self,
            clock,
            "gpu-warden",
            self.reconciler,
            self,
            [*notifiers, self],
            self.scheduler,
            new_pool,
        )

    def now(self):
        return self.clock.now()

    def request(self, *_, **__):
        raise ApiError("not found", 404)

    def with_patience(self, _):
        return self

    def perform(self, write, _):
        step = write.step
        self.written.append((step.action, step.node))
        self.put(self.after_write.get(step.node, ()))
        return Result(Outcome.DONE)

    def trip_breaker(self, _):
        pass

    def notify(self, event):
        if isinstance(event, Heartbeat):
            self.view = event.view
        elif isinstance(event, NodeChecked):
            self.looked_at.append(event.diagnosis.name)
            for finding in event.diagnosis.findings:
                needs = attention(finding, event.plan, dry_run=False)
                self.heard.append((finding.node, finding.code, needs))

    def put(self, objects):
        for item in deepcopy([each for each in objects if each["kind"] in LISTED_TYPES]):
            kind, metadata = Kind(item["kind"]), item["metadata"]
            metadata["resourceVersion"] = str(next(self._versions))
            if kind is Kind.GPU_NODE:
                written = {"time": self.now().isoformat(), "fieldsV1": {"f:status": {}}}
                metadata["managedFields"] = [written]
            self.controller.tell(Changed(kind, decode_item(kind, msgspec.Raw(json.dumps(item)))))

    def turn(self, objects=()):
        self.put(objects)
        self.controller.run_round()

    def settle(self, objects=()):
        self.turn(objects)
        while self.controller.is_busy():
            self.turn()

    def run_once(self, objects):
        for kind in LISTED_TYPES:
            self.controller.tell(Relisted(kind, []))
        self.put(objects)
        self.controller.run(threading.Event(), lambda _: None, once=True, deadline=math.inf)

    def context(self, node):
        fleet = self.reconciler.fleet(self.view, self.now())
        return self.reconciler.observe(fleet, [node], self.now())[0]


@pytest.fixture
def rig():
    with Store.open(None) as store:
        rig = Rig(store)
        yield rig
        rig.controller.close()


@pytest.mark.parametrize(
    "gpus",
    [
        [make.gpu(reasons=[{"code": "xid-48", "since": "0001-01-01T00:00:00+01:00"}])],
        [make.gpu(number) for number in range(1025)],
    ],
    ids=["time-out-of-range", "huge"],
)
def test_an_absurd_report_affects_its_node_alone(rig, gpus):
    rig.after_write["gpu-3"] = [marked(name="gpu-3")]

    rig.run_once([*cluster(idle=True, gpus=gpus), *failing_node("gpu-3")])

    assert ("gpu-1", "report-stale", "needs-person") in rig.heard
    assert rig.written == [("cordon", "gpu-3")]


def test_a_breaker_that_could_not_be_stored_holds_until_it_is_reset(rig):
    failing = cluster(FAILED, idle=True, more=[*failing_node("gpu-3"), *failing_node("gpu-4")])
    rig.turn(failing)
    rig.clock.advance(3600)

    rig.turn(failing)
    assert rig.reconciler.breaker
    assert rig.written == []

    rig.turn([control(breakerReset=rig.now().isoformat())])
    assert rig.reconciler.breaker is None


def test_nodes_under_planned_work_do_not_trip_the_breaker(rig):
    labels = {"nvidia.com/mig.config.state": "pending"}
    nodes = [failing_node(name, make.node(name, labels=labels)) for name in ("a", "b", "c")]

    rig.turn([*cluster(idle=True, spare=False), *(each for node in nodes for each in node)])

    assert ("a", "gpu-fault", "needs-person") in rig.heard
    assert rig.reconciler.breaker is None


def test_a_full_database_never_passes_for_a_repair_under_way(rig):
    rig.turn(cluster(idle=True))
    with rig.store._database.writing() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER jam BEFORE INSERT ON incidents BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
    rig.put(cluster(FAILED, idle=True))

    for _ in range(3):
        rig.clock.advance(5)
        rig.turn()
        rig.turn()

    assert set(rig.heard) == {("gpu-1", "gpu-fault", "needs-person")}
    assert rig.written == []


def test_a_database_that_was_emptied_ends_the_run(rig):
    rig.turn(cluster(idle=True))
    with rig.store._database.writing() as connection:
        tables.metadata.drop_all(connection)
        connection.exec_driver_sql(f"DROP TABLE {VERSION_TABLE}")
    rig.turn(cluster(FAILED, idle=True))
    rig.clock.advance(5)

    with pytest.raises(UserFacingError, match="was emptied"):
        rig.turn()

    assert rig.written == []


def test_once_goes_on_to_the_node_that_waited_for_the_budget(rig):
    rig.after_write = {"gpu-1": [make.node()], "gpu-3": [marked(name="gpu-3")]}

    rig.run_once([*cluster(idle=True, node=marked(STALE, since=60)), *failing_node("gpu-3")])

    assert rig.written == [("uncordon", "gpu-1"), ("cordon", "gpu-3")]


@pytest.mark.parametrize(
    ("change", "due"),
    [
        ({"status": make.running() | {"ready": False}}, set()),
        ({"status": make.crashing()}, {"gpu-1"}),
        ({"labels": {"role": "new"}}, {"gpu-1"}),
        ({"gpus": 2}, {"gpu-1"}),
    ],
    ids=["readiness", "crash", "label", "spec"],
)
def test_which_changes_of_a_pod_have_its_quiet_node_looked_at(rig, change, due):
    rig.settle(cluster())
    rig.looked_at.clear()

    rig.settle([train(**change)])

    assert set(rig.looked_at) == due


def test_a_pod_change_that_asks_for_no_look_still_reaches_the_view(rig):
    rig.turn(cluster())

    rig.turn([train(status=make.running() | {"ready": False})])

    assert not rig.view.pods["ml/train-0"].statuses[0].ready


def test_a_step_that_waits_for_a_window_starts_when_it_opens(rig):
    opening = (make.NOW + timedelta(minutes=1)).replace(second=0, microsecond=0)
    window = Window(start=f"{opening:%H:%M}", end=f"{opening + timedelta(hours=1):%H:%M}")
    rig = Rig(rig.store, rules=(Rule(windows=(window,)),))
    rig.clock.advance((opening - make.NOW).total_seconds() - 2)
    rig.scheduler.run_due()
    rig.settle(cluster(FAILED, idle=True))
    rig.clock.advance(1)
    rig.scheduler.run_due()
    rig.settle()
    assert rig.written == []

    rig.clock.advance(1)
    rig.controller.tell(Job.WINDOW_OPENED)
    rig.settle()

    assert rig.written == [("cordon", "gpu-1")]


@pytest.mark.parametrize(("seconds", "scheduled"), [(15, True), (30, False)])
def test_nodes_with_no_news_are_looked_at_even_if_the_scheduler_stalls(rig, seconds, scheduled):
    rig.settle(cluster())
    rig.looked_at.clear()
    rig.clock.advance(seconds - 1)
    rig.settle()
    assert rig.looked_at == []

    rig.clock.advance(1)
    if scheduled:
        rig.scheduler.run_due()
    rig.settle()

    assert set(rig.looked_at) == {"gpu-1", "gpu-2"}


def test_a_backlog_of_old_rows_drains_a_batch_a_second_and_then_rests(rig, monkeypatch):
    batches = [1000, 1000, 7, 0, 0]
    monkeypatch.setattr(rig.store, "prune", lambda _: batches.pop(0))

    left = []
    for seconds in (0, 0, 1, 1, 1, 600, 3000):
        rig.clock.advance(seconds)
        rig.scheduler.run_due()
        rig.settle()
        left.append(len(batches))

    assert left == [4, 4, 3, 2, 1, 1, 0]


def test_credentials_that_cannot_be_renewed_fail_like_any_request(tmp_path):
    def refresh(_):
        raise OSError("secret")

    config = {
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x"}}],
        "clusters": [{"name": "x", "cluster": {"server": "https://example.invalid"}}],
        "users": [{"name": "x", "user": {"token": "old"}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    client = Client(str(tmp_path / "config"), None)
    client._configuration.refresh_api_key_hook, client._pool = refresh, None

    with pytest.raises(ApiError, match=r"^cannot renew our credentials \(OSError\)$"):
        client.cluster_id()


def test_a_renewal_that_raises_counts_as_losing_the_lease(monkeypatch):
    monkeypatch.setattr(lease, "_RETRY_SECONDS", 0)
    holder, losses = lease.Lease(SimpleNamespace(with_patience=lambda _: None), "gpu-warden"), []
    holder._held_until = float("inf")

    with pytest.raises(AttributeError):
        holder._renew(lambda: losses.append("lost"))

    assert losses == ["lost"]


def run_with_lists_refused(rig, monkeypatch, status):
    """Returns at the controller's first complaint, unless the controller gives up."""
    stop = threading.Event()

    def refuse(*_, **__):
        raise ApiError("no list", status)

    rig.request = rig.decode = refuse
    monkeypatch.setattr("remediator.reconcile.controller.log.warning", lambda *_: stop.set())
    rig.controller.start_watches(stop)
    rig.controller.run(stop, pytest.fail, once=False, deadline=math.inf)


@pytest.mark.parametrize("status", [None, 410, 429, 500, 503])
def test_first_lists_that_may_yet_work_are_awaited(rig, monkeypatch, status):
    run_with_lists_refused(rig, monkeypatch, status)
    assert (rig.heard, rig.written) == ([], [])


@pytest.mark.parametrize(("status", "patience"), [(401, 60), (403, 60), (404, 60), (503, 0)])
def test_a_refusal_or_the_end_of_patience_ends_the_wait(rig, monkeypatch, status, patience):
    monkeypatch.setattr("remediator.reconcile.controller._FIRST_LIST_PATIENCE_SECONDS", patience)
    with pytest.raises(UserFacingError, match="cannot read"):
        run_with_lists_refused(rig, monkeypatch, status)


def test_watches_that_are_turned_away_are_awaited_past_all_patience(rig, monkeypatch):
    monkeypatch.setattr("remediator.reconcile.controller._FIRST_LIST_PATIENCE_SECONDS", 0)
    stop, complaints = threading.Event(), []
    monkeypatch.setattr(
        "remediator.reconcile.controller.log.warning",
        lambda *said: (complaints.append(said), stop.set()),
    )
    for kind in LISTED_TYPES:
        rig.controller.tell(TurnedAway(kind, "busy", may_pass=True))

    assert rig.controller.first_look(stop, math.inf, once=False) is None
    assert "will try again" in complaints[0][0]


def test_a_nodes_clock_that_steps_back_hides_no_lost_gpu(rig):
    rig.turn(cluster(idle=True))
    rig.clock.advance(60)

    rig.turn(cluster(idle=True, gpus=[make.gpu(0)], age=2 * make.HOUR))

    assert ("gpu-1", "gpu-missing", "repairing") in rig.heard
    assert rig.store.changes()[-1].at == rig.now()


@pytest.mark.parametrize("ahead", [timedelta(minutes=3), timedelta(hours=2)])
def test_a_time_that_was_stored_by_a_nodes_fast_clock_hides_no_lost_gpu(rig, ahead):
    rig.turn(cluster(idle=True))
    with rig.store._database.writing() as connection:
        by_the_node = {"changed_at": rig.now() + ahead, "report_version": None}
        connection.execute(tables.machines.update(), by_the_node)
    restarted = Rig(rig.store)

    restarted.turn(cluster(idle=True, gpus=[make.gpu(0)]))

    restarted.controller.close()
    assert ("gpu-1", "gpu-missing", "repairing") in restarted.heard


@pytest.fixture
def blind_rig(monkeypatch):
    """It starts while its database is down, which `monkeypatch.undo()` ends."""

    def down(*_):
        raise StoreError("down")

    with Store.open(None) as store:
        monkeypatch.setattr(Store, "connect", down)
        rig = Rig(store)
        yield rig
        rig.controller.close()


def test_a_gpu_that_goes_missing_before_the_database_is_first_seen_is_found(blind_rig, monkeypatch):
    rig = blind_rig
    rig.turn(cluster(idle=True))
    rig.turn(cluster(idle=True, gpus=[make.gpu(0)]))
    assert (set(rig.heard), rig.written) == ({("gpu-1", "gpu-missing", "needs-person")}, [])

    monkeypatch.undo()
    rig.clock.advance(5)
    rig.turn()

    assert [change.kind for change in rig.store.changes(node="gpu-1")][-1] == "removed"
    assert rig.store.attempts_since(make.NOW)[0].step.action == "cordon"


def test_without_the_history_all_is_not_called_well(blind_rig):
    fleet = blind_rig.reconciler.fleet(View(live=True), make.NOW)

    diagnosis, _ = blind_rig.reconciler.assessment(fleet, [], {})

    assert ("the machines' history", "down") in [(g.what, g.reason) for g in diagnosis.unchecked]


def test_old_faults_trip_no_breaker_while_their_age_cannot_be_read(blind_rig):
    blind_rig.turn(
        cluster(FAILED, idle=True, more=[*failing_node("gpu-3"), *failing_node("gpu-4")])
    )

    assert len(blind_rig.heard) == 3
    assert blind_rig.reconciler.breaker is None


def raising_on_gpu_1(real):
    def call(*arguments, **options):
        whole_cluster = NodeContext | NodeDiagnosis | View
        if any("gpu-1" in repr(each) for each in arguments if not isinstance(each, whole_cluster)):
            raise OverflowError("out of range")
        return real(*arguments, **options)

    return call


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (reconciler, "observation_of"),
        (observations, "compare"),
        (incidents, "_row"),
        (journal, "add_intent"),
        (dispatch, "write_for"),
    ],
    ids=["report", "inventory", "incident", "intent", "patch"],
)
def test_what_raises_for_one_node_holds_that_node_alone(rig, monkeypatch, caplog, module, name):
    """There is budget for one cordon, which the held node must leave to the other."""
    monkeypatch.setattr(module, name, raising_on_gpu_1(getattr(module, name)))
    rig.after_write["gpu-3"] = [marked(name="gpu-3")]
    objects = [*cluster(FAILED, idle=True), *failing_node("gpu-3")]

    for _ in range(4):
        rig.turn(objects[:2] if rig.written else objects)
    rig.controller.close()

    assert rig.written == [("cordon", "gpu-3")]
    assert ("gpu-1", "gpu-fault") in {heard[:2] for heard in rig.heard}
    assert rig.reconciler.outage.error is None
    (line,) = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert line.startswith("gpu-1: cannot")
    assert "OverflowError" in line


def test_a_value_that_the_database_refuses_is_no_outage(rig, monkeypatch):
    """SQLAlchemy wraps what a column's type raises."""
    row = incidents._row
    naive = {"updated_at": make.NOW.replace(tzinfo=None)}
    monkeypatch.setattr(
        incidents, "_row", lambda each: row(each) | (naive if each.node == "gpu-1" else {})
    )

    for _ in range(2):
        rig.turn([*cluster(FAILED, idle=True), *failing_node("gpu-3")])
    rig.controller.close()

    assert (rig.reconciler.outage.error, rig.written) == (None, [("cordon", "gpu-3")])
    assert ("gpu-1", "gpu-fault", "needs-person") in rig.heard


def test_a_writer_that_raises_counts_as_a_write_with_no_answer(rig):
    rig.perform = raising_on_gpu_1(rig.perform)

    rig.turn(cluster(FAILED, idle=True))
    rig.controller.close()

    (attempt,) = rig.store.attempts_since(make.NOW)
    assert (attempt.outcome, "OverflowError" in attempt.detail) == ("failed", True)


def test_a_notifier_that_raises_stops_neither_the_others_nor_the_repair(rig, caplog):
    class Broken:
        def __getattr__(self, name):
            return lambda *_: 1 / 0

    rig = Rig(rig.store, notifiers=[Broken()])
    rig.after_write["gpu-1"] = [marked()]

    rig.run_once(cluster(FAILED, idle=True))

    assert rig.written == [("cordon", "gpu-1")]
    assert rig.heard
    about = [record.message.partition(":")[0] for record in caplog.records]
    assert sorted(about) == ["cluster", "gpu-1", "gpu-2"]


def test_a_check_of_the_whole_cluster_that_raises_hides_no_nodes_finding(rig, monkeypatch):
    broken = ClusterDetector("pending pods", lambda *_: 1 / 0)
    monkeypatch.setattr("remediator.diagnose.runner.cluster_detectors", lambda: [broken])
    rig.after_write["gpu-1"] = [marked()]

    rig.run_once(cluster(FAILED, idle=True))

    context = rig.context("gpu-1")
    diagnosis, _ = rig.reconciler.rehearse(context.fleet, [context])
    assert rig.written == [("cordon", "gpu-1")]
    assert [finding.code for finding in diagnosis.findings] == ["gpu-fault", "check-failed"]
    assert "pending pods" in [gap.what for gap in diagnosis.unchecked]
