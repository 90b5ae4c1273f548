"""SIGINT and SIGTERM, heard at once even while the main thread waits on the database."""

import os
import signal
import threading


class StopSignals:
    def __init__(self) -> None:
        self.received = False
        self._event = threading.Event()
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        # Python runs a handler only on the main thread, but writes to this pipe from any.
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._listen, args=(reading,), name="signals", daemon=True).start()

    def new_event(self) -> threading.Event:
        """One that a signal sets, instead of the last one."""
        self._event = threading.Event()
        if self.received:
            self._event.set()
        return self._event

    def _listen(self, pipe: int) -> None:
        while os.read(pipe, 1)[0] not in (signal.SIGINT, signal.SIGTERM):
            pass
        self.received = True
        self._event.set()
