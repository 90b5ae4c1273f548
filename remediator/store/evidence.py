"""All that is on record about a card's faults, or a node's. The field names are those of JSON."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Row, Select, Table, and_, or_, select

from exporter.report.schema import Fault
from remediator.model.catalog import Code, codes_with
from remediator.model.finding import Confidence
from remediator.model.incident_history import joined
from remediator.model.inventory import device_key
from remediator.model.timeline import SUMMARY
from remediator.model.traits import Trait
from remediator.store import tables
from remediator.store.captures import Capture
from remediator.store.machines import devices_with_serial
from remediator.store.missing_cards import Absence, absences
from remediator.store.readings import Counts
from remediator.store.tables import fault_evidence, gpu_readings, incidents, machines, placements

MOST_ROWS = 1000  # of incidents, of captures, and of each card's readings: the newest
_MOST_PODS = 10_000
_CODES = codes_with(Trait.IN_A_TICKET)
_SLOT = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


class Place(Struct, frozen=True, kw_only=True):
    node: str
    node_uid: str
    provider_id: str | None
    slot: str
    state: str
    since: datetime
    until: datetime | None
    vendor: str
    uuid: str | None
    serial: str | None
    model: str | None
    pci_id: str | None
    part_number: str | None
    vbios: str | None
    driver_version: str | None


class Line(Struct, frozen=True, kw_only=True):
    text: str
    confirmed: bool
    from_tenant: bool
    is_summary: bool


class JournalRow(Struct, frozen=True, kw_only=True):
    at: datetime
    action: str
    stage: str | None
    outcome: str | None
    detail: str | None
    pod: str | None


class Incident(Struct, frozen=True, kw_only=True):
    id: int
    finding_id: str
    code: str
    node: str
    node_uid: str
    opened_at: datetime
    closed_at: datetime | None
    cards: tuple[str, ...]  # their keys
    lines: tuple[Line, ...]
    pods: tuple[str, ...]
    journal: tuple[JournalRow, ...]
    dry_run: bool
    absences: dict[str, Absence] = {}  # by card, if they were missing at different times

    @property
    def is_fault(self) -> bool:
        """If not, it is a repair or a test that was asked for."""
        return self.code != Code.REPAIR_REQUESTED


class Card(Struct, frozen=True, kw_only=True):
    key: str  # its UUID; with none, its Node's UID and its slot
    places: list[Place] = []
    captures: list[Capture] = []
    readings: list[tuple[datetime, Counts]] = []


class Evidence(Struct, frozen=True, kw_only=True):
    """Lists are oldest first."""

    version: int
    cluster: str | None
    node: str | None  # if it was asked for by that name
    cards: list[Card]
    # With those of the other cards of the same nodes, since one repair can serve several.
    incidents: list[Incident]
    truncated: bool


def read(connection: Connection, subject: str) -> Evidence:
    """`subject` is a UUID, a serial number or a node's name."""
    keys = _devices(connection, subject)
    node = None if keys else subject
    if node is not None:
        on_node = select(placements.c.device_key).join(machines).where(machines.c.node == node)
        placed = or_(machines.c.node == node, placements.c.device_key.in_(on_node.correlate(None)))
        captured = or_(fault_evidence.c.node == node, fault_evidence.c.device_key.in_(on_node))
    else:
        placed, captured = placements.c.device_key.in_(keys), fault_evidence.c.device_key.in_(keys)

    cards: dict[str, Card] = {}

    def card(key: str) -> Card:
        return cards.setdefault(key, Card(key=key))

    places, captures = _places(connection, placed), _captures(connection, captured)
    for place in places:
        card(_key(place.uuid or place.slot, place.node_uid)).places.append(place)
    for each in captures:
        card(_key(each.fault.uuid or each.fault.pci_address, each.node_uid)).captures.append(each)
    nodes = {place.node for place in places} | {each.node for each in captures}
    found = _incidents(connection, nodes if node is None else nodes | {node})
    for key in (key for each in found if each.node == node for key in each.cards):
        card(key)
    faulty = {key for each in found for key in each.cards}
    for key, one in cards.items():
        if node is None or one.captures or key in faulty:
            one.readings.extend(_readings(connection, key))
    return Evidence(
        version=1,
        cluster=connection.scalar(select(tables.cluster.c.name)),
        node=node,
        cards=list(cards.values()),
        incidents=_without_dry_twins(found),
        truncated=MOST_ROWS in (len(captures), len(found)),
    )


def _devices(connection: Connection, subject: str) -> list[str]:
    """The keys of the cards that it names. A partition stands for its card."""
    key, part = device_key(subject), placements.alias("part")
    holds = and_(
        part.c.machine_id == placements.c.machine_id,
        part.c.slot == placements.c.slot,
        part.c.since >= placements.c.since,
        or_(placements.c.until.is_(None), part.c.since < placements.c.until),
    )
    whole = select(placements.c.device_key).where(~placements.c.is_partition)
    for query in (
        whole.where(placements.c.device_key == key),
        whole.join(part, holds).where(part.c.device_key == key),
        select(fault_evidence.c.device_key).filter_by(device_key=key),
    ):
        if found := connection.scalar(query.limit(1)):
            return [found]
    # A card that was never well enough for the inventory is known only by its faults.
    captured = select(fault_evidence.c.device_key).filter_by(serial=subject.upper()).distinct()
    return devices_with_serial(connection, subject) or list(
        filter(None, connection.scalars(captured))
    )


