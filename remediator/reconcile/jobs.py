"""The controller's timed work. A scheduler only says that a job is due, through the inbox."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Protocol

from remediator.model.policy import Policy
from remediator.model.windows import Window

RESYNC_SECONDS = 15
_EXPIRY_SECONDS = 15  # the limits on attempts count all that has not expired
_RETENTION_SECONDS = 3600


class Job(Enum):
    RESYNC = auto()  # look at the nodes that had no news
    EXPIRY = auto()  # forget old attempts, incidents and lookups, and close gone Nodes' records
    RETENTION = auto()  # delete old rows from the database
    WINDOW_OPENED = auto()  # plan again the nodes that may have waited for it


class Scheduler(Protocol):
    def every(self, seconds: float, call: Callable[[], None]) -> None: ...

    def at_each_opening(self, window: Window, call: Callable[[], None]) -> None: ...


def schedule_jobs(scheduler: Scheduler, policy: Policy, tell: Callable[[Job], None]) -> None:
    scheduler.every(RESYNC_SECONDS, partial(tell, Job.RESYNC))
    scheduler.every(_EXPIRY_SECONDS, partial(tell, Job.EXPIRY))
    scheduler.every(_RETENTION_SECONDS, partial(tell, Job.RETENTION))
    for window in {window for rule in policy.rules for window in rule.windows or ()}:
        scheduler.at_each_opening(window, partial(tell, Job.WINDOW_OPENED))
