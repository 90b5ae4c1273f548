"""The loop's side. It only queues news for the worker's thread."""

import queue
from datetime import UTC, datetime

from remediator.context.diagnosis import NodeDiagnosis
from remediator.listener import Health, Listener
from remediator.model.finding import Finding
from remediator.model.step import Attempt, Step
from remediator.model.view import Kind
from remediator.notify.delivery import Delivery
from remediator.notify.pipeline import News, NodeGone, Pipeline
from remediator.notify.tracking import Sighting


class Notifier(Listener):
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._inbox: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._troubled: set[str] = set()
        self._checked: frozenset[str | None] = frozenset()

    @property
    def delivery(self) -> Delivery:
        return self.pipeline.sender.delivery

    def decided(self, diagnosis: NodeDiagnosis, plan: list[Step]) -> None:
        context, findings = diagnosis.context, diagnosis.findings
        name = context.name
        if findings or plan:
            self._troubled.add(name)
        elif name in self._troubled or name in self.pipeline.followed_nodes:
            self._troubled.discard(name)
        else:
            return
        uid = context.metadata.uid
        self._inbox.put(Sighting(name, uid, findings, plan, diagnosis.conclusive, context.now))

    def decided_cluster(self, findings: list[Finding]) -> None:
        self._inbox.put(Sighting(None, "", findings, [], True, datetime.now(UTC)))

    def attempted(self, attempt: Attempt) -> None:
        self._inbox.put(attempt)

    def node_gone(self, node: str) -> None:
        self._troubled.discard(node)
        self._inbox.put(NodeGone(node))

    def turned(self, health: Health) -> None:
        """A Node may have been deleted while we were down."""
        view, nodes = health.view, self.pipeline.followed_nodes
        if nodes is self._checked or Kind.NODE in view.unread:
            return
        self._checked = nodes
        for name in nodes:
            if name and name not in view.nodes and (Kind.NODE, name) not in view.malformed:
                self.node_gone(name)

    def take_news(self) -> list[News]:
        return [self._inbox.get() for _ in range(self._inbox.qsize())]
