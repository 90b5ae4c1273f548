"""The remediator as `remediator run` wires it, but on the world's clock and with no thread."""

import math
import threading
from collections import deque
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager
from functools import cache

from remediator.cluster.lease import Lease
from remediator.cluster.writer import Writer
from remediator.notifier import NodeChecked
from remediator.reconcile.controller import Controller
from remediator.reconcile.reconciler import Reconciler
from remediator.store.database import Database, StoreError
from remediator.store.store import Store
from tests.unit.manual import ManualScheduler
from tests.unit.remedy.histories.stops import COMMIT, Stopper

NAMESPACE = "gpu-warden"


class FlakyDatabase(Database):
    """SQLite in memory, which can be down."""

    up = True
    stopper = Stopper()

    def reading(self):
        self.require_up()
        return super().reading()

    def writing(self, **options):
        self.require_up()
        return super().writing(**options)

    @contextmanager
    def _exclusive(self, migrating):
        with self.stopper.around(COMMIT), super()._exclusive(migrating) as connection:
            yield connection

    def require_up(self):
        if not self.up:
            raise StoreError("the database is down")

    def rows(self, sql, *values):
        """For the judge, which reads what is stored without the product's help."""
        with closing(self.engine.raw_connection()) as connection:
            return connection.driver_connection.execute(sql, values).fetchall()

    def copy_to(self, other):
        source, target = self.engine.raw_connection(), other.engine.raw_connection()
        with closing(source), closing(target):
            source.driver_connection.backup(target.driver_connection)


@cache
def _migrated(_role):
    database = FlakyDatabase(None, read_only=False)
    Store(database).connect()
    return database


def empty_database(stopper):
    """Always the same one, wiped: migrating and compiling SQL would cost more than a history."""
    database = _migrated("in use")
    _migrated("template").copy_to(database)
    database.up, database.stopper = True, stopper
    return database


class LeanStore(Store):
    """Drops the records that only reports read. They take a third of a history's time."""

    def _drop(self, *_, **__):
        self._database.require_up()

    record_stages = extend_watch = add_readings = save_captures = connect = _drop

    def append_to_timelines(self, *_):
        self._drop()
        return {}

    def prune(self, *_):
        self._drop()
        return 0


class _Tasks(Executor):
    """Stands for all the pools. Their work is done between the controller's rounds."""

    def __init__(self):
        self.writes, self.lookups = deque(), deque()

    def submit(self, call, /, *args):
        is_write = isinstance(getattr(call, "__self__", None), Writer)
        (self.writes if is_write else self.lookups).append((future := Future(), call, args))
        return future


def _run_all(tasks):
    while tasks:
        future, call, args = tasks.popleft()
        if future.set_running_or_notify_cancel():
            future.set_result(call(*args))  # what it raises ends the history


class _UncontestedLease(Lease):
    def is_held(self):
        return True

    def renew(self):
        assert self.acquire(threading.Event(), math.inf)


class Process:
    """All that it knows at its start is in the database and the API."""

    def __init__(self, world):
        api, clock = world.api, world.clock
        self.latest = {}  # each node's diagnosis and plan
        store = (LeanStore if world.is_lean else Store)(world.database)
        self._world = world
        self._tasks, self._scheduler = _Tasks(), ManualScheduler(clock)
        api.expire_lease()
        self._lease = lease = _UncontestedLease(api, NAMESPACE)
        lease.renew()
        self._reconciler = Reconciler(
            store, world.policy, clock, dry_run=False, lasting=True, lease_notes=lease.notes
        )
        self._controller = Controller(
            api,
            clock,
            NAMESPACE,
            self._reconciler,
            Writer(api, lease, NAMESPACE),
            [self],
            self._scheduler,
            lambda _threads: self._tasks,
        )
        api.watch(self._controller.tell)

    def time_has_passed(self):
        self._lease.renew()
        self._scheduler.run_due()

    def run_round(self):
        """False if it would now wait for news."""
        with self._world.stopper.round():
            _run_all(self._tasks.lookups)  # only now, as no real answer lies unread for hours
            self._controller.run_round()
            _run_all(self._tasks.writes)
        return bool(self._tasks.lookups) or self._controller.is_busy()

    def notify(self, event):
        if isinstance(event, NodeChecked):
            self._node_checked(event.diagnosis, event.plan)

    def _node_checked(self, diagnosis, plan):
        name = diagnosis.name
        assert "check-failed" not in {each.code for each in diagnosis.findings}, diagnosis.unchecked
        self.latest[name] = diagnosis, plan
        self._world.judge.looked_at(name, recorded=not self._reconciler.held_for(name))
