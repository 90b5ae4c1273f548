"""Pods that the kubelet ties to a GPU that is gone."""

from collections.abc import Iterator
from itertools import groupby

from exporter.report.device_ids import Presence, find_gpu
from remediator.context import advice
from remediator.context.devices import PodDevice
from remediator.context.errors.start_errors import StartError, start_error
from remediator.context.node import NodeContext
from remediator.diagnose.detector import Detector
from remediator.diagnose.plugin.stale_inventory import (
    what_the_driver_has,
)
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding
from remediator.model.objects import Pod
from remediator.model.text import count, excerpt, some_of


def pinned_pods(node: NodeContext) -> Iterator[Finding]:
    pinned = set()
    for key, devices in groupby(sorted(node.devices.dead_pod_devices, key=_pod_key), key=_pod_key):
        pinned.add(key)
        yield _pinned(node, list(devices))
    for pod, _, failure in node.inspected_pods:
        if failure is None or pod.key in pinned:
            continue
        error = start_error(node.facts, pod, node.now)
        if error and error.may_mean_vanished and not _disproved(node, pod, error):
            yield _perhaps_pinned(node, pod, error)


def pinned_id(node: NodeContext, pod: Pod) -> str:
    return node.id_for(Code.POD_PINNED_TO_VANISHED_GPU, pod.key, pod.metadata.uid)


def _pod_key(held: PodDevice) -> str:
    return held.pod.key


def _pinned(node: NodeContext, devices: list[PodDevice]) -> Finding:
    pod = devices[0].pod
    ids = tuple(sorted({held.device.id for held in devices}))
    proven = any(held.proven for held in devices)
    evidence = [f"the kubelet ties the pod to {some_of(ids)}", what_the_driver_has(node, ids)]
    if not proven:
        evidence.append(
            "the pod was matched by name only, because the kubelet's checkpoint did not give its"
            " UID"
        )
    if error := start_error(node.facts, pod, node.now):
        evidence.append(_symptom(error))
    return Finding(
        id=pinned_id(node, pod),
        code=Code.POD_PINNED_TO_VANISHED_GPU,
        severity=Severity.CRITICAL,
        confidence=Confidence.CONFIRMED if proven else Confidence.SUSPECTED,
        node=node.name,
        pods=(pod.key,),
        devices=ids,
        summary=f"Pod {pod.key} is pinned to a GPU that is gone. Restarting its containers cannot"
        " help.",
        evidence=tuple(evidence),
        fix=(
            "First make sure that the kubelet no longer offers that id, or the new pod may get it"
            " too. Then replace the pod: "
            if node.devices.dead_offers
            else "Replace the pod: "
        )
        + advice.delete(pod)
        + ("" if pod.metadata.controller else " (it has no controller, so you must recreate it)"),
    )


def _disproved(node: NodeContext, pod: Pod, error: StartError) -> bool:
    """What the driver has and the kubelet says outranks any error text."""
    named = find_gpu(node.report, error.device_id) if node.report and error.device_id else None
    if named and not named.lost:
        return True
    held = [h.device.presence for h in node.devices.pod_devices if h.pod is pod]
    if held:
        return all(presence is Presence.PRESENT for presence in held)
    return node.report is not None and node.report.is_ok("podresources")


def _perhaps_pinned(node: NodeContext, pod: Pod, error: StartError) -> Finding:
    return Finding(
        id=pinned_id(node, pod),
        code=Code.POD_PINNED_TO_VANISHED_GPU,
        severity=Severity.WARNING,
        confidence=Confidence.SUSPECTED,
        node=node.name,
        pods=(pod.key,),
        devices=(error.device_id,) if error.device_id else (),
        summary=f"Pod {pod.key} may be pinned to a GPU that is gone.",
        evidence=(
            _symptom(error),
            "there is no recent, complete exporter report to say which GPUs the node has",
        ),
        fix="Look for the id in `nvidia-smi -L` on the node. If it is not there, restart the device"
        f" plugin on that node, and only then delete the pod: {advice.delete(pod)}",
    )


def _symptom(error: StartError) -> str:
    restarts = f", after {count(error.restarts, 'restart')}" if error.restarts else ""
    return f"container {error.container} cannot start{restarts}: {excerpt(error.cause)}"


DETECTORS = [Detector(pinned_pods)]
