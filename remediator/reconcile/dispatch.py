"""Hand journalled steps to the writers: one write a node, until the view shows it."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import NamedTuple

from remediator.cluster.writer import Holds, Result, Writer, not_sent
from remediator.confinement import Confinement
from remediator.context.diagnosis import NodeDiagnosis
from remediator.model.clock import Clock
from remediator.model.step import Attempt, Outcome, Step
from remediator.model.view import View
from remediator.remedy.action import Create, Delete, Write
from remediator.remedy.engine import write_for

_WRITERS = 8
# How long to watch for the effect of a write that may not have had one.
_DOUBT_SECONDS = 10
_SHORTEST_WAIT_SECONDS = 1
_TRIP_RETRY_SECONDS = 5
_PAUSE_SECONDS, _MOST_PAUSES = 0.002, 12
_GATHER_SECONDS = 0.1


class Written(NamedTuple):
    attempt: Attempt
    result: Result


@dataclass
class _UnderWay:
    step: Step
    node_version: str
    write: Write | None = None
    future: Future[Result] | None = None
    answered: bool = False
    give_up_at: float = float("inf")


class Dispatcher:
    def __init__(
        self,
        writer: Writer,
        clock: Clock,
        holds: Holds,
        tell: Callable[[Written], None],
        confinement: Confinement,
        new_pool: Callable[[int], Executor],
    ) -> None:
        self._writer = writer
        self._clock = clock
        self._holds = holds
        self._tell = tell
        self._confinement = confinement
        self._put_off_until: dict[tuple[str, str], float] = {}
        self._pool = new_pool(_WRITERS)
        self._under_way: dict[str, _UnderWay] = {}
        self._trip_again_at = 0.0

    @property
    def steps(self) -> list[Step]:
        return [entry.step for entry in self._under_way.values()]

    @property
    def awaits_answers(self) -> bool:
        return not all(entry.answered for entry in self._under_way.values())

    def is_busy_with(self, node: str) -> bool:
        return node in self._under_way

    def may_start(self, step: Step) -> bool:
        if self._clock.monotonic() < self._put_off_until.get((step.node, step.action), 0):
            return False
        self._put_off_until.pop((step.node, step.action), None)
        return not self._holds(step)

    def start(self, attempt: Attempt, diagnosis: NodeDiagnosis) -> None:
        step = attempt.step
        entry = _UnderWay(step, diagnosis.context.metadata.resource_version)
        self._under_way[step.node] = entry
        try:
            write = entry.write = write_for(step, diagnosis)
        except Exception as error:
            why = self._confinement.note(error, f"prepare the {step.action}", step.node)
            self._tell(Written(attempt, Result(Outcome.DENIED, why)))
            return
        entry.future = self._pool.submit(self._writer.perform, write, self._holds)
        entry.future.add_done_callback(
            lambda done: self._tell(Written(attempt, self._result(step, done)))
        )

    def withdraw_held(self) -> None:
        """A write that must not be sent need not wait for a writer to say so."""
        for entry in self._under_way.values():
            if entry.future and not entry.answered and self._holds(entry.step):
                entry.future.cancel()

    def _result(self, step: Step, done: Future[Result]) -> Result:
        if done.cancelled():
            return not_sent(self._holds(step) or "it was withdrawn")
        if error := done.exception():
            why = self._confinement.note(error, f"send the {step.action}", step.node)
            return Result(Outcome.FAILED, why)
        return done.result()

    def yield_to_writers(self, has_news: Callable[[], bool]) -> None:
        """Leaves the interpreter to the writers until there is news, such as an answer.

        If all of them are busy, news gathers for a larger round.
        """
        if len(self._under_way) >= _WRITERS:
            self._clock.sleep(_GATHER_SECONDS)
            return
        for _ in range(_MOST_PAUSES):
            self._clock.sleep(_PAUSE_SECONDS)
            if has_news():
                return

    def trip_breaker(self, cause: str) -> None:
        if self._clock.monotonic() >= self._trip_again_at:
            self._trip_again_at = self._clock.monotonic() + _TRIP_RETRY_SECONDS
            self._pool.submit(self._writer.trip_breaker, cause)

    def answered(self, node: str, result: Result) -> None:
        entry, now = self._under_way[node], self._clock.monotonic()
        entry.answered = True
        if result.retry_after is not None:
            entry.give_up_at = now
            wait = max(result.retry_after, _SHORTEST_WAIT_SECONDS)
            self._put_off_until[node, entry.step.action] = now + wait
        elif result.outcome is not Outcome.DONE:
            in_doubt = result.outcome in (Outcome.FAILED, Outcome.OVERTAKEN)
            entry.give_up_at = now + (_DOUBT_SECONDS if in_doubt else 0)
        elif isinstance(entry.write, Create):  # it may be deleted again before we see it
            entry.give_up_at = now + _DOUBT_SECONDS

    def settled(self, view: View) -> list[Step]:
        """The steps whose nodes can be planned again."""
        nodes = [
            node
            for node, entry in self._under_way.items()
            if entry.answered
            and (_shows(view, entry) or self._clock.monotonic() >= entry.give_up_at)
        ]
        return [self._under_way.pop(node).step for node in nodes]

    def close(self) -> None:
        self._pool.shutdown()


def _shows(view: View, entry: _UnderWay) -> bool:
    step, write = entry.step, entry.write
    if isinstance(write, Create):
        return write.key in view.listed(write.kind)
    if isinstance(write, Delete) and step.pod is None:
        # A create that arrives late can bring its name back.
        found = view.listed(write.kind).get(write.key)
        rule = found.metadata if found else None
        return rule is None or rule.uid != write.uid or rule.deletion_timestamp is not None
    if step.pod is not None:
        pod = view.pods.get(step.pod)
        return pod is None or pod.metadata.uid != step.pod_uid or pod.terminating
    # The patch was guarded by this version, so the Node's next one is ours or beat ours.
    node = view.nodes.get(step.node)
    return node is None or node.metadata.resource_version != entry.node_version
