"""Where neighbouring views of the node's GPUs differ, in words."""

from collections.abc import Iterator

from exporter.assemble.devices import DeviceMap
from exporter.cluster.node import Node
from exporter.report.device_ids import DRIVER_SOURCE, resource_vendor
from exporter.report.schema import UNKNOWN, Report


def disagreements(report: Report, device_map: DeviceMap, node: Node) -> Iterator[tuple[str, str]]:
    yield from (("bus and driver", text) for text in _of_driver(report))
    if report.is_ok("podresources"):
        yield from (("driver and kubelet", text) for text in _of_kubelet(report, device_map))
        if node.uid:
            yield from (("kubelet and API server", text) for text in _of_node(report, node))
    for held, device in device_map.held:
        if held.pod and device.presence.gone:
            yield "driver and pods", f"{held.pod} holds {device.name}, which is gone"


def _of_driver(report: Report) -> Iterator[str]:
    for gpu in (gpu for gpu in report.gpus if not gpu.set_aside):
        seen_by, source = gpu.seen_by or (), report.source(DRIVER_SOURCE[gpu.vendor])
        if gpu.lost:
            yield f"the driver has lost the GPU in slot {gpu.pci_address}"
        elif "pci" not in seen_by and report.is_ok("pci"):
            yield f"the driver has a GPU in slot {gpu.pci_address}, and the bus has none"
        elif source.name not in seen_by:
            why = source.reason or next((reason.code for reason in gpu.reasons), "not listed")
            yield f"the driver does not describe the GPU in slot {gpu.pci_address} ({why})"


def _of_kubelet(report: Report, device_map: DeviceMap) -> Iterator[str]:
    for device in device_map.offered:
        if device.presence.gone:
            yield f"{device.resource} offers {device.name}, which is gone"
    if report.source("resourceslices").state == UNKNOWN:
        return
    for gpu in report.gpus:
        usable = DRIVER_SOURCE[gpu.vendor] in (gpu.seen_by or ()) and not gpu.lost
        if usable and not gpu.set_aside and not device_map.is_advertised(gpu):
            yield f"nothing offers the GPU in slot {gpu.pci_address}"


def _of_node(report: Report, node: Node) -> Iterator[str]:
    offered = {r.name: sum(device.replicas or 1 for device in r.devices) for r in report.resources}
    for name in sorted({*offered, *filter(resource_vendor, node.allocatable)}):
        count, allocatable = offered.get(name, 0), node.allocatable.get(name, "0")
        if allocatable.isdecimal() and int(allocatable) != count:  # 1000 is written 1k
            yield f"the kubelet offers {count} {name}, and the Node's allocatable is {allocatable}"
