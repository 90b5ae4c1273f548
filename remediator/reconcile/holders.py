"""Which pods hold a node's cards, or held them lately.

PodResources drops a pod as it ends. The checkpoint keeps its UID only until the kubelet next writes
that file, which a replacement pod or the plugin's news of the fault makes it do. So we remember.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from exporter.report.device_ids import find_gpu
from exporter.report.schema import Allocation, Gpu, Report
from remediator.context.dra import published_uuids
from remediator.context.node import NodeContext
from remediator.model.objects import Node, Pod
from remediator.model.view import Kind, View

# A pod that ended longer than this before a fault had no part in it.
_LATELY = timedelta(minutes=10)
_MOST_ON_A_NODE = 2000


class Holder(Struct, gc=False):
    name: str | None
    uid: str | None
    ids: tuple[str, ...]
    pod: Pod | None = None  # as last seen
    listed: bool = True  # by the newest report
    gone_at: datetime | None = None  # when we missed it from the API

    def until(self, now: datetime) -> datetime | None:
        return (self.pod and finished_at(self.pod, now)) or self.gone_at


class Holders:
    def __init__(self) -> None:
        self._by_node: dict[str, tuple[str, dict[str, Holder]]] = {}  # with the Node's UID

    def note(self, view: View, node: Node, report: Report | None, now: datetime) -> None:
        uid, holders = self._by_node.get(node.name, ("", {}))
        if uid != node.metadata.uid:
            holders = {}
        if not (holders or (report and report.allocations)):
            return
        self._by_node[node.name] = node.metadata.uid, holders
        pods = {pod.metadata.uid: pod for pod in view.pods_on(node.name)}
        if report:
            for holder in holders.values():
                holder.listed = False
            for allocation in report.allocations:
                _take(holders, allocation, view)
        for holder in holders.values():
            if pod := pods.get(holder.uid or ""):
                holder.pod, holder.gone_at = pod, None
            elif Kind.POD not in view.unread:
                holder.gone_at = holder.gone_at or now

    def forget_old(self, node: str, now: datetime) -> None:
        _, holders = self._by_node.get(node, ("", {}))
        for key, holder in list(holders.items()):
            if not holder.listed and (until := holder.until(now)) and now - until > _LATELY:
                del holders[key]

    def forget(self, node: str) -> None:
        self._by_node.pop(node, None)

    def of(
        self, context: NodeContext, devices: tuple[str, ...]
    ) -> Iterator[tuple[Holder, list[str]]]:
        """Those of these cards or their partitions, each with the ids that it had of them."""
        _, holders = self._by_node.get(context.name, ("", {}))
        if not (holders and devices and context.report and context.reported_at):
            return
        report = context.report
        cards = [gpu for gpu in report.gpus if gpu.uuid in devices or gpu.pci_address in devices]
        by_dra = published_uuids(context.view.slices_on(context.name), context.reported_at)
        for holder in holders.values():
            held = (by_dra.get(each, each) for each in holder.ids)
            ids = [each for each in held if each in devices or find_gpu(report, each) in cards]
            if ids and not _ended_long_before(holder, cards, context.now):
                yield holder, ids


def _take(holders: dict[str, Holder], allocation: Allocation, view: View) -> None:
    uid, ids = allocation.pod_uid, allocation.ids
    if uid is None and (pod := view.pods.get(allocation.pod or "")):
        uid = pod.metadata.uid
    key = uid or allocation.pod
    if holder := holders.get(key or ""):
        holder.listed = True
        if ids != holder.ids:
            holder.ids = tuple(dict.fromkeys(holder.ids + ids))
    elif key and ids and len(holders) < _MOST_ON_A_NODE:
        holders[key] = Holder(allocation.pod, uid, ids)


def _ended_long_before(holder: Holder, cards: list[Gpu], now: datetime) -> bool:
    """The card's last user is never left out if it failed: the fault may have been seen late."""
    until = holder.until(now)
    if until is None or (holder.listed and holder.pod and holder.pod.status.phase == "Failed"):
        return False
    began = [reason.since for gpu in cards for reason in gpu.reasons if reason.since]
    return min([now, *began]) - until > _LATELY


def started_at(pod: Pod, now: datetime) -> datetime | None:
    start = pod.status.start_time or pod.metadata.creation_timestamp
    return start and _possible(start, pod, now)


def finished_at(pod: Pod, now: datetime) -> datetime | None:
    if not pod.finished:
        return None
    ends = [run.finished_at for each in pod.statuses if (run := each.state.terminated)]
    changes = [condition.last_transition_time for condition in pod.status.conditions]
    start = started_at(pod, now) or now
    end = max(filter(None, ends), default=None) or max(filter(None, changes), default=start)
    return max(start, _possible(end, pod, now))


def _possible(moment: datetime, pod: Pod, now: datetime) -> datetime:
    """A pod's status is by its node's clock, and its creation by the API server's."""
    return min(max(moment, pod.metadata.creation_timestamp or moment), now)
