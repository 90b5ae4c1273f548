"""Records the incidents that the tracker opens and closes, and gives them back at a start."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, insert, or_, select, update

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding
from remediator.model.history import Machine, PastIncident
from remediator.model.incident_history import joined
from remediator.model.incidents import SUBSTANCE, Incident
from remediator.store import machines, stages, timelines
from remediator.store.tables import incidents

_MOST_IDS_NAMED = 500  # past this, reading every open incident is quicker
_OF_THE_FINDING = (*SUBSTANCE, "summary", "evidence", "fix")

# Built once: building a statement takes longer than running it, and a cordon waits for these.
_KEYS = select(*incidents.c["id", "node", "finding_id", "opened_at"])
_ALL_OPEN = _KEYS.filter_by(closed_at=None, dry_run=bindparam("dry_run"))
_OPEN = _ALL_OPEN.where(incidents.c.finding_id.in_(bindparam("ids", expanding=True)))
_INSERT = insert(incidents).returning(incidents.c.id)
_UPDATE = update(incidents).filter_by(id=bindparam("incident"))


def save(connection: Connection, changed: Sequence[Incident], *, dry_run: bool) -> list[int]:
    """Gives each one's row. Saving twice adds nothing.

    Rows are looked up under the lock: another process may have written one, and so may a commit
    of ours whose answer was lost.
    """
    named = [incident.finding.id for incident in changed]
    query = _OPEN if len(named) <= _MOST_IDS_NAMED else _ALL_OPEN
    rows = connection.execute(query, {"dry_run": dry_run, "ids": named})
    open_rows = {(row.node, row.finding_id): row for row in rows}
    ids = []
    for incident in changed:
        key, values = (incident.node, incident.finding.id), _row(incident)
        if key in open_rows and _is_row_of(open_rows[key], incident):
            ids.append(open_rows.pop(key).id)
            connection.execute(_UPDATE, values | {"incident": ids[-1]})
        else:
            ids.append(_add(connection, incident, values, dry_run))
        if incident.machine_gone and incident.closed_at:
            timelines.end_pods(connection, [ids[-1]], incident.closed_at)
    return ids


def _is_row_of(row: Row[Any], incident: Incident) -> bool:
    """Not if it is the row of a relapse."""
    closed_at = incident.closed_at
    return bool(not closed_at or row.opened_at == incident.opened_at or row.opened_at < closed_at)


def _add(connection: Connection, incident: Incident, values: dict[str, Any], dry_run: bool) -> int:
    """It has no open row. Even its id proves no closed one: the store may be an older copy."""
    identity = {"dry_run": dry_run, "node": incident.node, "finding_id": incident.finding.id}
    if incident.closed_at:
        ours = or_(incidents.c.id == incident.id, incidents.c.opened_at == incident.opened_at)
        closed = (
            select(incidents.c.id).filter_by(**identity).where(incidents.c.closed_at.isnot(None))
        )
        if row := connection.scalar(closed.where(ours)):
            return int(row)
    values |= identity | {"code": incident.finding.code, "opened_at": incident.opened_at}
    return int(connection.execute(_INSERT, values).scalar_one())


def close_with_machine(
    connection: Connection, node: str, machine: Machine | None, now: datetime
) -> None:
    """Of live and dry runs alike: whoever opened one may never run again to close it."""
    still_open = select(incidents.c.id).filter_by(node=node, closed_at=None)
    if machine:
        ours = incidents.c.machine == machine.key
        still_open = still_open.where(or_(ours, incidents.c.machine.is_(None)))
    _close_rows(connection, still_open, now)


def close(connection: Connection, closed: Sequence[Incident]) -> None:
    """Writes nothing but the time, for those whose other values the database refuses."""
    for incident in closed:
        if incident.id and incident.closed_at:
            still_open = select(incidents.c.id).filter_by(id=incident.id, closed_at=None)
            _close_rows(connection, still_open, incident.closed_at)


def _close_rows(connection: Connection, still_open: Select[Any], now: datetime) -> None:
    if ids := connection.scalars(still_open).all():
        timelines.end_pods(connection, ids, now)
        stages.end_all(connection, ids, now)
        closing = {"closed_at": now, "updated_at": now, "blocked_by": None, "blocked_reason": None}
        connection.execute(update(incidents).where(incidents.c.id.in_(ids)), closing)


def read_open(connection: Connection, *, dry_run: bool) -> list[Incident]:
    query = select(incidents).filter_by(closed_at=None, dry_run=dry_run).order_by(incidents.c.id)
    found = list(map(_incident, connection.execute(query)))
    # Release 0.1.0 named no machine, but left open only the incidents of the open one.
    if unnamed := [each for each in found if each.node and each.machine is None]:
        keys = machines.open_keys(connection)
        for incident in unnamed:
            incident.machine = keys.get(incident.node or "")
    return found


def read_past(connection: Connection, since: datetime, *, dry_run: bool) -> list[PastIncident]:
    names = ("id", "finding_id", "code", "node", "devices", "confidence", "opened_at", "closed_at")
    recent = or_(incidents.c.closed_at.is_(None), incidents.c.closed_at > since)
    query = select(*incidents.c[names], incidents.c.earlier_devices)
    rows = connection.execute(query.filter_by(dry_run=dry_run).where(recent))
    return [
        PastIncident(
            finding_id=row.finding_id,
            code=row.code,
            node=row.node,
            devices=joined(row.earlier_devices, row.devices),
            confirmed=row.confidence == Confidence.CONFIRMED,
            opened_at=row.opened_at,
            closed_at=row.closed_at,
        )
        for row in sorted(rows, key=lambda row: (row.opened_at, row.id))
    ]


def _row(incident: Incident) -> dict[str, Any]:
    rail, reason = incident.blocked
    return {name: getattr(incident.recorded, name) for name in _OF_THE_FINDING} | {
        "machine": incident.machine,
        "updated_at": incident.updated_at,
        "closed_at": incident.closed_at,
        "blocked_by": rail,
        "blocked_reason": reason,
        "earlier_peak": incident.earlier_peak,
        "earlier_devices": incident.earlier_devices,
    }


def _incident(row: Row[Any]) -> Incident:
    fields = {name: getattr(row, name) for name in _OF_THE_FINDING}
    fields |= {"severity": Severity(row.severity), "confidence": Confidence(row.confidence)}
    # After a downgrade the code may be one that this release cannot check for. Its row keeps it.
    code = Code(row.code) if row.code in list(Code) else Code.CHECK_FAILED
    finding = Finding(id=row.finding_id, code=code, node=row.node, **fields)
    return Incident(
        id=row.id,
        finding=finding,
        recorded=finding,
        machine=row.machine,
        opened_at=row.opened_at,
        updated_at=row.updated_at,
        blocked=(row.blocked_by, row.blocked_reason),
        earlier_peak=row.earlier_peak,
        earlier_devices=row.earlier_devices,
    )
