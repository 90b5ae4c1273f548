"""Who could have written a fact, and so whether it may justify a write.

- The admin writes the config, the control ConfigMap, and pods with host access that tenants lack.
- A kubelet writes its Node, that Node's annotations too, and the status of its pods.
- Our exporter writes its node's GPUNode.
- A tenant writes every other pod and DaemonSet, with its names, labels, images, logs and the
  messages of its containers. Any Event may be a tenant's.
"""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from remediator.model.objects import DaemonSet, Event, Pod, PodSpec
from remediator.model.plugins import Component, looks_like
from remediator.model.policy import NamedPlugin

if TYPE_CHECKING:
    from remediator.model.view import View

_SYSTEM_NAMESPACE = "kube-system"
# Whole paths: many clusters let tenants mount data sets or /dev/shm, and name folders in them.
_KUBELET = (
    r"/var/(lib|lib/k0s|lib/rancher/(k3s|rke2)/agent|snap/microk8s/common/var/lib|data|vcap/data)"
    r"/kubelet"
)
# Whoever may mount this can register devices with the kubelet, whatever owns the pod.
_PLUGIN_DIRECTORY = re.compile(rf"{_KUBELET}/device-plugins(/.*)?")
_SYSTEM_PATH = re.compile(
    rf"/(dev|proc|sys|etc|run)?/?|({_KUBELET}|(/var)?/run/(nvidia|cdi)|/(etc|home)/kubernetes)(/.*)?"
)


class Facts(NamedTuple):
    """What a diagnosis may read. One that leads to steps is made without the tenants' facts."""

    view: "View"
    with_tenants: bool

    def include(self, item: Pod | DaemonSet) -> bool:
        """Whether its own words count: its names, its log, and the messages of its containers."""
        if self.with_tenants:
            return True
        return is_admins(item) if isinstance(item, Pod) else is_admins_daemon_set(self.view, item)

    def events(self, key: str) -> list[Event]:
        return self.view.events.get(key, []) if self.with_tenants else []


def is_admins(pod: Pod) -> bool:
    """Whether no tenant could have made it."""
    if pod.metadata.namespace == _SYSTEM_NAMESPACE:
        return True
    owner = pod.metadata.controller
    # A static pod belongs to its Node.
    is_daemon = owner is not None and owner.kind in ("DaemonSet", "Node")
    return _has_host_access(pod.spec, is_daemon=is_daemon)


def is_admins_daemon_set(view: "View", daemon_set: DaemonSet) -> bool:
    """Anyone may ask for host access in a template. Pod Security refuses only the pods."""
    metadata = daemon_set.metadata
    has_had_pods = (metadata.key, metadata.uid) in view.admins_daemon_sets
    return has_had_pods or metadata.namespace == _SYSTEM_NAMESPACE


def may_be_admins(view: "View", daemon_set: DaemonSet) -> bool:
    """A plugin whose pods are kept off every node, or refused, has no more to show than this."""
    asks = _has_host_access(daemon_set.spec.template.spec, is_daemon=True)
    return asks or is_admins_daemon_set(view, daemon_set)


def _has_host_access(spec: PodSpec, *, is_daemon: bool) -> bool:
    paths = [volume.host_path.path for volume in spec.volumes or () if volume.host_path]
    if any(map(_PLUGIN_DIRECTORY.fullmatch, paths)):
        return True
    return is_daemon and (
        any(map(_SYSTEM_PATH.fullmatch, paths))
        or any(
            container.security_context and container.security_context.privileged
            for container in spec.containers + spec.init_containers
        )
    )


def component_of(pod: Pod, named: Iterable[NamedPlugin] = ()) -> Component | None:
    """Which part of a GPU stack it is. Anyone can choose a name, so a name alone makes it none."""
    component = looks_like(pod.metadata.labels, pod.spec, named)
    return component if component and is_admins(pod) else None
