"""What has become of the reset, reboot, test or bug report that a node was asked for."""

from datetime import datetime, timedelta
from typing import NamedTuple

from exporter.report.repair import DONE, FAILED, NOT_RUN, RepairResult
from remediator.context import advice
from remediator.context.health import is_conclusive, repair_name, why_unfit
from remediator.context.node import NodeContext
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.policy import GpuTest
from remediator.model.rail import Block, RailName
from remediator.model.remedies import needs_repair
from remediator.model.repair_pods import ending_of, has_begun, pod_name, result_of, user_test
from remediator.model.run import Request, Run, RunStage
from remediator.model.text import count, duration, excerpt, moment, some_of

LIFETIME = timedelta(minutes=5)
# A reboot that began just in time shows only after this, and a node's clock may be a little slow.
_AFTER_EXPIRY = timedelta(minutes=2)
_BUILT_IN_SECONDS = 600  # for the quick test and the bug report, which limit themselves too
# With these the node says that it has done nothing, and that nothing is wrong with the request.
_NEVER_BEGAN = ("Expired", "Cancelled")
# These say that this card cannot be reset. A full disk or a busy card, which a tenant can cause,
# is no reason for a stronger repair.
_NEEDS_MORE = ("Unsupported", "NeedsPeers", "NotFound", "Interrupted")


class Answer(NamedTuple):
    result: str
    message: str
    counts: bool = True  # as a try, so that a stronger repair is next
    by_node: bool = True  # else the same request may be made again
    unwell: tuple[str, ...] = ()
    unsupported: bool = False
    refused: bool = False  # the node could not do it, which a person who ordered it must hear


def pod_of(node: NodeContext, run: Run, request: Request) -> Pod | None:
    pod = node.view.pods.get(f"{node.view.namespace}/{pod_name(run, request)}")
    return pod if pod and pod.spec.node_name == node.name else None


def pod_to_cancel(node: NodeContext, run: Run, request: Request) -> Pod | None:
    """The request's pod, while deleting it would still keep it from beginning."""
    pod = pod_of(node, run, request)
    return pod if pod and not (has_begun(pod) or pod.terminating) else None


def progress(
    node: NodeContext, run: Run, request: Request, findings: list[Finding]
) -> Answer | Block:
    pod, rebooted = pod_of(node, run, request), run.boot_id != node.status.node_info.boot_id
    if run.stage is RunStage.REBOOT:
        return _after_boot(node, run, findings) if rebooted else _before_boot(node, run, request)
    if rebooted:
        said = result_of(pod, request) if pod and run.stage is RunStage.RESET else None
        if said and said.result != NOT_RUN:  # so it must not be done again
            return Answer(said.result, "it had ended when the node rebooted")
        return Answer(NOT_RUN, "the node has rebooted since it was asked", counts=False)
    if pod is None:
        return _unstarted(node, run, request)
    test = user_test(node.policy.repairs, request)
    if not pod.finished:
        return _running(node, run, request, pod)
    if test:
        return _user_verdict(test, request, pod)
    result = result_of(pod, request)
    if result is None:
        return _no_result(pod)
    if result.result == DONE and run.stage is RunStage.RESET:
        return _after_reset(node, request, pod)
    return _built_in_verdict(run, request, result)


def is_late(node: NodeContext, request: Request) -> bool:
    """Whether the node would refuse to begin it. A user's test knows of no expiry."""
    return node.now >= request.expires and not user_test(node.policy.repairs, request)


def _under_way(what: str, start: datetime, seconds: float) -> Block:
    until = start + timedelta(seconds=seconds)
    return Block(RailName.REPAIRING, f"waiting for {what}, until {moment(until)} at the latest")


def _unstarted(node: NodeContext, run: Run, request: Request) -> Answer | Block:
    """It is given up only once a pod that is created late would do nothing."""
    if node.now - _AFTER_EXPIRY < request.expires:
        return _under_way(f"the {run.stage} pod to start", request.expires, _AFTER_EXPIRY.seconds)
    return Answer(NOT_RUN, "it did not begin before it expired", counts=False, by_node=False)


def _running(node: NodeContext, run: Run, request: Request, pod: Pod) -> Answer | Block:
    test, resets = user_test(node.policy.repairs, request), run.stage is RunStage.RESET
    usual = node.policy.timing.reset_seconds if resets else _BUILT_IN_SECONDS
    limit = test.timeout_seconds if test else usual
    created = pod.metadata.creation_timestamp or run.since
    if node.seconds_since(created) < limit:
        return _under_way(f"the pod {pod.key}", created, limit)
    if resets and not has_begun(pod):  # a reboot's pod would fare no better
        return Answer(NOT_RUN, "its pod did not start", counts=False, by_node=False)
    if resets:
        return Answer(FAILED, f"it did not end within {duration(limit)}", unwell=request.gpus)
    return Answer(NOT_RUN, f"it did not end within {duration(limit)}")


def _no_result(pod: Pod) -> Answer:
    """A pod that the kubelet rejected or evicted has a reason, and says nothing of the GPU."""
    has_run = ending_of(pod) is not None and not pod.status.reason
    said = f"its pod gave no result: {_why_ended(pod)}"
    return Answer(NOT_RUN, said, counts=has_run, refused=True)


