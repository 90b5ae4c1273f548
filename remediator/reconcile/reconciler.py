"""One pass from a view to a plan. A live run, a dry run and a snapshot all go through it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from remediator.cluster.owner_finder import OwnerFound, Wanted
from remediator.confinement import Confinement
from remediator.context.diagnosis import Diagnosis, NodeDiagnosis
from remediator.context.fleet import Fleet
from remediator.context.node import NodeContext, machine_of
from remediator.context.peer_stats import PeerStats
from remediator.diagnose.runner import diagnose_cluster, diagnose_node
from remediator.explain.fleet.history import APPROVED_EVIDENCE
from remediator.model.clock import Clock
from remediator.model.errors import UserFacingError
from remediator.model.finding import Finding, Unchecked
from remediator.model.incident_history import HORIZON, IncidentHistory
from remediator.model.incidents import Incident, IncidentTracker
from remediator.model.orders import approved, breaker_reset_at, breaker_tripped, repair_id
from remediator.model.policy import Policy, RepairModes
from remediator.model.step import Attempt, Outcome, Step
from remediator.model.view import Kind, View
from remediator.reconcile.captures import Captures
from remediator.reconcile.database_outage import DatabaseOutage
from remediator.reconcile.holders import Holders
from remediator.reconcile.inventories import Inventories, observation_of
from remediator.reconcile.readings import Readings
from remediator.reconcile.record_failures import RecordFailures
from remediator.reconcile.stages import Stages
from remediator.reconcile.timelines import Timelines
from remediator.reconcile.watching import Watching
from remediator.remedy.budget import Budget
from remediator.remedy.engine import plan_nodes
from remediator.remedy.journal import Journal, LeaseNote
from remediator.remedy.rail import RailContext
from remediator.store.store import Store

Plans = dict[str, list[Step]]

_NO_EVIDENCE = ("the finding is gone",)
# It may be only a step that cannot be stored, and a held node has none.
_HOLD_SECONDS = 30


class Assessment(NamedTuple):
    diagnosis: Diagnosis
    plan: list[Step]


class Reconciler:
    def __init__(
        self,
        store: Store,
        policy: Policy,
        clock: Clock,
        *,
        dry_run: bool,
        lasting: bool = False,
        lease_notes: Collection[LeaseNote] = (),
        holders: Holders | None = None,
    ) -> None:
        """A `lasting` run rides out a database outage; any other ends with its error."""
        self.policy = policy
        self.dry_run = dry_run
        self.outage = DatabaseOutage(clock, tolerated=lasting)
        self.confinement = Confinement()
        self.breaker: str | None = None
        self.urgent: set[str] = set()  # nodes that need a cordon now, and wait for the budget
        self.loaded = False  # the journal and the history; until then the outage lasts
        self.inventories = Inventories(store, self.outage, self.confinement, clock)
        self.timelines = Timelines(
            store, self.outage, self.confinement, holders or Holders(), clock
        )
        self._stages = Stages(store, self.outage, self.confinement, clock, dry_run=dry_run)
        self.captures = Captures(store, self.outage, self.confinement, clock)
        self._readings = Readings(store, self.outage, self.confinement, clock)
        self.watching = Watching(store, self.outage, dry_run=dry_run)
        self._store = store
        self.incidents = IncidentTracker()
        self._to_gather: dict[str, list[Incident]] = {}  # for their timelines
        self._lease_notes = lease_notes
        self._unstored_trip: tuple[str, datetime | None] | None = None  # with the last reset
        self._journal, self._peer_stats = Journal(), PeerStats()
        self._outcomes: list[tuple[int, Outcome, str | None, datetime]] = []
        self._unrecorded = RecordFailures("incidents", self.confinement, clock, _HOLD_SECONDS)
        self._unread_reports: dict[str, str] = {}
        self.reconnect(clock.now())

    def reconnect(self, now: datetime) -> None:
        """Any Fleet from before is void."""
        # All that we remember of it is void then, and a new start is the way to forget it.
        if self.loaded and self.outage.attempt(self._store.is_empty):
            raise UserFacingError(f"the database {self._store.name} was emptied: start again")
        self.outage.attempt(self._store.connect)
        stored = self.outage.attempt(self._store.open_incidents, dry_run=self.dry_run)
        if stored is not None:
            self.incidents.restore(stored)
        if not self.loaded:
            self._save_incidents(self.incidents.unsaved_nodes())  # or the history would lack them
            self.outage.attempt(self._load, now, [each.finding for each in stored or ()])

    def _load(self, now: datetime, still_open: list[Finding]) -> None:
        store, since = self._store, now - HORIZON
        attempts = store.attempts_since(self._window_start(now))
        past = store.past(since) or store.past(since, dry_run=self.dry_run)
        self.inventories.load()
        self._stages.load()
        self._journal = Journal(attempts, self._lease_notes)
        self.incidents.history = IncidentHistory(past, still_open)
        self.loaded = True

    def fleet(self, view: View, now: datetime) -> Fleet:
        return Fleet(view, self.policy, now, self.incidents.history, self._peer_stats)

    def observe(self, fleet: Fleet, names: Collection[str], now: datetime) -> list[NodeContext]:
        """Take the nodes' fresh reports into history, and into the statistics of their peers."""
        view = fleet.view
        nodes = [view.nodes[name] for name in sorted(names) if name in view.nodes]
        self._peer_stats.count(view, names, now)
        observations = {}
        for node in nodes:
            self._unread_reports.pop(node.name, None)
            with self._reading(node.name):
                observations[node.name] = observation_of(view, node, now)
        self.inventories.observe(list(filter(None, observations.values())), view.unschedulable)
        histories = {}
        for node in nodes:
            with self._reading(node.name):
                observation = observations.get(node.name)
                histories[node.name] = self.inventories.of(node, observation)
                self.timelines.holders.note(view, node, observation and observation.report, now)
                if observation:
                    self._readings.note(observation)
            self.captures.note(view, node.name)
        return [NodeContext(fleet, node, histories.get(node.name), now) for node in nodes]

    @contextmanager
    def _reading(self, node: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._unread_reports[node] = self.confinement.note(error, "compare its report", node)

    def diagnose(self, context: NodeContext) -> NodeDiagnosis:
        """Without the machine's history, the lack of a finding does not show that all is well."""
        diagnosis, name = diagnose_node(context), context.name
        if why := self._history_fault(name):
            gaps = [*diagnosis.unchecked, Unchecked(f"history of {name}", why)]
            return diagnosis._replace(unchecked=gaps, conclusive=False)
        return diagnosis if self.loaded else diagnosis._replace(conclusive=False)

    def _history_fault(self, node: str) -> str | None:
        return self._unread_reports.get(node) or self.inventories.unrecorded.why(node)

    def held_for(self, node: str) -> str | None:
        """Why a step on this node could not be recorded."""
        return self.outage.error or self._history_fault(node) or self._unrecorded.why(node)

    def tidy(self, view: View, now: datetime) -> None:
        """Close the records of Nodes that are gone. Only a live list proves that one is."""
        self._journal.forget_before(self._window_start(now))
        self.incidents.history.forget_old(now)
        # What an outage has left goes first, as a row that closed with its machine takes no more.
        self._save_incidents(self.incidents.unsaved_nodes())
        if view.live and Kind.NODE not in view.unread:
            self._close_gone_machines(view, now)

    def _close_gone_machines(self, view: View, now: datetime) -> None:
        histories = self.inventories.histories
        for name in self.incidents.nodes().union(histories, self._stages.unfinished):
            node, history = view.nodes.get(name), histories.get(name)
            if node is None and (Kind.NODE, name) not in view.malformed:
                self.close_node(name, now)
            elif node and history and history.machine != machine_of(node):
                # Not its past: during an outage this repeats, and would end the new one's faults.
                self._close_machine(name, now)

    def prune(self, now: datetime) -> bool:
        """Deletes one batch of old rows. True if more may be left."""
        before = now - timedelta(days=self.policy.retention_days)
        return not self.dry_run and self.outage.attempt(self._store.prune, before) != 0

    def close_node(self, name: str, now: datetime) -> None:
        self.incidents.close_node(name, now)
        self._stages.note(name, (), self.incidents, now)
        self._peer_stats.forget(name)
        self._unrecorded.forget(name)
        self.timelines.forget(name)
        self.captures.forget(name)
        self._readings.forget(name)
        self._unread_reports.pop(name, None)
        self._save_incidents([name])
        self._close_machine(name, now)

    def _close_machine(self, name: str, now: datetime) -> None:
        with self.confinement.trying("close its records", name):
            self.inventories.close(name, now)

    def plan(
        self,
        fleet: Fleet,
        nodes: list[NodeDiagnosis],
        now: datetime,
        under_way: Iterable[Step] = (),
    ) -> Plans:
        for node in nodes:
            self.incidents.update_history(node.name, node.proven, now, conclusive=node.conclusive)
        budget = Budget(fleet, under_way, self.urgent)
        if self.breaker or any(node.findings for node in nodes) or breaker_tripped(fleet.view):
            self.breaker = self._breaker_cause(budget, fleet.view, now)
        return plan_nodes(nodes, RailContext(self._journal, budget, self.breaker, self.held_for))

    def _breaker_cause(self, budget: Budget, view: View, now: datetime) -> str | None:
        """A trip that the ConfigMap has not taken stands all the same, until a person resets it."""
        stored, reset_at = breaker_tripped(view), breaker_reset_at(view)
        if not self.loaded:
            return stored  # old faults would all look new
        if not stored and self._unstored_trip == (self.breaker, reset_at):
            return self.breaker
        try:
            cause = budget.breaker_cause(now)
        except Exception as error:
            cause = self.confinement.note(error, "tell how many nodes are failing")
        self._unstored_trip = (cause, reset_at) if cause and not (stored or self.dry_run) else None
        return cause

    def record(
        self, nodes: list[NodeDiagnosis], plans: Plans, steps: list[Step], now: datetime
    ) -> list[Attempt]:
        """Commits the nodes' incidents, and `steps` as intents. One not returned must not run."""
        self.catch_up()
        for node in nodes:
            if node.findings or self.incidents.open_on(node.name):
                self._to_gather[node.name] = self.incidents.update(
                    node.name,
                    node.findings,
                    now,
                    proven=node.proven,
                    conclusive=node.conclusive,
                    machine=machine_of(node.context.object).key,
                    plan=plans[node.name],
                )
        attempts: list[Attempt] = []

        def commit(some: Sequence[NodeDiagnosis]) -> None:
            attempts.extend(self.outage.attempt(self._commit, some, steps, now) or ())

        self._unrecorded.record(nodes, lambda node: node.name, commit)
        for attempt in () if self.dry_run else attempts:
            self._journal.put(attempt)
        return attempts

    def _commit(
        self, nodes: Sequence[NodeDiagnosis], steps: list[Step], now: datetime
    ) -> list[Attempt]:
        by_name = {node.name: node for node in nodes}
        intents = [(s, _evidence_for(s, by_name[s.node])) for s in steps if s.node in by_name]
        store, dry_run = self._store, self.dry_run
        unsaved = self.incidents.unsaved(node.name for node in nodes)
        with store.batch():
            ids = store.save_incidents(unsaved, dry_run=dry_run)
            rows = dict(zip(unsaved, ids, strict=True))

            def incident_of(step: Step) -> int | None:
                incident = self.incidents.open_for(step)
                return rows.get(incident, incident.id) if incident else None

            attempts = store.record_intents(intents, now, dry_run=dry_run, incident_of=incident_of)
        self.incidents.mark_saved(unsaved, ids)
        return attempts

    def _save_incidents(self, nodes: Iterable[str | None]) -> None:
        for node in nodes:
            unsaved = self.incidents.unsaved([node])
            with self.confinement.trying("record its incidents", node):
                ids = self.outage.attempt(self._store.save_incidents, unsaved, dry_run=self.dry_run)
                if ids is not None:
                    self.incidents.mark_saved(unsaved, ids)
            if not self.outage.error and (refused := self.incidents.drop_unsaved_closed(node)):
                with self.confinement.trying("close its incidents", node):
                    self.outage.attempt(self._store.close_incidents, refused)

    def gather_timelines(self, nodes: list[NodeDiagnosis], plans: Plans, now: datetime) -> None:
        """After `record`, and after its steps are handed over: none waits for this."""
        for node in nodes:
            name, view = node.name, node.context.view
            with self.confinement.trying("gather its timelines", name):
                self._stages.note(name, plans[name], self.incidents, now)
                self.timelines.gather(view, node, node.findings, self._to_gather.pop(name, ()), now)
                self.timelines.holders.forget_old(name, now)

    @property
    def has_unwritten_timelines(self) -> bool:
        parts = self.timelines, self._stages, self.captures, self._readings, self.watching
        return any(part.unwritten for part in parts)

    def write_some_timelines(self, view: View, now: datetime) -> None:
        if self.timelines.unwritten:
            self.timelines.write_some(view, now)
        if self._stages.unwritten:
            self._stages.write_some()
        if self.captures.unwritten:
            self.captures.write_some()
        if self._readings.unwritten:
            self._readings.write_some()
        if self.watching.unwritten:
            self.watching.write()

    def write_all_timelines(self, view: View, now: datetime) -> None:
        while self.has_unwritten_timelines and not self.outage.error:
            self.write_some_timelines(view, now)

    def record_cluster(self, view: View, findings: list[Finding], now: datetime) -> None:
        incidents = self.incidents.update(None, [each.cut() for each in findings], now)
        self._save_incidents([None])
        with self.confinement.trying("gather its timelines"):
            self.timelines.gather(view, None, findings, incidents, now)

    def conclude(
        self, attempt: Attempt, outcome: Outcome, detail: str | None, now: datetime
    ) -> Attempt:
        attempt = replace(attempt, outcome=outcome, detail=detail)
        self._journal.put(attempt)
        self._outcomes.append((attempt.id, outcome, detail, now))
        return attempt

    def rehearse(
        self,
        fleet: Fleet,
        contexts: list[NodeContext],
        find_owners: Callable[[list[Wanted]], list[OwnerFound]] | None = None,
    ) -> Assessment:
        """A whole dry round."""
        now = fleet.now
        self.tidy(fleet.view, now)
        nodes = [self.diagnose(context) for context in contexts]
        plans = self.plan(fleet, nodes, now)
        assessment = self.assessment(fleet, nodes, plans)
        self.inventories.record_first_sights(every=True)
        self._record_rehearsal(fleet, plans, assessment)
        if find_owners and (wanted := self.timelines.owners.take_wanted()):
            for found in find_owners(wanted):
                self.timelines.owners.found(found)
            self._record_rehearsal(fleet, plans, assessment)
        return assessment

    def _record_rehearsal(self, fleet: Fleet, plans: Plans, assessment: Assessment) -> None:
        diagnosis, view, now = assessment.diagnosis, fleet.view, fleet.now
        self.record(diagnosis.nodes, plans, [s for s in assessment.plan if not s.blocked_by], now)
        self.gather_timelines(diagnosis.nodes, plans, now)
        self.record_cluster(view, [f for f in diagnosis.findings if f.node is None], now)
        self.write_all_timelines(view, now)

    def assessment(self, fleet: Fleet, nodes: list[NodeDiagnosis], plans: Plans) -> Assessment:
        steps = [step for plan in plans.values() for step in plan]
        diagnosis = diagnose_cluster(fleet, nodes)
        if not self.loaded:
            diagnosis.unchecked.append(Unchecked("the machines' history", self.outage.error or ""))
        return Assessment(diagnosis, steps)

    def catch_up(self) -> None:
        """Writes the outcomes that have come in."""
        if self._outcomes:
            self.outage.attempt(self._record_outcomes)

    def _record_outcomes(self) -> None:
        with self._store.batch():
            for outcome in self._outcomes:
                self._store.record_outcome(*outcome)
        self._outcomes.clear()

    def _window_start(self, now: datetime) -> datetime:
        return now - timedelta(seconds=self.policy.timing.attempt_window_seconds)


def _evidence_for(step: Step, node: NodeDiagnosis) -> tuple[str, ...]:
    """A report must not count a repair that a person asked for as one that needed nobody."""
    evidence = next((f.evidence for f in node.findings if f.id == step.finding_id), _NO_EVIDENCE)
    repairs = (repair_id(step.finding_id, each) for each in RepairModes.__struct_fields__)
    ids = filter(None, (step.finding_id, step.pod_uid, *repairs))
    if node.context.order or any(approved(node.context.object, each) for each in ids):
        return (*evidence, APPROVED_EVIDENCE)
    return evidence
