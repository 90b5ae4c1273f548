"""People's orders. They live in the API, so that a kubeconfig is enough to give one."""

from datetime import datetime

import msgspec

from exporter.report.schema import Timestamp
from remediator.model.objects import Node, Pod
from remediator.model.view import CONTROL_CONFIG_MAP, View

PAUSED = "gpuwarden.io/paused"
APPROVED = "gpuwarden.io/approved"
ACCEPTED_GPUS = "gpuwarden.io/accepted-gpus"
RELEASE = "gpuwarden.io/release"
EVICT = "gpuwarden.io/evict"
# Keys of the control ConfigMap.
PAUSED_KEY = "paused"
BREAKER_KEY = "breaker"
BREAKER_RESET_KEY = "breakerReset"


def _is_set(value: str | None) -> bool:
    """A pause may hold its reason, so anything but "false" counts."""
    return value is not None and value.lower() != "false"


def _control(view: View, key: str) -> str | None:
    maps = (each for each in view.config_maps.values() if each.metadata.name == CONTROL_CONFIG_MAP)
    return next((each.data[key] for each in maps if key in each.data), None)


def everything_paused(view: View) -> str | None:
    value = _control(view, PAUSED_KEY)
    return value or "true" if _is_set(value) else None


def breaker_tripped(view: View) -> str | None:
    return _control(view, BREAKER_KEY) or None


def breaker_reset_at(view: View) -> datetime | None:
    """Faults from before this, a person has seen."""
    return _timestamp(_control(view, BREAKER_RESET_KEY))


def _timestamp(text: str | None) -> datetime | None:
    try:
        return msgspec.convert(text, Timestamp | None)
    except msgspec.ValidationError:
        return None


def release_ordered(node: Node) -> bool:
    return _is_set(node.metadata.annotations.get(RELEASE))


def node_paused(node: Node) -> bool:
    return _is_set(node.metadata.annotations.get(PAUSED))


def paused_at(note: str) -> datetime | None:
    """`remediator pause` puts the time before the reason."""
    return _timestamp(note.partition(" ")[0])


def approval(node: Node, finding_id: str) -> str:
    return f"{finding_id}@{node.status.node_info.boot_id}"


def approved(node: Node, finding_id: str) -> bool:
    given = node.metadata.annotations.get(APPROVED, "").replace(",", " ").split()
    return approval(node, finding_id) in given


def acceptance(gpus: int, now: datetime) -> str:
    return f"{gpus} {now.isoformat()}"


def accepted_gpus(node: Node) -> int | None:
    """How many GPUs a person has said that the machine should have."""
    number, _ = _acceptance_parts(node)
    return int(number) if number.isdecimal() and len(number) < 5 else None


def accepted_at(node: Node) -> datetime | None:
    """None for a bare number, which stands for good."""
    return _timestamp(_acceptance_parts(node)[1])


def _acceptance_parts(node: Node) -> tuple[str, str]:
    number, _, stamp = node.metadata.annotations.get(ACCEPTED_GPUS, "").strip().partition(" ")
    return number, stamp


def opts_in(pod: Pod) -> bool:
    return pod.metadata.annotations.get(EVICT, "").lower() == "true"


def opts_out(pod: Pod) -> bool:
    return pod.metadata.annotations.get(EVICT, "").lower() == "false"
