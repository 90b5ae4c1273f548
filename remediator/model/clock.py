"""Time, as a dependency: a snapshot and a simulation each bring their own."""

from datetime import datetime
from typing import NamedTuple, Protocol


class Clock(Protocol):
    def now(self) -> datetime:
        """The API server's time. Whatever is decided or stored goes by this."""

    def monotonic(self) -> float:
        """Seconds, for waits within this process."""

    def sleep(self, seconds: float) -> None: ...


class FixedClock(NamedTuple):
    """For one look at a cluster or a snapshot, in which no time passes."""

    moment: datetime

    def now(self) -> datetime:
        return self.moment

    def monotonic(self) -> float:
        return 0.0

    def sleep(self, seconds: float) -> None:
        pass
