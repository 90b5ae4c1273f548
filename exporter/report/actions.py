"""What a fault calls for, and so what it makes of the GPU."""

from datetime import UTC, datetime
from enum import StrEnum

from exporter.report.schema import DEGRADED, FAILED, HEALTHY, Reason


class Action(StrEnum):
    NONE = "none"
    UNKNOWN = "unknown"  # an event that we have never heard of
    WATCH = "watch"
    INSPECT = "inspect"  # fit for work, but someone should look at it
    DRAIN = "drain"  # reset it once running work has ended
    RESET = "reset"
    REBOOT = "reboot"
    RETIRE = "retire"  # have it serviced once running work has ended
    SERVICE = "service"

    @property
    def health(self) -> str:
        return _EFFECTS[self][0]

    @property
    def needs(self) -> str | None:
        return _EFFECTS[self][1]

    @property
    def is_fault(self) -> bool:
        return self.health == FAILED or self is Action.DRAIN

    @property
    def ends_with_reset(self) -> bool:
        return self.needs in ("reset", "reboot")

    def reason(
        self,
        code: str,
        message: str,
        since: float,
        *,
        suspected: bool = False,
        partition: str | None = None,
    ) -> Reason:
        return Reason(
            code=code,
            message=message,
            since=datetime.fromtimestamp(int(since), UTC),
            needs=self.needs,
            can_wait=self in (Action.INSPECT, Action.DRAIN, Action.RETIRE) or None,
            suspected=suspected or None,
            partition=partition,
        )


_EFFECTS = {
    Action.NONE: (HEALTHY, "nothing"),
    Action.UNKNOWN: (HEALTHY, None),
    Action.WATCH: (DEGRADED, "nothing"),
    Action.INSPECT: (DEGRADED, "service"),
    Action.DRAIN: (DEGRADED, "reset"),
    Action.RESET: (FAILED, "reset"),
    Action.REBOOT: (FAILED, "reboot"),
    Action.RETIRE: (FAILED, "service"),
    Action.SERVICE: (FAILED, "service"),
}
