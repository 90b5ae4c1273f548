"""Remove our record from a node that a person uncordoned, once its fault is over.

The record keeps us from cordoning again for that fault. Only the database knew that the fault had
ended, so without it the same card could fail again and never be cordoned.
"""

from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.release import is_well
from remediator.model import cordon, node_patches
from remediator.model.finding import Finding
from remediator.model.remedies import cordon_reasons
from remediator.model.step import Step
from remediator.remedy.action import Action, PatchNode, Wording, Write
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import FindingRef
from remediator.remedy.rails import attempts


class EndOverride(Action):
    name = "end-override"
    wording = Wording(
        "forget that someone uncordoned the node",
        "forgot that someone uncordoned the node",
        "ended override",
        "GPUNodeOverrideEnded",
    )
    rails = (attempts.node_attempts, attempts.retry_wait)
    is_cleanup = True

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, proven = plan.node, plan.outlook.findings
        record = None if node.spec.unschedulable else cordon.read_cordon_record(node.object)
        if record is None or record.finding_id is None or plan.held_by or cordon_reasons(proven):
            return
        since = node.fleet.incidents.well_since(node.name) or node.now
        settled = node.seconds_since(since) >= node.policy.timing.settle_seconds
        if settled and is_well(node, proven) and node.devices.ids_match:
            plan.add(FindingRef(record.finding, record.finding_id))

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        node = diagnosis.context.object
        return PatchNode(step, node_patches.annotate(node, {cordon.ANNOTATION: None}))
