"""Someone else drains a node that we have cordoned. Their own cordon changed nothing."""

from datetime import datetime

from remediator.context.node import NodeCase
from remediator.model.cordon import Mark
from remediator.model.drains import evicted_at, is_left_by_a_drain
from remediator.model.objects import Pod
from remediator.model.rail import Block, Rail
from remediator.model.step import Action
from remediator.remedy.disruption import disruption_block
from remediator.remedy.journal import Journal, taking_effect

# kubectl sends a drain's evictions a few each second.
_DRAIN_SECONDS = 60


def is_drained(case: NodeCase, mark: Mark, journal: Journal) -> bool:
    """A drain takes every pod that it can. A tenant or a descheduler evicts only some."""
    if not _others_evictions(case, mark, journal):
        return False
    running = (pod for pod in case.pods if not (pod.finished or pod.terminating))
    staying = (pod for pod in running if not (evicted_at(pod) or is_left_by_a_drain(pod)))
    return all(disruption_block(case.view, pod) for pod in staying if _predates(pod, mark))


def drain_block(case: NodeCase, mark: Mark, journal: Journal) -> Block | None:
    """Keeps the release back while a drain is not in our mark yet."""
    if is_drained(case, mark, journal):
        return Block(Rail.NEEDS_RELEASE, "someone has drained the node")
    latest = max(_others_evictions(case, mark, journal), default=None)
    if latest and case.seconds_since(latest) < _DRAIN_SECONDS:
        return Block(Rail.VERIFYING, "someone else has evicted a pod, and may be draining the node")
    return None


def _others_evictions(case: NodeCase, mark: Mark, journal: Journal) -> list[datetime]:
    # Of an older one, the journal may no longer say whether it was ours.
    window = case.policy.timing.attempt_window_seconds / 2
    return [
        at
        for pod in case.view.evicted_from(case.node.name)
        if (at := evicted_at(pod)) and mark.since and at >= mark.since.replace(microsecond=0)
        if case.seconds_since(at) < window and _predates(pod, mark) and not is_left_by_a_drain(pod)
        if not taking_effect(journal.on_target(case, Action.EVICT_POD, pod))
    ]


def _predates(pod: Pod, mark: Mark) -> bool:
    """Any tenant can put a pod on a cordoned node, and evict it or keep it there."""
    created = pod.metadata.creation_timestamp
    return created is None or mark.since is None or created <= mark.since
