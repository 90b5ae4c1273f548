"""One log line for each decision, and none for a decision that stands."""

import logging
from collections.abc import Mapping

from remediator.model.finding import Finding
from remediator.model.history import Change
from remediator.model.incidents import Incident
from remediator.model.step import Attempt, Outcome, Step
from remediator.model.text import some_of
from remediator.notifier import (
    Attempted,
    Closed,
    InventoryChanged,
    NodeChecked,
    NodeDeleted,
    Notification,
    Opened,
    Updated,
)
from remediator.telemetry.repeats import RepeatFilter

log = logging.getLogger(__name__)


class DecisionLog:
    def __init__(self, *, dry_run: bool) -> None:
        self._dry_run = dry_run
        self._repeats = RepeatFilter()

    def notify(self, event: Notification) -> None:
        match event:
            case NodeChecked():
                self._planned(event.plan)
                self._repeats.forget_ended(event)
            case Opened():
                finding = event.incident.finding
                self._found(finding, f"found {finding.code} ({finding.confidence})")
            case Updated():
                finding = event.incident.finding
                rating = f"{finding.severity} ({finding.confidence})"
                self._found(finding, f"{finding.code} is now {rating}")
            case Closed():
                self._closed(event.incident)
            case Attempted():
                self._attempted(event.attempt)
            case InventoryChanged():
                self._changed(event.node, event.change)
            case NodeDeleted():
                self._repeats.forget_node(event.node)

    def _planned(self, plan: list[Step]) -> None:
        for step in plan:
            decision = step.action, step.pod_uid, step.blocked_by
            if not self._repeats.is_new(step.node, step.finding_id, decision):
                continue
            if step.blocked_by:
                text = f"{_name(step)} is held by {step.blocked_by}: {step.blocked_reason}"
                self._of_step("blocked", step, text)
            elif self._dry_run:
                self._of_step("planned", step, f"dry run: would {_name(step)}")

    def _changed(self, node: str, change: Change) -> None:
        ids = " -> ".join(some_of(ids) for ids in (change.old, change.new) if ids)
        text = ": ".join(filter(None, (f"slot {change.slot} {change.kind}", ids)))
        fields = {"kind": change.kind, "slot": change.slot, "old": change.old, "new": change.new}
        self._log("changed", node, text, fields)

    def _attempted(self, attempt: Attempt) -> None:
        step, harmless = attempt.step, attempt.outcome in (Outcome.DONE, Outcome.OVERTAKEN)
        outcome = ": ".join(filter(None, (attempt.outcome, attempt.detail)))
        self._log(
            "attempted",
            step.node,
            f"{_name(step)} for {step.finding}: {outcome}",
            _step_fields(step) | {"outcome": attempt.outcome, "reason": attempt.detail},
            logging.INFO if harmless else logging.WARNING,
        )

    def _found(self, finding: Finding, heading: str) -> None:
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
        self._log("found", finding.node, f"{heading}: {finding.summary}", fields)

    def _closed(self, incident: Incident) -> None:
        finding = incident.finding
        ending = "is closed, as its machine is gone" if incident.machine_gone else "is over"
        fields = {"code": finding.code, "finding_id": finding.id}
        self._log("resolved", finding.node, f"{finding.code} {ending}", fields)

    def _of_step(self, event: str, step: Step, text: str) -> None:
        self._log(event, step.node, text, _step_fields(step))

    def _log(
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
