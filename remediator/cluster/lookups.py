"""Fetch what is read only for pods that may be failing: a pod's owners, its events and its log."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import msgspec

from remediator.cluster.client import ApiError, Client
from remediator.cluster.updates import Fetched
from remediator.confinement import describe
from remediator.context.pod_state import failure_of
from remediator.model.objects import DisruptionBudget, Event, Pod, Workload
from remediator.model.view import Kind, Lookup, View

_WORKLOAD_PATHS = {
    Kind.DEPLOYMENT: "/apis/apps/v1/namespaces/{}/deployments/{}",
    Kind.REPLICA_SET: "/apis/apps/v1/namespaces/{}/replicasets/{}",
    Kind.STATEFUL_SET: "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    Kind.JOB: "/apis/batch/v1/namespaces/{}/jobs/{}",
}
_LOG_LINES = 300
_LOG_BYTES = 256 * 1024
_LOG_SECONDS = 8


class _Events(msgspec.Struct):
    items: list[Event] | None = None


class _Budgets(msgspec.Struct):
    items: tuple[DisruptionBudget, ...] | None = None


def fetch(client: Client, lookup: Lookup, pod: Pod | None) -> Fetched:
    """`pod` is the one whose log is wanted."""
    # An owner reference's name is free text, written by whoever made the pod.
    namespace, _, name = (quote(part, safe="") for part in lookup.key.partition("/"))
    try:
        if lookup.kind is Kind.LOG:
            return Fetched(lookup, _log(client, pod) if pod else None)
        if lookup.kind is Kind.DISRUPTION_BUDGET:
            path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
            return Fetched(lookup, client.decode(client.request("GET", path), _Budgets).items or ())
        if lookup.kind is Kind.EVENT:
            kind, _, subject = lookup.key.partition("/")[2].rpartition("/")
            fields = f"involvedObject.kind={kind or Kind.POD},involvedObject.name={subject}"
            about = {"fieldSelector": fields}
            body = client.request("GET", f"/api/v1/namespaces/{namespace}/events", about)
            return Fetched(lookup, client.decode(body, _Events).items or [])
        body = client.request("GET", _WORKLOAD_PATHS[lookup.kind].format(namespace, name))
        return Fetched(lookup, client.decode(body, Workload))
    except ApiError as error:
        return Fetched(lookup, error=None if error.status == 404 else str(error))
    except Exception as error:  # or its node would wait for the answer for good
        return Fetched(lookup, error=describe(error))


def fetch_all(client: Client, view: View, wanted: Callable[[], Iterable[Lookup]]) -> None:
    """Fetch until `wanted` asks for nothing new."""
    done: set[Lookup] = set()
    with ThreadPoolExecutor(16) as pool:
        while missing := set(wanted()) - done:
            fetches = pool.map(lambda each: fetch(client, each, view.pods.get(each.key)), missing)
            for fetched in list(fetches):
                fetched.apply(view)
            done |= missing


def _log(client: Client, pod: Pod) -> str:
    """The end of each container's log, after that of its last run if it keeps restarting."""
    path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}/log"
    parts: list[bytes] = []
    failure = None
    failing = failure_of(pod, client.now())
    for status in pod.statuses:
        last, state = status.last_state.terminated, status.state
        is_failing = failing is not None and failing.container is status
        if state.terminated and not state.terminated.exit_code and not is_failing:
            continue  # what an init container got over explains nothing
        # A container in back-off gives its last run without being asked for the previous one.
        runs = ["true"] if last and state.running and (is_failing or not status.ready) else []
        runs += ["false"] if last or state.running or state.terminated else []
        for previous in runs:
            query: dict[str, str | int] = {"container": status.name, "previous": previous}
            query |= {"tailLines": _LOG_LINES, "limitBytes": _LOG_BYTES}
            try:
                parts.append(client.request("GET", path, query, seconds=_LOG_SECONDS))
            except ApiError as error:
                failure = error
    if failure and not parts:
        raise failure
    return b"\n".join(parts).decode(errors="replace")
