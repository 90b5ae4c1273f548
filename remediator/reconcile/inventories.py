"""The machines' histories, kept in step with the store as fresh reports come in."""

from collections.abc import Container, Sequence
from datetime import datetime
from itertools import islice

from remediator.confinement import Confinement
from remediator.context.node import fresh_report, machine_of
from remediator.model.clock import Clock
from remediator.model.gpunode import published_at
from remediator.model.history import Change, MachineHistory, Stamp
from remediator.model.inventory import compare
from remediator.model.objects import Node
from remediator.model.view import View
from remediator.reconcile.database_outage import DatabaseOutage
from remediator.reconcile.record_failures import RecordFailures
from remediator.store.observations import Observation
from remediator.store.store import Store

_BATCH = 20
_MOST_DIGITS = 18  # of a version that a database can hold


def observation_of(view: View, node: Node, now: datetime) -> Observation | None:
    """None without a fresh report."""
    report = fresh_report(view, node, now)
    if report is None:
        return None
    gpu_node = view.gpu_nodes[node.name]
    text = gpu_node.metadata.resource_version
    version = int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else 0
    stamp = Stamp(published_at(gpu_node, live=view.live) or now, version)
    return Observation(machine_of(node), report, stamp, node.spec.provider_id)


class Inventories:
    def __init__(
        self, store: Store, outage: DatabaseOutage, confinement: Confinement, clock: Clock
    ) -> None:
        self._store = store
        self._outage = outage
        self.unrecorded = RecordFailures("inventory", confinement, clock)
        self.histories: dict[str, MachineHistory] = {}
        # A first sight bears only on a release, so a crowd of them is recorded between rounds.
        self.first_sights: dict[str, Observation] = {}
        self._new_changes: list[tuple[str, Change]] = []

    def load(self) -> None:
        self.histories = self._store.histories()
        for name in self.histories:
            self.first_sights.pop(name, None)

    def of(self, node: Node, observation: Observation | None) -> MachineHistory | None:
        history, first = self.histories.get(node.name), self.first_sights.get(node.name)
        # What cannot be recorded yet is still diagnosed.
        if self._outage.error and first and history is None:
            history = _after(MachineHistory(machine=first.machine), first)
        if history is None or history.machine != machine_of(node):
            return None
        return _after(history, observation) if self._outage.error and observation else history

    def observe(self, observations: list[Observation], cordoned: Container[str]) -> None:
        crowd = sum(each.machine.node not in self.histories for each in observations) > _BATCH
        due = []
        for observation in observations:
            name = observation.machine.node
            if name not in self.histories:
                first = self.first_sights.setdefault(name, observation)
                if first.report is not observation.report:
                    due.append(first)
                elif crowd and name not in cordoned:
                    continue
            due.append(observation)
        for start in range(0, len(due), _BATCH):
            self._record(due[start : start + _BATCH])

    def record_first_sights(self, *, every: bool = False) -> None:
        while self.first_sights and not self._outage.error:
            self._record(list(islice(self.first_sights.values(), _BATCH)))
            if not every:
                return

    def close(self, name: str, now: datetime) -> None:
        if first := self.first_sights.get(name):
            self._record([first])
            self.first_sights.pop(name, None)
        self.unrecorded.forget(name)
        self._outage.attempt(self._store.close_machine, name, now)
        if not self._outage.error:
            self.histories.pop(name, None)

    def take_changes(self) -> list[tuple[str, Change]]:
        changes, self._new_changes = self._new_changes, []
        return changes

    def _record(self, observations: list[Observation]) -> None:
        self.unrecorded.record(observations, lambda each: each.machine.node, self._store_all)
        for name in (each.machine.node for each in observations):
            if self.unrecorded.why(name):
                self.first_sights.pop(name, None)

    def _store_all(self, observations: Sequence[Observation]) -> None:
        for history in self._outage.attempt(self._store.observe_all, observations) or ():
            name = history.machine.node
            before = self.histories.get(name)
            if history is not before:
                known = before.latest_changes if before else ()
                self._new_changes += [(name, c) for c in history.latest_changes if c not in known]
                self.histories[name] = history
                self.first_sights.pop(name, None)


def _after(history: MachineHistory, observation: Observation) -> MachineHistory:
    return compare(history, observation.report, observation.stamp.at).history
