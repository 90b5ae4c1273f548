"""Which tests a cordoned node has yet to pass, and which GPUs have failed one."""

from datetime import datetime, timedelta

from exporter.report.device_ids import NVIDIA
from remediator.context.gpu_users import gpu_pods, pods_using
from remediator.context.health import fault_id, repair_name
from remediator.context.node import NodeContext
from remediator.model.cordon import CordonRecord
from remediator.model.policy import QUICK_TEST
from remediator.model.remedies import FAULTS
from remediator.model.run import Run

MOST_NO_VERDICTS = 3
_NEW_FOR = timedelta(hours=1)
# A time that is further ahead of ours came from a wrong clock, and must not void every test.
_CLOCK_LAG = timedelta(minutes=1)


def standing_results(node: NodeContext) -> Run | None:
    """The run, if what its tests showed still holds. A reboot or a new order makes that void."""
    run, order = node.current_run, node.order
    if run is None or run.boot_id != node.status.node_info.boot_id:
        return None
    return None if order and order.id != run.order else run


def unwell_gpus(node: NodeContext) -> tuple[str, ...]:
    run = standing_results(node)
    present = set(map(repair_name, node.report.gpus)) if run and node.report else ()
    return tuple(uuid for uuid in run.unwell if uuid in present) if run else ()


def finished_tests(node: NodeContext) -> Run | None:
    """The run, if it has test results and no fault has come since the first of them."""
    run = standing_results(node)
    if run is None or run.tested_at is None or _has_new_gpu_since(node, run.tested_at):
        return None
    faults = (each for each in node.fleet.incidents.on_node(node.name) if each.code in FAULTS)
    return None if any((each.closed_at or node.now) > run.tested_at for each in faults) else run


def _has_new_gpu_since(node: NodeContext, moment: datetime) -> bool:
    """To a database that was lost every card is new, and may have had a fault that it forgot."""
    # A snapshot is replayed into a database of its own, which has lost nothing.
    placements = node.history.placements if node.history and node.view.live else ()
    latest = node.now + _CLOCK_LAG
    return any(moment < each.since < latest for each in placements if not each.is_partition)


def next_test(node: NodeContext) -> str | None:
    """All our tests are for NVIDIA's GPUs."""
    repairs, run = node.policy.repairs, finished_tests(node)
    if not (repairs.validates and testable_gpus(node)):
        return None
    over = run.passed + run.unfit if run else ()
    names = (QUICK_TEST, *(test.name for test in repairs.tests))
    return next((name for name in names if name not in over), None)


def has_passed(node: NodeContext) -> bool:
    run = finished_tests(node)
    return bool(run and run.passed) and next_test(node) is None


def testable_gpus(node: NodeContext) -> list[str]:
    gpus = node.report.gpus if node.report else ()
    return [gpu.uuid for gpu in gpus if gpu.uuid and gpu.vendor == NVIDIA and not gpu.set_aside]


def idle_gpus(node: NodeContext) -> list[str]:
    """A test takes a GPU's memory, so it runs on none that a pod has."""
    return [uuid for uuid in testable_gpus(node) if pods_using(node, [uuid]) == []]


def gpus_in_question(node: NodeContext, record: CordonRecord) -> list[str]:
    """Those that must be among the tested ones."""
    run, order = node.current_run, node.order
    named = {*(run.gpus if run else ()), *(order.gpus if order else ())}
    for incident in node.fleet.incidents.during(node.name, record):
        named.update(incident.devices if incident.code in FAULTS else ())
    gpus = node.report.gpus if node.report else ()
    named.update(g.uuid for g in gpus if g.uuid and fault_id(node, g) == record.finding_id)
    return [uuid for uuid in testable_gpus(node) if uuid in named]


def is_new_and_untested(node: NodeContext) -> bool:
    """A node that has been given work already is left to it."""
    created = node.metadata.creation_timestamp
    if not (node.policy.repairs.validate_new_nodes and created and node.now - created < _NEW_FOR):
        return False
    return node.run is None and node.devices.ids_match and gpu_pods(node) == []
