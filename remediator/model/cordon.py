"""Our record on a node that we cordoned, and whether the cordon is still ours."""

import msgspec

from exporter.report.schema import Timestamp
from remediator.model.catalog import Code
from remediator.model.objects import FIELD_MANAGER, Node

ANNOTATION = "gpuwarden.io/cordon"
UNREADABLE = "a reason that cannot be read"


class CordonRecord(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The annotation's value: enough to finish the repair with the database lost."""

    finding: str = Code.PLUGIN_STALE_INVENTORY
    finding_id: str | None = msgspec.field(default=None, name="findingID")
    boot_id: str | None = msgspec.field(default=None, name="bootID")
    since: Timestamp | None = None
    driver: str | None = None
    expected_gpus: int = msgspec.field(default=0, name="expectedGPUs")
    drained: bool = False  # by someone else, who may be at work on the node
    taken_back_at: Timestamp | None = None  # from the tool that it was handed off to

    def __post_init__(self) -> None:
        if self.since and not 1970 <= self.since.year < 9999:
            raise ValueError(f"the time {self.since.isoformat()} is out of range")

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def read_cordon_record(node: Node) -> CordonRecord | None:
    value = node.metadata.annotations.get(ANNOTATION)
    if value is None:
        return None
    try:
        return msgspec.json.decode(value, type=CordonRecord)
    except (msgspec.DecodeError, RecursionError):
        return CordonRecord(finding=UNREADABLE)


def our_cordon(node: Node) -> CordonRecord | None:
    """The record alone proves nothing: it survives a person's uncordon and cordon."""
    if not node.spec.unschedulable:
        return None
    managers = {
        entry.manager
        for entry in node.metadata.managed_fields
        if entry.fields.spec and entry.fields.spec.unschedulable is not None
    }
    return read_cordon_record(node) if managers == {FIELD_MANAGER} else None
