"""Follow pods' owners for the history, apart from the lookups that a step waits for."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

from remediator.cluster.client import Client
from remediator.cluster.lookups import fetch
from remediator.model.objects import Pod
from remediator.model.owners import owner_chain
from remediator.model.timeline import Owner
from remediator.model.view import Lookup, View

_THREADS = 2


class Wanted(NamedTuple):
    node: str | None
    pod: Pod


class OwnerFound(NamedTuple):
    wanted: Wanted
    owner: Owner | None  # None if asking again may tell more


def top_owner(view: View, pod: Pod) -> Owner | None:
    chain = owner_chain(view, pod)
    return Owner(str(chain[-1]), len(chain)) if chain else None


def find_owners(client: Client, wanted: Iterable[Wanted]) -> list[OwnerFound]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda each: _find(client, each), wanted))


def _find(client: Client, wanted: Wanted) -> OwnerFound:
    view, pod = View(live=True), wanted.pod
    asked: set[Lookup] = set()
    while missing := {each.ref for each in owner_chain(view, pod) if each.ref} - asked:
        asked.add(lookup := missing.pop())
        fetch(client, lookup, None).apply(view)
    return OwnerFound(wanted, None if view.failed_lookups else top_owner(view, pod))


class OwnerFinder:
    def __init__(
        self,
        client: Client,
        tell: Callable[[OwnerFound], None],
        new_pool: Callable[[int], Executor],
    ) -> None:
        self._client = client.with_patience(0)
        self._tell = tell
        self._pool = new_pool(_THREADS)

    def ask(self, wanted: Iterable[Wanted]) -> None:
        for each in wanted:
            self._pool.submit(self._answer, each)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _answer(self, wanted: Wanted) -> None:
        self._tell(_find(self._client, wanted))
