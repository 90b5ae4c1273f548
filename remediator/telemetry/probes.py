"""Whether the process is getting on with its work, for the probes."""

import time

from remediator.listener import Health, Listener

# A turn takes a second at most when idle, but may wait on a slow database.
_STALLED_SECONDS = 300


class Probes(Listener):
    def __init__(self) -> None:
        self.started = False  # the settings and the permissions are checked
        self._turned_at: float | None = None

    def turned(self, health: Health) -> None:
        self._turned_at = time.monotonic()

    def stand_by(self) -> None:
        self._turned_at = None

    def is_alive(self) -> bool:
        """Before the first turn, it is a standby or is listing, where every wait has a timeout."""
        return self._turned_at is None or time.monotonic() - self._turned_at < _STALLED_SECONDS

    def is_ready(self) -> bool:
        return self.started and self.is_alive()