def _why_ended(pod: Pod) -> str:
    if (ending := ending_of(pod)) is None:
        return excerpt(f"{pod.status.reason} {pod.status.message}", 200)
    return excerpt(f"exit code {ending.exit_code} {ending.reason} {ending.message}", 200)


def _built_in_verdict(run: Run, request: Request, result: RepairResult) -> Answer:
    said = excerpt(": ".join(filter(None, (result.reason, result.message))), 300)
    if result.result == FAILED:
        failed = tuple(g.uuid for g in result.gpus if g.result == FAILED and g.uuid in request.gpus)
        return Answer(FAILED, said, unwell=failed or request.gpus)
    if result.result != DONE:
        return Answer(
            NOT_RUN,
            said,
            counts=run.stage is RunStage.RESET and result.reason in _NEEDS_MORE,
            unsupported=result.reason == "Unsupported",
            refused=result.reason not in _NEVER_BEGAN,
        )
    if run.stage is RunStage.VALIDATE:
        return _passed_on(request, [gpu.uuid for gpu in result.gpus if gpu.result == DONE])
    return Answer(DONE, said)


def _user_verdict(test: GpuTest, request: Request, pod: Pod) -> Answer:
    ending = ending_of(pod)
    named = [uuid for uuid in request.gpus if ending and uuid in ending.message]
    if ending and ending.exit_code == 0:
        return _passed_on(request, named)
    # A container that could not start has an exit code too, but says nothing about a GPU.
    if ending and ending.exit_code in test.fail_exit_codes and named:
        return Answer(FAILED, f"{test.name} failed: {_why_ended(pod)}", unwell=tuple(named))
    return Answer(NOT_RUN, f"{test.name} gave no verdict: {_why_ended(pod)}")


def _passed_on(request: Request, proven: list[str]) -> Answer:
    if missing := [uuid for uuid in request.gpus if uuid not in proven]:
        return Answer(NOT_RUN, f"{request.test} does not show that it ran on {some_of(missing)}")
    gpus = f"{count(len(request.gpus), 'GPU')}: {some_of(request.gpus, 16)}"
    return Answer(DONE, f"the test {request.test} passed on {gpus}")


def _after_reset(node: NodeContext, request: Request, pod: Pod) -> Answer | Block:
    """The node's word is not enough: the exporter has to see the same cards, and see them well."""
    cards = {repair_name(gpu): gpu for gpu in (node.report.gpus if node.report else ())}
    doubts = (why_unfit(cards[u]) if u in cards else f"{u} is not reported" for u in request.gpus)
    if (doubt := next(filter(None, doubts), None)) is None:
        return Answer(DONE, f"reset {some_of(request.gpus, 16)}")
    ending, created = ending_of(pod), pod.metadata.creation_timestamp or node.now
    waited = node.seconds_since((ending and ending.finished_at) or created)
    timing = node.policy.timing
    # The end is by the node's clock, which may be ahead.
    if waited < timing.verify_seconds and node.seconds_since(created) < timing.reset_seconds:
        return _under_way("the exporter to see the reset GPU well", created, timing.reset_seconds)
    return Answer(FAILED, f"it was reset, but {doubt}")


def _before_boot(node: NodeContext, run: Run, request: Request) -> Answer | Block:
    """A pod that did reboot its node often ends as failed, so only its own word counts."""
    pod = pod_of(node, run, request)
    result = result_of(pod, request) if pod else None
    if result and result.result != DONE and result.reason not in ("Interrupted", "WrongBoot"):
        return _built_in_verdict(run, request, result)
    is_up = node.report is not None and not node.object.not_ready
    if pod is None and is_up:
        return _unstarted(node, run, request)
    if pod and is_up and pod.finished and not pod.status.container_statuses:
        return _no_result(pod)
    return _awaiting_return(node, run, "the node to reboot")


def _after_boot(node: NodeContext, run: Run, findings: list[Finding]) -> Answer | Block:
    if node.object.not_ready or node.report is None:
        return _awaiting_return(node, run, "the rebooted node to be Ready and to report")
    fault = next(filter(needs_repair, findings), None)
    if fault is None and is_conclusive(node):
        return Answer(DONE, f"the node is back, with the boot id {node.status.node_info.boot_id}")
    up_for = node.seconds_since(node.stack.restarted_at or run.since)
    if fault and (up_for >= node.policy.timing.verify_seconds or _is_overdue(node, run)):
        return Answer(FAILED, f"the node has rebooted, and {fault.code} is still there")
    return _awaiting_return(node, run, "the GPUs of the rebooted node to be well")


def _is_overdue(node: NodeContext, run: Run) -> bool:
    return node.seconds_since(run.since) >= node.policy.timing.reboot_seconds


def _awaiting_return(node: NodeContext, run: Run, what: str) -> Answer | Block:
    """Whatever keeps this node down could keep the next one down, so it keeps its place."""
    if not _is_overdue(node, run):
        return _under_way(what, run.since, node.policy.timing.reboot_seconds)
    if node.cordon is None:
        return Answer(NOT_RUN, "someone took the node over before it was back")
    return Block(
        RailName.REPAIR_STUCK,
        f"waiting for {what}, since {moment(run.since)} (timing.rebootSeconds). Look at the"
        " machine's console. It counts toward limits.rebootingNodes until it is back, or until you"
        f" run: {advice.remediator('release', node.object)} --force",
    )
