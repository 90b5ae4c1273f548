"""A tripped breaker or a forgotten pause stops repairs, so a person must hear of it."""

import shlex
from collections.abc import Iterator
from datetime import datetime

from remediator.context.fleet import Fleet
from remediator.context.node import NodeContext
from remediator.diagnose.detector import ClusterDetector, FindingsOn
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding, finding_id
from remediator.model.orders import (
    PAUSED,
    breaker_tripped,
    everything_paused,
    node_paused,
    paused_at,
)
from remediator.model.text import duration, excerpt
from remediator.model.view import CONTROL_CONFIG_MAP


def tripped_breaker(fleet: Fleet, _: FindingsOn) -> Iterator[Finding]:
    if cause := breaker_tripped(fleet.view):
        yield Finding(
            id=finding_id(Code.BREAKER_TRIPPED),
            code=Code.BREAKER_TRIPPED,
            severity=Severity.CRITICAL,
            confidence=Confidence.CONFIRMED,
            node=None,
            summary="So many nodes failed at once that all repairs have stopped.",
            evidence=(excerpt(cause),),
            fix="Look for a common cause, such as a driver or exporter rollout. Then resume"
            " repairs: remediator resume",
        )


def long_global_pause(fleet: Fleet, _: FindingsOn) -> Iterator[Finding]:
    note = everything_paused(fleet.view)
    if note is None:
        return
    # One written by hand has no time of its own, and may be as old as the ConfigMap.
    maps = (each.metadata for each in fleet.view.config_maps.values())
    created = next(each.creation_timestamp for each in maps if each.name == CONTROL_CONFIG_MAP)
    if _is_long(fleet, paused_at(note) or created, fleet.now):
        yield _long_pause(fleet, finding_id(Code.MAINTENANCE_STUCK, PAUSED), None, note)


def long_node_pause(node: NodeContext) -> Iterator[Finding]:
    """Only `remediator pause` dates the annotation. Without a date it is an opt-out for good."""
    if not node_paused(node.object):
        return
    note = node.metadata.annotations[PAUSED]
    if _is_long(node.fleet, paused_at(note), node.now):
        identity = node.id_for(Code.MAINTENANCE_STUCK, PAUSED)
        yield _long_pause(node.fleet, identity, node.name, note)


def _is_long(fleet: Fleet, began: datetime | None, now: datetime) -> bool:
    limit = fleet.policy.timing.long_pause_seconds
    return began is not None and (now - began).total_seconds() >= limit


def _long_pause(fleet: Fleet, identity: str, node: str | None, note: str) -> Finding:
    what = "Repairs of the node" if node else "All repairs"
    limit = duration(fleet.policy.timing.long_pause_seconds)
    return Finding(
        id=identity,
        code=Code.MAINTENANCE_STUCK,
        severity=Severity.WARNING,
        confidence=Confidence.CONFIRMED if paused_at(note) else Confidence.SUSPECTED,
        node=node,
        summary=f"{what} have been paused for more than {limit}.",
        evidence=(f"the note on the pause says: {excerpt(note)}",),
        fix="If the pause is still needed, pause again to reset this timer. To end it, run:"
        f" remediator resume {shlex.quote(node) if node else ''}".rstrip(),
    )


DETECTORS = [
    ClusterDetector("the breaker", tripped_breaker),
    ClusterDetector("the global pause", long_global_pause),
]
