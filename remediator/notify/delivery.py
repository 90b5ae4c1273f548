"""How sending goes, for the metrics."""

from typing import NamedTuple


class Delivery(NamedTuple):
    pending: int = 0  # messages of which Slack has yet to hear something
    sent: int = 0  # calls that Slack accepted from this process
    failed: int = 0  # calls that it refused, or did not answer
    error: str | None = None  # why the last call failed, until one works
