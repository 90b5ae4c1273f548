"""The clock of a live run."""

import time
from datetime import datetime

from remediator.cluster.client import Client


class ServerClock:
    def __init__(self, client: Client) -> None:
        self._client = client

    def now(self) -> datetime:
        return self._client.now()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
