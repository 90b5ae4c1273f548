"""A clock, a scheduler and a pool that move only when a test does, and start no thread."""

from concurrent.futures import Executor, Future
from datetime import timedelta


class ManualClock:
    def __init__(self, start):
        self._start, self._seconds = start, 0.0

    def now(self):
        return self._start + timedelta(seconds=self._seconds)

    def monotonic(self):
        return self._seconds

    def sleep(self, seconds):
        pass

    def advance(self, seconds):
        self._seconds += seconds


class ManualScheduler:
    """As the real one does, it runs a job once however many of its times have passed."""

    def __init__(self, clock):
        self._clock = clock
        self._jobs = []  # each has a state, and is due when that changes to something true

    def every(self, seconds, call):
        start = self._clock.monotonic()
        self._add(lambda: (self._clock.monotonic() - start) // seconds, call)

    def at_each_opening(self, window, call):
        self._add(lambda: self._clock.now() in window, call)

    def _add(self, state, call):
        self._jobs.append([state(), state, call])

    def run_due(self):
        for job in self._jobs:
            before, state, call = job
            job[0] = state()
            if job[0] and job[0] != before:
                call()


class InlinePool(Executor):
    def __init__(self, _threads):
        pass

    def submit(self, call, /, *args):
        future = Future()
        try:
            future.set_result(call(*args))
        except Exception as error:
            future.set_exception(error)
        return future
