"""One log line for each decision, and none for a decision that stands."""

import logging
from collections.abc import Mapping

from remediator.context.diagnosis import NodeDiagnosis
from remediator.listener import Listener
from remediator.model.finding import Finding
from remediator.model.history import Change
from remediator.model.step import Attempt, Outcome, Step
from remediator.model.text import some_of
from remediator.telemetry.said import Said

log = logging.getLogger(__name__)


class DecisionLog(Listener):
    def __init__(self, *, dry_run: bool) -> None:
        self._dry_run = dry_run
        self._said = Said()

    def decided(self, diagnosis: NodeDiagnosis, plan: list[Step]) -> None:
        self._found(diagnosis.findings)
        for step in plan:
            if not self._said.is_news(step, (step.action, step.pod_uid, step.blocked_by)):
                continue
            if step.blocked_by:
                text = f"{_name(step)} is held by {step.blocked_by}: {step.blocked_reason}"
                self._of_step("blocked", step, text)
            elif self._dry_run:
                self._of_step("planned", step, f"dry run: would {_name(step)}")
        self._resolved(self._said.ended(diagnosis, plan))

    def decided_cluster(self, findings: list[Finding]) -> None:
        self._found(findings)
        self._resolved(self._said.ended_in_cluster(findings))

    def changed(self, node: str, change: Change) -> None:
        ids = " -> ".join(some_of(ids) for ids in (change.old, change.new) if ids)
        text = ": ".join(filter(None, (f"slot {change.slot} {change.kind}", ids)))
        fields = {"kind": change.kind, "slot": change.slot, "old": change.old, "new": change.new}
        self._say("changed", node, text, fields)

    def attempted(self, attempt: Attempt) -> None:
        step, harmless = attempt.step, attempt.outcome in (Outcome.DONE, Outcome.OVERTAKEN)
        outcome = ": ".join(filter(None, (attempt.outcome, attempt.detail)))
        self._say(
            "attempted",
            step.node,
            f"{_name(step)} for {step.finding}: {outcome}",
            _step_fields(step) | {"outcome": attempt.outcome, "reason": attempt.detail},
            logging.INFO if harmless else logging.WARNING,
        )

    def node_gone(self, node: str) -> None:
        self._said.forget(node)

    def _found(self, findings: list[Finding]) -> None:
        for finding in findings:
            if self._said.is_news(finding, (finding.confidence, finding.severity)):
                fields = {
                    "code": finding.code,
                    "finding_id": finding.id,
                    "severity": finding.severity,
                    "confidence": finding.confidence,
                    "caused_by": finding.caused_by,
                    "pods": finding.pods,
                    "devices": finding.devices,
                    "evidence": finding.evidence,
                    "fix": finding.fix,
                }
                text = f"found {finding.code} ({finding.confidence}): {finding.summary}"
                self._say("found", finding.node, text, fields)

    def _resolved(self, findings: list[Finding]) -> None:
        for finding in findings:
            fields = {"code": finding.code, "finding_id": finding.id}
            self._say("resolved", finding.node, f"{finding.code} is over", fields)

    def _of_step(self, event: str, step: Step, text: str) -> None:
        self._say(event, step.node, text, _step_fields(step))

    def _say(
        self,
        event: str,
        node: str | None,
        text: str,
        fields: Mapping[str, object],
        level: int = logging.INFO,
    ) -> None:
        fields = {"event": event, "dry_run": self._dry_run, "node": node, **fields}
        log.log(level, "%s: %s", node or "cluster", text, extra={"fields": fields})


def _name(step: Step) -> str:
    return f"{step.action} {step.pod}" if step.pod else step.action


def _step_fields(step: Step) -> dict[str, object]:
    return {
        "action": step.action,
        "pod": step.pod,
        "code": step.finding,
        "finding_id": step.finding_id,
        "rail": step.blocked_by,
        "reason": step.blocked_reason,
    }
