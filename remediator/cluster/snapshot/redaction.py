"""Take out what diagnosis does not need, so that a snapshot can go on a public ticket.

Only the fields of `model.objects` are ever written. Those that hold a person's free text pass an
allow-list here.
"""

from typing import TypeVar

from msgspec.structs import replace

from exporter.report.schema import Reason, Report, Source
from remediator.cluster.snapshot.kinds import Item
from remediator.model.credentials import without_credentials
from remediator.model.gangs import GROUP_KEYS
from remediator.model.gpunode import GpuNode
from remediator.model.objects import (
    Condition,
    Container,
    ContainerState,
    ContainerStatus,
    DaemonSet,
    Event,
    ManagedFields,
    Metadata,
    Node,
    Pod,
    PodSpec,
    PodStatus,
    Workload,
)
from remediator.model.plugins import Role, component_of
from remediator.model.policy import Policy
from remediator.model.view import View

_Worded = TypeVar("_Worded", Condition, Reason, Source)

_OUR_PREFIX = "gpuwarden.io/"
_ANNOTATIONS = frozenset(
    (
        "batch.kubernetes.io/job-index-failure-count",
        "cluster-autoscaler.kubernetes.io/safe-to-evict",
        "karpenter.sh/do-not-disrupt",
        "karpenter.sh/do-not-evict",
    )
)
# Only that these are there matters.
_AUTOSCALER_PREFIXES = ("cluster-autoscaler", "karpenter")
_ANNOTATIONS_WITHOUT_VALUE = frozenset(
    (
        "hami.io/node-nvidia-register",
        "kubernetes.io/config.mirror",
        "weave.works/kured-reboot-in-progress",
    )
)
# After any other ending, the message is the container's own words or the end of its log.
_NEVER_STARTED = ("StartError", "ContainerCannotRun", "ContainerStatusUnknown")
# These quote the command of a probe or hook, or its output.
_QUOTING_EVENTS = ("Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook")
_QUOTING_WAITS = ("PostStartHookError",)


class Redactor:
    def __init__(self, view: View, policy: Policy) -> None:
        self._view = view
        self._policy = policy

    def may_quote(self, pod_key: str) -> bool:
        """Whether the pod is part of the GPU stack, so that what it prints may be saved."""
        pod = self._view.pods.get(pod_key)
        role = pod and self._role(pod.metadata.labels, pod.spec)
        if pod and role is Role.HELPER:  # a workload may have one as a sidecar
            return (
                pod.metadata.controller is not None and pod.metadata.controller.kind == "DaemonSet"
            )
        return role is not None

    def redacted(self, item: Item) -> Item:
        """A copy."""
        item = replace(item, metadata=_metadata(item.metadata))
        if isinstance(item, Node | Pod | Workload):
            conditions = tuple(map(_blanked, item.status.conditions))
            item = replace(item, status=replace(item.status, conditions=conditions))
        if isinstance(item, Node):
            item.metadata.managed_fields = tuple(filter(_is_read, item.metadata.managed_fields))
        elif isinstance(item, Pod):
            item.spec = self._spec(item.metadata.labels, item.spec)
            item.status = _pod_status(item.status, quote=self.may_quote(item.key))
        elif isinstance(item, DaemonSet):
            template = item.spec.template
            spec = self._spec(template.metadata.labels, template.spec)
            item.spec = replace(item.spec, template=replace(template, spec=spec))
        elif isinstance(item, GpuNode):
            item.status = _report(item.status)
        elif isinstance(item, Event):
            about = item.involved_object
            private = item.reason in _QUOTING_EVENTS or item.source_is_ours
            withheld = private and not self.may_quote(f"{about.namespace}/{about.name}")
            item.message = _message(item.message, keep=not withheld)
        return item

    def _role(self, labels: dict[str, str], spec: PodSpec) -> Role | None:
        component = component_of(labels, spec, self._policy.plugins)
        return component.role if component else None

    def _spec(self, labels: dict[str, str], spec: PodSpec) -> PodSpec:
        # Decoding has already dropped the environment variables that diagnosis does not read.
        if self._role(labels, spec) in (Role.PLUGIN, Role.DISCOVERY):
            return spec
        return replace(
            spec,
            containers=tuple(map(_without_settings, spec.containers)),
            init_containers=tuple(map(_without_settings, spec.init_containers)),
        )


def _without_settings(container: Container) -> Container:
    return replace(container, command=None, args=None, env=None)


def _metadata(metadata: Metadata) -> Metadata:
    annotations = {}
    for key, value in metadata.annotations.items():
        if key.startswith(_OUR_PREFIX) or key in _ANNOTATIONS or key in GROUP_KEYS:
            annotations[key] = value
        elif key.startswith(_AUTOSCALER_PREFIXES) or key in _ANNOTATIONS_WITHOUT_VALUE:
            annotations[key] = ""
    return replace(metadata, annotations=annotations)


def _is_read(entry: ManagedFields) -> bool:
    """Who set a cordon, and when the labels were last written."""
    spec = entry.fields.spec
    return entry.fields.status is None or (spec is not None and spec.unschedulable is not None)


def _message(text: str, *, keep: bool) -> str:
    return without_credentials(text) if keep and text else ""


def _blanked(part: _Worded) -> _Worded:
    return replace(part, message=without_credentials(part.message)) if part.message else part


def _report(report: Report) -> Report:
    gpus = tuple(replace(gpu, reasons=tuple(map(_blanked, gpu.reasons))) for gpu in report.gpus)
    return replace(report, sources=tuple(map(_blanked, report.sources)), gpus=gpus)


def _pod_status(status: PodStatus, *, quote: bool) -> PodStatus:
    def clean(each: ContainerStatus) -> ContainerStatus:
        state, last = _state(each.state, quote=quote), _state(each.last_state, quote=quote)
        return replace(each, state=state, last_state=last)

    return replace(
        status,
        message=_message(status.message, keep=True),
        container_statuses=tuple(map(clean, status.container_statuses)),
        init_container_statuses=tuple(map(clean, status.init_container_statuses)),
    )


def _state(state: ContainerState, *, quote: bool) -> ContainerState:
    if ended := state.terminated:
        message = _message(ended.message, keep=quote or ended.reason in _NEVER_STARTED)
        state = replace(state, terminated=replace(ended, message=message))
    if waiting := state.waiting:
        message = _message(waiting.message, keep=quote or waiting.reason not in _QUOTING_WAITS)
        state = replace(state, waiting=replace(waiting, message=message))
    return state
