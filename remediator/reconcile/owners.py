"""The top owners of the pods in open incidents, as far as they are known. Nothing waits here."""

import math
from collections import defaultdict
from typing import NamedTuple

from remediator.cluster.owner_finder import OwnerFound, Wanted, top_owner
from remediator.model.clock import Clock
from remediator.model.objects import Pod
from remediator.model.owners import owner_chain
from remediator.model.timeline import Owner
from remediator.model.view import View

_RETRY_SECONDS = 60
_MOST_ON_A_NODE = 10_000


class _Answer(NamedTuple):
    owner: Owner | None
    ask_again_at: float = math.inf


class Owners:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.unanswered = 0
        self._wanted: list[Wanted] = []
        # By node, and by what the pods name as their controller.
        self._answers: defaultdict[str | None, dict[tuple[str, str], _Answer]] = defaultdict(dict)

    def of(self, view: View, node: str | None, pod: Pod) -> Owner | None:
        chain = owner_chain(view, pod)
        if chain and chain[-1].ref and chain[-1].workload is None:
            answers, key = self._answers[node], _controller(pod)
            answer = answers.get(key, _Answer(None, 0))
            if answer.owner:
                return answer.owner
            if self._clock.monotonic() >= answer.ask_again_at and len(answers) < _MOST_ON_A_NODE:
                answers[key] = _Answer(None)
                self._wanted.append(Wanted(node, pod))
                self.unanswered += 1
        return top_owner(view, pod)

    def take_wanted(self) -> list[Wanted]:
        wanted, self._wanted = self._wanted, []
        return wanted

    def found(self, news: OwnerFound) -> None:
        (node, pod), self.unanswered = news.wanted, self.unanswered - 1
        if node in self._answers:
            again = self._clock.monotonic() + _RETRY_SECONDS
            self._answers[node][_controller(pod)] = _Answer(news.owner, again)

    def forget(self, node: str | None) -> None:
        self._answers.pop(node, None)


def _controller(pod: Pod) -> tuple[str, str]:
    controller = pod.metadata.controller
    return pod.metadata.namespace, controller.uid if controller else ""
