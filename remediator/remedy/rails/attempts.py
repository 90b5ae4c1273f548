"""The rails that count what was tried already."""

from collections.abc import Callable
from itertools import takewhile

from remediator.context.node import NodeContext
from remediator.model.objects import Pod
from remediator.model.rail import Block, RailName
from remediator.model.step import Attempt, Outcome
from remediator.model.text import count, excerpt
from remediator.remedy.journal import Journal, taking_effect
from remediator.remedy.rail import Proposal, RailContext

_LONGEST_RETRY_SECONDS = 600
_TOLERATED_FAILURES = 2
_FAILURES = (Outcome.FAILED, Outcome.DENIED, Outcome.REFUSED)


def node_attempts(
    node: NodeContext, step: Proposal, state: RailContext, *, spare_one: bool = False
) -> Block | None:
    action, limit = step.action, node.policy.limits.node_attempts
    tried = len(taking_effect(state.journal.on_node(node, action)))
    if tried < (limit - 1 if spare_one and limit > 1 else limit):
        return None
    reason = (
        f"{action} was tried {count(tried, 'time')} on this node recently (limits.nodeAttempts)"
    )
    return Block(RailName.NODE_ATTEMPTS, reason)


def within_budget(
    node: NodeContext, step: Proposal, state: RailContext, overrun: Callable[[], Block | None]
) -> Block | None:
    """A write that may yet arrive keeps its place in the budget, and its node may use it."""
    late = state.journal.may_yet_arrive(step.action, node.view, node.now)
    if any(each.node_uid == node.metadata.uid for each in late):
        return None
    for each in late:
        if each.node in node.view.nodes:
            state.budget.reserve(each)
    return overrun()


def retry_wait(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    """Back off, twice as long each time, while the same write keeps failing."""
    failures = _failures(state.journal.on_target(node, step.action, step.pod))
    if not failures:
        return None
    first_wait = node.policy.timing.retry_seconds
    wait = min(first_wait * 2 ** min(len(failures) - 1, 20), _LONGEST_RETRY_SECONDS)
    if node.seconds_since(failures[0].at) >= max(wait, first_wait):
        return None
    last = Block(
        RailName.RETRY_WAIT, f"the last attempt failed: {excerpt(failures[0].detail or '')}"
    )
    return _lasting(failures) or last


def lasting_failure(
    node: NodeContext, journal: Journal, action: str, pod: Pod | None
) -> Block | None:
    """Why a write is not expected to work, although it is tried again."""
    return _lasting(_failures(journal.on_target(node, action, pod)))


def _failures(attempts: list[Attempt]) -> list[Attempt]:
    """Those since the last that went through, newest first."""
    return list(takewhile(lambda attempt: attempt.outcome in _FAILURES, reversed(attempts)))


def _lasting(failures: list[Attempt]) -> Block | None:
    if not failures:
        return None
    detail = excerpt(failures[0].detail or "")
    if failures[0].outcome is Outcome.REFUSED:
        return Block(RailName.DISRUPTION_BUDGET, f"{detail} The eviction will be retried later")
    if len(failures) > _TOLERATED_FAILURES:
        return Block(
            RailName.WRITE_FAILING, f"this step keeps failing, and will be retried later: {detail}"
        )
    return None
