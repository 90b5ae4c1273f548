"""What a step leaves on the Node, so that it is understood with the database lost."""

from msgspec.structs import replace

from remediator.context.expected_gpus import expected_gpus
from remediator.context.node import NodeCase
from remediator.model.cordon import Mark
from remediator.model.handoff import Signal
from remediator.model.step import Step


def mark_for(case: NodeCase, step: Step) -> Mark:
    present = sum(not gpu.set_aside for gpu in case.report.gpus) if case.report else 0
    mark = Mark(
        finding=step.finding,
        finding_id=step.finding_id,
        # A failing card may yet drop off the bus, whatever the cordon was for.
        expected_gpus=max(expected_gpus(case), present),
    )
    return renewed(case, mark)


def renewed(case: NodeCase, mark: Mark) -> Mark:
    """The mark, dated now. On a schedulable node it overrides every present finding."""
    boot_id = case.node.status.node_info.boot_id
    return replace(mark, boot_id=boot_id, since=case.now, driver=driver_version(case))


def signal_for(case: NodeCase, step: Step) -> Signal:
    wanted = case.policy.hand_off
    return Signal(
        finding=step.finding,
        finding_id=step.finding_id,
        boot_id=case.node.status.node_info.boot_id,
        condition=wanted.condition,
        condition_status=wanted.condition_status,
        labels=wanted.labels,
    )


def driver_version(case: NodeCase) -> str | None:
    gpus = case.report.gpus if case.report else ()
    return next((gpu.driver_version for gpu in gpus if gpu.driver_version), None)
