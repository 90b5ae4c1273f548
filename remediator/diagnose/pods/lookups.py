"""Whose events and logs are worth fetching. Each costs a request, so few are."""

from collections.abc import Iterator

from exporter.report.device_ids import NVIDIA
from remediator.context.errors.matches import Suspect
from remediator.context.node import NodeCase
from remediator.context.pod_state import NEVER_STARTED, State, has_run, last_end
from remediator.diagnose.vendors.nvidia.mig import hides_instances
from remediator.model.resources import uses_gpus
from remediator.model.view import Kind, Lookup

_MOST_WORKLOADS = 3  # on one node; pods that fail for the node's sake all say the same
_STARTING_SECONDS = 30


def lookups(case: NodeCase) -> Iterator[Lookup]:
    stack = case.stack
    workloads = [each for each in case.suspects if not each.role and _may_tell(case, each)]
    reachable = bool(case.suspects) and not case.node.not_ready  # logs come from the kubelet
    for suspect in [each for each in case.suspects if each.role] + workloads[:_MOST_WORKLOADS]:
        pod, _, trouble = suspect
        ended = last_end(trouble.container) if trouble and trouble.container else None
        if ended and ended.reason in NEVER_STARTED and ended.message:
            continue  # it has no log, and its events repeat its status
        if trouble:
            yield Lookup(Kind.EVENT, pod.key)
        if reachable and has_run(pod) and (suspect.role or (ended and ended.reason == "Error")):
            yield Lookup(Kind.LOG, pod.key)
    if stack.unhealthy_devices(NVIDIA) or hides_instances(case):
        yield from (Lookup(Kind.LOG, pod.key) for pod in stack.serving(NVIDIA))


def _may_tell(case: NodeCase, workload: Suspect) -> bool:
    pod, trouble = workload.pod, workload.trouble
    if trouble is None or not uses_gpus(pod):
        return False
    if trouble.state is State.WAITING:
        return not case.stack.is_recent(pod.metadata.creation_timestamp, _STARTING_SECONDS)
    # One that holds a dead id is explained already, and its repair should not wait.
    return not any(held.pod is pod and held.device.presence.gone for held in case.devices.holdings)
