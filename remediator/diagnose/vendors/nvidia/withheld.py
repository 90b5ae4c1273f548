"""GPUs that NVIDIA's plugin has marked unhealthy. It never takes the mark back."""

import re
from collections import Counter
from collections.abc import Iterator

from exporter.report.device_ids import NVIDIA, inventory_doubt, resource_vendor, whole_device
from exporter.report.schema import FAILED, HEALTHY, Gpu, Report
from remediator.context import advice
from remediator.context.errors.matches import log_of
from remediator.context.errors.xids import HARMLESS_XIDS, xids_in
from remediator.context.expected_gpus import expected_gpus
from remediator.context.node import NodeContext
from remediator.diagnose.detector import Detector
from remediator.model.catalog import Code
from remediator.model.finding import Finding
from remediator.model.maintenance import maintenance
from remediator.model.objects import Pod
from remediator.model.resources import amount
from remediator.model.text import count, excerpt

_MARKED_UNHEALTHY = re.compile(
    r"marked unhealthy|marking .{0,30}unhealthy|will go unhealthy", re.IGNORECASE
)
_CANNOT_WATCH_HEALTH = re.compile(r"too old to support healthchecking")


def unhealthy_marks(node: NodeContext) -> list[str]:
    """The lines in which the running plugin withdrew a device."""
    plugins = node.stack.serving(NVIDIA) if node.stack.unhealthy_devices(NVIDIA) else []
    log = log_of(node.view, plugins[0]) if plugins else ""
    return [line for line in log.splitlines() if _MARKED_UNHEALTHY.search(line)]


def withheld_gpus(node: NodeContext) -> Iterator[Finding]:
    stack, report = node.stack, node.report
    short = stack.unhealthy_devices(NVIDIA)
    if not short or node.devices.dead_offers or stack.is_starting or stack.plugin_is_young(NVIDIA):
        return
    plugins, marks = stack.serving(NVIDIA), unhealthy_marks(node)
    gpus = _not_offered(node, report, marks) if report else []
    if any(gpu.lost or gpu.health == FAILED or _needs_repair(gpu) for gpu in gpus):
        return  # the plugin is right, and the GPU's own finding says why
    xids = xids_in(*marks)
    if report is None and xids - HARMLESS_XIDS:
        return  # `external_faults` tells of the fault
    reasons = [reason for gpu in gpus for reason in gpu.reasons if reason.code.startswith("xid")]
    if stack.offers_none(NVIDIA) and not (plugins and (marks or reasons)):
        return  # a plugin that has gone away leaves the same numbers
    doubt = _doubt(node, gpus, xids)
    names = [gpu.uuid or gpu.pci_address for gpu in gpus]
    yield node.finding(
        Code.PLUGIN_WITHHOLDS_HEALTHY_GPU,
        node.status.node_info.boot_id,
        vendor=NVIDIA,
        confirmed=doubt is None,
        pods=[pod.key for pod in plugins],
        devices=names,
        summary=f"The device plugin has marked {count(short, 'device')} unhealthy"
        + (", and the fault may be real." if doubt else " because of a harmless Xid."),
        evidence=[
            stack.counts(NVIDIA),
            *(f"the plugin's log says: {excerpt(line)}" for line in marks[-2:]),
            *(f"the kernel logged {reason.code}" for reason in reasons[:2]),
            doubt or "the kernel log shows nothing worse",
        ],
        fix=_fix(plugins, marks, sure=doubt is None),
    )


def _fix(plugins: list[Pod], marks: list[str], *, sure: bool) -> str:
    if any(map(_CANNOT_WATCH_HEALTH.search, marks)):
        command = advice.set_env(plugins[0], "DP_DISABLE_HEALTHCHECKS=all")
        return (
            "The GPU cannot report its health. Upgrade the plugin, or turn off its health checks:"
            f" {command}"
        )
    restart = f": {advice.delete(plugins[0])}" if plugins else "."
    if sure:
        return f"Restart the device plugin, which clears the unhealthy mark{restart}"
    return (
        "Restarting the plugin clears the unhealthy mark even if the GPU is broken. First read"
        " `sudo dmesg | grep Xid` and `nvidia-smi -q` on the node. Restart the plugin only if they"
        f" show no fault{restart}"
    )


def _needs_repair(gpu: Gpu) -> bool:
    return any(reason.needs in ("reset", "reboot", "service") for reason in gpu.reasons)


def _not_offered(node: NodeContext, report: Report, marks: list[str]) -> list[Gpu]:
    """The GPUs of which the kubelet lacks the whole, a MIG instance or one of several replicas."""
    if not report.is_ok("podresources"):
        return []
    has_every_replica: dict[str, bool] = {}
    for resource in report.resources:
        replicas: Counter[str] = Counter()
        for device in resource.devices:
            replicas[whole_device(device.id)] += device.replicas or 1
        most = max(replicas.values(), default=1)
        has_every_replica |= {name: number == most for name, number in replicas.items()}

    def whole(*names: str | None) -> bool:
        return any(has_every_replica.get(name or "") for name in names)

    def offered(gpu: Gpu) -> bool:
        parts = [whole(part.id, *part.aliases) for part in gpu.partitions or ()]
        return whole(gpu.uuid, *gpu.aliases) or (bool(parts) and all(parts))

    gpus = [gpu for gpu in report.gpus if gpu.vendor == NVIDIA and not gpu.set_aside]
    lacking = [gpu for gpu in gpus if not offered(gpu)]
    if lacking or expected_gpus(node) > len(report.gpus) or (node.history and node.history.missing):
        return lacking  # with none, the mark is on a card that has left
    # With one GPU, a missing replica has no other GPU's count to be compared with.
    return [gpu for gpu in gpus if gpu.reasons or _is_named(gpu, marks)]


def _is_named(gpu: Gpu, marks: list[str]) -> bool:
    return any(gpu.uuid and gpu.uuid in line and xids_in(line) for line in marks)


def _predates_the_mark(node: NodeContext, report: Report) -> bool:
    """It may then show an earlier, harmless Xid, and not yet the one that the plugin saw."""
    return any(
        sum(device.replicas or 1 for device in resource.devices)
        > amount(node.status.allocatable.get(resource.name, 0))
        for resource in report.resources
        if resource_vendor(resource.name) == NVIDIA
    )


def _doubt(node: NodeContext, gpus: list[Gpu], xids: set[int]) -> str | None:
    report = node.report
    if worse := sorted(xids - HARMLESS_XIDS):
        return f"Xid {worse[0]} is not harmless"
    if report is None or not gpus:
        return (
            "there is no recent exporter report to say which GPU that is, or whether it is healthy"
        )
    if _predates_the_mark(node, report):
        return "the exporter has not reported since the plugin marked it"
    if not report.is_ok("kmsg"):
        return "the exporter cannot read the kernel log"
    for gpu in gpus:
        if gpu.health != HEALTHY or any(reason.needs != "nothing" for reason in gpu.reasons):
            return f"the GPU in slot {gpu.pci_address} is not known to be healthy"
        # The kernel's buffer can have lost the line of a real fault.
        if not xids and not any(reason.code.startswith("xid") for reason in gpu.reasons):
            return f"no known Xid explains the unhealthy mark on the GPU in slot {gpu.pci_address}"
    return inventory_doubt(report, NVIDIA) or maintenance(node.object)


DETECTORS = [Detector(withheld_gpus)]
