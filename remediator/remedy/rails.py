"""The rails that hold back every step on a node."""

import shlex
from datetime import datetime

from exporter.report.device_ids import is_mig
from remediator.context.node import NodeCase
from remediator.model.history import ChangeKind
from remediator.model.maintenance import MIG_CONFIG_STATE, maintenance
from remediator.model.orders import PAUSED, everything_paused, node_paused
from remediator.model.rail import Block, Rail
from remediator.model.report_guard import why_unguarded
from remediator.model.text import duration, excerpt
from remediator.model.view import CONTROL_CONFIG_MAP, Kind


def halt(case: NodeCase) -> Block | None:
    """Whether we may write at all."""
    view = case.view
    if view.live and view.unread:
        kind, reason = next(iter(view.unread.items()))
        return Block(Rail.VIEW_INCOMPLETE, f"cannot see {kind}s: {reason}")
    if any(kind is Kind.CONFIG_MAP for kind, _ in view.malformed):
        return Block(Rail.VIEW_INCOMPLETE, f"the ConfigMap {CONTROL_CONFIG_MAP} cannot be read")
    if note := everything_paused(view):
        return Block(Rail.PAUSED, f"all repairs are paused ({excerpt(note)}): remediator resume")
    if node_paused(case.node):
        note, name = excerpt(case.node.metadata.annotations[PAUSED]), shlex.quote(case.node.name)
        return Block(Rail.PAUSED, f"the node is paused ({note}): remediator resume {name}")
    return None


def unproven_report(case: NodeCase) -> Block | None:
    """One node that is broken into could otherwise have us take all the others out."""
    if case.report is None or case.policy.trust_unproven_reports:
        return None
    why = why_unguarded(case.view)
    reason = f"any node's exporter could have written this report, as {why}"
    return Block(Rail.UNPROVEN_REPORT, reason) if why else None


def stand_back(case: NodeCase) -> Block | None:
    """Whether the node is in a state that looks like failure and is none."""
    node = case.node
    if work := maintenance(node):
        return Block(Rail.MAINTENANCE, work)
    if node.not_ready:
        return Block(Rail.NODE_NOT_READY, "the node is not Ready")
    created, wait = node.metadata.creation_timestamp, case.policy.timing.new_node_seconds
    if created and wait and case.seconds_since(created) < wait:
        return Block(Rail.NEW_NODE, f"the node is less than {duration(wait)} old")
    if _mig_is_settling(case):
        return Block(Rail.MIG_SETTLING, "the MIG layout has only just changed")
    return None


def _mig_is_settling(case: NodeCase) -> bool:
    """By hand, instances are destroyed and created one command at a time."""
    if case.history is None or case.node.metadata.labels.get(MIG_CONFIG_STATE) == "success":
        return False
    held = [each.device for each in case.devices.holdings]
    dead = case.devices.dead_offers + [device for device in held if device.presence.gone]
    return any(is_mig(device.id) for device in dead) and any(
        change.kind is ChangeKind.MIG_RECREATED and _is_recent(case, change.at)
        for change in case.history.latest_changes
    )


def _is_recent(case: NodeCase, moment: datetime) -> bool:
    """One that is far ahead was stored by a node's wrong clock, and tells no age."""
    return abs(case.seconds_since(moment)) < case.policy.timing.mig_settle_seconds
