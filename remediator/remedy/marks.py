"""What a step leaves on the Node, so that it is understood with the database lost."""

from msgspec.structs import replace

from remediator.context.expected_gpus import expected_gpus
from remediator.context.node import NodeContext
from remediator.model.cordon import CordonRecord
from remediator.model.handoff import HandOffRecord
from remediator.model.step import Step


def cordon_record_for(node: NodeContext, step: Step) -> CordonRecord:
    present = sum(not gpu.set_aside for gpu in node.report.gpus) if node.report else 0
    record = CordonRecord(
        finding=step.finding,
        finding_id=step.finding_id,
        # A failing card may yet drop off the bus, whatever the cordon was for.
        expected_gpus=max(expected_gpus(node), present),
    )
    return renewed(node, record)


def renewed(node: NodeContext, record: CordonRecord) -> CordonRecord:
    """The mark, dated now. On a schedulable node it overrides every present finding."""
    boot_id = node.status.node_info.boot_id
    return replace(record, boot_id=boot_id, since=node.now, driver=driver_version(node))


def hand_off_record_for(node: NodeContext, step: Step) -> HandOffRecord:
    wanted = node.policy.hand_off
    return HandOffRecord(
        finding=step.finding,
        finding_id=step.finding_id,
        boot_id=node.status.node_info.boot_id,
        condition=wanted.condition,
        condition_status=wanted.condition_status,
        labels=wanted.labels,
    )


def driver_version(node: NodeContext) -> str | None:
    gpus = node.report.gpus if node.report else ()
    return next((gpu.driver_version for gpu in gpus if gpu.driver_version), None)
