"""Remember for a while what a released node was repaired with, so that a relapse gets more."""

from msgspec.structs import replace

from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.probation import probation_ends
from remediator.model import node_patches
from remediator.model.finding import Finding
from remediator.model.remedies import cordon_reasons
from remediator.model.run import ANNOTATION, RunStage
from remediator.model.step import Step
from remediator.remedy.action import Action, PatchNode, Wording, Write
from remediator.remedy.ladder import last_repair
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import FindingRef
from remediator.remedy.rails import attempts


class BeginProbation(Action):
    """However the cordon ended: a person may have lifted it."""

    name = "begin-probation"
    wording = Wording("put the node on probation", "put the node on probation", "probation", "")
    rails = (attempts.retry_wait,)
    is_cleanup = True

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, run = plan.node, plan.node.run
        if run and run.stage is not RunStage.PROBATION and not (run.request or node.cordon):
            plan.add(FindingRef(run.finding, run.finding_id))

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        node = diagnosis.context
        if node.run is None:
            raise ValueError("the node has no run")
        run = last_repair(node.run) or node.run
        if run.stage is not RunStage.PROBATION:  # else it goes on from before a person's order
            run = replace(run, stage=RunStage.PROBATION, since=node.now, result=None, message=None)
        changes = {ANNOTATION: run.encode()}
        return PatchNode(step, node_patches.annotate(node.object, changes))


class EndProbation(Action):
    name = "end-probation"
    wording = Wording("end the node's probation", "ended the node's probation", "probation", "")
    rails = (attempts.retry_wait,)
    is_cleanup = True

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, run, until = plan.node, plan.node.run, probation_ends(plan.node)
        if run is None or until is None or plan.held_by:
            return
        if node.now >= until and not cordon_reasons(plan.outlook.findings):
            plan.add(FindingRef(run.finding, run.finding_id))

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        return PatchNode(step, node_patches.annotate(diagnosis.context.object, {ANNOTATION: None}))
