"""Several snapshots of one cluster, oldest first. The earlier ones are the last one's history."""

from collections.abc import Sequence

from remediator.cluster.snapshot import Snapshot
from remediator.model.clock import FixedClock
from remediator.model.policy import Policy
from remediator.reconcile.holders import Holders
from remediator.reconcile.reconciler import Assessment, Reconciler
from remediator.store.store import Store


def replay(snapshots: Sequence[Snapshot], database: str | None, policy: Policy) -> Assessment:
    """With no database, the history is kept in memory."""
    holders = Holders()
    with Store.open(database) as store:
        for view, now, cluster in snapshots:
            if cluster:
                store.claim(cluster)
            reconciler = Reconciler(store, policy, FixedClock(now), dry_run=True, holders=holders)
            fleet = reconciler.fleet(view, now)
            assessment = reconciler.rehearse(fleet, reconciler.observe(fleet, view.nodes, now))
    return assessment
