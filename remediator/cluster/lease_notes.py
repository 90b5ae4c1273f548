"""What the Lease's annotations tell a later leader, whose database may be lost."""

import logging
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

import msgspec

from remediator.remedy.journal import LATEST_ARRIVAL, Eviction, InFlight, LeaseNote

IN_FLIGHT = "gpuwarden.io/in-flight"
EVICTED = "gpuwarden.io/evicted"
_LISTS = {IN_FLIGHT: (InFlight, list[InFlight]), EVICTED: (Eviction, list[Eviction])}
# A pod on a broken GPU can hang, and by default its eviction hints at a drain for half a day.
_EVICTION_KEPT_FOR = timedelta(hours=12) + LATEST_ARRIVAL
_MOST_EVICTIONS = 100  # every renewal sends all of them

log = logging.getLogger(__name__)


def read(annotations: dict[str, str]) -> Iterator[LeaseNote]:
    for key, (_, list_type) in _LISTS.items():
        try:
            yield from msgspec.json.decode(annotations.get(key, "[]"), type=list_type)
        except (msgspec.DecodeError, RecursionError) as error:
            log.warning("dropped the Lease's %s, which cannot be read: %s", key, error)


def write(annotations: dict[str, str], notes: Collection[LeaseNote]) -> None:
    for key, (kind, _) in _LISTS.items():
        annotations.pop(key, None)
        if listed := [each for each in notes if isinstance(each, kind)]:
            annotations[key] = msgspec.json.encode(listed).decode()


def outdated(notes: Collection[LeaseNote], now: datetime) -> set[LeaseNote]:
    evictions = sorted((each for each in notes if isinstance(each, Eviction)), key=lambda e: e.at)
    return {
        *evictions[:-_MOST_EVICTIONS],
        *(each for each in evictions if now - each.at >= _EVICTION_KEPT_FOR),
        *(each for each in notes if isinstance(each, InFlight) and now - each.at >= LATEST_ARRIVAL),
    }
