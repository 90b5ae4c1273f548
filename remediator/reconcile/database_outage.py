"""Ride out a database that is down or full, without waiting on it at every turn."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from remediator.model.clock import Clock
from remediator.store.database import StoreError, Unstorable, WrongDatabase

_RETRY_SECONDS = 5

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)


class DatabaseOutage:
    def __init__(self, clock: Clock, *, tolerated: bool) -> None:
        self._clock = clock
        self.error: str | None = None
        self._tolerated = tolerated
        self._retry_at = 0.0
        self._was_down = False

    def attempt(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """None while the database is down."""
        if self.error:
            return None
        try:
            return call(*args, **kwargs)
        except Unstorable as error:
            raise ValueError(str(error)) from None  # no outage: it is about one node
        except StoreError as error:
            if not self._tolerated or isinstance(error, WrongDatabase):
                raise
            if not self._was_down:
                log.warning("no step is taken until the database is back: %s", error)
            self.error, self._retry_at = str(error), self._clock.monotonic() + _RETRY_SECONDS
            self._was_down = True
            return None

    @contextmanager
    def retrying(self, catch_up: Callable[[], None]) -> Iterator[None]:
        """Around a round. Now and then one tries the database again, with all that it missed."""
        if self.error and self._clock.monotonic() >= self._retry_at:
            self.error = None
            catch_up()
        yield
        if self._was_down and not self.error:
            self._was_down = False
            log.info("the database is back")
