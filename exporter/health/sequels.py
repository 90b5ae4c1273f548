"""Xids whose action turns on what follows them: a remap after a memory error, or a recurrence."""

from exporter.health.records import Log, Remap, Sighting
from exporter.health.symptoms import ALARM_SECONDS

EVENT_SECONDS = 10  # lines this close together tell of one event


def await_remap(log: Log, sighting: Sighting, uptime: float, when: float) -> None:
    """One error is logged for each channel that it ends, and some of those lines follow the 63."""
    if sighting.remap and not sighting.remap.logged:
        return
    remaps = (each.remap for each in log.sightings.values() if each.remap and each.remap.logged)
    same_event = next((remap for remap in remaps if _is_near(remap, uptime)), None)
    sighting.remap = same_event or Remap(uptime, when)


def note_remap(log: Log, uptime: float) -> None:
    for sighting in log.sightings.values():
        if sighting.remap and _is_near(sighting.remap, uptime):
            sighting.remap.logged = True


def _is_near(remap: Remap, uptime: float) -> bool:
    """By the log's clock, which holds for lines that are read late."""
    return uptime - remap.error_uptime <= EVENT_SECONDS


def give_up_on_remaps(log: Log, now: float) -> bool:
    """True if one is overdue. A clock that steps back must not prolong the wait."""
    overdue = [
        sighting
        for sighting in log.sightings.values()
        if (remap := sighting.remap) and not remap.logged
        if abs(now - remap.error_time) > EVENT_SECONDS
    ]
    for sighting in overdue:
        sighting.remap = None
    return bool(overdue)


def extend_run(sighting: Sighting, when: float) -> None:
    if sighting.run_since is None or when > sighting.last + ALARM_SECONDS:
        sighting.run_since = when
    sighting.last = when


def has_recurred(sighting: Sighting) -> bool:
    return sighting.run_since is not None and sighting.last > sighting.run_since + EVENT_SECONDS
