"""The thread that turns the pipeline, and does all the waiting for Slack and the database."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from remediator.notify.notifier import Notifier
from remediator.notify.pipeline import Pipeline
from remediator.notify.settings import Settings
from remediator.notify.slack import Fault, Posted, SlackError
from remediator.store.outbox import Outbox

_TURN_SECONDS = 0.25
_CLOSING_SECONDS = 5

log = logging.getLogger(__name__)


class _Worker(threading.Thread):
    def __init__(self, settings: Settings, outbox: Outbox, may_send: Callable[[], bool]) -> None:
        super().__init__(name="slack", daemon=True)
        self._epoch = time.time() - time.monotonic()  # so that setting the clock stalls nothing
        self._outbox = outbox
        self._wake = threading.Event()
        self._deadline: float | None = None
        self._pipeline = Pipeline(settings, outbox, self._start_call, may_send, self._now())
        self.notifier = Notifier(self._pipeline)

    def run(self) -> None:
        while True:
            self._wake.wait(_TURN_SECONDS)
            self._wake.clear()
            deadline = self._deadline
            self._turn(closing=deadline is not None)
            if deadline and (self._now() >= deadline or not self._pipeline.has_work(deadline)):
                break
        self._outbox.close()

    def finish(self) -> None:
        self._deadline = self._now() + _CLOSING_SECONDS
        self._wake.set()
        self.join(_CLOSING_SECONDS + 1)
        if pending := self.notifier.delivery.pending:
            log.warning("messages left in Slack's outbox for the next run: %d", pending)

    def _turn(self, *, closing: bool) -> None:
        try:
            self._pipeline.turn(self.notifier.take_news(), self._now(), closing=closing)
        except Exception:  # a bug here must stop neither the repairs nor the next message
            log.exception("the Slack notifier failed")
            time.sleep(1)

    def _start_call(self, call: Callable[[], Posted | None]) -> Future[Posted | None]:
        """Not an executor, whose thread would keep the process alive while Slack hangs."""
        answer: Future[Posted | None] = Future()

        def run() -> None:
            try:
                answer.set_result(call())
            except SlackError as error:
                answer.set_exception(error)
            except Exception as error:  # by its name alone, as its text may quote the URL
                reason = f"the call to Slack failed ({type(error).__name__})"
                answer.set_exception(SlackError(reason, Fault.PASSING))
            self._wake.set()

        threading.Thread(target=run, name="slack-call", daemon=True).start()
        return answer

    def _now(self) -> float:
        return self._epoch + time.monotonic()


@contextmanager
def running(
    settings: Settings, database: str | None, *, dry_run: bool, may_send: Callable[[], bool]
) -> Iterator[Notifier]:
    outbox = Outbox(database, dry_run=dry_run)
    try:
        worker = _Worker(settings, outbox, may_send)
    except BaseException:
        outbox.close()
        raise
    worker.start()
    try:
        yield worker.notifier
    finally:
        worker.finish()
