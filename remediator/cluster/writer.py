"""Every write that a repair makes. Preconditions keep a late one from doubling a step."""

import logging
from collections.abc import Callable
from typing import NamedTuple, assert_never

import msgspec

from remediator.cluster.client import ApiError, Client, Throttled
from remediator.cluster.lease import Lease
from remediator.cluster.patches import send_patch, write_control
from remediator.model.errors import UserFacingError
from remediator.model.objects import Pod
from remediator.model.orders import BREAKER_KEY
from remediator.model.policy import Repairs
from remediator.model.step import ActionName, Outcome, Step
from remediator.remedy.action import Create, Delete, EvictPod, PatchNode, Write
from remediator.remedy.journal import BUDGETED, Eviction, InFlight

_NEEDED = (("patch", "nodes", ""), ("get", "pods", ""), ("create", "pods", "eviction"))

log = logging.getLogger(__name__)


# Why the write of that step must not be sent after all, if so.
Holds = Callable[[Step], str | None]


class Result(NamedTuple):
    outcome: Outcome
    detail: str | None = None
    # Only for a write that the API server never took up: 0 if we withdrew it ourselves.
    retry_after: float | None = None


def not_sent(why: str, retry_after: float = 0) -> Result:
    return Result(Outcome.OVERTAKEN, f"not sent: {why}", retry_after)


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Verdict


def _may(client: Client, **attributes: str) -> bool:
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    reply = client.request("POST", path, body={"spec": {"resourceAttributes": attributes}})
    return client.decode(reply, _Review).status.allowed


def check_permissions(client: Client, namespace: str, repairs: Repairs) -> None:
    """Find out now, not after a cordon, that a repair could not be finished."""
    if repairs.need_pods and not repairs.pod.image:
        raise UserFacingError("resets, reboots and tests need repairs.pod.image in the config")
    for verb in ("create", "delete") if repairs.need_pods else ():
        if not _may(client, verb=verb, resource="pods", namespace=namespace):
            raise UserFacingError(
                f"permission denied: resets, reboots and tests must {verb} pods in {namespace};"
                " put the same `repairs` in the chart's remediator.config, which grants that"
            )
    for verb, resource, subresource in _NEEDED:
        if not _may(client, verb=verb, resource=resource, subresource=subresource):
            raise UserFacingError(
                f"permission denied: repairs must {verb} {f'{resource}/{subresource}'.strip('/')};"
                " apply deploy/rbac-repair.yaml, or use --dry-run"
            )


class Writer:
    def __init__(self, client: Client, lease: Lease, namespace: str) -> None:
        # A write that has to wait is planned again, from what is true by then.
        self._client = client.with_patience(0)
        self._lease = lease
        self._namespace = namespace

    def perform(self, write: Write, holds: Holds) -> Result:
        if held := self._held(write, holds):
            return held
        match write:
            case PatchNode() if write.step.action in BUDGETED:
                return self._patch_within_budget(write, holds)
            case PatchNode():
                return self._patch(write)
            case EvictPod() if write.step.action == ActionName.EVICT_POD:
                return self._evict_as_ours(write, holds)
            case EvictPod():
                return self._evict(write, holds)
            case Create():
                return self._create(write)
            case Delete():
                preconditions = {"preconditions": {"uid": write.uid}}
                return self._send_to_first_served("DELETE", write.paths, preconditions)
            case _:
                assert_never(write)

    def trip_breaker(self, cause: str) -> None:
        try:
            if self._lease.is_held():
                write_control(self._client, self._namespace, {BREAKER_KEY: cause})
        except ApiError as error:
            log.warning("cannot store the tripped breaker: %s", error)

    def _held(self, write: Write, holds: Holds) -> Result | None:
        """To be asked last of all before a write is sent."""
        why = holds(write.step) if self._lease.is_held() else "we no longer hold the Lease"
        return not_sent(why) if why else None

    def _patch_within_budget(self, write: PatchNode, holds: Holds) -> Result:
        entry = InFlight(
            step=write.step, node_version=write.patch.node_version, at=self._client.now()
        )
        try:
            self._lease.announce(entry)
        except ApiError as error:
            wait = error.wait_seconds if isinstance(error, Throttled) else 1
            result = not_sent(f"cannot note it in the Lease: {error}", wait)
        else:
            result = self._held(write, holds) or self._patch(write)
        if result.outcome is not Outcome.FAILED:
            self._lease.strike(entry)
        return result

    def _patch(self, write: PatchNode) -> Result:
        try:
            send_patch(self._client, write.patch)
        except ApiError as error:
            return _result_of(error)
        return Result(Outcome.DONE, write.detail)

    def _create(self, write: Create) -> Result:
        result = self._send_to_first_served("POST", write.paths, write.body)
        return result._replace(detail=write.detail) if result.outcome is Outcome.DONE else result

    def _send_to_first_served(self, method: str, paths: tuple[str, ...], body: object) -> Result:
        try:
            self._client.request(method, paths[0], body=body)
        except ApiError as error:
            if error.status == 404 and paths[1:]:
                return self._send_to_first_served(method, paths[1:], body)
            if error.status == 404 and method == "POST":
                return Result(Outcome.DENIED, str(error))
            return _result_of(error)
        return Result(Outcome.DONE)

    def _evict_as_ours(self, write: EvictPod, holds: Holds) -> Result:
        entry = Eviction(write.pod_uid, self._client.now())
        # The worst that comes of a missing note is a node that waits for a person.
        self._lease.mention(entry)
        result = self._evict(write, holds)
        # A pod that has ended goes at once, and leaves nothing to explain.
        lingers = result.outcome is Outcome.DONE and not write.finished
        if not (lingers or result.outcome is Outcome.FAILED):
            self._lease.strike(entry)
        return result

    def _evict(self, write: EvictPod, holds: Holds) -> Result:
        client = self._client
        namespace, _, name = write.pod.partition("/")
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        # The server checks the UID last, after it may have spent a budget's disruption.
        try:
            pod = client.decode(client.request("GET", path), Pod)
        except Throttled as error:
            return not_sent(str(error), error.wait_seconds)
        except ApiError as error:
            # Never FAILED, which would spend an attempt on an eviction that was not sent.
            return Result(Outcome.OVERTAKEN if error.status == 404 else Outcome.DENIED, str(error))
        if pod.metadata.uid != write.pod_uid or pod.terminating or pod.finished != write.finished:
            return Result(Outcome.OVERTAKEN, "the pod has ended already")
        if held := self._held(write, holds):
            return held
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"preconditions": {"uid": write.pod_uid}},
        }
        try:
            client.request("POST", f"{path}/eviction", body=eviction)
        except ApiError as error:
            return _result_of(error)
        return Result(Outcome.DONE)


def _result_of(error: ApiError) -> Result:
    # An admission webhook refuses with a 429 too, but names no time.
    if isinstance(error, Throttled) and error.retry_after:
        return Result(Outcome.OVERTAKEN, f"put off: {error}", error.retry_after)
    return Result(_outcome_of(error), str(error))


def _outcome_of(error: ApiError) -> Outcome:
    if error.status in (404, 409):
        return Outcome.OVERTAKEN
    if "DisruptionBudget" in error.causes or "more than one PodDisruptionBudget" in str(error):
        return Outcome.REFUSED
    return Outcome.DENIED if error.status and error.status < 500 else Outcome.FAILED
