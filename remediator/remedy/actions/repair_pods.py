"""Start the pod that carries out a Node's request, stop one that has not begun, and tidy up."""

from remediator.context import requests
from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.gpu_users import clients_leaving, pods_using
from remediator.context.node import NodeContext
from remediator.model.finding import Finding
from remediator.model.maintenance import maintenance
from remediator.model.orders import everything_paused, node_pause
from remediator.model.policy import ENABLED, QUICK_TEST
from remediator.model.rail import Block, RailName
from remediator.model.repair_pods import is_repair_pod, manifest, pod_name, user_test
from remediator.model.run import Request, Run, RunStage
from remediator.model.step import ActionName, Step
from remediator.model.text import some_of
from remediator.model.view import Kind
from remediator.remedy.action import Action, Create, Delete, Wording, Write
from remediator.remedy.ladder import pods_in_the_way
from remediator.remedy.plan_builder import PlanBuilder
from remediator.remedy.rail import FindingRef, Proposal, Rail, RailContext
from remediator.remedy.rails import attempts, readiness, repair

# After this the reset is tried all the same, and names what still holds the GPU.
_CLIENTS_SECONDS = 120


def open_request(node: NodeContext) -> tuple[Run, Request]:
    if node.run is None or node.run.request is None:
        raise ValueError("the node has no request")
    return node.run, node.run.request


def _is_still_wanted(node: NodeContext, run: Run) -> bool:
    cancelled = run.order is not None and (node.order is None or node.order.id != run.order)
    same_boot = run.boot_id == node.status.node_info.boot_id
    return run is node.current_run and same_boot and not cancelled


def _clients_have_left(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    pods = [pod.key for pod in clients_leaving(node)]
    if pods and node.seconds_since(open_request(node)[0].since) < _CLIENTS_SECONDS:
        return Block(RailName.REPAIRING, f"waiting for {some_of(pods)} to let go of the GPU")
    return None


def _still_idle(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    if pods_using(node, open_request(node)[1].gpus) == []:
        return None
    return Block(RailName.GPU_PODS_REMAIN, "a pod may be using the GPUs to test")


_RAILS: dict[RunStage, tuple[Rail, ...]] = {
    RunStage.BUG_REPORT: (repair.has_image,),
    RunStage.RESET: (*readiness.TO_RESET, repair.pods_have_left, repair.budget, _clients_have_left),
    RunStage.REBOOT: (*readiness.TO_REBOOT, repair.pods_have_left, repair.budget),
    RunStage.VALIDATE: (repair.has_image, _still_idle),
}


class StartPod(Action):
    """All that allowed the request must still be so."""

    name = ActionName.START_POD
    wording = Wording("start the repair's pod", "started the repair's pod", "repair pod", "")

    def __init__(self, stage: RunStage) -> None:
        self._stage = stage
        self.rails = (*_RAILS[stage], attempts.retry_wait)
        self.is_cleanup = stage is RunStage.VALIDATE

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, run = plan.node, plan.node.run
        if run is None or run.request is None or run.stage is not self._stage:
            return
        request = run.request
        if requests.pod_of(node, run, request) or node.now >= request.expires:
            return
        if _is_still_wanted(node, run) and (finding := self._called_for(plan, run, request)):
            plan.add(finding)

    def _called_for(self, plan: PlanBuilder, run: Run, request: Request) -> FindingRef | None:
        repairs, wanted = plan.node.policy.repairs, plan.outlook.repair
        if self._stage is RunStage.VALIDATE:
            is_listed = request.test == QUICK_TEST or user_test(repairs, request)
            allowed = repairs.validates and is_listed and request.gpus
            return FindingRef(run.finding, run.finding_id) if allowed else None
        if wanted is None:
            return None
        if self._stage is RunStage.BUG_REPORT:
            return wanted.finding if repairs.bug_report else None
        if wanted.stage is not self._stage or not set(request.gpus) <= set(wanted.gpus):
            return None
        return wanted.finding._replace(approved=wanted.finding.approved or request.approved)

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        node, (run, request) = diagnosis.context, open_request(diagnosis.context)
        namespace = node.view.namespace
        body = manifest(node.name, run, request, node.policy.repairs)
        key = f"{namespace}/{pod_name(run, request)}"
        return Create(step, Kind.POD, key, (f"/api/v1/namespaces/{namespace}/pods",), body)


class DeletePod(Action):
    """Removes the repair pods whose requests are over."""

    name = "delete-pod"
    wording = Wording("delete", "deleted", "pod removal", "")
    rails = (attempts.retry_wait,)
    is_cleanup = True
    needs_report = False

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, run = plan.node, plan.node.run
        if run is None:
            return
        present = requests.pod_of(node, run, run.request) if run.request else None
        for pod in node.pods:
            if is_repair_pod(pod, node.view.namespace) and not (pod is present or pod.terminating):
                plan.add(FindingRef(run.finding, run.finding_id), pod)

    def write(self, diagnosis: NodeDiagnosis, step: Step) -> Write:
        namespace, _, name = (step.pod or "").partition("/")
        if namespace != diagnosis.context.view.namespace or not step.pod_uid:
            raise ValueError("it names no pod of ours")
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        return Delete(step, Kind.POD, f"{namespace}/{name}", (path,), step.pod_uid)


class Cancel(DeletePod):
    """The one step that a pause does not hold, as it is how the pause reaches the node."""

    name = ActionName.CANCEL
    wording = Wording("cancel", "cancelled", "cancellation", "GPURepairCancelled")

    def plan(self, plan: PlanBuilder, findings: list[Finding]) -> None:
        node, run = plan.node, plan.node.run
        if run is None or run.request is None:
            return
        pod = requests.pod_to_cancel(node, run, run.request)
        if pod and _must_stop(plan, run, run.request):
            plan.add_despite_pause(FindingRef(run.finding, run.finding_id), pod)


def _must_stop(plan: PlanBuilder, run: Run, request: Request) -> bool:
    node, wanted = plan.node, plan.outlook.repair
    if node_pause(node.view, node.object, node.now) or everything_paused(node.view, node.now):
        return True
    if requests.is_late(node, request) or not _is_still_wanted(node, run):
        return True
    if run.stage is RunStage.VALIDATE:
        return bool(pods_using(node, request.gpus))
    if run.stage is RunStage.BUG_REPORT:
        return False
    if wanted is None or wanted.stage is not run.stage or wanted.mode not in ENABLED:
        return True
    in_the_way = pods_in_the_way(node, wanted)
    return bool(plan.state.breaker or maintenance(node.object)) or in_the_way != []
