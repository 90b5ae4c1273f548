"""The machines' histories, kept in step with the store as fresh reports come in."""

from datetime import datetime
from itertools import islice

from exporter.report.schema import Report
from remediator.model.history import Change, Machine, MachineHistory
from remediator.model.inventory import compare
from remediator.reconcile.outage import Outage
from remediator.store.store import Store

Sighting = tuple[Machine, Report]

_BATCH = 20


class Inventories:
    def __init__(self, store: Store, outage: Outage) -> None:
        self._store = store
        self._outage = outage
        self.histories = store.histories()
        # A first sight tells diagnosis nothing, so a crowd of them is recorded between rounds.
        self.first_sights: dict[str, Sighting] = {}
        self._new_changes: list[tuple[str, Change]] = []

    def of(self, machine: Machine, report: Report | None) -> MachineHistory | None:
        history = self.histories.get(machine.node)
        if history is None or history.machine != machine:
            return None
        if self._outage.error and report and report.observed_at:
            # What cannot be recorded yet is still diagnosed.
            return compare(history, report, report.observed_at).history
        return history

    def observe(self, sightings: list[Sighting]) -> None:
        crowd = sum(machine.node not in self.histories for machine, _ in sightings) > _BATCH
        due = []
        for sighting in sightings:
            name = sighting[0].node
            if name not in self.histories:
                first = self.first_sights.setdefault(name, sighting)
                if first[1] is not sighting[1]:
                    due.append(first)
                elif crowd:
                    continue
            due.append(sighting)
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
        self._outage.attempt(self._store.close_machine, name, now)
        if not self._outage.error:
            self.histories.pop(name, None)

    def take_changes(self) -> list[tuple[str, Change]]:
        changes, self._new_changes = self._new_changes, []
        return changes

    def _record(self, sightings: list[Sighting]) -> None:
        for history in self._outage.attempt(self._store.observe_all, sightings) or ():
            name = history.machine.node
            before = self.histories.get(name)
            if history is not before:
                known = before.latest_changes if before else ()
                self._new_changes += [(name, c) for c in history.latest_changes if c not in known]
                self.histories[name] = history
                self.first_sights.pop(name, None)
