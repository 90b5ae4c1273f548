"""Log a lasting problem once, and once more when it ends."""

import logging

from exporter.text import one_line

log = logging.getLogger("gpu-exporter")


class ProblemLog:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._problem: str | None = None

    def problem(self, text: str) -> None:
        if text != self._problem:
            log.warning("%s: %s", self._topic, one_line(text))
        self._problem = text

    def fine(self) -> None:
        if self._problem is not None:
            log.info("%s: working again", self._topic)
        self.forget()

    def forget(self) -> None:
        self._problem = None
