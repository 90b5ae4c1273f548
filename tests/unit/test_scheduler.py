"""The controller's timed work, on the real APScheduler."""

import queue
import threading
from datetime import UTC, datetime, timedelta

import pytest

from remediator.model.clock import FixedClock
from remediator.model.policy import Policy, Rule
from remediator.model.windows import Window
from remediator.reconcile import jobs
from remediator.reconcile.jobs import Job, schedule_jobs
from remediator.reconcile.scheduler import LiveScheduler, WindowTrigger

BERLIN = Window(days=("sat", "sun"), start="22:30", end="04:00", time_zone="Europe/Berlin")
PATIENCE = 60


def test_every_job_comes_due(monkeypatch):
    """The API server's clock is years from this machine's, and just short of the window."""
    for name in ("RESYNC_SECONDS", "_EXPIRY_SECONDS", "_RETENTION_SECONDS"):
        monkeypatch.setattr(jobs, name, 0.2)
    clock = FixedClock(datetime(2021, 1, 2, 21, 29, 59, 900_000, UTC))
    fired, seen = queue.Queue(), set()

    with LiveScheduler(clock) as scheduler:
        schedule_jobs(scheduler, Policy(rules=(Rule(windows=(BERLIN,)),)), fired.put)
        for _ in range(PATIENCE * 15):
            seen.add(fired.get(timeout=PATIENCE))
            if seen == set(Job):
                break

    assert seen == set(Job)


def test_a_job_that_is_late_still_runs(monkeypatch):
    """APScheduler's own default drops one that is a second late."""
    times = iter([datetime.now(UTC) - timedelta(hours=1)])
    monkeypatch.setattr(WindowTrigger, "get_next_fire_time", lambda *_: next(times, None))
    ran = threading.Event()

    with LiveScheduler(FixedClock(datetime.now(UTC))) as scheduler:
        scheduler.at_each_opening(BERLIN, ran.set)
        assert ran.wait(PATIENCE)


@pytest.mark.parametrize("skew", [-86400 * 3, -40, 0, 40])
@pytest.mark.parametrize(
    ("server_now", "opening"),
    [
        ("2026-01-05T00:00Z", "2026-01-10T21:30Z"),
        ("2026-01-10T21:30:02Z", "2026-01-11T21:30Z"),
        ("2026-03-28T23:00Z", "2026-03-29T20:30Z"),
    ],
    ids=["days-ahead", "just-opened", "summer-time-begins"],
)
def test_a_window_opens_in_its_zone_by_the_servers_clock(server_now, opening, skew):
    server_now, opening = map(datetime.fromisoformat, (server_now, opening))
    skew = timedelta(seconds=skew)

    due = WindowTrigger(BERLIN, FixedClock(server_now)).get_next_fire_time(None, server_now + skew)

    assert due - skew in BERLIN
    assert timedelta(0) < due - skew - opening < timedelta(seconds=5)
