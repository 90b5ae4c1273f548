"""What a fault calls for, and so what it makes of the GPU."""

from datetime import UTC, datetime
from enum import StrEnum

from exporter.report.schema import DEGRADED, FAILED, HEALTHY, Reason


class Recovery(StrEnum):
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
        return self.health == FAILED or self is Recovery.DRAIN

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
            can_wait=self in (Recovery.INSPECT, Recovery.DRAIN, Recovery.RETIRE) or None,
            suspected=suspected or None,
            partition=partition,
        )


_EFFECTS = {
    Recovery.NONE: (HEALTHY, "nothing"),
    Recovery.UNKNOWN: (HEALTHY, None),
    Recovery.WATCH: (DEGRADED, "nothing"),
    Recovery.INSPECT: (DEGRADED, "service"),
    Recovery.DRAIN: (DEGRADED, "reset"),
    Recovery.RESET: (FAILED, "reset"),
    Recovery.REBOOT: (FAILED, "reboot"),
    Recovery.RETIRE: (FAILED, "service"),
    Recovery.SERVICE: (FAILED, "service"),
}
