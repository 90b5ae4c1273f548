"""A `run` that watches the cluster: the controller, with its port, Lease and notifiers."""

import gc
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from remediator.cli.reading import listing_progress
from remediator.cli.signals import StopSignals
from remediator.cluster.client import Client, Throttled
from remediator.cluster.clock import ServerClock
from remediator.cluster.lease import Lease
from remediator.cluster.writer import Writer, check_permissions
from remediator.model.errors import UserFacingError
from remediator.model.policy import Policy
from remediator.notifier import Notifier
from remediator.notify import notifying
from remediator.notify.settings import Settings, cluster_name, slack_settings
from remediator.reconcile.controller import Controller
from remediator.reconcile.reconciler import Assessment, Reconciler
from remediator.reconcile.scheduler import LiveScheduler
from remediator.store.database import StoreError, WrongDatabase
from remediator.store.location import default_url
from remediator.store.store import Store
from remediator.telemetry.decision_log import DecisionLog
from remediator.telemetry.event_sender import EventSender
from remediator.telemetry.events import EventReporter
from remediator.telemetry.probes import Probes
from remediator.telemetry.stage_column import StageColumn
from remediator.telemetry.verdicts import VerdictReporter

if TYPE_CHECKING:
    from remediator.telemetry.metrics import Metrics

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class LiveRun:
    client: Client
    namespace: str
    database: str | None
    policy: Policy
    dry_run: bool
    timeout: float | None  # with --once
    listen: str | None
    _probes: Probes = field(default_factory=Probes)
    _metrics: "Metrics | None" = None
    _deadline: float = math.inf
    _show_plan: Callable[[Assessment], None] | None = None  # until the first is shown

    def run(self, show_plan: Callable[[Assessment], None]) -> None:
        self._show_plan = show_plan
        self._deadline = time.monotonic() + (self.timeout or math.inf)
        signals, slack = StopSignals(), slack_settings()
        with ExitStack() as stack:
            # The port opens first: no wait and no long migration must fail the liveness probe.
            self._serve(stack)
            try:
                self._new_term(signals)
                store = self._open_store(stack)
                if not self.dry_run:
                    check_permissions(self.client, self.namespace, self.policy.repairs)
            except Throttled:
                if signals.received:
                    return
                raise
            self._probes.started = True
            gc.freeze()  # or each full collection would walk every module again
            if self.dry_run:
                self._work(store, slack, None, self._new_term(signals))
            else:
                self._lead(store, slack, signals)

    def _new_term(self, signals: StopSignals) -> threading.Event:
        stop = signals.new_event()
        self.client.wait_when_throttled(stop, self._deadline)
        return stop

    def _open_store(self, stack: ExitStack) -> Store:
        cluster = self.client.cluster_id()
        self.database = self.database or default_url(cluster)
        store = stack.enter_context(Store.of_cluster(self.database, cluster, cluster_name()))
        try:
            store.connect()  # now, so that a standby tells of wrong settings too
        except StoreError as error:
            if self.timeout is not None or isinstance(error, WrongDatabase):
                raise
            log.warning("starting without the database: %s", error)
        return store

    def _lead(self, store: Store, slack: Settings | None, signals: StopSignals) -> None:
        lease = Lease(self.client, self.namespace)
        if self._metrics:
            self._metrics.lease = lease
        while lease.acquire(stop := self._new_term(signals), self._deadline):
            lease.keep(stop.set)  # from now: loading a long history may outlast it
            try:
                self._work(store, slack, lease, stop)
                if lease.is_held():
                    return
            finally:
                lease.release()
            # Any other loss may be this process's own fault, which a new start can cure.
            if not lease.throttled:
                raise UserFacingError("lost the Lease, so stopped writing")
            log.warning("the Lease ran out while the API server was busy: standing by")
            self._probes.stand_by()
            if self._metrics:
                self._metrics.stand_by()

    def _work(
        self, store: Store, slack: Settings | None, lease: Lease | None, stop: threading.Event
    ) -> None:
        """From a new look at the database and the cluster, until `stop`."""
        client, metrics, once = self.client, self._metrics, self.timeout is not None
        clock = ServerClock(client)
        notifiers: list[Notifier] = [self._probes, DecisionLog(dry_run=self.dry_run)]
        # Only now: until we held the Lease, another remediator was adding to the journal.
        reconciler = Reconciler(
            store,
            self.policy,
            clock,
            dry_run=self.dry_run,
            lasting=not once,
            lease_notes=lease.notes if lease else (),
        )
        with ExitStack() as stack:
            writer = events = None
            if lease:
                writer = Writer(client, lease, self.namespace)
                events = stack.enter_context(EventSender(client))
                notifiers += (EventReporter(events.send), VerdictReporter(events.send))
                notifiers.append(stack.enter_context(StageColumn(client)))
            slack_notifier = stack.enter_context(
                notifying(
                    slack,
                    self.database,
                    dry_run=self.dry_run,
                    may_send=lease.is_held if lease else lambda: True,
                    may_store=lambda: reconciler.loaded,
                )
            )
            notifiers += filter(None, (slack_notifier, metrics))
            if metrics:
                metrics.events, metrics.slack = events, slack_notifier
            listing = stack.enter_context(ExitStack())
            listing.enter_context(listing_progress(client))

            def show_first(assessment: Assessment) -> None:
                listing.close()
                show_plan, self._show_plan = self._show_plan, None
                if show_plan and once:
                    show_plan(assessment)
                elif show_plan:
                    with reconciler.confinement.trying("show the plan"):
                        show_plan(assessment)

            scheduler = stack.enter_context(LiveScheduler(clock))
            controller = Controller(
                client, clock, self.namespace, reconciler, writer, notifiers, scheduler
            )
            controller.start_watches(stop)
            controller.run(stop, show_first, once=once, deadline=self._deadline)
        if once and controller.failed_writes and (lease is None or lease.is_held()):
            _, why = next(iter(controller.failed_writes.values()))
            raise UserFacingError(why)

    def _serve(self, stack: ExitStack) -> None:
        if self.listen is None:
            return
        # Imported late: a run with no port has no use for their time and memory.
        from remediator.serve import serve
        from remediator.telemetry.metrics import Metrics

        self._metrics = Metrics(dry_run=self.dry_run)
        served = (self._metrics.registry, self._probes.is_alive, self._probes.is_ready)
        stack.enter_context(serve(self.listen, lambda: self.database, *served))
