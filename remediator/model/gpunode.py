"""A GPUNode, and whether its report may be believed."""

from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from exporter.report.schema import Report
from remediator.model.objects import Fields, ManagedMetadata, Node
from remediator.model.text import duration

_DEFAULT_HEARTBEAT_SECONDS = 60
# A node must not be able to keep its own report fresh for good.
_LONGEST_HEARTBEAT_SECONDS = 600
# Matching them takes quadratic time, on the thread that serves every node.
_MOST_DEVICES = 1024


class GpuNode(Fields, kw_only=True):
    metadata: ManagedMetadata
    status: Report = msgspec.field(default_factory=Report)

    def __post_init__(self) -> None:
        """What is refused here is malformed, which affects its node alone."""
        if sum(1 + len(gpu.partitions or ()) for gpu in self.status.gpus) > _MOST_DEVICES:
            raise ValueError(f"it lists more than {_MOST_DEVICES:,} GPUs and partitions")
        for time in filter(None, _times(self.status)):
            try:
                time.astimezone(UTC)
            except OverflowError:
                raise ValueError(f"the time {time.isoformat()} is out of range") from None


def _times(report: Report) -> Iterator[datetime | None]:
    yield report.observed_at
    yield from (reason.since for gpu in report.gpus for reason in gpu.reasons)
    if host := report.host:
        yield from (host.booted_at, host.kubelet_started_at)
        yield host.runtime.started_at if host.runtime else None


def published_at(gpu_node: GpuNode, *, live: bool) -> datetime | None:
    """When the report was written: by the API server's clock if known, as a node's may be wrong."""
    times = [
        entry.time
        for entry in gpu_node.metadata.managed_fields
        if entry.time and entry.fields.status is not None
    ]
    return max(times, default=None if live else gpu_node.status.observed_at)


def staleness(gpu_node: GpuNode, node: Node, now: datetime, *, live: bool) -> str | None:
    """Why the report is not fresh, or None if it is."""
    report = gpu_node.status
    written = published_at(gpu_node, live=live)
    if written is None or report.observed_at is None:
        return "it does not say when it was made"
    owners = {o.uid for o in gpu_node.metadata.owner_references if o.kind == "Node" and o.uid}
    if owners and node.metadata.uid not in owners:
        return "it belongs to an earlier Node of the same name"
    if not report.boot_id or report.boot_id != node.status.node_info.boot_id:
        return "it is not from the node's current boot"
    heartbeat = report.heartbeat_seconds or _DEFAULT_HEARTBEAT_SECONDS
    limit = 3 * min(heartbeat, _LONGEST_HEARTBEAT_SECONDS)
    age = (now - written).total_seconds()
    if age >= limit:
        return f"it is {duration(age)} old, and the limit is three heartbeats ({duration(limit)})"
    if -age >= limit:
        return f"it is dated {duration(-age)} in the future"
    return None
