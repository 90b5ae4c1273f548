"""A node's remaining steps, from its present state. Only the first unblocked one ever runs.

The order is the repair: a pod replaced before the plugin restarts gets the dead id again.
"""

from exporter.report.device_ids import find_gpu
from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.health import has_fault
from remediator.context.release import can_wait, may_give_way, release_block
from remediator.model.catalog import Code
from remediator.model.cordon import CordonRecord, our_cordon
from remediator.model.finding import Finding
from remediator.model.orders import release_ordered
from remediator.model.rail import TEMPORARY, Block, RailName
from remediator.model.remedies import cordon_reasons, strongest_first
from remediator.model.step import Action, Step
from remediator.model.view import Kind
from remediator.remedy.attempts import clearing_allowance, retry_block
from remediator.remedy.cordons import cordon_block
from remediator.remedy.draft import PlanBuilder, RailContext
from remediator.remedy.drains import drain_block, is_drained
from remediator.remedy.evictions import eviction_block, termination_block
from remediator.remedy.handoffs import hand_off_block, should_take_back
from remediator.remedy.permission import FindingRef, effective_policy, finding_ref, policy_block
from remediator.remedy.rails import stand_back, unproven_report
from remediator.remedy.restarts import awaited_restart, plugin_to_restart, restart_block
from remediator.remedy.victims import EvictionCandidate, live_victims, rejected_victims

# The other steps go on without a cordon that these rails refuse.
_CORDON_WAIVED = (
    RailName.LAST_NODE,
    RailName.OVERRIDDEN,
    RailName.POLICY,
    RailName.NEEDS_APPROVAL,
    RailName.OUTSIDE_WINDOW,
)


def plan_nodes(nodes: list[NodeDiagnosis], guards: RailContext) -> dict[str, list[Step]]:
    """Urgent faults get the budget first, and those that can wait then make room for them."""
    urgent = guards.budget.urgent
    was_urgent = {name for node in nodes if (name := node.name) in urgent}
    urgent -= was_urgent
    plans: dict[str, list[Step]] = {node.name: [] for node in nodes}
    for node in sorted(nodes, key=lambda each: can_wait(each.context, each.proven)):
        name = node.name
        plans[name] = plan_node(node, guards)
        if _claims_room(node, plans[name], had_a_claim=name in was_urgent):
            urgent.add(name)
    for node in nodes:
        name = node.name
        if name in urgent and waits_for_room(plans[name]):  # so that it shows the room being made
            plans[name] = plan_node(node, guards)
    return plans


def waits_for_room(plan: list[Step]) -> bool:
    return any(
        step.blocked_by in (RailName.CORDON_BUDGET, RailName.MAKING_ROOM) for step in plan[:2]
    )


def _claims_room(node: NodeDiagnosis, plan: list[Step], *, had_a_claim: bool) -> bool:
    """Only if the budget is its one obstacle, and then until it is cordoned, or another flaps."""
    cordon = next((step for step in plan[:2] if step.action is Action.CORDON), None)
    if cordon is None or can_wait(node.context, node.proven):
        return False
    if waits_for_room(plan):
        return stand_back(node.context) is None
    return had_a_claim and cordon.blocked_by in (None, RailName.RETRY_WAIT, RailName.WRITE_FAILING)


def plan_node(diagnosis: NodeDiagnosis, guards: RailContext) -> list[Step]:
    """Never raises: the node then gets no step, and its diagnosis says why."""
    try:
        return _steps(diagnosis, guards)
    except Exception as error:
        diagnosis.note_failure(error)
        return []


def _steps(diagnosis: NodeDiagnosis, guards: RailContext) -> list[Step]:
    node = diagnosis.context
    if not (diagnosis.proven or node.spec.unschedulable or node.hand_off):
        return []
    plan = _Plan(diagnosis, guards)
    plan.take_back()
    plan.note_drain()
    # With no exporter at all, what the API itself proves can still be acted on.
    has_exporter = node.name in node.view.gpu_nodes
    if node.report or not (has_exporter or (Kind.GPU_NODE, node.name) in node.view.malformed):
        plan.draft.hold(unproven_report(node) or stand_back(node))
        plan.cordon()
        plan.restart_plugin()
        plan.give_way()
        plan.uncordon()
        plan.evict()
        plan.clear_rejected()
        plan.hand_off()
        plan.show_wait()
    return plan.draft.steps


