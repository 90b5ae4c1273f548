"""Gather what open incidents have to add, and write it once the round's steps are on their way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from remediator.confinement import Confinement
from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.node import NodeContext
from remediator.model.catalog import Severity
from remediator.model.clock import Clock
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.timeline import InvolvedPod, normalized, reasons_of
from remediator.model.view import Kind, View
from remediator.reconcile.database_outage import DatabaseOutage
from remediator.reconcile.holders import Holders, finished_at, started_at
from remediator.reconcile.owners import Owners
from remediator.reconcile.record_failures import RecordFailures
from remediator.store.store import Store
from remediator.store.timelines import Addition

_BATCH = 100


@dataclass
class _Noted:
    """What was last gathered for an incident, so that a look with no news costs no SQL."""

    reasons: Sequence[tuple[object, str]] = field(default_factory=list)
    pods: dict[str, int] = field(default_factory=dict)
    running: list[InvolvedPod] | None = None  # on its record; None until that is read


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
        self.unwritten: list[tuple[str | None, Addition]] = []
        self._store = store
        self._outage = outage
        self._unrecorded = RecordFailures("timeline", confinement, clock)
        self._noted: dict[str | None, dict[int, _Noted]] = {}

    def gather(
        self,
        view: View,
        diagnosis: NodeDiagnosis | None,
        findings: Sequence[Finding],
        incidents: Mapping[int, str],
        now: datetime,
    ) -> None:
        """`incidents` are open, or closed in this round, with their findings' ids.

        With no `diagnosis` they are the cluster's.
        """
        context, proven = (diagnosis.context, diagnosis.proven) if diagnosis else (None, [])
        node = context.name if context else None
        before, by_id = self._noted.pop(node, {}), {finding.id: finding for finding in findings}
        if not incidents:
            self.owners.forget(node)
            return
        proofs = {finding.id: finding for finding in proven}
        self._noted[node] = {each: before.get(each) or _Noted() for each in incidents}
        for incident, noted in self._noted[node].items():
            finding = by_id.get(incidents[incident])
            reasons = reasons_of(finding, proofs.get(finding.id)) if finding else []
            versions = filter(None, (proofs.get(incidents[incident]), finding))
            names = [name for each in versions for name in each.pods]
            names += diagnosis.all_pods.get(incidents[incident], ()) if diagnosis else ()
            pods = list(self._pods(view, context, finding, names, now)) if finding else []
            texts = [(each.rating, normalized(each)) for each in reasons]
            states = {pod.key: _state(pod) for pod in pods}
            pods = [pod for pod in pods if noted.pods.get(pod.key) != states[pod.key]]
            ending = noted.running is None or any(_end(view, now, p) for p in noted.running)
            if pods or ending or (texts and texts != noted.reasons):
                self.unwritten.append((node, Addition(incident, now, reasons, pods)))
            noted.reasons, noted.pods = texts, states

    def write_some(self, view: View, now: datetime) -> None:
        def write(some: Sequence[tuple[str | None, Addition]]) -> None:
            additions, end = [addition for _, addition in some], partial(_end, view, now)
            running = self._outage.attempt(self._store.append_to_timelines, additions, end)
            for node, addition in some if running is not None else ():
                if noted := self._noted.get(node, {}).get(addition.incident):
                    noted.running = (running or {}).get(addition.incident, [])

        batch = self.unwritten[:_BATCH]
        self._unrecorded.record(batch, lambda each: each[0] or "cluster", write)
        if not self._outage.error:
            del self.unwritten[: len(batch)]

    def write_all(self, view: View, now: datetime) -> None:
        while self.unwritten and not self._outage.error:
            self.write_some(view, now)

    def forget(self, node: str) -> None:
        self._noted.pop(node, None)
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
