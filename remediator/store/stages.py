"""When each stage of an incident's repair came into its node's plan, and when it left."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from remediator.store.tables import incident_stages, incidents


class PlannedStage(NamedTuple):
    finding_id: str
    workflow: str
    stage: str


class NodeStages(NamedTuple):
    """All that a node's plan held at one time, in order."""

    node: str
    at: datetime
    stages: Sequence[PlannedStage]


_UNFINISHED = (
    select(incident_stages, incidents.c.node)
    .join_from(incident_stages, incidents)
    .where(incident_stages.c.ended_at.is_(None), incidents.c.dry_run == bindparam("dry"))
)
_UNFINISHED_ON_NODE = _UNFINISHED.where(incidents.c.node == bindparam("node"))
# Even a closed one, as for a step in the journal: an uncordon comes after the cure.
_NEWEST_INCIDENT = (
    select(incidents.c.id)
    .filter_by(finding_id=bindparam("finding"), dry_run=bindparam("dry"))
    # After an outage, a relapse may be on record before the stages of the first time.
    .order_by(incidents.c.opened_at > bindparam("at"), incidents.c.id.desc())
    .limit(1)
)
_ROW = select(incident_stages.c.id).filter_by(
    incident_id=bindparam("incident_id"), workflow=bindparam("workflow"), stage=bindparam("stage")
)
_INSERT = insert(incident_stages)
_UPDATE = update(incident_stages).filter_by(id=bindparam("row"))


def record(connection: Connection, planned: NodeStages, *, dry_run: bool) -> None:
    """Doing so twice adds nothing."""
    node, at, stages = planned
    rows = connection.execute(_UNFINISHED_ON_NODE, {"dry": dry_run, "node": node})
    ended = {(row.incident_id, row.workflow, row.stage): row.id for row in rows}
    for finding, workflow, stage in stages:
        wanted = {"finding": finding, "dry": dry_run, "at": at}
        incident = connection.scalar(_NEWEST_INCIDENT, wanted)
        if incident is None or ended.pop((incident, workflow, stage), None):
            continue
        key = {"incident_id": incident, "workflow": workflow, "stage": stage}
        if row := connection.scalar(_ROW, key):
            connection.execute(_UPDATE, {"row": row, "ended_at": None})
        else:
            connection.execute(_INSERT, key | {"planned_at": at})
    if ended:
        connection.execute(_UPDATE, [{"row": row, "ended_at": at} for row in ended.values()])


def end_all(connection: Connection, incident_ids: Collection[int], now: datetime) -> None:
    unfinished = update(incident_stages).filter_by(ended_at=None)
    of_these = unfinished.where(incident_stages.c.incident_id.in_(incident_ids))
    connection.execute(of_these, {"ended_at": now})


def nodes_with_unfinished(connection: Connection, *, dry_run: bool) -> set[str]:
    return {row.node for row in connection.execute(_UNFINISHED, {"dry": dry_run})}
