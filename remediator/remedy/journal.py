"""Recent attempts. They are read to count, wait and verify, and never to replay."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from exporter.report.schema import Timestamp
from remediator.context.node import NodeContext
from remediator.model.cordon import CordonRecord
from remediator.model.objects import Pod
from remediator.model.step import ActionName, Attempt, Outcome, Step
from remediator.model.view import View

# The API server stamps whole seconds, and our idea of its clock is no finer.
_CLOCK_SLACK = timedelta(seconds=2)
# A late patch needs the Node unchanged, and by default a kubelet writes it every five minutes.
LATEST_ARRIVAL = timedelta(minutes=6)
BUDGETED = (ActionName.CORDON, ActionName.HAND_OFF, ActionName.RESET_GPU, ActionName.REBOOT)

_ById = dict[int, Attempt]


class InFlight(Struct, frozen=True, kw_only=True, rename="camel"):
    """A patch that takes budget and has no answer. The Lease has it, as a database can be lost."""

    step: Step
    node_version: str  # that guards it
    at: Timestamp

    def may_arrive(self, view: View, now: datetime) -> bool:
        node = view.nodes.get(self.step.node)
        unchanged = node is not None and node.metadata.resource_version == self.node_version
        return unchanged and now - self.at < LATEST_ARRIVAL


class Eviction(Struct, frozen=True, array_like=True):
    """The Lease has ours, or after a lost database they would pass for a person's drain."""

    pod_uid: str
    at: Timestamp


LeaseNote = InFlight | Eviction


class Journal:
    def __init__(
        self, attempts: Iterable[Attempt] = (), inherited: Collection[LeaseNote] = ()
    ) -> None:
        self._inherited = [each for each in inherited if isinstance(each, InFlight)]
        self._evicted_before = [each for each in inherited if isinstance(each, Eviction)]
        self._all: _ById = {}
        self._by_node: defaultdict[tuple[str, str], _ById] = defaultdict(dict)
        self._by_target: defaultdict[tuple[str, str], _ById] = defaultdict(dict)
        self._by_workload: defaultdict[str, _ById] = defaultdict(dict)
        self._unanswered: _ById = {}
        self._drained_under: dict[str, datetime | None] = {}  # by node, the time of our cordon
        for attempt in attempts:
            self.put(attempt)

    def put(self, attempt: Attempt) -> None:
        step = attempt.step
        indexes = [
            self._all,
            self._by_node[step.node_uid, step.action],
            self._by_target[step.pod_uid or step.node_uid, step.action],
            *([self._by_workload[step.workload]] if step.workload else []),
        ]
        for index in indexes:
            index[attempt.id] = attempt
            if attempt.outcome is Outcome.OVERTAKEN:  # nothing was written, so nothing was tried
                del index[attempt.id]
        if step.action in BUDGETED and attempt.outcome in (None, Outcome.FAILED):
            self._unanswered[attempt.id] = attempt
        else:
            self._unanswered.pop(attempt.id, None)

    def forget_before(self, moment: datetime) -> None:
        kept = [attempt for attempt in self._all.values() if attempt.at >= moment]
        if len(kept) == len(self._all):
            return
        for index in (self._all, self._by_node, self._by_target, self._by_workload):
            index.clear()
        self._unanswered.clear()
        for attempt in kept:
            self.put(attempt)

    def on_node(self, node: NodeContext, action: str) -> list[Attempt]:
        return list(self._by_node.get((node.metadata.uid, action), {}).values())

    def has_failed(self, node: NodeContext, action: str) -> bool:
        """The last time that it was tried."""
        return any(a.outcome not in (None, Outcome.DONE) for a in self.on_node(node, action)[-1:])

    def on_target(self, node: NodeContext, action: str, pod: Pod | None) -> list[Attempt]:
        """The tries of one write: to this pod, or with none to the Node."""
        return list(self._by_target.get(((pod or node.object).metadata.uid, action), {}).values())

    def has_evicted(self, node: NodeContext, pod: Pod, at: datetime) -> bool:
        """A note is made before its eviction is sent, so it says nothing of a much later one."""
        noted = (each.at for each in self._evicted_before if each.pod_uid == pod.metadata.uid)
        tries = taking_effect(self.on_target(node, ActionName.EVICT_POD, pod))
        return bool(tries) or any(abs(at - each) < LATEST_ARRIVAL for each in noted)

    def evictions_from(self, workload: str) -> list[Attempt]:
        return taking_effect(self._by_workload.get(workload, {}).values())

    def remember_drain(self, node: NodeContext, record: CordonRecord) -> None:
        """The signs of a drain pass, and a pause or an outage can keep it off the Node for days."""
        cordoned = node.view.unschedulable
        self._drained_under = {n: each for n, each in self._drained_under.items() if n in cordoned}
        self._drained_under[node.name] = record.since

    def saw_drain(self, node: NodeContext, record: CordonRecord) -> bool:
        return (node.name, record.since) in self._drained_under.items()

    def may_yet_arrive(self, action: str, view: View, now: datetime) -> list[Step]:
        """Writes that got no answer, our own or an earlier leader's."""
        steps = [each.step for each in self._unanswered.values() if now - each.at < LATEST_ARRIVAL]
        steps += [each.step for each in self._inherited if each.may_arrive(view, now)]
        return [step for step in steps if step.action == action]

    def generations_evicted(self, workload: str, pod: Pod) -> int:
        """How many of the pod's predecessors we evicted: eight replicas moved once count as one."""
        depths: list[tuple[Attempt, int]] = []

        def predecessors(created: datetime | None) -> int:
            return max((depth for old, depth in depths if _may_replace(old, created)), default=0)

        for attempt in self.evictions_from(workload):
            depths.append((attempt, 1 + predecessors(attempt.step.pod_created)))
        return predecessors(pod.metadata.creation_timestamp)


def _may_replace(eviction: Attempt, created: datetime | None) -> bool:
    evicted_created = eviction.step.pod_created
    if created is None or evicted_created is None:
        return True
    return evicted_created < created and eviction.at <= created + _CLOCK_SLACK


def taking_effect(attempts: Iterable[Attempt]) -> list[Attempt]:
    """Those that did or may have: an intent with no outcome counts, and so does a lost reply."""
    return [a for a in attempts if a.outcome in (None, Outcome.DONE, Outcome.FAILED)]
