"""MIG instances that were made after the device plugin wrote its CDI spec."""

from collections.abc import Iterator

from exporter.report.device_ids import NVIDIA, find_gpu, is_mig, whole_device
from exporter.report.schema import Partition
from remediator.context import advice
from remediator.context.node import NodeContext
from remediator.context.pod_state import cannot_be_created
from remediator.diagnose.detector import Detector
from remediator.model.catalog import Code
from remediator.model.finding import Finding

_PLUGINS_KIND = "k8s.device-plugin.nvidia.com/gpu"


def instances_not_in_the_spec(node: NodeContext) -> Iterator[Finding]:
    """By the report alone: the runtime's error names whichever id the pod asks it for."""
    stack = node.stack
    if not stack.unstable_pods or stack.plugin_is_young(NVIDIA):
        return
    kinds = (each for each in stack.host.cdi_devices or () if each.kind == _PLUGINS_KIND)
    named = next((each.devices for each in kinds), None)
    if named is None:
        return
    stuck: dict[str, list[str]] = {}
    for held in node.devices.pod_devices:
        if held.proven and cannot_be_created(held.pod):
            for instance in _instances(node, held.device.id):
                if {instance.id, *instance.aliases}.isdisjoint(named):
                    stuck.setdefault(instance.id, []).append(held.pod.key)
                    break
    plugins = stack.serving(NVIDIA)
    for device_id, pods in stuck.items():
        yield node.finding(
            Code.POD_DEVICE_UNRESOLVABLE,
            device_id,
            vendor=NVIDIA,
            confirmed=True,
            pods=pods,
            devices=[device_id],
            summary=f"The container runtime cannot resolve the device {device_id}.",
            evidence=[
                f"the driver has {device_id}, but the CDI spec {_PLUGINS_KIND} does not",
                f"a container of {pods[0]} cannot be created",
            ],
            fix="The MIG instance is newer than the CDI spec. Restart the device plugin"
            + (f": {advice.delete(plugins[0])}" if plugins else "."),
        )


def _instances(node: NodeContext, device_id: str) -> list[Partition]:
    """The one that the id names, or any on the GPU that it is a share of."""
    gpu = find_gpu(node.report, whole_device(device_id)) if node.report else None
    instances = gpu.partitions or () if gpu and not gpu.lost else ()
    return [i for i in instances if not is_mig(device_id) or device_id in (i.id, *i.aliases)]


DETECTORS = [Detector(instances_not_in_the_spec)]
