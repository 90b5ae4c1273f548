"""An incident is a finding from when it appears until it is gone."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, insert, or_, select, update

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding
from remediator.model.history import PastIncident
from remediator.model.step import Step
from remediator.store import timelines
from remediator.store.columns import storable
from remediator.store.database import Database
from remediator.store.tables import incidents

# Past this many, reading every open incident is quicker than naming the nodes.
_MOST_NODES_NAMED = 500
_MOST_DEVICES = 1024


class _Substance(NamedTuple):
    """A finding without its wording, which changes with every age and restart count."""

    code: str
    severity: str
    confidence: str
    pods: tuple[str, ...]
    devices: tuple[str, ...]
    caused_by: str | None


class _Open(NamedTuple):
    id: int
    substance: _Substance
    blocked: tuple[str | None, str | None]
    peak: str
    certain_devices: tuple[str, ...]


_ByNode = dict[str | None, dict[str, _Open]]  # then by finding id


# Built once: building a statement takes longer than running it, and a cordon waits for these.
_HELD: tuple[str, ...] = (
    "id",
    "node",
    "finding_id",
    "blocked_by",
    "blocked_reason",
    "earlier_peak",
)
_HELD += ("earlier_devices", *_Substance._fields)
_ALL_OPEN = select(*incidents.c[_HELD]).filter_by(closed_at=None, dry_run=bindparam("dry_run"))
_OPEN_ON_NODES = _ALL_OPEN.where(incidents.c.node.in_(bindparam("nodes", expanding=True)))
_OPEN_ON_CLUSTER = _ALL_OPEN.where(incidents.c.node.is_(None))
_INSERT = insert(incidents).returning(*incidents.c[_HELD])
_UPDATE = update(incidents).filter_by(id=bindparam("incident"), closed_at=None)


class _Edits(NamedTuple):
    opened: list[Finding]
    updated: list[tuple[_Open, Finding]]
    closed: list[int]


class OpenIncidents:
    """The open incidents of live runs, or those of dry runs.

    What it remembers only tells whether to write. What to write is decided under the lock, since
    another process may have written it already.
    """

    def __init__(self, database: Database, *, dry_run: bool) -> None:
        self._database = database
        self._dry_run = dry_run
        self._remembered: _ByNode | None = None
        # Where a write failed. A commit whose answer was lost may have happened all the same.
        self._unsure: set[str | None] = set()

    def nodes(self) -> set[str]:
        return {node for node in (*self._known(), *self._unsure) if node is not None}

    def id_of(self, node: str, finding_id: str) -> int | None:
        incident = self._known().get(node, {}).get(finding_id)
        return incident.id if incident else None

    def on(self, node: str | None) -> dict[int, str]:
        return {each.id: finding_id for finding_id, each in self._known().get(node, {}).items()}

    def sync(
        self,
        findings: Mapping[str | None, Sequence[Finding]],
        now: datetime,
        keep_open: Collection[str],
    ) -> None:
        def edits(held: _ByNode, node: str | None) -> _Edits:
            return _edits(held.get(node, {}), findings[node], node in keep_open)

        nodes = [
            node for node in findings if node in self._unsure or any(edits(self._known(), node))
        ]
        if not nodes:
            return
        self._unsure.update(nodes)
        with self._database.writing() as connection:
            held = self._load(connection, nodes)
            new_rows, edited = [], []
            for node in nodes:
                opened, updated, closed = edits(held, node)
                common = {"node": node, "dry_run": self._dry_run, "opened_at": now}
                new_rows += [_row(finding, now) | common for finding in opened]
                for incident, finding in updated:
                    devices = incident.certain_devices[:_MOST_DEVICES]
                    kept = {"node": node, "earlier_peak": incident.peak, "earlier_devices": devices}
                    _update(connection, incident.id, _row(finding, now) | kept)
                for incident_id in closed:
                    _update(connection, incident_id, _closing(now))
                if updated or closed:
                    edited.append(node)
                    del held[node]
            held |= self._load(connection, edited)
            if new_rows:
                _gather(connection.execute(_INSERT, new_rows), into=held)
        self._remember(nodes, held)

    def note_blocked(self, steps: Sequence[Step], nodes: Collection[str]) -> None:
        first = {
            step.finding_id: (
                step.blocked_by,
                step.blocked_reason and storable(step.blocked_reason),
            )
            for step in reversed(steps)
            if step.blocked_by
        }
        edits = [
            (node, finding_id, incident._replace(blocked=blocked))
            for node in nodes
            for finding_id, incident in self._known().get(node, {}).items()
            if (blocked := first.get(finding_id, (None, None))) != incident.blocked
        ]
        if not edits:
            return
        newly_unsure = {node for node, _, _ in edits} - self._unsure
        self._unsure |= newly_unsure
        with self._database.writing() as connection:
            for _, _, incident in edits:
                rail, reason = incident.blocked
                _update(connection, incident.id, {"blocked_by": rail, "blocked_reason": reason})
        for node, finding_id, incident in edits:
            self._known()[node][finding_id] = incident
        self._unsure -= newly_unsure

    def forget(self) -> None:
        self._remembered = None

    def reread(self, node: str) -> None:
        if node in (self._remembered or ()) or node in self._unsure:
            with self._database.reading() as connection:
                self._remember([node], self._load(connection, [node]))

    def _known(self) -> _ByNode:
        if self._remembered is None:
            with self._database.reading() as connection:
                self._remembered = self._load(connection, None)
        return self._remembered

    def _remember(self, nodes: Sequence[str | None], held: _ByNode) -> None:
        self._unsure.difference_update(nodes)
        for node in nodes:
            if node in held:
                self._known()[node] = held[node]
            else:
                self._known().pop(node, None)

    def _load(self, connection: Connection, nodes: Sequence[str | None] | None) -> _ByNode:
        held: _ByNode = {}
        whose = {"dry_run": self._dry_run}
        if nodes is None or len(nodes) > _MOST_NODES_NAMED:
            _gather(connection.execute(_ALL_OPEN, whose), into=held)
            return held if nodes is None else {n: held[n] for n in nodes if n in held}
        if named := [node for node in nodes if node is not None]:
            _gather(connection.execute(_OPEN_ON_NODES, {**whose, "nodes": named}), into=held)
        if None in nodes:
            _gather(connection.execute(_OPEN_ON_CLUSTER, whose), into=held)
        return held


def _gather(rows: Iterable[Sequence[Any]], *, into: _ByNode) -> None:
    for incident_id, node, finding_id, rail, reason, earlier, devices, *rest in rows:
        substance = _Substance(*rest)
        # A card's record rests on these, and a mere suspicion may be a tenant's word.
        certain = substance.devices if substance.confidence == Confidence.CONFIRMED else ()
        so_far = peak(earlier, substance.severity), joined(devices, certain)
        incident = _Open(incident_id, substance, (rail, reason), *so_far)
        into.setdefault(node, {})[finding_id] = incident


def peak(earlier: str | None, present: str) -> str:
    return next((each.value for each in Severity if each in (earlier, present)), present)


def joined(earlier: Iterable[str], present: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*earlier, *present)))


def close_all(connection: Connection, node: str, now: datetime) -> None:
    """Those of live and dry runs alike."""
    timelines.end_all(connection, node, now)
    connection.execute(update(incidents).filter_by(node=node, closed_at=None), _closing(now))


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


def _edits(held: dict[str, _Open], findings: Sequence[Finding], keep_open: bool) -> _Edits:
    found = {finding.id: finding for finding in findings}
    return _Edits(
        opened=[finding for key, finding in found.items() if key not in held],
        updated=[
            (held[key], finding)
            for key, finding in found.items()
            if key in held and held[key].substance != _substance(finding)
        ],
        closed=[
            incident.id
            for key, incident in held.items()
            if key not in found and (not keep_open or incident.substance.code == Code.REPORT_STALE)
        ],
    )


def _substance(finding: Finding) -> _Substance:
    return _Substance(
        finding.code,
        finding.severity,
        finding.confidence,
        tuple(map(storable, finding.pods)),
        tuple(map(storable, finding.devices)),
        finding.caused_by,
    )


def _row(finding: Finding, now: datetime) -> dict[str, Any]:
    names = (*_Substance._fields, "summary", "evidence", "fix")
    row = {name: getattr(finding, name) for name in names}
    return row | {"finding_id": finding.id, "updated_at": now}


def _closing(now: datetime) -> dict[str, Any]:
    return {"closed_at": now, "updated_at": now, "blocked_by": None, "blocked_reason": None}


def _update(connection: Connection, incident_id: int, values: dict[str, Any]) -> None:
    connection.execute(_UPDATE, values | {"incident": incident_id})
