"""The loop's side. It only queues news for the worker's thread."""

import queue
from datetime import UTC, datetime

from remediator.context.diagnosis import NodeDiagnosis
from remediator.listener import Health, Listener
from remediator.model.finding import Finding
from remediator.model.step import Attempt, Step
from remediator.model.view import Kind
from remediator.notify.delivery import Delivery
from remediator.notify.grouping import NodeSummary
from remediator.notify.pipeline import News, NodeGone, Pipeline


class SlackNotifier(Listener):
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._inbox: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._nodes_with_findings: set[str] = set()
        self._checked: frozenset[str | None] = frozenset()

    @property
    def delivery(self) -> Delivery:
        return self.pipeline.sender.delivery

    def decided(self, diagnosis: NodeDiagnosis, plan: list[Step]) -> None:
        context, findings = diagnosis.context, diagnosis.findings
        name = context.name
        if findings or plan:
            self._nodes_with_findings.add(name)
        elif name in self._nodes_with_findings or name in self.pipeline.followed_nodes:
            self._nodes_with_findings.discard(name)
        else:
            return
        uid = context.metadata.uid
        self._inbox.put(NodeSummary(name, uid, findings, plan, diagnosis.conclusive, context.now))

    def decided_cluster(self, findings: list[Finding]) -> None:
        self._inbox.put(NodeSummary(None, "", findings, [], True, datetime.now(UTC)))

    def attempted(self, attempt: Attempt) -> None:
        self._inbox.put(attempt)

    def node_gone(self, node: str) -> None:
        self._nodes_with_findings.discard(node)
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
