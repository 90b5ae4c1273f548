"""Ask another tool to reboot or replace a node, and withdraw that request."""

from msgspec.structs import replace

from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.release import is_well
from remediator.model import node_patches
from remediator.model.cordon import our_cordon
from remediator.model.finding import Finding
from remediator.model.handoff import HandOffRecord
from remediator.model.step import ActionName, Step
from remediator.remedy.action import Action, PatchNode, Wording, Write
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import FindingRef
from remediator.remedy.rails import attempts, hand_off


class HandOff(Action):
    name = ActionName.HAND_OFF
    wording = Wording("hand the node off", "handed the node off", "hand-off", "GPUNodeHandedOff")
    rails = (
        hand_off.tried_already,
        hand_off.gpu_pods_remain,
        hand_off.set_by_another,
        hand_off.budget,
        attempts.retry_wait,
    )

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, wanted = plan.node, plan.node.policy.hand_off
        if (wanted.condition or wanted.labels) and plan.outlook.our_cordon and not node.hand_off:
            for finding in plan.permitted_first(findings)[:1]:
                plan.add(plan.ref(finding))

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        node, wanted = diagnosis.context, diagnosis.context.policy.hand_off
        record = HandOffRecord(
            finding=step.finding,
            finding_id=step.finding_id,
            boot_id=node.status.node_info.boot_id,
            condition=wanted.condition,
            condition_status=wanted.condition_status,
            labels=wanted.labels,
        )
        message = next(each.summary for each in diagnosis.findings if each.id == step.finding_id)
        return PatchNode(step, node_patches.set_hand_off(node.object, record, message, node.now))


class TakeBack(Action):
    """A request that outlives the reboot that it asked for asks for another."""

    name = ActionName.TAKE_BACK
    wording = Wording("take the node back", "took the node back", "take-back", "GPUNodeTakenBack")
    rails = (attempts.retry_wait,)
    is_cleanup = True
    needs_report = False

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, record = plan.node, plan.node.hand_off
        if record is None:
            return
        rebooted = record.boot_id != node.status.node_info.boot_id
        if rebooted or not node.spec.unschedulable or is_well(node, plan.outlook.findings):
            plan.add(FindingRef(record.finding, record.finding_id))

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        node = diagnosis.context
        record = our_cordon(node.object)
        # On the Node too, or the loss of the database would have it rebooted once more.
        noted = record and replace(record, taken_back_at=node.now.replace(microsecond=0))
        patch = node_patches.remove_hand_off(node.object, node.hand_off or HandOffRecord(), noted)
        return PatchNode(step, patch)
