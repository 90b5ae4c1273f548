"""Which Events to put on Nodes and Pods, so that `kubectl describe` tells the story."""

from collections.abc import Callable, Iterable

from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.health import fault_reasons
from remediator.context.node import NodeContext
from remediator.listener import Health, Listener
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Finding
from remediator.model.rail import TEMPORARY
from remediator.model.step import Attempt, Outcome, Step
from remediator.model.traits import Trait
from remediator.model.view import View
from remediator.remedy.engine import wording_of
from remediator.telemetry.event_sender import Event, Subject
from remediator.telemetry.said import Said

# Strongest first, by the exporter's word for each.
_NEEDS = {
    "service": ("GPUNeedsReplacement", "gpu-warden cannot replace or service a card"),
    "reboot": ("GPUNeedsReboot", "gpu-warden does not reboot nodes"),
    "reset": ("GPUNeedsReset", "gpu-warden does not reset GPUs"),
}
_ACRONYMS = ("gpu", "uuid", "mig")


class EventReporter(Listener):
    def __init__(self, send: Callable[[Event], None]) -> None:
        self._send = send
        self._said = Said()
        self._seen: set[str] = set()  # nodes, and "" for the cluster
        self._first_sight = False
        self._of_cluster: list[Finding] | None = None

    def decided(self, diagnosis: NodeDiagnosis, plan: list[Step]) -> None:
        context = diagnosis.context
        self._look_at(context.name)
        for finding in diagnosis.findings:
            self._found(finding, context.view, [_node_of(context)])
            need = _need(context, finding)
            if need and self._said.is_news(finding, need):
                reason, limit = _NEEDS[need]
                message = f"{finding.code}: {finding.summary} {finding.fix} ({limit}.)"
                self._put([_node_of(context)], reason, message, finding.id, warning=True)
        for step in plan:
            rail = step.blocked_by
            if rail and rail not in TEMPORARY:
                self._setback(step, "GPURepairBlocked", f"is held by {rail}", step.blocked_reason)
        for finding in self._said.ended(diagnosis, plan):
            if finding.severity is not Severity.INFO:
                message = f"{finding.code} is over."
                self._put([_node_of(context)], "GPUFindingResolved", message, finding.id)

    def decided_cluster(self, findings: list[Finding]) -> None:
        self._said.ended_in_cluster(findings)
        self._of_cluster = findings  # their pods' UIDs come with the view, at the end of the turn

    def attempted(self, attempt: Attempt) -> None:
        step, self._first_sight = attempt.step, False
        if attempt.outcome is Outcome.DONE:
            wording = wording_of(step.action)
            reason, done = wording.event_reason, wording.done.capitalize()
            message = f"{' '.join(filter(None, (done, step.pod)))} for {step.finding}."
            self._put(_subjects(step), reason, message, f"{step.finding_id} {attempt.id}")
        elif attempt.outcome in (Outcome.DENIED, Outcome.FAILED):
            self._setback(step, "GPURepairFailed", "failed", attempt.detail)

    def node_gone(self, node: str) -> None:
        self._said.forget(node)
        self._seen.discard(node)

    def turned(self, health: Health) -> None:
        if self._of_cluster is not None:
            self._look_at("")
            for finding in self._of_cluster:
                self._found(finding, health.view, [])
            self._of_cluster = None

    def _look_at(self, node: str) -> None:
        self._first_sight = node not in self._seen
        self._seen.add(node)

    def _found(self, finding: Finding, view: View, subjects: list[Subject]) -> None:
        state = f"{finding.confidence} {finding.severity}"
        if not self._said.is_news(finding, state):
            return
        is_info = finding.severity is Severity.INFO
        for pod in () if is_info else filter(None, map(view.pods.get, finding.pods)):
            meta = pod.metadata
            subjects.append(Subject("Pod", meta.namespace, meta.name, meta.uid))
        doubt = "" if finding.confirmed else " (suspected)"
        message = f"{finding.code}{doubt}: {finding.summary} {finding.fix}"
        identity = f"{finding.id} {state}"
        self._put(subjects, reason_for(finding.code), message, identity, warning=not is_info)

    def _setback(self, step: Step, reason: str, what: str, why: str | None) -> None:
        name = " ".join(filter(None, (step.action, step.pod)))
        identity = f"{step.finding_id} {step.action} {step.pod_uid} {what}"
        if self._said.is_news(step, identity):
            message = f"{name} for {step.finding} {what}: {why}"
            self._put(_subjects(step), reason, message, identity, warning=True)

    def _put(
        self,
        subjects: Iterable[Subject],
        reason: str,
        message: str,
        identity: str,
        *,
        warning: bool = False,
    ) -> None:
        for subject in subjects:
            event = Event(subject, reason, message, warning, f"{reason} {identity}")
            self._send(event._replace(maybe_said=self._first_sight))


def reason_for(code: Code) -> str:
    return "".join(word.upper() if word in _ACRONYMS else word.title() for word in code.split("-"))


def _need(context: NodeContext, finding: Finding) -> str | None:
    """What only a person or another tool can do for this finding."""
    if not finding.confirmed:
        return None
    if Trait.NEEDS_REBOOT in finding.code.info.traits:
        return "reboot"
    if finding.code is not Code.GPU_FAULT or context.report is None:
        return None
    gpus = (gpu for gpu in context.report.gpus if (gpu.uuid or gpu.pci_address) in finding.devices)
    needs = {reason.needs for gpu in gpus for reason in fault_reasons(gpu)}
    return next((need for need in _NEEDS if need in needs), "reset")


def _node_of(context: NodeContext) -> Subject:
    return Subject("Node", "", context.name, context.metadata.uid)


def _subjects(step: Step) -> list[Subject]:
    subjects = [Subject("Node", "", step.node, step.node_uid)]
    if step.pod and step.pod_uid:
        namespace, _, name = step.pod.partition("/")
        subjects.append(Subject("Pod", namespace, name, step.pod_uid))
    return subjects
