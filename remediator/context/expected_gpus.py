"""How many GPUs a machine should have."""

from exporter.report.device_ids import source_doubt
from exporter.report.schema import Report
from remediator.context.node import NodeContext
from remediator.model.cordon import our_cordon
from remediator.model.orders import accepted_at, accepted_gpus


def expected_gpus(node: NodeContext) -> int:
    """The most GPUs that the machine is known to have had, less those removed on purpose."""
    record = our_cordon(node.object)
    expected = record.expected_gpus if record else 0
    if node.history:
        present = sum(not placement.is_partition for placement in node.history.placements)
        expected = max(expected, present + len(node.history.missing))
    accepted = accepted_gpus(node.object)
    if accepted is None or _has_outgrown(node, accepted):
        return expected
    return min(expected, accepted)


def _has_outgrown(node: NodeContext, accepted: int) -> bool:
    """A card put in after the acceptance raises the count, and a later loss is a new one."""
    at, record, history = accepted_at(node.object), our_cordon(node.object), node.history
    if at is None:
        return False
    if record and record.since and record.since > at and record.expected_gpus > accepted:
        return True
    known = (*history.placements, *history.missing) if history else ()
    cards = [placement for placement in known if not placement.is_partition]
    return any(card.since > at for card in cards) and any(
        card.until and card.until > at for card in cards
    )


def gpu_shortfall(node: NodeContext, report: Report) -> int:
    """History counts a GPU as gone only on full evidence; our cordon remembers that it did."""
    record = our_cordon(node.object)
    on_record = bool(node.history and node.history.missing) or bool(record and record.expected_gpus)
    if not on_record or source_doubt(report, "pci"):
        return 0
    return max(0, expected_gpus(node) - len(report.gpus))
