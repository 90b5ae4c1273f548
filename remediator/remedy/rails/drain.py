"""Someone else drains a node that we have cordoned. Their own cordon changed nothing."""

from datetime import datetime

from remediator.context.node import NodeContext
from remediator.model.cordon import CordonRecord
from remediator.model.drains import evicted_at, is_left_by_a_drain
from remediator.model.objects import Pod
from remediator.model.rail import Block, RailName
from remediator.remedy.journal import Journal
from remediator.remedy.rail import Proposal, RailContext
from remediator.remedy.rails.disruption import disruption_block

# kubectl sends a drain's evictions a few each second.
_DRAIN_SECONDS = 60


def is_drained(node: NodeContext, record: CordonRecord, journal: Journal) -> bool:
    """A drain takes every pod that it can. A tenant or a descheduler evicts only some."""
    if journal.saw_drain(node, record):
        return True
    if not _others_evictions(node, record, journal):
        return False
    running = (pod for pod in node.pods if not (pod.finished or pod.terminating))
    staying = (pod for pod in running if not (evicted_at(pod) or is_left_by_a_drain(pod)))
    return all(disruption_block(node.view, pod) for pod in staying if _predates(pod, record))


def drained(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    """Keeps the release back while a drain is not in our record yet."""
    record, journal = step.outlook.our_cordon, state.journal
    if record is None:
        return None
    if is_drained(node, record, journal):
        return Block(RailName.NEEDS_RELEASE, "someone has drained the node")
    latest = max(_others_evictions(node, record, journal), default=None)
    if latest and node.seconds_since(latest) < _DRAIN_SECONDS:
        return Block(
            RailName.VERIFYING, "someone else has evicted a pod, and may be draining the node"
        )
    return None


def _others_evictions(node: NodeContext, record: CordonRecord, journal: Journal) -> list[datetime]:
    # Of an older one, the journal may no longer say whether it was ours.
    window = node.policy.timing.attempt_window_seconds / 2
    return [
        at
        for pod in node.view.evicted_from(node.name)
        if (at := evicted_at(pod)) and record.since and at >= record.since.replace(microsecond=0)
        if node.seconds_since(at) < window
        and _predates(pod, record)
        and not is_left_by_a_drain(pod)
        if not journal.has_evicted(node, pod, at)
    ]


def _predates(pod: Pod, record: CordonRecord) -> bool:
    """Any tenant can put a pod on a cordoned node, and evict it or keep it there."""
    created = pod.metadata.creation_timestamp
    return created is None or record.since is None or created <= record.since
