"""What `inventory`, `history` and `incidents` show. The field names are those of their JSON."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Select, select

from remediator.model.inventory import device_key
from remediator.store.tables import (
    CURRENT,
    actions,
    change_devices,
    changes,
    incidents,
    machines,
    placements,
)

DEFAULT_LIMIT = 100


class InventoryRecord(Struct, frozen=True, kw_only=True):
    node: str
    slot: str
    uuid: str | None
    state: str
    is_partition: bool
    vendor: str
    model: str | None
    pci_id: str | None
    serial: str | None
    driver_version: str | None
    since: datetime
    until: datetime | None
    node_uid: str
    system_uuid: str


class ChangeRecord(Struct, frozen=True, kw_only=True):
    at: datetime
    node: str
    slot: str
    kind: str
    gpu: str | None
    old: tuple[str, ...]
    new: tuple[str, ...]
    moved_from: str | None
    baseline: bool
    node_uid: str


class ActionRecord(Struct, frozen=True, kw_only=True):
    id: int
    at: datetime
    action: str
    node: str
    pod: str | None
    pod_uid: str | None
    workload: str | None
    blocked_by: str | None
    evidence: tuple[str, ...]
    outcome: str | None
    detail: str | None
    finished_at: datetime | None


class IncidentRecord(Struct, frozen=True, kw_only=True):
    id: int
    finding_id: str
    code: str
    severity: str
    confidence: str
    node: str | None
    dry_run: bool
    opened_at: datetime
    closed_at: datetime | None
    pods: tuple[str, ...]
    devices: tuple[str, ...]
    summary: str
    evidence: tuple[str, ...]
    fix: str
    caused_by: str | None
    blocked_by: str | None
    blocked_reason: str | None
    actions: tuple[ActionRecord, ...]


def read_inventory(
    connection: Connection, node: str | None, uuid: str | None, past: bool
) -> list[InventoryRecord]:
    query = select(placements, machines.c.node, machines.c.node_uid, machines.c.system_uuid)
    query = query.join_from(placements, machines)
    if not past:
        query = query.where(machines.c.closed_at.is_(None), placements.c.state.in_(CURRENT))
    if node is not None:
        query = query.where(machines.c.node == node)
    if uuid is not None:
        query = query.where(placements.c.device_key == device_key(uuid))
    records = [
        InventoryRecord(**{name: row[name] for name in InventoryRecord.__struct_fields__})
        for row in connection.execute(query).mappings()
    ]
    # Sorted here, as the two engines collate text differently.
    return sorted(records, key=lambda r: (r.node, r.slot, r.is_partition, r.since, r.uuid or ""))


def read_changes(
    connection: Connection, node: str | None, uuid: str | None, limit: int
) -> list[ChangeRecord]:
    """The newest `limit`, oldest first."""
    rows = connection.execute(changes_query(node, uuid, limit)).mappings().all()
    return [
        ChangeRecord(**{name: row[name] for name in ChangeRecord.__struct_fields__})
        for row in reversed(rows)
    ]


def changes_query(node: str | None, uuid: str | None, limit: int) -> Select[*tuple[Any, ...]]:
    """Its order is that of an index, so that a page costs the same however long the history."""
    query = select(changes, machines.c.node_uid).join_from(changes, machines).limit(limit)
    if node is not None:
        query = query.where(changes.c.node == node)
    if uuid is None:
        return query.order_by(changes.c.at.desc(), changes.c.id.desc())
    return (
        query.join(change_devices, change_devices.c.change_id == changes.c.id)
        .where(change_devices.c.device_key == device_key(uuid))
        .order_by(change_devices.c.at.desc(), change_devices.c.change_id.desc())
    )


def read_incidents(
    connection: Connection, node: str | None, only_open: bool, limit: int
) -> list[IncidentRecord]:
    """The newest `limit`, oldest first."""
    page = select(incidents).order_by(incidents.c.id.desc()).limit(limit)
    if node is not None:
        page = page.filter_by(node=node)
    if only_open:
        page = page.filter_by(closed_at=None)
    rows = connection.execute(page).mappings().all()
    taken: dict[int, list[ActionRecord]] = {row["id"]: [] for row in rows}
    on_page = actions.c.incident_id.in_(page.with_only_columns(incidents.c.id))
    journal = select(actions).where(on_page).order_by(actions.c.incident_id, actions.c.id)
    for row in connection.execute(journal).mappings():
        fields = {name: row[name] for name in ActionRecord.__struct_fields__}
        taken[row["incident_id"]].append(ActionRecord(**fields))
    names = [name for name in IncidentRecord.__struct_fields__ if name != "actions"]
    return [
        IncidentRecord(**{name: row[name] for name in names}, actions=tuple(taken[row["id"]]))
        for row in reversed(rows)
    ]
