"""The container runtime's complaints about a device. They are symptoms, never proof."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from exporter.report.device_ids import is_nvidia_uuid
from remediator.context.errors.matches import events_of
from remediator.context.pod_state import NEVER_STARTED
from remediator.model.known_errors import ELLIPSIS
from remediator.model.objects import ContainerStatus, Pod
from remediator.model.trust import Facts, is_admins

_CLI = r"nvidia-container-cli(?:\.real)?"  # the GPU Operator wraps it
_ID = r"(?P<id>[^\s\\\"',]+?)"
_END = r"(?=:\s|:?$|[\s\\\"',])"
_PATTERNS = (
    re.compile(rf"{_CLI}: device error: unknown device id: {_ID}{_END}"),
    re.compile(rf"{_CLI}: device error: {_ID}: unknown device"),
    re.compile(r"failed to get (?:MIG )?device handle from UUID"),
    re.compile(rf"unresolvable CDI devices (?P<kind>[^\s=]*nvidia\.com/[^\s=]+)={_ID}{_END}"),
)
# The runtime repeats whatever a pod asks it for. Only these forms of it are quoted.
_KNOWN_ID = re.compile(
    r"all|\d{1,2}(:\d{1,2})?|no-gpu-has-\d+[MG]iB-to-run|/var/run/nvidia-container-devices"
)
_KNOWN_KIND = re.compile(r"((management|runtime|k8s\.device-plugin)\.)?nvidia\.com/gpu")


class StartError(NamedTuple):
    container: str
    restarts: int
    cause: str
    device_id: str | None
    from_runtime: bool  # else a container may have written it as its termination message

    @property
    def may_mean_vanished(self) -> bool:
        """Healthy nodes give these errors too, with ids such as a path or `all`."""
        return self.device_id is None or is_nvidia_uuid(self.device_id)


def start_error(facts: Facts, pod: Pod, now: datetime) -> StartError | None:
    if not facts.include(pod):
        return None  # the runtime quotes the pod's own command, variables and annotations
    for status, message, from_runtime in _present_failures(facts, pod, now):
        if match := _search(message if is_admins(pod) else known_device_error(message)):
            cause, device_id = match.string[match.start() :], match.groupdict().get("id")
            return StartError(status.name, status.restart_count, cause, device_id, from_runtime)
    return None


def known_device_error(message: str) -> str:
    """No more of a tenant's text than the error, and an id that has the form of one."""
    match = _search(message)
    if match is None:
        return ""
    text, parts = match[0], match.groupdict()
    if (name := parts.get("id")) and not (is_nvidia_uuid(name) or _KNOWN_ID.fullmatch(name)):
        start, end = (position - match.start() for position in match.span("id"))
        text = text[:start] + ELLIPSIS + text[end:]
    if (kind := parts.get("kind")) and not _KNOWN_KIND.fullmatch(kind):
        text = text.replace(f"{kind}=", f"{ELLIPSIS}nvidia.com/{ELLIPSIS}=", 1)
    return text


def _search(message: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(message) for pattern in _PATTERNS)), None)


def _present_failures(
    facts: Facts, pod: Pod, now: datetime
) -> Iterator[tuple[ContainerStatus, str, bool]]:
    silent = None if pod.statuses else ContainerStatus(name=_first_container(pod))
    for status in pod.statuses:
        waiting = status.state.waiting
        ended = status.last_state.terminated if waiting else status.state.terminated
        if waiting:
            yield status, waiting.message, True
        if ended:
            yield status, ended.message, ended.reason in NEVER_STARTED
        # Events outlive the failure: they count only while the status tells of nothing newer.
        if (ended.reason in NEVER_STARTED and not ended.message) if ended else waiting:
            silent = silent or status
    if silent:
        failures = (event for event in events_of(facts, pod, now) if event.reason in ("Failed", ""))
        if newest := next(failures, None):
            yield silent, newest.message, True


def _first_container(pod: Pod) -> str:
    return pod.spec.containers[0].name if pod.spec.containers else ""
