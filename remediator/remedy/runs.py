"""How a node's run moves from one stage to the next."""

from msgspec.structs import replace

from exporter.report.repair import DONE
from remediator.context.node import NodeContext
from remediator.context.requests import LIFETIME, Answer
from remediator.context.validation import standing_results
from remediator.model.catalog import Code
from remediator.model.incident_history import joined
from remediator.model.repair_pods import request_id
from remediator.model.run import Request, Run, RunStage, new_run
from remediator.remedy.ladder import last_repair, tried_before
from remediator.remedy.rail import FindingRef
from remediator.remedy.rails.policy import reasons_of


def entered(node: NodeContext, finding: FindingRef, stage: RunStage, gpus: tuple[str, ...]) -> Run:
    """The node's run under its present cordon, in that stage. `gpus` are the faulty ones."""
    run, record = node.current_run, node.cordon
    if run is None:
        earlier = tried_before(node, finding.code, gpus)
        run = replace(
            new_run(node.object, finding.code, finding.id, stage, node.now),
            cordoned_at=record.since if record else None,
            earlier=earlier,
            gpus=node.run.gpus if earlier and node.run else (),
            interrupted=last_repair(node.run) if finding.code == Code.REPAIR_REQUESTED else None,
        )
    if standing_results(node) is None:
        run = _without_results(run)
    return replace(
        run,
        finding=finding.code,
        finding_id=finding.id,
        fault=run.fault if finding.code == Code.REPAIR_REQUESTED else finding.code,
        reasons=tuple(sorted(reasons_of(node, finding))),
        gpus=joined(run.gpus, gpus),
        stage=stage,
        since=node.now,
        boot_id=node.status.node_info.boot_id,
        order=node.order.id if node.order else None,
        result=None,
        message=None,
    )


def _without_results(run: Run) -> Run:
    run = replace(run, has_failed=run.has_failed or bool(run.unwell))
    return replace(run, unwell=(), tested_at=None, passed=(), unfit=(), no_verdicts=0)


def asking(
    run: Run, gpus: tuple[str, ...], *, test: str | None = None, approved: bool = False
) -> Run:
    expires = (run.since + LIFETIME).replace(microsecond=0)
    request = Request(id=request_id(run), expires=expires, gpus=gpus, test=test, approved=approved)
    return replace(run, request=request)


def answered(node: NodeContext, run: Run, request: Request, answer: Answer) -> Run:
    run = replace(run, request=None, since=node.now, result=answer.result, message=answer.message)
    if run.stage is RunStage.VALIDATE:
        # Always under a new id, or the node would answer with a pass from before a new fault.
        run = replace(run, tests_ended=run.tests_ended + 1)
        return _tested(run, request.test or "", answer)
    run = replace(run, answered=run.answered + answer.by_node)
    if run.stage is RunStage.BUG_REPORT:
        return replace(run, reported=True)
    if not answer.counts:
        return run
    # A repair that could not run leaves the GPUs as they were.
    unwell = () if answer.result == DONE else answer.unwell or run.unwell
    return replace(_without_results(run), tried=(*run.tried, run.stage), unwell=unwell)


def _tested(run: Run, test: str, answer: Answer) -> Run:
    if answer.result == DONE:
        return replace(run, passed=(*run.passed, test))
    if answer.unwell:
        return replace(run, unwell=answer.unwell, gpus=joined(run.gpus, answer.unwell))
    if answer.unsupported:
        return replace(run, unfit=(*run.unfit, test))
    return replace(run, no_verdicts=run.no_verdicts + 1)
