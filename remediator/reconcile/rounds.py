"""One pass from a view to a plan. A live run, a dry run and a snapshot all go through it."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from remediator.diagnose.case import NodeCase, fresh_report, machine_of
from remediator.diagnose.census import Census
from remediator.diagnose.checks import Diagnosis, NodeDiagnosis, diagnose_cluster, diagnose_node
from remediator.diagnose.fleet import Fleet
from remediator.model.errors import UserFacingError
from remediator.model.finding import Finding
from remediator.model.orders import breaker_reset_at, breaker_tripped
from remediator.model.past import HORIZON, Past
from remediator.model.policy import Policy
from remediator.model.step import Attempt, Outcome, Step
from remediator.model.view import Kind, View
from remediator.reconcile.inventories import Inventories
from remediator.reconcile.outage import Outage
from remediator.remedy.budget import Budget
from remediator.remedy.draft import Guards
from remediator.remedy.journal import Journal
from remediator.remedy.plan import plan_node
from remediator.store.store import Store

Plans = dict[str, list[Step]]

_NO_EVIDENCE = ("the finding is gone",)


class Assessment(NamedTuple):
    diagnosis: Diagnosis
    plan: list[Step]


class Rounds:
    def __init__(
        self, store: Store, policy: Policy, now: datetime, *, dry_run: bool, lasting: bool = False
    ) -> None:
        """A `lasting` run rides out a database outage; any other ends with its error."""
        self.policy = policy
        self.dry_run = dry_run
        self.outage = Outage(tolerated=lasting)
        self.breaker: str | None = None
        self.inventories = Inventories(store, self.outage)
        self._store = store
        self._unstored_trip: tuple[str, datetime | None] | None = None  # with the last reset
        self._journal = Journal(store.attempts_since(self._window_start(now)))
        self._past = Past(store.past(now - HORIZON) or store.past(now - HORIZON, dry_run=dry_run))
        self._census = Census()
        self._unrecorded: list[tuple[int, Outcome, str | None, datetime]] = []

    def fleet(self, view: View, now: datetime) -> Fleet:
        return Fleet(view, self.policy, now, self._past, self._census)

    def observe(self, fleet: Fleet, names: Collection[str], now: datetime) -> list[NodeCase]:
        """Take the nodes' fresh reports into history, and into the census."""
        view = fleet.view
        nodes = [view.nodes[name] for name in sorted(names) if name in view.nodes]
        self._census.count(view, names, now)
        looks = [(machine_of(node), fresh_report(view, node, now)) for node in nodes]
        self.inventories.observe([(machine, report) for machine, report in looks if report])
        return [
            NodeCase(fleet, node, self.inventories.of(*look), now)
            for node, look in zip(nodes, looks, strict=True)
        ]

    def tidy(self, view: View, now: datetime) -> None:
        """Close the records of Nodes that are gone. Only a live list proves that one is."""
        self._journal.forget_before(self._window_start(now))
        self._past.forget_old(now)
        if not view.live or Kind.NODE in view.unread:
            return
        histories = self.inventories.histories
        troubled = self.outage.attempt(self._store.nodes_with_open_incidents, dry_run=self.dry_run)
        for name in set(histories).union(troubled or ()):
            node, history = view.nodes.get(name), histories.get(name)
            if node is None and (Kind.NODE, name) not in view.malformed:
                self.close_node(name, now)
            elif node and history and history.machine != machine_of(node):
                # Not its past: during an outage this repeats, and would end the new one's faults.
                self.inventories.close(name, now)

    def end_if_database_is_empty(self) -> None:
        """All that we remember of it is void then, and only a new start makes its tables."""
        if self.outage.attempt(self._store.is_empty):
            raise UserFacingError(f"the database {self._store.name} was emptied: start again")

    def prune(self, now: datetime) -> None:
        if not self.dry_run:
            self.outage.attempt(self._store.prune, now - timedelta(days=self.policy.retention_days))

    def close_node(self, name: str, now: datetime) -> None:
        self._past.close_node(name, now)
        self._census.forget(name)
        self.inventories.close(name, now)

    def plan(
        self,
        fleet: Fleet,
        nodes: list[NodeDiagnosis],
        now: datetime,
        under_way: Iterable[Step] = (),
    ) -> Plans:
        for node in nodes:
            self._past.update(node.case.node.name, node.findings, now, sure=node.sure)
        budget = Budget(fleet, under_way)
        if self.breaker or any(node.findings for node in nodes) or breaker_tripped(fleet.view):
            self.breaker = self._breaker_cause(budget, fleet.view, now)
        guards = Guards(self._journal, budget, self.breaker, self.outage.error)
        return {node.case.node.name: plan_node(node, guards) for node in nodes}

    def _breaker_cause(self, budget: Budget, view: View, now: datetime) -> str | None:
        """A trip that the ConfigMap has not taken stands all the same, until a person resets it."""
        stored, reset_at = breaker_tripped(view), breaker_reset_at(view)
        if not stored and self._unstored_trip == (self.breaker, reset_at):
            return self.breaker
        cause = budget.breaker_cause(now)
        self._unstored_trip = (cause, reset_at) if cause and not (stored or self.dry_run) else None
        return cause

    def record(
        self, nodes: list[NodeDiagnosis], plans: Plans, steps: list[Step], now: datetime
    ) -> list[Attempt]:
        """Commits the nodes' incidents, and `steps` as intents. One not returned must not run."""
        self.catch_up()
        attempts = self.outage.attempt(self._commit, nodes, plans, steps, now) or []
        for attempt in () if self.dry_run else attempts:
            self._journal.put(attempt)
        return attempts

    def _commit(
        self, nodes: list[NodeDiagnosis], plans: Plans, steps: list[Step], now: datetime
    ) -> list[Attempt]:
        findings: dict[str | None, list[Finding]] = {n.case.node.name: n.findings for n in nodes}
        unsure = {node.case.node.name for node in nodes if not node.sure}
        planned = [step for plan in plans.values() for step in plan]
        evidence = {finding.id: finding.evidence for node in nodes for finding in node.findings}
        intents = [(step, evidence.get(step.finding_id, _NO_EVIDENCE)) for step in steps]
        store, dry_run = self._store, self.dry_run
        with store.batch():
            store.sync_incidents(findings, now, dry_run=dry_run, keep_open=unsure)
            store.note_blocked(planned, list(plans), dry_run=dry_run)
            return store.record_intents(intents, now, dry_run=dry_run)

    def record_cluster(self, findings: list[Finding], now: datetime) -> None:
        self.outage.attempt(self._store.sync_incidents, {None: findings}, now, dry_run=self.dry_run)

    def conclude(
        self, attempt: Attempt, outcome: Outcome, detail: str | None, now: datetime
    ) -> Attempt:
        attempt = replace(attempt, outcome=outcome, detail=detail)
        self._journal.put(attempt)
        self._unrecorded.append((attempt.id, outcome, detail, now))
        return attempt

    def rehearse(self, fleet: Fleet, cases: list[NodeCase]) -> Assessment:
        """A whole dry round."""
        now = fleet.now
        self.tidy(fleet.view, now)
        nodes = [diagnose_node(case) for case in cases]
        plans = self.plan(fleet, nodes, now)
        assessment = self.assessment(fleet, nodes, plans)
        self.inventories.record_first_sights(every=True)
        self.record(nodes, plans, [s for s in assessment.plan if s.blocked_by is None], now)
        self.record_cluster([f for f in assessment.diagnosis.findings if f.node is None], now)
        return assessment

    def assessment(self, fleet: Fleet, nodes: list[NodeDiagnosis], plans: Plans) -> Assessment:
        steps = [step for plan in plans.values() for step in plan]
        return Assessment(diagnose_cluster(fleet, nodes), steps)

    def catch_up(self) -> None:
        """Writes the outcomes that have come in."""
        if self._unrecorded:
            self.outage.attempt(self._record_outcomes)

    def _record_outcomes(self) -> None:
        with self._store.batch():
            for outcome in self._unrecorded:
                self._store.record_outcome(*outcome)
        self._unrecorded.clear()

    def _window_start(self, now: datetime) -> datetime:
        return now - timedelta(seconds=self.policy.timing.attempt_window_seconds)
