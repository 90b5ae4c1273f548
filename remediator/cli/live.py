"""A `run` that watches the cluster: the loop, with its port, its Lease and those who listen."""

import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from remediator.cli.reading import listing_progress
from remediator.cluster.client import Client
from remediator.cluster.lease import Lease
from remediator.cluster.writer import Writer, check_permissions
from remediator.listener import Listener
from remediator.model.errors import UserFacingError
from remediator.model.policy import Policy
from remediator.notify import notifying
from remediator.notify.settings import slack_settings
from remediator.reconcile.loop import Loop
from remediator.reconcile.rounds import Assessment, Rounds
from remediator.store.location import default_url
from remediator.store.store import Store
from remediator.telemetry.decision_log import DecisionLog
from remediator.telemetry.event_sender import EventSender
from remediator.telemetry.events import EventReporter
from remediator.telemetry.probes import Probes

if TYPE_CHECKING:
    from remediator.telemetry.metrics import Metrics


@dataclass(kw_only=True)
class LiveRun:
    client: Client
    namespace: str
    database: str | None
    policy: Policy
    dry_run: bool
    timeout: float | None  # with --once
    listen: str | None

    def run(self, show_plan: Callable[[Assessment], None]) -> None:
        client, once = self.client, self.timeout is not None
        deadline = time.monotonic() + (self.timeout or math.inf)
        stop, slack = _stop_on_signals(), slack_settings()
        cluster = client.cluster_id()
        url = self.database or default_url(cluster)
        probes = Probes()
        listeners: list[Listener] = [probes, DecisionLog(dry_run=self.dry_run)]
        with ExitStack() as stack:
            # The port opens first: a long migration must not fail the liveness probe.
            metrics = self._serve(stack, url, probes)
            store = stack.enter_context(Store.open(url))
            store.claim(cluster)
            lease = writer = events = None
            if not self.dry_run:
                check_permissions(client)
                lease = Lease(client, self.namespace)
            probes.started = True
            if lease:
                if not lease.acquire(stop, deadline):
                    return
                stack.callback(lease.release)
                lease.keep(stop.set)  # from now: loading a long history may outlast it
                writer = Writer(client, lease, self.namespace)
                events = stack.enter_context(EventSender(client))
                listeners.append(EventReporter(events.send))
            may_send = lease.is_held if lease else lambda: True
            notifier = stack.enter_context(
                notifying(slack, url, dry_run=self.dry_run, may_send=may_send)
            )
            listeners += filter(None, (notifier, metrics))
            if metrics:
                metrics.lease, metrics.events, metrics.notifier = lease, events, notifier
            listing = stack.enter_context(ExitStack())
            listing.enter_context(listing_progress(client))
            # Only now: until we held the Lease, another remediator was adding to the journal.
            rounds = Rounds(
                store, self.policy, client.now(), dry_run=self.dry_run, lasting=not once
            )
            loop = Loop(client, self.namespace, rounds, writer, listeners)

            def show_first(assessment: Assessment) -> None:
                listing.close()
                show_plan(assessment)

            loop.run(stop, show_first, once=once, deadline=deadline)
            if lease and not lease.is_held():
                raise UserFacingError("lost the Lease, so stopped writing")
        if once and loop.failed_writes:
            _, why = next(iter(loop.failed_writes.values()))
            raise UserFacingError(why)

    def _serve(self, stack: ExitStack, url: str, probes: Probes) -> "Metrics | None":
        if self.listen is None:
            return None
        # Imported late: a run with no port has no use for their time and memory.
        from remediator.serve import serve
        from remediator.telemetry.metrics import Metrics

        metrics = Metrics(dry_run=self.dry_run)
        checks = (probes.is_alive, probes.is_ready)
        stack.enter_context(serve(self.listen, url, metrics.registry, *checks))
        return metrics


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
