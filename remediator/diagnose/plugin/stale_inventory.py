"""A device plugin that offers ids whose devices are gone."""

from collections.abc import Iterator

from exporter.report.device_ids import NVIDIA, Presence, is_mig
from remediator.context import advice
from remediator.context.node import NodeContext
from remediator.diagnose.detector import Detector
from remediator.model.catalog import Code, Severity
from remediator.model.cordon import our_cordon
from remediator.model.finding import Confidence, Finding
from remediator.model.text import count, some_of


def stale_plugin(node: NodeContext) -> Iterator[Finding]:
    code = Code.PLUGIN_STALE_INVENTORY
    record, devices = our_cordon(node.object), node.devices
    if not devices.dead_offers and record is None:
        return
    vanished = [device for device in devices.dead_offers if device.presence is Presence.VANISHED]
    ids = tuple(sorted({device.id for device in vanished}))
    if ids:
        identity = node.id_for(code, node.status.node_info.boot_id, *ids)
        summary = f"The kubelet offers {count(len(ids), 'device')} that the node no longer has."
        evidence = (
            f"the kubelet offers {some_of(ids)} as {vanished[0].resource}",
            what_the_driver_has(node, ids),
        )
    elif record and record.finding == code and node.report and not devices.ids_match:
        # A restarting plugin offers nothing: the repair is not over, so neither is the finding.
        identity = record.finding_id or node.id_for(code)
        summary = "The node is cordoned until the kubelet offers the GPUs that the driver has."
        evidence = (
            f"the kubelet offers {some_of([device.id for device in devices.offered]) or 'nothing'}",
            what_the_driver_has(node, ids),
        )
    else:
        return
    plugins = node.stack.serving(NVIDIA)
    yield Finding(
        id=identity,
        code=code,
        severity=Severity.CRITICAL,
        confidence=Confidence.CONFIRMED if ids or _offers_nothing(node) else Confidence.SUSPECTED,
        node=node.name,
        devices=ids,
        summary=summary,
        evidence=evidence,
        fix="Restart the device plugin, so that it lists the GPUs again"
        + (f": {advice.delete(plugins[0])}" if plugins else "."),
    )


def _offers_nothing(node: NodeContext) -> bool:
    return bool(node.report and node.report.is_ok("podresources")) and not node.devices.offered


def what_the_driver_has(node: NodeContext, ids: tuple[str, ...]) -> str:
    gpus = [gpu for gpu in node.report.gpus if not gpu.lost] if node.report else []
    names = [gpu.uuid for gpu in gpus if gpu.uuid]
    if any(map(is_mig, ids)):
        names = [part.id for gpu in gpus for part in gpu.partitions or ()] or names
    return f"the driver has {some_of(names) or 'no GPU with a known UUID'}"


DETECTORS = [Detector(stale_plugin)]
