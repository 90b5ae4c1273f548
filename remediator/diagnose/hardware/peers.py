"""A node against machines of its type: what it never had, its own history cannot show."""

import shlex
from collections import Counter
from collections.abc import Iterator

from remediator.context.node import NodeContext
from remediator.context.peer_stats import GpuCount
from remediator.diagnose.detector import Detector
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Finding
from remediator.model.machine_types import gpus_of_type, instance_type
from remediator.model.orders import ACCEPTED_GPUS, accepted_gpus
from remediator.model.text import count


def unlike_peers(node: NodeContext) -> Iterator[Finding]:
    own = node.fleet.peer_stats.by_node.get(node.name)
    norm = _norm(node, own) if own else None
    if own is None or norm is None:
        return
    usual, basis = norm
    accepted = accepted_gpus(node.object)
    if own.gpus >= usual or (accepted is not None and own.gpus >= accepted):
        return
    source = "on its PCI bus" if own.on_the_bus else "in its capacity"
    yield node.finding(
        Code.NODE_UNLIKE_PEERS,
        confirmed=own.on_the_bus and own.typed,
        severity=Severity.WARNING,
        summary=f"The node has {count(own.gpus, 'GPU')}, but machines of its type have {usual}.",
        evidence=[f"it has {own.gpus} {source}", basis],
        fix="Compare `lspci` with `nvidia-smi -L` on the node, and read `sudo dmesg | grep NVRM`."
        " Power-cycle the machine, or have the provider replace it. If it is meant to have fewer"
        f" GPUs, run: kubectl annotate node {shlex.quote(node.name)} --overwrite"
        f" {ACCEPTED_GPUS}={own.gpus}",
    )


def fewer_links(node: NodeContext) -> Iterator[Finding]:
    own = node.fleet.peer_stats.by_node.get(node.name)
    if own is None or own.nvlinks is None:
        return
    counts = node.fleet.peer_stats.links[own.kind, own.gpus]
    usual = _majority(counts)
    if usual is not None and own.nvlinks < usual:
        yield node.finding(
            Code.NODE_UNLIKE_PEERS,
            "nvlinks",
            confirmed=own.typed,
            severity=Severity.WARNING,
            summary=f"The node has {count(own.nvlinks, 'NVLink')} up, but machines of its type have"
            f" {usual}.",
            evidence=[_basis(counts, usual, own)],
            fix="Run `nvidia-smi nvlink --status` on the node to see which links are down."
            " Power-cycle the machine, and have it serviced if they stay down.",
        )


def _majority(counts: Counter[int]) -> int | None:
    usual = max(counts, key=counts.__getitem__)
    return usual if counts[usual] >= 2 and 2 * counts[usual] > counts.total() else None


def _basis(counts: Counter[int], usual: int, own: GpuCount) -> str:
    return f"{counts[usual]:,} of {counts.total():,} nodes of the kind {own.kind} have {usual}"


def _norm(node: NodeContext, own: GpuCount) -> tuple[int, str] | None:
    name = instance_type(node.object)
    if name and (usual := gpus_of_type(name)):
        return usual, f"the instance type {name} has {usual}"
    counts = node.fleet.peer_stats.gpus[own.kind]
    if len(counts) == 1 or (usual := _majority(counts)) is None:
        return None
    # Half or less is a smaller machine, or another sharing factor, unless the type rules that out.
    if 2 * own.gpus <= usual and not (own.typed and own.on_the_bus):
        return None
    return usual, _basis(counts, usual, own)


DETECTORS = [Detector(unlike_peers), Detector(fewer_links)]
