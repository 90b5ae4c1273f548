"""The pods that the kubelet refused to admit, by the reason that it gave."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from exporter.report.device_ids import resource_vendor
from remediator.context.errors.matches import events_of
from remediator.context.errors.rejections import (
    NOT_ABOUT_DEVICES,
    OTHER_PLUGIN,
    REJECTIONS,
    Rejection,
)
from remediator.context.node import NodeContext
from remediator.model.objects import REJECTION_REASONS, Pod
from remediator.model.resources import gpu_requests, likely_vendor, other_devices

_RESOURCE = re.compile(r"(?:OutOf)?([a-z][\w.-]{0,80}/[\w.-]{0,62}\w)")


class RejectedPod(NamedTuple):
    pod: Pod
    resource: str
    message: str
    at: datetime


def rejected_for_a_fault(node: NodeContext) -> list[Pod]:
    """The pods that the kubelet rejected for a reason that no pod can bring about."""
    causes = rejections_by_cause(node).items()
    pods = (each.pod for cause, refusals in causes if cause.proves_a_fault for each in refusals)
    return sorted(pods, key=lambda pod: pod.key)


def rejections_by_cause(node: NodeContext) -> dict[Rejection, list[RejectedPod]]:
    """Newest first."""
    found: dict[Rejection, list[RejectedPod]] = {}
    for pod in node.stack.unstable_pods:
        if text := _refusal_text(node, pod):
            reason, message = text
            rejection, named = _read(reason, message)
            resource = min(gpu_requests(pod.spec), default="") if named is None else named
            if named is None and _may_be_another_plugins(rejection, message, pod):
                rejection = OTHER_PLUGIN
            if resource:
                refusal = RejectedPod(pod, resource, message or reason, _last_change(node, pod))
                found.setdefault(rejection, []).append(refusal)
    for refusals in found.values():
        refusals.sort(key=lambda refusal: refusal.at, reverse=True)
    return found


def _may_be_another_plugins(rejection: Rejection, message: str, pod: Pod) -> bool:
    vague = rejection.name in ("plugin-error", "unknown-device")
    return vague and bool(OTHER_PLUGIN.pattern.search(message) and other_devices(pod.spec))


def _refusal_text(node: NodeContext, pod: Pod) -> tuple[str, str] | None:
    """Its reason and message, from its events where the status lacks them."""
    status = pod.status
    if pod.rejected and status.message:
        return status.reason, status.message
    if status.phase == "Failed" or not pod.statuses:
        for event in events_of(node.facts, pod, node.now):
            if event.reason.startswith(REJECTION_REASONS):
                return event.reason, known_rejection(event.message)
    return (status.reason, "") if pod.rejected else None


def known_rejection(message: str) -> str:
    """No more of an Event's message than its cause, and the resources that it names."""
    patterns = (*(each.pattern for each in REJECTIONS), NOT_ABOUT_DEVICES)
    words = [match[0].strip() for each in patterns if (match := each.search(message)) and match[0]]
    resources = [name for name in _RESOURCE.findall(message) if resource_vendor(name)]
    return " … ".join(words + resources[:1])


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


def created_at(node: NodeContext, pod: Pod) -> datetime:
    return pod.metadata.creation_timestamp or pod.status.start_time or node.now


def _last_change(node: NodeContext, pod: Pod) -> datetime:
    changes = (condition.last_transition_time for condition in pod.status.conditions)
    return max(filter(None, (created_at(node, pod), pod.status.start_time, *changes)))
