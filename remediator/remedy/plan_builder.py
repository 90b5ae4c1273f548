"""A plan being written. Every step passes the shared rails and its action's own on its way in."""

from collections.abc import Sequence

from remediator.context.node import NodeContext
from remediator.model.catalog import Code
from remediator.model.cordon import CordonRecord
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.owners import workload_name
from remediator.model.rail import TEMPORARY, Block, RailName
from remediator.model.step import ActionName, Step
from remediator.remedy.ladder import next_repair
from remediator.remedy.rail import FindingRef, NextRepair, Outlook, Proposal, RailContext
from remediator.remedy.rails.attempts import lasting_failure
from remediator.remedy.rails.node import writes_stopped
from remediator.remedy.rails.policy import effective_policy, policy_block, ref_of
from remediator.remedy.workflow import Stage

_LIFTED_BY_APPROVAL = {RailName.NEEDS_APPROVAL, RailName.OUTSIDE_WINDOW, RailName.JOB_LAST_RETRY}
_WORKFLOW_OF: dict[str, str | None] = {code: code.info.workflow for code in Code}


class PlanBuilder:
    _stage: Stage
    _workflows: Sequence[str]

    def __init__(self, node: NodeContext, findings: list[Finding], state: RailContext) -> None:
        self.node, self.state = node, state
        repair = next_repair(node, findings)
        self.outlook = Outlook(findings, node.spec.unschedulable, node.cordon, repair=repair)
        self.held_by = writes_stopped(node, findings, state.store_error(node.name))
        self._steps: list[Step] = []
        self._waiting: tuple[Stage, Sequence[str], FindingRef] | None = None

    def run(self, stage: Stage, workflows: Sequence[str], findings: list[Finding]) -> None:
        self._stage, self._workflows = stage, workflows
        stage.action.plan(self, findings)

    def finish(self) -> list[Step]:
        verifying = self.held_by and self.held_by.rail is RailName.VERIFYING
        shown = any(step.blocked_by == RailName.VERIFYING for step in self._steps)
        if self._waiting and verifying and not shown:
            self._stage, self._workflows, finding = self._waiting
            self._add(finding, None, None)
        return self._steps

    def ref(self, finding: Finding) -> FindingRef:
        return ref_of(self.node, finding, self.outlook.findings)

    def booked_to_the_cordon(self) -> FindingRef:
        record = self.node.cordon or CordonRecord()
        return FindingRef(record.finding, record.finding_id or "")

    def due_repair(self) -> NextRepair | None:
        """The next repair, if the node will be under our cordon and no other is under way."""
        node = self.node
        busy = node.hand_off or (node.run and node.run.request)
        return self.outlook.repair if self.outlook.our_cordon and not busy else None

    def is_off(self, finding: FindingRef, pod: Pod | None = None) -> bool:
        return effective_policy(self.node, finding, pod).mode == "off"

    def permitted_first(self, findings: list[Finding]) -> list[Finding]:
        """Without those whose mode is off, and with those that policy holds back last."""
        wanted = [each for each in findings if not self.is_off(self.ref(each))]
        return sorted(wanted, key=lambda each: bool(policy_block(self.node, self.ref(each), None)))

    def hold(self, block: Block | None) -> None:
        """Hold back every step from here on."""
        self.held_by = self.held_by or block

    def show_wait_as(self, finding: FindingRef) -> None:
        """If no later step shows that the plan waits, a step of this stage does."""
        self._waiting = self._stage, self._workflows, finding

    def proposal(
        self, finding: FindingRef, pod: Pod | None = None, reasons: Sequence[Finding] = ()
    ) -> Proposal:
        return Proposal(self._stage.action.name, finding, pod, reasons, self.outlook)

    def check(
        self, finding: FindingRef, pod: Pod | None = None, reasons: Sequence[Finding] = ()
    ) -> Block | None:
        """The first of the action's own rails that would hold the step."""
        step, rails = self.proposal(finding, pod, reasons), self._stage.action.rails
        return next(filter(None, (rail(self.node, step, self.state) for rail in rails)), None)

    def add(
        self,
        finding: FindingRef,
        pod: Pod | None = None,
        reasons: Sequence[Finding] = (),
        unless: Block | None = None,
    ) -> Block | None:
        """Returns what holds the step back. `unless` does so after the action's own rails."""
        return self._add(finding, pod, self.check(finding, pod, reasons) or unless)

    def add_held(self, finding: FindingRef, pod: Pod, block: Block) -> None:
        """A step that this alone holds back, whatever the other rails say."""
        self._steps.append(self._step(finding, pod, block.rail, block.reason))
        self.outlook.leaving[pod.key] = block

    def add_despite_pause(self, finding: FindingRef, pod: Pod) -> None:
        held = self.held_by
        if held and held.rail is RailName.PAUSED:
            self.held_by = None
        self.add(finding, pod)
        self.held_by = held

    def _add(self, finding: FindingRef, pod: Pod | None, block: Block | None) -> Block | None:
        action, held = self._stage.action, self.held_by
        if not action.is_cleanup:
            block = self._breaker() or self._by_policy(finding, pod, block) or block
        # A step's own lasting obstacle tells a person more than a wait that will pass.
        if held and not (block and block.rail not in TEMPORARY and held.rail in TEMPORARY):
            block = held
        if pod and self._evicts:
            self.outlook.leaving[pod.key] = block
        if block:
            self._steps.append(self._step(finding, pod, block.rail, block.reason))
            return block
        failing = lasting_failure(self.node, self.state.journal, action.name, pod)
        step = self._step(finding, pod, None, failing.reason if failing else None)
        # An uncordon frees a place in the budget only if it is next, and likely to work.
        is_next = not failing and all(each.blocked_by for each in self._steps)
        # Nor does a step take a place while it waits behind a write that keeps failing.
        is_stuck = any(each.blocked_reason and not each.blocked_by for each in self._steps)
        self._steps.append(step)
        if is_next or not (is_stuck or action.name == ActionName.UNCORDON):
            self.state.budget.reserve(step)
        if step.workload:
            self.state.evicting[step.workload] += 1
        return None

    def _breaker(self) -> Block | None:
        why = self.state.breaker
        return (
            Block(RailName.BREAKER, f"{why}. To resume repairs: remediator resume") if why else None
        )

    def _by_policy(self, finding: FindingRef, pod: Pod | None, own: Block | None) -> Block | None:
        block = policy_block(self.node, finding, pod if self._evicts else None)
        # One approval lifts both, so the person must see what the step would cost.
        return None if block and own and {block.rail, own.rail} <= _LIFTED_BY_APPROVAL else block

    def _shown_under(self, finding: FindingRef) -> FindingRef:
        """What holds a repair must show in an incident that is still open."""
        findings = self.outlook.findings
        if any(each.id == finding.id for each in findings):
            return finding
        waiting = (each for each in findings if each.code is Code.NODE_AWAITING_RELEASE)
        return next(map(self.ref, waiting), finding)

    @property
    def _evicts(self) -> bool:
        return self._stage.action.name == ActionName.EVICT_POD

    def _step(
        self, finding: FindingRef, pod: Pod | None, rail: RailName | None, reason: str | None
    ) -> Step:
        node, own = self.node, _WORKFLOW_OF.get(finding.code)
        if rail and self._stage.is_repair:
            finding = self._shown_under(finding)
        moves = pod is not None and self._evicts and not pod.finished
        return Step(
            action=self._stage.action.name,
            node=node.name,
            node_uid=node.metadata.uid,
            pod=pod.key if pod else None,
            pod_uid=pod.metadata.uid if pod else None,
            pod_created=pod.metadata.creation_timestamp if pod else None,
            workload=workload_name(node.view, pod) if pod and moves else None,
            workflow=own if own and own in self._workflows else self._workflows[0],
            stage=self._stage.name,
            finding=finding.code,
            finding_id=finding.id,
            blocked_by=rail,
            blocked_reason=reason,
        )
