"""Xids whose action turns on what follows them: a remap after a memory error, or a recurrence."""

from exporter.health.records import DeviceLog, LoggedError, Remap
from exporter.health.symptoms import ALARM_SECONDS

EVENT_SECONDS = 10  # lines this close together tell of one event


def await_remap(log: DeviceLog, error: LoggedError, uptime: float, when: float) -> None:
    """One error is logged for each channel that it ends, and some of those lines follow the 63."""
    if error.remap and not error.remap.logged:
        return
    remaps = (each.remap for each in log.errors.values() if each.remap and each.remap.logged)
    same_event = next((remap for remap in remaps if _is_near(remap, uptime)), None)
    error.remap = same_event or Remap(uptime, when)


def note_remap(log: DeviceLog, uptime: float) -> None:
    for error in log.errors.values():
        if error.remap and _is_near(error.remap, uptime):
            error.remap.logged = True


def _is_near(remap: Remap, uptime: float) -> bool:
    """By the log's clock, which holds for lines that are read late."""
    return uptime - remap.error_uptime <= EVENT_SECONDS


def expire_remaps(log: DeviceLog, now: float) -> bool:
    """True if one is overdue. A clock that steps back must not prolong the wait."""
    overdue = [
        error
        for error in log.errors.values()
        if (remap := error.remap) and not remap.logged
        if abs(now - remap.error_time) > EVENT_SECONDS
    ]
    for error in overdue:
        error.remap = None
    return bool(overdue)


def extend_run(error: LoggedError, when: float) -> None:
    if error.run_since is None or when > error.last + ALARM_SECONDS:
        error.run_since = when


def has_recurred(error: LoggedError) -> bool:
    return error.run_since is not None and error.last > error.run_since + EVENT_SECONDS
