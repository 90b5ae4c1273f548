"""Follow a pod's controllers to the top."""

from typing import NamedTuple

from remediator.model.objects import DaemonSet, OwnerReference, Pod, Workload
from remediator.model.view import Kind, Lookup, View

_MOST_OWNERS = 8  # a tenant can make a chain of any length, and each link costs a request
_FOLLOWED = {
    ("apps", "Deployment"): Kind.DEPLOYMENT,
    ("apps", "ReplicaSet"): Kind.REPLICA_SET,
    ("apps", "StatefulSet"): Kind.STATEFUL_SET,
    ("batch", "Job"): Kind.JOB,
}


class Owner(NamedTuple):
    kind_name: str
    key: str
    ref: Lookup | None  # None for a kind that we do not follow
    workload: Workload | None  # None if it was not read, or is not the one that the pod names

    def __str__(self) -> str:
        return f"{self.kind_name} {self.key}"


def owner_chain(view: View, pod: Pod) -> list[Owner]:
    """From the pod's own controller upward, as far as the view can follow."""
    chain: list[Owner] = []
    reference = pod.metadata.controller
    while reference is not None and len(chain) < _MOST_OWNERS:
        owner = _resolve(view, pod.metadata.namespace, reference)
        if owner in chain:
            break
        chain.append(owner)
        reference = owner.workload.metadata.controller if owner.workload else None
    return chain


def workload_name(view: View, pod: Pod) -> str:
    chain = owner_chain(view, pod)
    return str(chain[-1]) if chain else f"Pod {pod.key}"


def daemon_set_of(view: View, pod: Pod) -> DaemonSet | None:
    owner = pod.metadata.controller
    if owner is None or owner.kind != "DaemonSet":
        return None
    daemon_set = view.daemon_sets.get(f"{pod.metadata.namespace}/{owner.name}")
    return daemon_set if daemon_set and daemon_set.metadata.uid == owner.uid else None


def _resolve(view: View, namespace: str, reference: OwnerReference) -> Owner:
    key = f"{namespace}/{reference.name}"
    kind = _FOLLOWED.get((reference.api_version.partition("/")[0], reference.kind))
    if kind is None:
        return Owner(reference.kind, key, None, None)
    ref = Lookup(kind, key)
    workload = view.workloads.get(ref)
    if workload and workload.metadata.uid != reference.uid:
        workload = None
    return Owner(reference.kind, key, ref, workload)
