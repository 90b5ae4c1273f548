"""Stops the remediator just before or just after one of its writes, to the API or the database."""

from contextlib import contextmanager
from typing import NamedTuple

COMMIT = "a commit"


class Crash(BaseException):
    """The remediator dies. Not an Exception, which it would confine to a node."""

    def __init__(self, *, loses_database=False):
        self.loses_database = loses_database


class Stop(NamedTuple):
    moment: int  # an index into `Stopper.moments`
    loses_database: bool


class Stopper:
    def __init__(self):
        self.moments = []  # all at which it could have stopped
        self._stop = None
        self._in_a_round = self._has_just_written = False

    def count_from_now(self, stop):
        self.moments, self._stop = [], stop

    def world_has_changed(self):
        """Until it does, the moment before a write is the one after the last."""
        self._has_just_written = False

    @contextmanager
    def round(self):
        """The writes between rounds only start the process and renew its Lease."""
        self._in_a_round = True
        try:
            yield
        finally:
            self._in_a_round = False

    @contextmanager
    def around(self, write):
        if not self._has_just_written:
            self._reach(f"before {write}")
        yield
        self._reach(f"after {write}")

    def _reach(self, moment):
        if self._in_a_round:
            self._has_just_written = True
            self.moments.append(moment)
            if self._stop and self._stop.moment == len(self.moments) - 1:
                raise Crash(loses_database=self._stop.loses_database)
