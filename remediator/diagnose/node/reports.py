"""Exporters that are silent, and what their reports leave open."""

from collections.abc import Iterator

from exporter.report.device_ids import NVIDIA, Presence, inventory_doubt, whole_device
from exporter.report.schema import ABSENT, OK
from remediator.context.node import NodeContext, is_gpu_node
from remediator.diagnose.detector import Detector
from remediator.model import cordon
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding, Unchecked
from remediator.model.gpunode import published_at, staleness
from remediator.model.text import excerpt, some_of
from remediator.model.view import Kind

_NEW_NODE_SECONDS = 300


def stale_report(node: NodeContext) -> Iterator[Finding]:
    problem = _report_problem(node)
    if problem is None:
        return
    yield Finding(
        id=node.id_for(Code.REPORT_STALE),
        code=Code.REPORT_STALE,
        severity=Severity.WARNING,
        confidence=Confidence.CONFIRMED,
        node=node.name,
        summary="The node's GPUs are not being watched, so nothing is repaired there.",
        evidence=(problem,),
        fix="Check that gpu-exporter runs on the node, and read its log.",
    )


def _report_problem(node: NodeContext) -> str | None:
    view = node.view
    if node.report is not None or Kind.GPU_NODE in view.unread or node.name not in view.nodes:
        return None
    if error := view.malformed.get((Kind.GPU_NODE, node.name)):
        return f"its GPUNode cannot be read: {error}"
    created = node.metadata.creation_timestamp
    is_new = created is not None and node.seconds_since(created) < _NEW_NODE_SECONDS
    gpu_node = view.gpu_nodes.get(node.name)
    if gpu_node is None:
        # With no GPUNode anywhere, the exporter is simply not installed.
        expected = view.gpu_nodes and is_gpu_node(view, node.object) and not is_new
        return "the node has GPUs, but no GPUNode report" if expected else None
    written = published_at(gpu_node, live=view.live)
    from_predecessor = is_new and created is not None and written is not None and written < created
    if from_predecessor or not is_gpu_node(view, node.object):
        return None
    return f"its GPUNode is stale: {staleness(gpu_node, node.object, node.now, live=view.live)}"


def gaps(node: NodeContext, findings: list[Finding]) -> Iterator[Unchecked]:
    report, name = node.report, node.name
    if not findings and node.stack.unserved and node.stack.is_starting:
        yield Unchecked(
            f"node {name}", "it offers no GPU yet, but is still starting; check again soon"
        )
    if (record := cordon.read_cordon_record(node.object)) and record.finding == cordon.UNREADABLE:
        reason = "it is not JSON of the right form, or its time is out of range"
        yield Unchecked(f"the annotation {cordon.ANNOTATION} of {name}", reason)
    if report is None or not (is_gpu_node(node.view, node.object) or not report.is_ok("pci")):
        return
    for source in report.sources:
        if source.state not in (OK, ABSENT):
            why = ": ".join(filter(None, (source.reason, source.message)))
            yield Unchecked(f"{source.name} on {name}", excerpt(why) or "the exporter cannot tell")
    doubt = inventory_doubt(report, NVIDIA)
    if doubt and report.is_ok("pci") and report.is_ok("nvml"):
        yield Unchecked(f"GPU inventory of {name}", doubt)
    if node.devices.all_ids_work:
        return
    devices = node.devices.offered + [held.device for held in node.devices.pod_devices]
    unplaced = sorted({d.id for d in devices if d.presence is Presence.CANNOT_TELL})
    # Which GPU a HAMi share stands for matters only once a GPU is in trouble.
    if not findings:
        unplaced = [each for each in unplaced if whole_device(each) == each]
    if unplaced and not doubt:
        reason = f"cannot tell which GPUs these ids refer to: {some_of(unplaced)}"
        yield Unchecked(f"device ids on {name}", reason)


DETECTORS = [Detector(stale_report)]
