"""The Scheduler of a live run, on APScheduler's thread."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from remediator.model.clock import Clock
from remediator.model.windows import Window

# We know the API server's time only to about a second, and an early job would find a shut window.
_CLOCK_SLACK = timedelta(seconds=2)


class LiveScheduler:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            # It runs a job on the scheduler's own thread, which is enough to send a message.
            executors={"default": DebugExecutor()},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )

    def __enter__(self) -> Self:
        self._scheduler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.shutdown()

    def every(self, seconds: float, call: Callable[[], None]) -> None:
        self._scheduler.add_job(call, IntervalTrigger(seconds=seconds, timezone=UTC))

    def at_each_opening(self, window: Window, call: Callable[[], None]) -> None:
        self._scheduler.add_job(call, WindowTrigger(window, self._clock))


class WindowTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires when the window opens by the API server's clock, which may not be this machine's."""

    def __init__(self, window: Window, clock: Clock) -> None:
        hour, minute = map(int, window.start.split(":"))
        days, zone = ",".join(window.days), ZoneInfo(window.time_zone)
        self._cron = CronTrigger(day_of_week=days, hour=hour, minute=minute, timezone=zone)
        self._clock = clock

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        server_now = self._clock.now()
        opening: datetime = self._cron.get_next_fire_time(None, server_now)
        return now + (opening - server_now) + _CLOCK_SLACK
