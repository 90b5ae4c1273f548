"""Gather what open incidents have to add, and write it once the round's steps are on their way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

from remediator.confinement import Confinement
from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.node import NodeContext
from remediator.model.catalog import Severity
from remediator.model.clock import Clock
from remediator.model.finding import Finding
from remediator.model.incidents import Incident
from remediator.model.objects import Pod
from remediator.model.timeline import InvolvedPod, Reason, normalized, reasons_of
from remediator.model.view import Kind, View
from remediator.reconcile.database_outage import DatabaseOutage
from remediator.reconcile.holders import Holders, finished_at, started_at
from remediator.reconcile.owners import Owners
from remediator.reconcile.record_failures import RecordFailures
from remediator.store.store import Store
from remediator.store.timelines import Addition

_BATCH = 100
_MOST_UNWRITTEN = 20_000  # in an outage. What has no room is gathered again later.


class _Unwritten(NamedTuple):
    incident: Incident  # which may have no row yet
    at: datetime
    reasons: Sequence[Reason]
    pods: Sequence[InvolvedPod]


@dataclass
class _Gathered:
    """What was last gathered for an incident, so that a look with no news costs no SQL."""

    reasons: Sequence[tuple[object, str]] = field(default_factory=list)
    pods: dict[str, int] = field(default_factory=dict)
    running: list[InvolvedPod] | None = None  # on its record; None before the first addition


class Timelines:
    def __init__(
        self,
        store: Store,
        outage: DatabaseOutage,
        confinement: Confinement,
        holders: Holders,
        clock: Clock,
    ) -> None:
        self.holders, self.owners = holders, Owners(clock)
        self.unwritten: list[_Unwritten] = []
        self._store = store
        self._outage = outage
        self._unrecorded = RecordFailures("timeline", confinement, clock)
        self._gathered: dict[str | None, dict[Incident, _Gathered]] = {}

    def gather(
        self,
        view: View,
        diagnosis: NodeDiagnosis | None,
        findings: Sequence[Finding],
        incidents: Sequence[Incident],
        now: datetime,
    ) -> None:
        """`incidents` are open, or have just closed. With no `diagnosis`, the cluster's."""
        context, proven = (diagnosis.context, diagnosis.proven) if diagnosis else (None, [])
        node = context.name if context else None
        before, by_id = self._gathered.pop(node, {}), {finding.id: finding for finding in findings}
        if not incidents:
            self.owners.forget(node)
            return
        proofs = {finding.id: finding for finding in proven}
        self._gathered[node] = {each: before.get(each) or _Gathered() for each in incidents}
        for incident, gathered in self._gathered[node].items():
            if len(self.unwritten) >= _MOST_UNWRITTEN:
                return
            key = incident.finding.id
            finding = None if incident.closed_at else by_id.get(key)
            reasons = reasons_of(finding, proofs.get(finding.id)) if finding else []
            versions = filter(None, (proofs.get(key), finding))
            names = [name for each in versions for name in each.pods]
            names += diagnosis.all_pods.get(key, ()) if diagnosis else ()
            pods = list(self._pods(view, context, finding, names, now)) if finding else []
            texts = [(each.rating, normalized(each)) for each in reasons]
            states = {pod.key: _state(pod) for pod in pods}
            pods = [pod for pod in pods if gathered.pods.get(pod.key) != states[pod.key]]
            ending = gathered.running is None or any(_end(view, now, p) for p in gathered.running)
            if pods or ending or (texts and texts != gathered.reasons):
                self.unwritten.append(_Unwritten(incident, now, reasons, pods))
                gathered.running = []  # until it is written
            gathered.reasons, gathered.pods = texts, states

    def write_some(self, view: View, now: datetime) -> None:
        def write(some: Sequence[_Unwritten]) -> None:
            additions = [Addition(row, *each[1:]) for each in some if (row := each.incident.id)]
            end = partial(_end, view, now)
            running = self._outage.attempt(self._store.append_to_timelines, additions, end)
            if running is None:
                return
            for incident, *_ in some:
                on_node = self._gathered.get(incident.node, {})
                if incident.id is None:  # the store refused it, so all is gathered again
                    on_node.pop(incident, None)
                elif gathered := on_node.get(incident):
                    gathered.running = running.get(incident.id, [])

        batch = self.unwritten[:_BATCH]
        self._unrecorded.record(batch, lambda each: each.incident.node or "cluster", write)
        if not self._outage.error:
            del self.unwritten[: len(batch)]

    def forget(self, node: str) -> None:
        self._gathered.pop(node, None)
        self._unrecorded.forget(node)
        self.holders.forget(node)
        self.owners.forget(node)

    def _pods(
        self,
        view: View,
        context: NodeContext | None,
        finding: Finding,
        names: list[str],
        now: datetime,
    ) -> Iterator[InvolvedPod]:
        def described(pod: Pod, devices: Sequence[str], until: datetime | None) -> InvolvedPod:
            return InvolvedPod(
                pod=pod.key,
                uid=pod.metadata.uid or None,
                owner=self.owners.of(view, finding.node, pod),
                devices=tuple(devices),
                since=started_at(pod, now),
                until=until,
            )

        holding = set()
        # What only informs can stay open for months, over pods that it does not harm.
        if context and finding.severity is not Severity.INFO:
            for holder, ids in self.holders.of(context, finding.devices):
                holding.add(holder.uid)
                name, until = holder.name, holder.until(now)
                unseen = InvolvedPod(pod=name, uid=holder.uid, devices=tuple(ids), until=until)
                yield described(holder.pod, ids, until) if holder.pod else unseen
        for name in dict.fromkeys(names):
            if (pod := view.pods.get(name)) is None:
                yield InvolvedPod(pod=name, uid=None)
            elif pod.metadata.uid not in holding:
                yield described(pod, (), finished_at(pod, now))


def _state(pod: InvolvedPod) -> int:
    return hash((pod.pod, pod.owner, pod.devices, pod.since is None, pod.until is None))


def _end(view: View, now: datetime, kept: InvolvedPod) -> datetime | None:
    """When a pod that the record has as running ended, if it has."""
    name = kept.pod or ""
    if Kind.POD in view.unread or (Kind.POD, name) in view.malformed:
        return None
    pod = view.pods.get(name)
    return finished_at(pod, now) if pod and kept.uid in (None, pod.metadata.uid) else now
