"""The rails that count what was tried already."""

from collections.abc import Callable
from itertools import takewhile

from remediator.context.node import NodeContext
from remediator.model.catalog import Code
from remediator.model.objects import Pod
from remediator.model.rail import Block, RailName
from remediator.model.step import Action, Attempt, Outcome, Step
from remediator.model.text import count, excerpt
from remediator.remedy.journal import Journal, taking_effect

_LONGEST_RETRY_SECONDS = 600
_TOLERATED_FAILURES = 2
_SETBACKS = (Outcome.FAILED, Outcome.DENIED, Outcome.REFUSED)


def node_attempts_block(
    node: NodeContext, journal: Journal, action: Action, *, spare_one: bool = False
) -> Block | None:
    tried, limit = (
        len(taking_effect(journal.on_node(node, action))),
        node.policy.limits.node_attempts,
    )
    if tried < (limit - 1 if spare_one and limit > 1 else limit):
        return None
    reason = f"{action} was tried {count(tried, 'time')} on this node lately (limits.nodeAttempts)"
    return Block(RailName.NODE_ATTEMPTS, reason)


def budget_block(
    node: NodeContext,
    journal: Journal,
    action: Action,
    reserve: Callable[[Step], None],
    overrun: Callable[[], Block | None],
) -> Block | None:
    """A write that may yet arrive keeps its place in the budget, and its node may use it."""
    late = journal.may_yet_arrive(action, node.view, node.now)
    if any(step.node_uid == node.metadata.uid for step in late):
        return None
    for step in late:
        if step.node in node.view.nodes:
            reserve(step)
    return overrun()


def clearing_allowance(node: NodeContext, journal: Journal) -> int:
    """How many more rejected pods may be cleared from the node in this minute."""
    newest_first = reversed(journal.on_node(node, Action.EVICT_POD))
    recent = takewhile(lambda attempt: node.seconds_since(attempt.at) < 60, newest_first)
    cleared = sum(attempt.step.finding == Code.POD_REJECTED_AT_ADMISSION for attempt in recent)
    return node.policy.limits.rejected_pods_per_minute - cleared


def retry_block(
    node: NodeContext, journal: Journal, action: Action, pod: Pod | None = None
) -> Block | None:
    """Back off, twice as long each time, while the same write keeps failing."""
    failures = _failures(journal.on_target(node, action, pod))
    if not failures:
        return None
    first_wait = node.policy.timing.retry_seconds
    wait = min(first_wait * 2 ** min(len(failures) - 1, 20), _LONGEST_RETRY_SECONDS)
    if node.seconds_since(failures[0].at) >= max(wait, first_wait):
        return None
    last = Block(RailName.RETRY_WAIT, f"the last try failed: {excerpt(failures[0].detail or '')}")
    return _lasting(failures) or last


def lasting_setback(
    node: NodeContext, journal: Journal, action: Action, pod: Pod | None
) -> Block | None:
    """Why a write is not expected to work, although it is tried again."""
    return _lasting(_failures(journal.on_target(node, action, pod)))


def _failures(attempts: list[Attempt]) -> list[Attempt]:
    """Those since the last that went through, newest first."""
    return list(takewhile(lambda attempt: attempt.outcome in _SETBACKS, reversed(attempts)))


def _lasting(failures: list[Attempt]) -> Block | None:
    if not failures:
        return None
    detail = excerpt(failures[0].detail or "")
    if failures[0].outcome is Outcome.REFUSED:
        return Block(RailName.DISRUPTION_BUDGET, f"{detail} It is tried again later")
    if len(failures) > _TOLERATED_FAILURES:
        return Block(
            RailName.WRITE_FAILING, f"it keeps failing, and is tried again later: {detail}"
        )
    return None
