"""The container runtime's complaints about a device. They are symptoms, never proof."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from exporter.report.device_ids import is_nvidia_uuid
from remediator.diagnose.clues import events_of
from remediator.diagnose.pod_state import NEVER_STARTED
from remediator.model.objects import ContainerStatus, Pod
from remediator.model.trust import Facts, is_admins

_CLI = r"nvidia-container-cli(?:\.real)?"  # the GPU Operator wraps it
_ID = r"(?P<id>[^\s\\\"',]+?)"
_END = r"(?=:\s|:?$|[\s\\\"',])"
_PATTERNS = (
    re.compile(rf"{_CLI}: device error: unknown device id: {_ID}{_END}"),
    re.compile(rf"{_CLI}: device error: {_ID}: unknown device"),
    re.compile(r"failed to get (?:MIG )?device handle from UUID"),
    re.compile(rf"unresolvable CDI devices [^\s=]*nvidia\.com/[^\s=]+={_ID}{_END}"),
)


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
        if match := device_error(message):
            cause = message[match.start() :] if is_admins(pod) else match[0]
            device_id = match.groupdict().get("id")
            return StartError(status.name, status.restart_count, cause, device_id, from_runtime)
    return None


def device_error(message: str) -> re.Match[str] | None:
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
