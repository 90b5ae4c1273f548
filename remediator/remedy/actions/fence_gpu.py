"""Keep one GPU from new pods with a DeviceTaintRule, and give it back."""

from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.fence import dra_devices, rules_on, unfenced_devices
from remediator.context.node import NodeContext
from remediator.context.release import is_well
from remediator.model.catalog import Code
from remediator.model.finding import Finding
from remediator.model.objects import DeviceTaintRule
from remediator.model.step import ActionName, Step
from remediator.model.taint_rules import API_PATHS, finding_of, manifest
from remediator.model.view import Kind
from remediator.remedy.action import Action, Create, Delete, Wording, Write
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import FindingRef
from remediator.remedy.rails import attempts
from remediator.remedy.rails.policy import effective_policy


class FenceGpu(Action):
    name = ActionName.FENCE_GPU
    wording = Wording("taint the GPU", "tainted the GPU", "device taint", "GPUFenced")
    rails = (attempts.node_attempts, attempts.retry_wait)

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node = plan.node
        if not node.view.serves_taint_rules:
            return
        for finding in plan.permitted_first(findings):
            ref = plan.ref(finding)
            wanted = finding.code is Code.GPU_FAULT and effective_policy(node, ref).fence == "gpu"
            if wanted and unfenced_devices(node, finding):
                step = plan.add(ref)
                # After one refusal the node is cordoned instead.
                if step is None and not plan.state.journal.has_failed(node, self.name):
                    plan.outlook.fenced.add(finding.id)

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        node = diagnosis.context
        finding = next(each for each in diagnosis.proven if each.id == step.finding_id)
        device = unfenced_devices(node, finding)[0]
        name, body = manifest(node.object, device, finding.id)
        return Create(step, Kind.TAINT_RULE, name, API_PATHS, body, f"{device.pool}/{device.name}")


def _rules_to_delete(node: NodeContext) -> list[DeviceTaintRule]:
    """Someone's finalizer can keep a rule that we have deleted."""
    return [rule for rule in rules_on(node) if rule.metadata.deletion_timestamp is None]


class UnfenceGpu(Action):
    """Under our cordon the tests decide, and the rule goes just before the cordon does."""

    name = "unfence-gpu"
    wording = Wording("untaint the GPU", "untainted the GPU", "device untaint", "GPUUnfenced")
    rails = (attempts.retry_wait,)
    is_cleanup = True

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, rules = plan.node, _rules_to_delete(plan.node)
        if not (rules and is_well(node, plan.outlook.findings) and dra_devices(node)):
            return
        since = node.fleet.incidents.well_since(node.name) or node.now
        if node.cordon or node.seconds_since(since) >= node.policy.timing.settle_seconds:
            plan.add(FindingRef(Code.GPU_FAULT, finding_of(rules[0])))

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        rule = _rules_to_delete(diagnosis.context)[0].metadata
        paths = tuple(f"{path}/{rule.name}" for path in API_PATHS)
        return Delete(step, Kind.TAINT_RULE, rule.name, paths, rule.uid)
