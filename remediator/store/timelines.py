"""Appends to incidents' timelines, inside the caller's transaction. Doing so twice adds nothing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace
from sqlalchemy import Connection, Row, bindparam, func, insert, or_, select, update

from remediator.model.timeline import InvolvedPod, Owner, Reason, merged, to_append
from remediator.store.columns import storable
from remediator.store.tables import incident_pods, incident_reasons, incidents

# Of those that held a card, and again of those that are only named: a tenant can make any number.
MOST_PODS = 10_000
_MOST_KEYS_NAMED = 1000  # past this, all of an incident's pods are read

End = Callable[[InvolvedPod], datetime | None]
_Key = tuple[int, str]  # an incident, and a pod's key


class Addition(NamedTuple):
    incident: int
    at: datetime
    reasons: Sequence[Reason]
    pods: Sequence[InvolvedPod]


def append(
    connection: Connection, additions: Sequence[Addition], end: End
) -> dict[int, list[InvolvedPod]]:
    """Gives each incident's pods that still run. `end` says which of those on record do not."""
    wanted = select(incidents.c.id).where(incidents.c.id.in_({a.incident for a in additions}))
    ids = set(connection.scalars(wanted))
    additions = [addition for addition in additions if addition.incident in ids]
    cut = _append_reasons(connection, ids, additions)
    running, crowded = _append_pods(connection, ids, additions, end)
    if cut := cut | crowded:
        connection.execute(update(incidents).where(incidents.c.id.in_(cut)), {"timeline_cut": True})
    return running


def end_pods(connection: Connection, ids: Collection[int], now: datetime) -> None:
    """The machine of these incidents is gone, and its pods with it."""
    running = update(incident_pods).filter_by(until=None)
    connection.execute(running.where(incident_pods.c.incident_id.in_(ids)), {"until": now})


def _append_reasons(
    connection: Connection, ids: Collection[int], additions: Iterable[Addition]
) -> set[int]:
    kept: defaultdict[int, list[Reason]] = defaultdict(list)
    query = select(incident_reasons).where(incident_reasons.c.incident_id.in_(ids))
    for row in connection.execute(query.order_by(incident_reasons.c.id)).mappings():
        kept[row["incident_id"]].append(Reason(**{n: row[n] for n in Reason.__struct_fields__}))
    rows, cut = [], set()
    for incident, at, reasons, _ in additions:
        found = [replace(reason, text=storable(reason.text)) for reason in reasons]
        added, is_cut = to_append(kept[incident], found)
        kept[incident] += added
        rows += [asdict(reason) | {"incident_id": incident, "at": at} for reason in added]
        cut |= {incident} if is_cut else set()
    if rows:
        connection.execute(insert(incident_reasons), rows)
    return cut


def _append_pods(
    connection: Connection, ids: Collection[int], additions: Sequence[Addition], end: End
) -> tuple[dict[int, list[InvolvedPod]], set[int]]:
    found = [(each.incident, _as_stored(pod)) for each in additions for pod in each.pods]
    rows = _read_pods(connection, ids, {pod.key for _, pod in found})
    kept = {key: _pod(row) for key, row in rows.items()}
    pods, counts, crowded = dict(kept), _count_pods(connection, ids), set()
    for incident, pod in found:
        key, kind = (incident, pod.key), (incident, bool(pod.devices))
        if key in pods:
            pods[key] = merged(pods[key], pod)
        elif counts[kind] < MOST_PODS:
            pods[key] = pod
            counts[kind] += 1
        else:
            crowded.add(incident)
    running = defaultdict(list)
    for key, pod in pods.items():
        pods[key] = replace(pod, until=pod.until or end(pod))
        if pods[key].until is None:
            running[key[0]].append(pod)
    if new := [_row(key, pod) for key, pod in pods.items() if key not in kept]:
        connection.execute(insert(incident_pods), new)
    if edits := [_row(k, pods[k]) | {"row": rows[k].id} for k in kept if pods[k] != kept[k]]:
        connection.execute(update(incident_pods).filter_by(id=bindparam("row")), edits)
    return running, crowded


def _read_pods(
    connection: Connection, ids: Collection[int], keys: set[str]
) -> dict[_Key, Row[Any]]:
    """At least those with these keys, and those that run."""
    query = select(incident_pods).where(incident_pods.c.incident_id.in_(ids))
    if len(keys) <= _MOST_KEYS_NAMED:
        query = query.where(or_(incident_pods.c.until.is_(None), incident_pods.c.pod_key.in_(keys)))
    return {(row.incident_id, row.pod_key): row for row in connection.execute(query)}


def _count_pods(connection: Connection, ids: Collection[int]) -> Counter[tuple[int, bool]]:
    kind = incident_pods.c.incident_id, incident_pods.c.held
    query = select(*kind, func.count()).where(kind[0].in_(ids)).group_by(*kind)
    return Counter({(incident, held): n for incident, held, n in connection.execute(query)})


def _as_stored(pod: InvolvedPod) -> InvolvedPod:
    """A report's names and UIDs are free text, and an index takes no long key."""
    return replace(
        pod,
        pod=pod.pod and storable(pod.pod)[:400],
        uid=pod.uid and storable(pod.uid)[:400],
        owner=pod.owner and pod.owner._replace(name=storable(pod.owner.name)[:1000]),
        devices=tuple(map(storable, pod.devices)),
    )


def _pod(row: Row[Any]) -> InvolvedPod:
    owner = Owner(row.owner, row.owner_depth) if row.owner else None
    return InvolvedPod(
        pod=row.pod, uid=row.uid, owner=owner, devices=row.devices, since=row.since, until=row.until
    )


def _row(key: _Key, pod: InvolvedPod) -> dict[str, Any]:
    owner, depth = pod.owner or (None, 0)
    derived = {"incident_id": key[0], "pod_key": key[1], "held": bool(pod.devices)}
    return asdict(pod) | derived | {"owner": owner, "owner_depth": depth}
