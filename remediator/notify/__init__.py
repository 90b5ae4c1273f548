"""Tells Slack of incidents. Nothing heavy is imported unless Slack is configured."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from remediator.notify.delivery import Delivery
from remediator.notify.settings import Settings

if TYPE_CHECKING:
    from remediator.notify.notifier import Notifier

__all__ = ["Delivery", "notifying"]


@contextmanager
def notifying(
    settings: Settings | None,
    database: str | None,
    *,
    dry_run: bool,
    may_send: Callable[[], bool] = lambda: True,
) -> Iterator["Notifier | None"]:
    """A live run enters once it holds the Lease, and leaves before it gives the Lease up."""
    if settings is None:
        yield None
        return
    from remediator.notify.worker import running

    with running(settings, database, dry_run=dry_run, may_send=may_send) as notifier:
        yield notifier