def next_step(steps: list[Step]) -> Step | None:
    return next((step for step in steps if step.blocked_by is None), None)


class _Plan:
    """Follows the state that the node would be in after each step."""

    def __init__(self, diagnosis: NodeDiagnosis, guards: RailContext) -> None:
        node = self._node = diagnosis.context
        self.draft = PlanBuilder(node, guards)
        self._guards, self._journal = guards, guards.journal
        self._findings = diagnosis.proven
        for finding in self._findings:
            if finding.code is Code.CHECK_FAILED:
                self.draft.hold(Block(RailName.CHECK_FAILED, finding.evidence[0]))
        self._cordon_reasons = cordon_reasons(self._findings)
        self._restart_reasons = [
            f
            for f in strongest_first(self._findings)
            if node.report and f.code.info.workflow in ("stale-plugin", "plugin-restart")
        ]
        self._fenced = node.spec.unschedulable
        self._mark = our_cordon(node.object)
        self._plugin_will_be_fresh = False

    def take_back(self) -> None:
        record = self._node.hand_off
        if record and should_take_back(self._node, record, self._findings):
            block = retry_block(self._node, self._journal, Action.TAKE_BACK)
            self.draft.undo(Action.TAKE_BACK, FindingRef(record.finding, record.finding_id), block)

    def note_drain(self) -> None:
        """The evicted pods are soon gone, so the Node must remember it."""
        node, record = self._node, self._mark
        if record and not record.drained and is_drained(node, record, self._journal):
            block = retry_block(node, self._journal, Action.NOTE_DRAIN)
            self.draft.undo(
                Action.NOTE_DRAIN, FindingRef(record.finding, record.finding_id or ""), block
            )

    def cordon(self) -> None:
        reasons = [] if self._fenced else self._permitted_first(self._cordon_reasons)
        if not reasons:
            return
        motive = self._motive(reasons[0])
        block = cordon_block(self._node, reasons, self._journal, self._guards.budget)
        block = self.draft.add(Action.CORDON, motive, block)
        if block is None or block.rail not in _CORDON_WAIVED:
            self.draft.hold(block)
            self._fenced = True
            self._mark = CordonRecord(
                finding=motive.code, finding_id=motive.id, since=self._node.now
            )

    def restart_plugin(self) -> None:
        node = self._node
        if waiting := awaited_restart(node, self._restart_reasons, self._journal):
            self.draft.hold(waiting)
            self._plugin_will_be_fresh = True
        elif reasons := self._permitted_first(self._restart_reasons):
            finding, plugin = reasons[0], plugin_to_restart(node, reasons[0])
            block = restart_block(node, finding, self._journal)
            block = self.draft.add(Action.RESTART_PLUGIN, self._motive(finding), block, plugin)
            if block is None or block.rail in TEMPORARY or block == self.draft.held_by:
                self.draft.hold(block)
                self._plugin_will_be_fresh = True

    def give_way(self) -> None:
        node, record = self._node, our_cordon(self._node.object)
        if record is None or self.draft.held_by or not self._guards.budget.lacks_room():
            return
        held = drain_block(node, record, self._journal)
        if held or retry_block(node, self._journal, Action.UNCORDON):
            return
        if may_give_way(node, record, self._findings):
            self.draft.undo(Action.UNCORDON, self._motive(self._cordon_reasons[0]), None)
            self._mark, self._fenced = None, False

    def uncordon(self) -> None:
        node, record, fresh = self._node, self._mark, self._plugin_will_be_fresh
        if record is None:
            return
        for reason in self._cordon_reasons:
            if reason.code is not Code.PLUGIN_STALE_INVENTORY or not fresh:
                return
        block = release_block(node, record, self._findings, plugin_will_be_fresh=fresh)
        if block and block.rail is RailName.VERIFYING:
            self.draft.hold(block)  # an evicted pod could not come back yet
        if not (block or release_ordered(node.object)):
            block = drain_block(node, record, self._journal)
        block = block or retry_block(node, self._journal, Action.UNCORDON)
        # What holds the release back must show in an incident that is still open.
        waiting = [f for f in self._findings if f.code is Code.NODE_AWAITING_RELEASE]
        if waiting and (block or self.draft.held_by):
            self.draft.undo(Action.UNCORDON, self._motive(waiting[0]), block)
        else:
            self.draft.undo(
                Action.UNCORDON, FindingRef(record.finding, record.finding_id or ""), block
            )

    def evict(self) -> None:
        node = self._node
        for victim in filter(self._is_wanted, live_victims(node, self._findings)):
            pod, motive, _ = victim
            if ending := termination_block(node, pod):
                self.draft.wait_for(Action.EVICT_POD, motive, ending, pod)
            else:
                block = eviction_block(node, motive.id, pod, self._guards)
                self.draft.add(Action.EVICT_POD, motive, block or self._unfenced(victim), pod)

    def _unfenced(self, victim: EvictionCandidate) -> Block | None:
        """An eviction is no use if the replacement can land on the same bad GPU."""
        node, report = self._node, self._node.report
        if self._fenced or report is None:
            return None
        offered = filter(None, (find_gpu(report, device.id) for device in node.devices.offered))
        dead = node.devices.dead_offers and not self._plugin_will_be_fresh
        if dead or victim.drained or any(map(has_fault, offered)):
            return Block(
                RailName.NOT_FENCED, "with no cordon, its replacement could fare no better"
            )
        return None

    def clear_rejected(self) -> None:
        node = self._node
        storm = any(f.code is Code.POD_REJECTED_AT_ADMISSION for f in self._cordon_reasons)
        allowance = clearing_allowance(node, self._journal)
        for pod, motive, _ in filter(self._is_wanted, rejected_victims(node, self._findings)):
            if storm and not self._fenced:
                block = Block(RailName.NOT_FENCED, "with no cordon, more would be rejected")
                self.draft.add(Action.EVICT_POD, motive, block, pod)
                return
            if allowance <= 0:
                block = Block(RailName.CLEAR_RATE, "more follow at limits.rejectedPodsPerMinute")
                self.draft.add(Action.EVICT_POD, motive, block, pod)
                return  # there may be thousands
            retry = retry_block(node, self._journal, Action.EVICT_POD, pod)
            self.draft.add(Action.EVICT_POD, motive, retry, pod)
            allowance -= 1

    def hand_off(self) -> None:
        node, wanted = self._node, self._node.policy.hand_off
        if not (wanted.condition or wanted.labels) or self._mark is None or node.hand_off:
            return
        faults = [
            f
            for f in self._cordon_reasons
            if f.code.info.workflow in ("gpu-fault", "driver-mismatch")
        ]
        for finding in self._permitted_first(faults)[:1]:
            block = hand_off_block(node, self._journal, self._guards.budget)
            self.draft.add(Action.HAND_OFF, self._motive(finding), block)

    def show_wait(self) -> None:
        """While a restart is verified with no step behind it, another restart may be next."""
        held = self.draft.held_by
        shown = any(step.blocked_by == RailName.VERIFYING for step in self.draft.steps)
        if held and held.rail is RailName.VERIFYING and not shown:
            for finding in self._permitted_first(self._restart_reasons)[:1]:
                self.draft.add(Action.RESTART_PLUGIN, self._motive(finding), None)

    def _motive(self, finding: Finding) -> FindingRef:
        return finding_ref(finding, self._findings)

    def _is_wanted(self, victim: EvictionCandidate) -> bool:
        return effective_policy(self._node, victim.motive, victim.pod).mode != "off"

    def _permitted_first(self, findings: list[Finding]) -> list[Finding]:
        """Without those whose mode is off, and with those that policy holds back last."""
        node, motive = self._node, self._motive
        wanted = [each for each in findings if effective_policy(node, motive(each)).mode != "off"]
        return sorted(wanted, key=lambda each: policy_block(node, motive(each), None) is not None)
