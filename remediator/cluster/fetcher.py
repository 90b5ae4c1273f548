"""Keep the lookups for failing pods in the view, without ever blocking the thread that owns it."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor

from remediator.cluster.client import Client
from remediator.cluster.lookups import fetch
from remediator.cluster.updates import Fetched
from remediator.model.clock import Clock
from remediator.model.view import Kind, Lookup, View

_THREADS = 8
_REFRESH_SECONDS = 20
_FORGET_SECONDS = 60
_PATIENCE_SECONDS = 5  # with a busy server: a node's diagnosis may be waiting


class Fetcher:
    def __init__(
        self,
        client: Client,
        clock: Clock,
        view: View,
        tell: Callable[[Fetched], None],
        new_pool: Callable[[int], Executor],
    ) -> None:
        self._client = client.with_patience(_PATIENCE_SECONDS)
        self._view = view
        self._clock = clock
        self._tell = tell
        self._pool = new_pool(_THREADS)
        self._fetched_at: dict[Lookup, float] = {}
        self._waiting: dict[Lookup, set[str]] = {}

    def lacks(self, node: str, lookups: Iterable[Lookup]) -> set[Kind]:
        """The kinds of those that the view has yet to get. Asks for them, and for old ones."""
        lacking = set()
        for lookup in lookups:
            fetched_at = self._fetched_at.get(lookup)
            if fetched_at is None:
                lacking.add(lookup.kind)
            if fetched_at is None or self._clock.monotonic() - fetched_at > _REFRESH_SECONDS:
                if lookup not in self._waiting:
                    self._start(lookup)
                self._waiting.setdefault(lookup, set()).add(node)
        return lacking

    def arrived(self, fetched: Fetched) -> set[str]:
        """The nodes that were waiting for it."""
        self._fetched_at[fetched.lookup] = self._clock.monotonic()
        return self._waiting.pop(fetched.lookup, set())

    def forget_old(self) -> None:
        for lookup, fetched_at in list(self._fetched_at.items()):
            if (
                self._clock.monotonic() - fetched_at > _FORGET_SECONDS
                and lookup not in self._waiting
            ):
                del self._fetched_at[lookup]
                self._view.forget(lookup)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _start(self, lookup: Lookup) -> None:
        pod = self._view.pods.get(lookup.key)
        self._pool.submit(lambda: self._tell(fetch(self._client, lookup, pod)))
