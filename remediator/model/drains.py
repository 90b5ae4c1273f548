"""What `kubectl drain` leaves to be seen."""

from datetime import datetime

from remediator.model import handoff
from remediator.model.maintenance import maintenance
from remediator.model.objects import Node, Pod


def evicted_at(pod: Pod) -> datetime | None:
    """The API server notes an eviction in the pod's status, but not who asked for it."""
    for condition in pod.status.conditions:
        if condition.reason == "EvictionByEvictionAPI" and condition.status == "True":
            return condition.last_transition_time
    return None


def is_left_by_a_drain(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and owner.kind in ("DaemonSet", "Node")


def may_be_drained_by_hand(node: Node) -> bool:
    """A tool that reboots or upgrades the node drains it too, and leaves our cordon to us."""
    by_a_tool = handoff.ANNOTATION in node.metadata.annotations or maintenance(node)
    return node.spec.unschedulable and not by_a_tool
