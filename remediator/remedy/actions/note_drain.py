"""Note on the Node that someone has drained it, as the evicted pods are soon gone."""

from msgspec.structs import replace

from remediator.context.diagnosis import NodeDiagnosis
from remediator.model import cordon, node_patches
from remediator.model.cordon import CordonRecord, read_cordon_record
from remediator.model.finding import Finding
from remediator.model.step import Step
from remediator.remedy.action import Action, PatchNode, Wording, Write
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import FindingRef
from remediator.remedy.rails import attempts, drain


class NoteDrain(Action):
    name = "note-drain"
    wording = Wording(
        "note that someone has drained the node",
        "noted that someone has drained the node",
        "noted drain",
        "GPUNodeDrained",
    )
    rails = (attempts.retry_wait,)
    is_cleanup = True
    needs_report = False

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, record = plan.node, plan.outlook.our_cordon
        if record and not record.drained and drain.is_drained(node, record, plan.state.journal):
            plan.state.journal.remember_drain(node, record)
            plan.add(FindingRef(record.finding, record.finding_id or ""))

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        node = diagnosis.context.object
        record = replace(read_cordon_record(node) or CordonRecord(), drained=True)
        return PatchNode(step, node_patches.annotate(node, {cordon.ANNOTATION: record.encode()}))
