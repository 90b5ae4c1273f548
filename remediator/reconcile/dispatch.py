"""Hand journalled steps to the writers: one write a node, until the view shows it."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from remediator.cluster import patches
from remediator.cluster.writer import Result, Writer
from remediator.diagnose.checks import NodeDiagnosis
from remediator.model.handoff import Signal, read_signal
from remediator.model.step import Action, Attempt, Outcome, Step
from remediator.model.view import View
from remediator.remedy.marks import mark_for, signal_for

_WRITERS = 8
# How long to watch for the effect of a write that may not have had one.
_DOUBT_SECONDS = 10
_TRIP_RETRY_SECONDS = 5
_HEAD_START_SECONDS = 0.001
_GATHER_SECONDS = 0.1


class Written(NamedTuple):
    attempt: Attempt
    result: Future[Result]


@dataclass
class _UnderWay:
    step: Step
    node_version: str
    answered: bool = False
    give_up_at: float = float("inf")


class Dispatcher:
    def __init__(self, writer: Writer, tell: Callable[[Written], None]) -> None:
        self._writer = writer
        self._tell = tell
        self._pool = ThreadPoolExecutor(_WRITERS)
        self._under_way: dict[str, _UnderWay] = {}
        self._trip_again_at = 0.0

    @property
    def steps(self) -> list[Step]:
        return [entry.step for entry in self._under_way.values()]

    def is_busy_with(self, node: str) -> bool:
        return node in self._under_way

    def start(self, attempt: Attempt, diagnosis: NodeDiagnosis) -> None:
        step = attempt.step
        self._under_way[step.node] = _UnderWay(step, diagnosis.case.node.metadata.resource_version)
        future = self._pool.submit(self._writer.perform, step, _node_patch(step, diagnosis))
        future.add_done_callback(lambda done: self._tell(Written(attempt, done)))

    def give_way(self) -> None:
        """Lets a writer have the interpreter. If all are busy, news gathers for a larger round."""
        time.sleep(_GATHER_SECONDS if len(self._under_way) >= _WRITERS else _HEAD_START_SECONDS)

    def trip_breaker(self, cause: str) -> None:
        if time.monotonic() >= self._trip_again_at:
            self._trip_again_at = time.monotonic() + _TRIP_RETRY_SECONDS
            self._pool.submit(self._writer.trip_breaker, cause)

    def answered(self, node: str, outcome: Outcome) -> None:
        entry = self._under_way[node]
        entry.answered = True
        if outcome is not Outcome.DONE:
            in_doubt = outcome in (Outcome.FAILED, Outcome.OVERTAKEN)
            entry.give_up_at = time.monotonic() + (_DOUBT_SECONDS if in_doubt else 0)

    def settled(self, view: View) -> list[Step]:
        """The steps whose nodes can be planned again."""
        nodes = [
            node
            for node, entry in self._under_way.items()
            if entry.answered and (_shows(view, entry) or time.monotonic() >= entry.give_up_at)
        ]
        return [self._under_way.pop(node).step for node in nodes]

    def close(self) -> None:
        self._pool.shutdown()


def _node_patch(step: Step, diagnosis: NodeDiagnosis) -> patches.NodePatch | None:
    case, node = diagnosis.case, diagnosis.case.node
    match step.action:
        case Action.CORDON:
            return patches.set_cordon(node, mark_for(case, step))
        case Action.UNCORDON:
            return patches.lift_cordon(node)
        case Action.HAND_OFF:
            message = next(f.summary for f in diagnosis.findings if f.id == step.finding_id)
            return patches.give_signal(node, signal_for(case, step), message, case.now)
        case Action.TAKE_BACK:
            return patches.take_signal_back(node, read_signal(node) or Signal())
    return None


def _shows(view: View, entry: _UnderWay) -> bool:
    step = entry.step
    if step.pod is not None:
        pod = view.pods.get(step.pod)
        return pod is None or pod.metadata.uid != step.pod_uid or pod.terminating
    # The patch was guarded by this version, so the Node's next one is ours or beat ours.
    node = view.nodes.get(step.node)
    return node is None or node.metadata.resource_version != entry.node_version
