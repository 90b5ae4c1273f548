"""Note when a plan's stages change, and write that once the round's steps are on their way."""

from collections.abc import Sequence
from datetime import datetime

from remediator.confinement import Confinement
from remediator.model.clock import Clock
from remediator.model.incidents import IncidentTracker
from remediator.model.step import Step
from remediator.reconcile.database_outage import DatabaseOutage
from remediator.reconcile.record_failures import RecordFailures
from remediator.store.stages import NodeStages, PlannedStage
from remediator.store.store import Store

_BATCH = 100
_MOST_UNWRITTEN = 20_000  # in an outage. What has no room is noted again later.


class Stages:
    def __init__(
        self,
        store: Store,
        outage: DatabaseOutage,
        confinement: Confinement,
        clock: Clock,
        *,
        dry_run: bool,
    ) -> None:
        self.unwritten: list[NodeStages] = []
        # What each node's plan last held, so that a look with no news costs no SQL.
        self.unfinished: dict[str, object] = {}
        self._store = store
        self._outage = outage
        self._dry_run = dry_run
        self._unrecorded = RecordFailures("stages", confinement, clock)

    def load(self) -> None:
        """So that what an earlier process left unfinished ends, even if no plan follows."""
        nodes = self._store.nodes_with_unfinished_stages(dry_run=self._dry_run)
        self.unfinished |= dict.fromkeys(nodes)

    def note(
        self, node: str, plan: Sequence[Step], incidents: IncidentTracker, now: datetime
    ) -> None:
        if not (plan or node in self.unfinished) or len(self.unwritten) >= _MOST_UNWRITTEN:
            return
        # A relapse is another incident, with stages of its own. A step that starts may have
        # just been given an incident by the journal.
        state = {
            PlannedStage(step.finding_id, step.workflow, step.stage): (
                incidents.open_for(step),
                step.blocked_by is None,
            )
            for step in plan
        }
        if state != self.unfinished.pop(node, None):
            self.unwritten.append(NodeStages(node, now, list(state)))
        if state:
            self.unfinished[node] = state

    def write_some(self) -> None:
        def write(some: Sequence[NodeStages]) -> None:
            self._outage.attempt(self._store.record_stages, some, dry_run=self._dry_run)

        batch = self.unwritten[:_BATCH]
        self._unrecorded.record(batch, lambda each: each.node, write)
        if not self._outage.error:
            del self.unwritten[: len(batch)]
