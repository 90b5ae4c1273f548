"""How many nodes may be out at once. Counted from the Nodes, so a restart forgets nothing."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice

from remediator.diagnose.case import is_gpu_node
from remediator.diagnose.fleet import Fleet
from remediator.model.cordon import our_cordon
from remediator.model.handoff import read_signal
from remediator.model.maintenance import maintenance
from remediator.model.objects import Node
from remediator.model.orders import breaker_reset_at, breaker_tripped
from remediator.model.rail import Block, Rail
from remediator.model.scheduling import untolerated_taints
from remediator.model.step import Action, Step
from remediator.model.text import count, duration, some_of


class Budget:
    """For one round. Each plan reserves what it needs, on top of the writes under way."""

    def __init__(self, fleet: Fleet, under_way: Iterable[Step] = ()) -> None:
        self._fleet = fleet
        self._nodes = fleet.view.nodes.values()
        self._reserved: dict[Action, set[str]] = {action: set() for action in Action}
        self._uncounted = (node for node in self._nodes if is_gpu_node(fleet.view, node))
        self._gpu_nodes = 0
        for step in under_way:
            self.reserve(step)

    def reserve(self, step: Step) -> None:
        self._reserved[step.action].add(step.node)

    def cordon_overrun(self) -> Block | None:
        limits = self._fleet.policy.limits
        cordoned = len(self._cordoned | self._reserved[Action.CORDON])
        limit = self._share(limits.cordoned_share, at_most=min(limits.cordoned_nodes, cordoned + 1))
        if cordoned < limit:
            return None
        return Block(
            Rail.CORDON_BUDGET,
            f"at most {count(limit, 'node')} may be cordoned at once"
            " (limits.cordonedNodes, limits.cordonedShare)",
        )

    def hand_off_overrun(self) -> Block | None:
        limit = self._fleet.policy.limits.handed_off_nodes
        if len(self._handed_off | self._reserved[Action.HAND_OFF]) < limit:
            return None
        reason = f"at most {count(limit, 'node')} may be handed off at once (limits.handedOffNodes)"
        return Block(Rail.HAND_OFF_BUDGET, reason)

    def is_last(self, node: Node) -> bool:
        """A node with a taint that this one lacks, as the control plane has, is no substitute."""
        own = {str(taint) for taint in node.spec.taints}
        leaving = self._reserved[Action.CORDON] | {node.name}
        return not any(
            not (other.name in leaving or other.spec.unschedulable or other.not_ready)
            and all(str(taint) in own for taint in untolerated_taints(other, ()))
            for other in self._nodes
        )

    @cached_property
    def _cordoned(self) -> set[str]:
        return {name for name, node in self._fleet.view.unschedulable.items() if our_cordon(node)}

    @cached_property
    def _handed_off(self) -> set[str]:
        return {node.name for node in self._nodes if read_signal(node)}

    def _share(self, share: float, *, at_most: int) -> int:
        """Of the GPU nodes, rounded up. They are counted only as far as the answer needs."""
        wanted = max(0, math.ceil(at_most / share) - self._gpu_nodes)
        self._gpu_nodes += sum(1 for _ in islice(self._uncounted, min(wanted, len(self._nodes))))
        return min(at_most, max(1, math.ceil(round(self._gpu_nodes * share, 9))))

    def breaker_cause(self, now: datetime) -> str | None:
        """Why the breaker is, or must now be, tripped. So many faults at once may be ours."""
        view, breaker = self._fleet.view, self._fleet.policy.breaker
        if tripped := breaker_tripped(view):
            return tripped
        start = now - timedelta(seconds=breaker.window_seconds)
        failing = self._fleet.past.nodes_failing_since(max(start, breaker_reset_at(view) or start))
        if self._is_borne(len(failing)):
            return None
        # Planned work looks like failure while it lasts, on every node that it reaches.
        failing = [n for n in failing if not (n in view.nodes and maintenance(view.nodes[n]))]
        if self._is_borne(len(failing)):
            return None
        return (
            f"{count(len(failing), 'node')} failed within {duration(breaker.window_seconds)}:"
            f" {some_of(sorted(failing))}"
        )

    def _is_borne(self, failing: int) -> bool:
        breaker = self._fleet.policy.breaker
        return failing <= min(breaker.nodes, max(2, self._share(breaker.share, at_most=failing)))
