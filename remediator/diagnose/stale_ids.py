"""Ids that outlived their device, in what the kubelet offers and in what pods hold."""

from collections.abc import Iterator
from itertools import groupby

from exporter.report.device_ids import NVIDIA, Presence, find_gpu, is_mig
from remediator.diagnose import advice
from remediator.diagnose.case import NodeCase
from remediator.diagnose.devices import Holding
from remediator.diagnose.start_errors import StartError, start_error
from remediator.model.cordon import our_cordon
from remediator.model.finding import Code, Confidence, Finding, Severity
from remediator.model.objects import Pod
from remediator.model.text import count, excerpt, some_of


def stale_plugin(case: NodeCase) -> Iterator[Finding]:
    code = Code.PLUGIN_STALE_INVENTORY
    mark, devices = our_cordon(case.node), case.devices
    if not devices.dead_offers and mark is None:
        return
    vanished = [device for device in devices.dead_offers if device.presence is Presence.VANISHED]
    ids = tuple(sorted({device.id for device in vanished}))
    if ids:
        identity = case.id_for(code, case.node.status.node_info.boot_id, *ids)
        summary = f"The kubelet offers {count(len(ids), 'device')} that the node no longer has."
        evidence = (
            f"the kubelet offers {some_of(ids)} as {vanished[0].resource}",
            _what_the_driver_has(case, ids),
        )
    elif mark and mark.finding == code and case.report and not devices.ids_match:
        # A restarting plugin offers nothing: the repair is not over, so neither is the finding.
        identity = mark.finding_id or case.id_for(code)
        summary = "The node is cordoned until the kubelet offers the GPUs that the driver has."
        evidence = (
            f"the kubelet offers {some_of([device.id for device in devices.offered]) or 'nothing'}",
            _what_the_driver_has(case, ids),
        )
    else:
        return
    plugins = case.stack.serving(NVIDIA)
    yield Finding(
        id=identity,
        code=code,
        severity=Severity.CRITICAL,
        confidence=Confidence.CONFIRMED if ids or _offers_nothing(case) else Confidence.SUSPECTED,
        node=case.node.name,
        devices=ids,
        summary=summary,
        evidence=evidence,
        fix="Restart the device plugin, so that it lists the GPUs again"
        + (f": {advice.delete(plugins[0])}" if plugins else "."),
    )


def _offers_nothing(case: NodeCase) -> bool:
    return bool(case.report and case.report.is_ok("podresources")) and not case.devices.offered


def pinned_pods(case: NodeCase) -> Iterator[Finding]:
    pinned = set()
    for key, holdings in groupby(sorted(case.devices.dead_holdings, key=_pod_key), key=_pod_key):
        pinned.add(key)
        yield _pinned(case, list(holdings))
    for pod, _, trouble in case.suspects:
        if trouble is None or pod.key in pinned:
            continue
        error = start_error(case.facts, pod, case.now)
        if error and error.may_mean_vanished and not _disproved(case, pod, error):
            yield _perhaps_pinned(case, pod, error)


def pinned_id(case: NodeCase, pod: Pod) -> str:
    return case.id_for(Code.POD_PINNED_TO_VANISHED_GPU, pod.key, pod.metadata.uid)


def _pod_key(held: Holding) -> str:
    return held.pod.key


def _pinned(case: NodeCase, holdings: list[Holding]) -> Finding:
    pod = holdings[0].pod
    ids = tuple(sorted({held.device.id for held in holdings}))
    proven = any(held.proven for held in holdings)
    evidence = [f"the kubelet ties the pod to {some_of(ids)}", _what_the_driver_has(case, ids)]
    if not proven:
        evidence.append("only by name: the kubelet's checkpoint did not give the pod's UID")
    if error := start_error(case.facts, pod, case.now):
        evidence.append(_symptom(error))
    return Finding(
        id=pinned_id(case, pod),
        code=Code.POD_PINNED_TO_VANISHED_GPU,
        severity=Severity.CRITICAL,
        confidence=Confidence.CONFIRMED if proven else Confidence.SUSPECTED,
        node=case.node.name,
        pods=(pod.key,),
        devices=ids,
        summary=f"Pod {pod.key} is pinned to a GPU that is gone. No restart of it can succeed.",
        evidence=tuple(evidence),
        fix=(
            "First stop the kubelet offering that id, or the replacement gets it again. Then: "
            if case.devices.dead_offers
            else "Replace the pod: "
        )
        + advice.delete(pod)
        + ("" if pod.metadata.controller else " (it has no controller: create it again yourself)"),
    )


def _disproved(case: NodeCase, pod: Pod, error: StartError) -> bool:
    """What the driver has and the kubelet says outranks any error text."""
    named = find_gpu(case.report, error.device_id) if case.report and error.device_id else None
    if named and not named.lost:
        return True
    held = [h.device.presence for h in case.devices.holdings if h.pod is pod]
    if held:
        return all(presence is Presence.PRESENT for presence in held)
    return case.report is not None and case.report.is_ok("podresources")


def _perhaps_pinned(case: NodeCase, pod: Pod, error: StartError) -> Finding:
    return Finding(
        id=pinned_id(case, pod),
        code=Code.POD_PINNED_TO_VANISHED_GPU,
        severity=Severity.WARNING,
        confidence=Confidence.SUSPECTED,
        node=case.node.name,
        pods=(pod.key,),
        devices=(error.device_id,) if error.device_id else (),
        summary=f"Pod {pod.key} may be pinned to a GPU that is gone.",
        evidence=(_symptom(error), "no fresh, complete report says which GPUs the node has"),
        fix="Look for the id in `nvidia-smi -L` on the node. If it is not there, restart the"
        f" device plugin on that node, and only then: {advice.delete(pod)}",
    )


def _symptom(error: StartError) -> str:
    restarts = f", after {count(error.restarts, 'restart')}" if error.restarts else ""
    return f"container {error.container} cannot start{restarts}: {excerpt(error.cause)}"


def _what_the_driver_has(case: NodeCase, ids: tuple[str, ...]) -> str:
    gpus = [gpu for gpu in case.report.gpus if not gpu.lost] if case.report else []
    names = [gpu.uuid for gpu in gpus if gpu.uuid]
    if any(map(is_mig, ids)):
        names = [part.id for gpu in gpus for part in gpu.partitions or ()] or names
    return f"the driver has {some_of(names) or 'no GPU that it can name'}"