def _key(device: str, node_uid: str) -> str:
    """A fault that names only a slot is never laid at the door of a card that was once there."""
    return f"{node_uid} {device}" if _SLOT.fullmatch(device) else device_key(device)


def _places(connection: Connection, chosen: ColumnElement[bool]) -> list[Place]:
    query = select(placements, *machines.c["node", "node_uid", "provider_id"]).join(machines)
    query = query.where(chosen, ~placements.c.is_partition).order_by(placements.c.id)
    return [msgspec.convert(row, Place, from_attributes=True) for row in connection.execute(query)]


def _newest(
    connection: Connection, query: Select[*tuple[Any, ...]], order: ColumnElement[Any]
) -> list[Row[Any]]:
    return list(connection.execute(query.order_by(order.desc()).limit(MOST_ROWS)))[::-1]


def _captures(connection: Connection, chosen: ColumnElement[bool]) -> list[Capture]:
    return [
        Capture(
            node=row.node,
            node_uid=row.node_uid,
            provider_id=row.provider_id,
            at=row.at,
            until=row.until,
            fault=msgspec.json.decode(row.capture, type=Fault),
        )
        for row in _newest(connection, select(fault_evidence).where(chosen), fault_evidence.c.id)
    ]


def _readings(connection: Connection, key: str) -> list[tuple[datetime, Counts]]:
    query = select(*gpu_readings.c["at", *Counts._fields]).filter_by(device_key=key)
    return [
        (row.at, Counts._make(row[1:])) for row in _newest(connection, query, gpu_readings.c.at)
    ]


def _incidents(connection: Connection, nodes: Collection[str]) -> list[Incident]:
    query = select(incidents).where(incidents.c.node.in_(nodes), incidents.c.code.in_(_CODES))
    rows = _newest(connection, query, incidents.c.id)

    def parts(
        table: Table, *conditions: ColumnElement[bool], most: int | None = None
    ) -> dict[int, list[Row[Any]]]:
        found = defaultdict(list)
        chosen = select(table).where(table.c.incident_id.in_([row.id for row in rows]), *conditions)
        for row in connection.execute(chosen.order_by(table.c.id).limit(most)):
            found[row.incident_id].append(row)
        return found

    # A remediator may be serving this, and one incident can have thousands of pods.
    reasons, pods = parts(tables.incident_reasons), parts(tables.incident_pods, most=_MOST_PODS)
    journal = parts(tables.actions, ~tables.actions.c.dry_run)
    return [
        _incident(row, reasons[row.id], pods[row.id], journal[row.id], absences(connection, row))
        for row in rows
    ]


def _incident(
    row: Row[Any],
    reasons: list[Row[Any]],
    pods: list[Row[Any]],
    journal: list[Row[Any]],
    apart: dict[str, Absence],
) -> Incident:
    node_uid = (row.machine or "").partition(" ")[0]
    lines = (
        Line(
            text=each.text,
            confirmed=each.confidence == Confidence.CONFIRMED,
            from_tenant=each.from_tenant,
            is_summary=each.place == SUMMARY,
        )
        for each in reasons
    )
    # One that ended under release 0.1.0 has no timeline, only what it said last.
    confirmed = row.confidence == Confidence.CONFIRMED
    last_said = (
        Line(text=text, confirmed=confirmed, from_tenant=False, is_summary=place == SUMMARY)
        for place, text in enumerate((row.summary, *row.evidence))
    )
    return Incident(
        id=row.id,
        finding_id=row.finding_id,
        code=row.code,
        node=row.node,
        node_uid=node_uid,
        dry_run=row.dry_run,
        opened_at=row.opened_at,
        closed_at=row.closed_at,
        cards=tuple(_key(each, node_uid) for each in joined(row.earlier_devices, row.devices)),
        lines=tuple(lines if reasons else last_said),
        pods=joined((each.pod for each in pods if each.pod), row.pods),
        journal=tuple(msgspec.convert(each, JournalRow, from_attributes=True) for each in journal),
        absences={_key(device, node_uid): absence for device, absence in apart.items()},
    )


def _without_dry_twins(found: list[Incident]) -> list[Incident]:
    """A dry run and a live one that share a database record each fault twice."""
    last: dict[tuple[str, str], Incident] = {}
    kept: dict[int, Incident] = {}
    for each in sorted(found, key=lambda each: each.opened_at):
        key = each.node, each.finding_id
        twin = last.get(key)
        if twin and (twin.closed_at is None or each.opened_at < twin.closed_at):
            journal = tuple(sorted((*twin.journal, *each.journal), key=lambda step: step.at))
            # A dry run that was stopped never closes its own.
            truer = twin if each.dry_run and twin.closed_at else each
            each = msgspec.structs.replace(truer, opened_at=twin.opened_at, journal=journal)
            del kept[twin.id]
        last[key] = kept[each.id] = each
    return list(kept.values())
