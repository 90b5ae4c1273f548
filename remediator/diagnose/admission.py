"""Pods that the kubelet refused after they were bound to its node."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from remediator.diagnose.case import NodeCase
from remediator.diagnose.clues import events_of
from remediator.diagnose.pod_state import last_end, started_at
from remediator.diagnose.rejections import NOT_ABOUT_DEVICES, REJECTIONS, Rejection
from remediator.model.cordon import our_cordon
from remediator.model.finding import Code, Finding, Severity
from remediator.model.objects import REJECTION_REASONS, Pod
from remediator.model.plugins import Role
from remediator.model.resources import amount, gpu_requests, likely_vendor
from remediator.model.text import count, duration, excerpt

_RESOURCE = re.compile(r"(?:OutOf)?([a-z][\w.-]{0,80}/[\w.-]{0,62}\w)")
_SOME_AVAILABLE = re.compile(r"Available: ?[1-9]")
_STREAK = 3
_ONGOING_SECONDS = 900
_FORGOTTEN_SECONDS = 86400


class _Refusal(NamedTuple):
    pod: Pod
    resource: str
    message: str
    at: datetime


def rejected_pods(case: NodeCase) -> Iterator[Finding]:
    for rejection, refusals in _by_cause(case).items():
        yield _finding(case, rejection, refusals)


def complaints_of_a_lost_gpu(case: NodeCase) -> list[str]:
    """Those since the node last restarted, which may have brought the GPU back."""
    restarted = case.stack.restarted_at if case.stack.restless else None
    return [
        f"{newest.pod.key} was rejected: {excerpt(newest.message)}"
        for rejection, (newest, *_) in _by_cause(case).items()
        if rejection.name == "gpu-lost"
        and case.seconds_since(newest.at) < _FORGOTTEN_SECONDS
        and (restarted is None or newest.at >= restarted)
    ]


def _by_cause(case: NodeCase) -> dict[Rejection, list[_Refusal]]:
    """Newest first."""
    found: dict[Rejection, list[_Refusal]] = {}
    for pod in case.stack.restless:
        if text := _refusal_text(case, pod):
            rejection, named = _read(*text)
            resource = min(gpu_requests(pod.spec), default="") if named is None else named
            if resource:
                refusal = _Refusal(pod, resource, text[1] or text[0], _last_change(case, pod))
                found.setdefault(rejection, []).append(refusal)
    for refusals in found.values():
        refusals.sort(key=lambda refusal: refusal.at, reverse=True)
    return found


def _refusal_text(case: NodeCase, pod: Pod) -> tuple[str, str] | None:
    """Its reason and message, from its events where the status lacks them."""
    status = pod.status
    if pod.rejected and status.message:
        return status.reason, status.message
    if status.phase == "Failed" or not pod.statuses:
        for event in events_of(case.view, pod, case.now):
            if event.reason.startswith(REJECTION_REASONS):
                return event.reason, event.message
    return (status.reason, "") if pod.rejected else None


@lru_cache(maxsize=1024)
def _read(reason: str, message: str) -> tuple[Rejection, str | None]:
    """The cause, and the GPU resource: "" if it is about something else, None if it names none."""
    text = f"{reason} {message}"
    rejection = next(each for each in REJECTIONS if each.pattern.search(text))
    named = _RESOURCE.findall(text)
    if resource := next(filter(likely_vendor, named), None):
        return rejection, str(resource)
    about_another = reason.startswith("OutOf") or (named and "rpc" not in text)
    return rejection, "" if about_another or NOT_ABOUT_DEVICES.search(text) else None


def _created(case: NodeCase, pod: Pod) -> datetime:
    return pod.metadata.creation_timestamp or pod.status.start_time or case.now


def _last_change(case: NodeCase, pod: Pod) -> datetime:
    changes = (condition.last_transition_time for condition in pod.status.conditions)
    return max(filter(None, (_created(case, pod), pod.status.start_time, *changes)))


def _once_ran(pod: Pod) -> bool:
    """Then it was rejected when a reboot or a restarted kubelet admitted all pods again."""
    return any(end and end.started_at for end in map(last_end, pod.statuses))


def _finding(case: NodeCase, rejection: Rejection, refusals: list[_Refusal]) -> Finding:
    newest, pods = refusals[0], [refusal.pod for refusal in refusals]
    resource = newest.resource
    code, vendor = Code.POD_REJECTED_AT_ADMISSION, likely_vendor(resource)
    accepted = [p for p in case.pods if not p.rejected and resource in gpu_requests(p.spec)]
    admitted = max((_created(case, pod) for pod in accepted if pod.statuses), default=None)
    streak = _streak(case, pods, admitted)
    age = case.seconds_since(newest.at)
    mark = our_cordon(case.node)
    # Our cordon stops the rejections without curing their cause.
    fenced = mark is not None and mark.finding == code
    ongoing = len(streak) >= _STREAK and (age < _ONGOING_SECONDS or fenced)
    offered = amount(case.node.status.allocatable.get(resource, 0))
    free = offered - sum(gpu_requests(pod.spec)[resource] for pod in accepted if not pod.finished)
    evidence = [f"{newest.pod.key}, {duration(max(age, 0))} ago: {excerpt(newest.message)}"]
    summary = f"The kubelet rejected {count(len(pods), 'pod')}: {rejection.meaning}."
    fix, severity = rejection.advice, Severity.WARNING
    if ongoing and rejection.node_wide and _had_room(streak, resource, free):
        severity = Severity.CRITICAL
        summary = f"The node rejects every GPU pod, {len(pods):,} so far: {rejection.meaning}."
        evidence.append(f"the scheduler sees {free} free {resource} here, and keeps sending pods")
    elif not ongoing and (
        age > _FORGOTTEN_SECONDS
        or (rejection.passing and offered)
        or (admitted is not None and admitted > newest.at)
    ):
        severity = Severity.INFO
        fix = "Nothing is wrong now: these are leftovers."
    elif rejection.name == "none-free" and free <= 0 < offered:
        fix = "The node is full. Remove the pod's nodeName, so that the scheduler makes it wait."
    if any(pod.metadata.controller is None for pod in pods):
        fix += " A pod with no controller is not created again by itself."
    selector = f"status.phase=Failed,spec.nodeName={case.node.name}"
    return case.finding(
        code,
        rejection.name,
        vendor=vendor,
        confirmed=True,
        severity=severity,
        pods=[pod.key for pod in pods],
        summary=summary,
        evidence=evidence,
        fix=f"{fix} To clear the namespace's failed pods from the node: kubectl -n"
        f" {newest.pod.metadata.namespace} delete pods --field-selector {selector}",
    )


def _streak(case: NodeCase, pods: list[Pod], admitted: datetime | None) -> list[Pod]:
    """The new pods rejected since one was admitted, and since anything last restarted."""
    stack = case.stack
    starts = [
        started_at(case.view.pods[key])
        for key, component in stack.components.items()
        if component.role is Role.PLUGIN
    ]
    since = max(filter(None, (admitted, stack.restarted_at, *starts)), default=None)
    if stack.coming_up:
        return []
    new = (pod for pod in pods if since is None or _created(case, pod) >= since)
    return [pod for pod in new if not _once_ran(pod) and _heeds_a_cordon(pod)]


def _heeds_a_cordon(pod: Pod) -> bool:
    """A bare pod may name its node, and nothing replaces it; a DaemonSet ignores cordons."""
    owner = pod.metadata.controller
    return owner is not None and owner.kind != "DaemonSet"


def _had_room(streak: list[Pod], resource: str, free: int) -> bool:
    """On a full node the kubelet is right: such pods bypassed the scheduler, as a cordon would."""
    return all(
        max(1, gpu_requests(pod.spec)[resource]) <= free
        and not _SOME_AVAILABLE.search(pod.status.message)
        for pod in streak[:_STREAK]
    )
