"""How many GPUs a machine should have."""

from exporter.report.device_ids import source_doubt
from exporter.report.schema import Report
from remediator.context.node import NodeCase
from remediator.model.cordon import our_cordon
from remediator.model.orders import accepted_at, accepted_gpus


def expected_gpus(case: NodeCase) -> int:
    """The most GPUs that the machine is known to have had, less those removed on purpose."""
    mark = our_cordon(case.node)
    expected = mark.expected_gpus if mark else 0
    if case.history:
        present = sum(not placement.is_partition for placement in case.history.placements)
        expected = max(expected, present + len(case.history.missing))
    accepted = accepted_gpus(case.node)
    if accepted is None or _has_outgrown(case, accepted):
        return expected
    return min(expected, accepted)


def _has_outgrown(case: NodeCase, accepted: int) -> bool:
    """A card put in after the acceptance raises the count, and a later loss is a new one."""
    at, mark, history = accepted_at(case.node), our_cordon(case.node), case.history
    if at is None:
        return False
    if mark and mark.since and mark.since > at and mark.expected_gpus > accepted:
        return True
    known = (*history.placements, *history.missing) if history else ()
    cards = [placement for placement in known if not placement.is_partition]
    return any(card.since > at for card in cards) and any(
        card.until and card.until > at for card in cards
    )


def gpu_shortfall(case: NodeCase, report: Report) -> int:
    """History counts a GPU as gone only on full evidence; our cordon remembers that it did."""
    mark = our_cordon(case.node)
    on_record = bool(case.history and case.history.missing) or bool(mark and mark.expected_gpus)
    if not on_record or source_doubt(report, "pci"):
        return 0
    return max(0, expected_gpus(case) - len(report.gpus))
