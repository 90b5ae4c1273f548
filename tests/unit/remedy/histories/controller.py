"""The product's pure core, wired as its loop wires it, over a database of plain lists."""

from dataclasses import dataclass, field
from datetime import timedelta

from msgspec.structs import replace

from remediator.context.fleet import Fleet
from remediator.context.health import is_conclusive
from remediator.context.node import NodeContext, fresh_report, machine_of
from remediator.diagnose.runner import diagnose_node
from remediator.model.catalog import Code
from remediator.model.history import MachineHistory, PastIncident
from remediator.model.incidents import IncidentHistory
from remediator.model.inventory import compare
from remediator.model.step import Attempt
from remediator.remedy.budget import Budget
from remediator.remedy.engine import plan_nodes
from remediator.remedy.journal import Journal
from remediator.remedy.rail import RailContext


@dataclass
class Database:
    up: bool = True
    histories: dict = field(default_factory=dict)
    open: dict = field(default_factory=dict)  # by node, then by finding id
    closed: list = field(default_factory=list)
    attempts: dict = field(default_factory=dict)

    def sync(self, node, findings, now, *, conclusive):
        before, after = self.open.get(node, {}), {}
        for finding in findings:
            known = before.pop(finding.id, None)
            after[finding.id] = PastIncident(
                finding_id=finding.id,
                code=finding.code,
                node=node,
                devices=finding.devices,
                confirmed=finding.confirmed,
                opened_at=known.opened_at if known else now,
            )
        for identity, incident in before.items():
            if conclusive or incident.code == Code.REPORT_STALE:
                self.closed.append(replace(incident, closed_at=now))
            else:
                after[identity] = incident
        self.open[node] = after

    def incidents(self):
        still_open = [each for on_node in self.open.values() for each in on_node.values()]
        return sorted(self.closed + still_open, key=lambda each: each.opened_at)


class Controller:
    """One process. All that it knows at the start is in the database and the API."""

    def __init__(self, database, view, policy):
        self.latest = {}  # each node's diagnosis and plan
        self.breaker = None
        self.urgent = set()
        self._database, self._view, self._policy = database, view, policy
        self._incidents = IncidentHistory(database.incidents())
        self._journal = Journal(database.attempts.values())
        self._compared = {}

    def decide(self, names, now):
        database, past = self._database, self._incidents
        fleet = Fleet(self._view, self._policy, now, past)
        window = timedelta(seconds=self._policy.timing.attempt_window_seconds)
        self._journal.forget_before(now - window)
        nodes = [diagnose_node(self._observe(fleet, name)) for name in names]
        for name, node in zip(names, nodes, strict=True):
            conclusive = is_conclusive(node.context)
            past.update(name, node.findings, now, conclusive=conclusive)
            if database.up:
                database.sync(name, node.findings, now, conclusive=conclusive)
        budget = Budget(fleet, urgent=self.urgent)
        self.breaker = budget.breaker_cause(now)
        error = None if database.up else "it is down"
        guards = RailContext(self._journal, budget, self.breaker, lambda _: error)
        plans = plan_nodes(nodes, guards)
        for name, node in zip(names, nodes, strict=True):
            assert Code.CHECK_FAILED not in {each.code for each in node.findings}, node.unchecked
            self.latest[name] = node, plans[name]

    def record(self, step, now, outcome):
        attempts = self._database.attempts
        attempt = Attempt(id=len(attempts), step=step, at=now, outcome=outcome)
        attempts[attempt.id] = attempt
        self._journal.put(attempt)

    def _observe(self, fleet, name):
        node, database = self._view.nodes[name], self._database
        machine, history = machine_of(node), database.histories.get(name)
        if history and history.machine != machine:
            history = None
            if database.up:
                database.sync(name, [], fleet.now, conclusive=True)
                del database.histories[name]
        report = fresh_report(self._view, node, fleet.now)
        if report and database.up and (history is None or self._compared.get(name) != report.gpus):
            blank = MachineHistory(machine=machine)
            history = compare(history or blank, report, report.observed_at).history
            database.histories[name], self._compared[name] = history, report.gpus
        return NodeContext(fleet, node, history, fleet.now)
