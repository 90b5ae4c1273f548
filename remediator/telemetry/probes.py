"""Whether the process is getting on with its work, for the probes."""

import time

from remediator.notifier import Heartbeat, Notification

# A turn takes a second at most when idle, but may wait on a slow database.
_STALLED_SECONDS = 300


class Probes:
    def __init__(self) -> None:
        self.started = False  # the settings and the permissions are checked
        self._heartbeat_at: float | None = None

    def notify(self, event: Notification) -> None:
        if isinstance(event, Heartbeat):
            self._heartbeat_at = time.monotonic()

    def stand_by(self) -> None:
        self._heartbeat_at = None

    def is_alive(self) -> bool:
        """Before the first turn, it is a standby or is listing, where every wait has a timeout."""
        return (
            self._heartbeat_at is None or time.monotonic() - self._heartbeat_at < _STALLED_SECONDS
        )

    def is_ready(self) -> bool:
        return self.started and self.is_alive()
