"""A node's way through reset, reboot, test and probation, as an annotation records it.

A kubelet can edit its own Node, so what a run asks for must still pass every rail.
"""

from enum import StrEnum

import msgspec

from exporter.report.schema import Part, Timestamp
from remediator.model.objects import Node
from remediator.model.text import excerpt, moment

ANNOTATION = "gpuwarden.io/workflow"
_VERSION = 1


class RunStage(StrEnum):
    BUG_REPORT = "bug-report"
    RESET = "reset"
    REBOOT = "reboot"
    HAND_OFF = "hand-off"
    REPLACE = "replace"
    VALIDATE = "validate"
    PROBATION = "probation"


DRAIN = "drain"
IN_PODS = (RunStage.BUG_REPORT, RunStage.RESET, RunStage.REBOOT, RunStage.VALIDATE)
REPAIR_STAGES = frozenset({DRAIN, *RunStage} - {RunStage.PROBATION})


class Request(Part, frozen=True, kw_only=True):
    """Work for a pod on the node, which does it at most once for an id."""

    id: str
    expires: Timestamp
    gpus: tuple[str, ...] = ()
    test: str | None = None
    approved: bool = False

    def __post_init__(self) -> None:
        _require_in_range(self.expires)


class Run(Part, frozen=True, kw_only=True):
    version: int
    node_uid: str = msgspec.field(name="nodeUID")
    cordoned_at: Timestamp | None = None  # names the cordon that it belongs to
    finding: str
    finding_id: str = msgspec.field(name="findingID")
    fault: str | None = None  # the last finding that was not a request
    reasons: tuple[str, ...] = ()  # for the rules that select by them, once the fault is gone
    gpus: tuple[str, ...] = ()  # that it is for

    stage: RunStage
    since: Timestamp
    boot_id: str = msgspec.field(name="bootID")  # of the request, and of all that tests showed
    request: Request | None = None  # until it has a result
    order: str | None = None  # the id of a person's order, whose end cancels the request
    answered: int = 0  # requests so far
    tests_ended: int = 0  # apart, as a test may come between two tries of one reset
    result: str | None = None
    message: str | None = None

    tried: tuple[RunStage, ...] = ()
    earlier: tuple[RunStage, ...] = ()  # tried before a probation that the card failed
    interrupted: "Run | None" = None  # the probation during which a person's order came
    reported: bool = False  # the bug report has had its turn
    unwell: tuple[str, ...] = ()  # the GPUs that failed a test or a reset
    has_failed: bool = False  # `unwell` was set before, so only a pass can release the node
    tested_at: Timestamp | None = None
    passed: tuple[str, ...] = ()  # tests
    unfit: tuple[str, ...] = ()  # tests that do not support these GPUs
    no_verdicts: int = 0

    def __post_init__(self) -> None:
        if self.version != _VERSION:
            raise ValueError(f"it has version {self.version}")
        _require_in_range(self.since)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def describe(self) -> str:
        if self.result:
            return f"{self.stage} {self.result} at {moment(self.since)}: {self.said}"
        return f"{self.stage} since {moment(self.since)}"

    @property
    def said(self) -> str:
        return excerpt(self.message or "no reason was given", 300)


def _require_in_range(time: Timestamp) -> None:
    if not 1970 <= time.year < 9999:
        raise ValueError(f"the time {time.isoformat()} is out of range")


def new_run(node: Node, finding: str, finding_id: str, stage: RunStage, now: Timestamp) -> Run:
    return Run(
        version=_VERSION,
        node_uid=node.metadata.uid,
        finding=finding,
        finding_id=finding_id,
        stage=stage,
        since=now,
        boot_id=node.status.node_info.boot_id,
    )


def run_of(node: Node) -> Run | None:
    """A Node that was restored from a backup does not carry on with the run of the old one."""
    run = _decoded(node)
    return run if run and run.node_uid == node.metadata.uid else None


def is_unreadable(node: Node) -> bool:
    return ANNOTATION in node.metadata.annotations and _decoded(node) is None


def _decoded(node: Node) -> Run | None:
    value = node.metadata.annotations.get(ANNOTATION)
    try:
        return None if value is None else msgspec.json.decode(value, type=Run)
    except (msgspec.DecodeError, RecursionError):
        return None
