"""Every step with its evidence, written before it runs, and then its outcome."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import asdict
from sqlalchemy import Connection, RowMapping, bindparam, delete, insert, select, update

from remediator.model.catalog import Severity
from remediator.model.finding import Confidence
from remediator.model.step import Attempt, Outcome, Step
from remediator.store.tables import actions, incidents

_WHAT_MAKES_A_STEP = ("action", "node_uid", "pod", "pod_uid", "blocked_by")
_INSERT = insert(actions).returning(actions.c.id)
_UPDATE = update(actions).filter_by(id=bindparam("attempt"))
_NEWEST = actions.alias("newest")
_ALIKE = ("action", "pod_uid", "outcome", "detail")
# A busy server may put the same write off every second for hours. The last row tells it all.
_DROP_REPEATS = delete(actions).where(
    actions.c.id.in_(
        select(actions.c.id)
        .join(_NEWEST, _NEWEST.c.incident_id == actions.c.incident_id)
        .where(_NEWEST.c.id == bindparam("attempt"), actions.c.id < _NEWEST.c.id)
        .where(*(actions.c[name].is_not_distinct_from(_NEWEST.c[name]) for name in _ALIKE))
        .correlate(None)
    )
)


def add_intent(
    connection: Connection,
    step: Step,
    evidence: Sequence[str],
    now: datetime,
    *,
    dry_run: bool,
    open_incident: int | None,
) -> Attempt:
    incident_id = open_incident or _incident_of(connection, step, evidence, now, dry_run)
    if dry_run:
        identity = {name: getattr(step, name) for name in _WHAT_MAKES_A_STEP}
        same = select(actions).filter_by(incident_id=incident_id, **identity)
        if planned := connection.execute(same).mappings().first():
            return _attempt(planned)
    outcome = Outcome.PLANNED if dry_run else None
    row = asdict(step) | {
        "incident_id": incident_id,
        "dry_run": dry_run,
        "at": now,
        "evidence": evidence,
        "outcome": outcome,
    }
    attempt_id = connection.execute(_INSERT, row).scalar_one()
    return Attempt(id=attempt_id, step=step, at=now, outcome=outcome)


def set_outcome(
    connection: Connection, attempt_id: int, outcome: Outcome, detail: str | None, now: datetime
) -> None:
    values = {"attempt": attempt_id, "outcome": outcome, "detail": detail, "finished_at": now}
    connection.execute(_UPDATE, values)
    if outcome is Outcome.OVERTAKEN:
        connection.execute(_DROP_REPEATS, {"attempt": attempt_id})


def live_attempts(connection: Connection, since: datetime) -> list[Attempt]:
    query = select(actions).filter_by(dry_run=False).where(actions.c.at >= since)
    rows = connection.execute(query.order_by(actions.c.at, actions.c.id)).mappings()
    return [_attempt(row) for row in rows]


def _incident_of(
    connection: Connection, step: Step, evidence: Sequence[str], now: datetime, dry_run: bool
) -> int:
    """The finding's newest incident, even a closed one: an uncordon comes after the cure."""
    newest = (
        select(incidents.c.id)
        .filter_by(finding_id=step.finding_id, dry_run=dry_run)
        .order_by(incidents.c.id.desc())
        .limit(1)
    )
    incident_id: int | None = connection.scalar(newest)
    if incident_id is not None:
        return incident_id
    # As after the loss of a database, when a cordon of ours is found again on its node.
    row = {
        "dry_run": dry_run,
        "node": step.node,
        "finding_id": step.finding_id,
        "code": step.finding,
        "severity": Severity.INFO,
        "confidence": Confidence.CONFIRMED,
        "pods": (),
        "devices": (),
        "summary": "A repair was carried on whose beginning is not in this database.",
        "evidence": evidence,
        "fix": "",
        "opened_at": now,
        "updated_at": now,
        "closed_at": now,
    }
    return int(connection.execute(insert(incidents).returning(incidents.c.id), row).scalar_one())


def _attempt(row: RowMapping) -> Attempt:
    step = {name: row[name] for name in Step.__struct_fields__ if row.get(name) is not None}
    return Attempt(
        id=row["id"],
        step=Step(**step),
        at=row["at"],
        outcome=Outcome(row["outcome"]) if row["outcome"] in list(Outcome) else None,
        detail=row["detail"],
    )
