"""A plan being written. Every step passes the rails that all steps share on its way in."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from remediator.context.node import NodeContext
from remediator.model.objects import Pod
from remediator.model.owners import workload_name
from remediator.model.rail import TEMPORARY, Block, RailName
from remediator.model.step import Action, Step
from remediator.remedy.attempts import lasting_setback
from remediator.remedy.budget import Budget
from remediator.remedy.journal import Journal
from remediator.remedy.permission import FindingRef, policy_block
from remediator.remedy.rails import halt

_LIFTED_BY_APPROVAL = (RailName.NEEDS_APPROVAL, RailName.OUTSIDE_WINDOW, RailName.JOB_LAST_RETRY)


@dataclass(frozen=True)
class RailContext:
    """For one round."""

    journal: Journal
    budget: Budget
    breaker: str | None = None  # why it is tripped
    store_error: Callable[[str], str | None] = lambda _: None  # by node
    evicting: Counter[str] = field(default_factory=Counter)  # pods planned, by workload


class PlanBuilder:
    def __init__(self, node: NodeContext, guards: RailContext) -> None:
        self.steps: list[Step] = []
        self.held_by = halt(node)
        if error := guards.store_error(node.name):
            self.held_by = Block(RailName.DATABASE, f"it cannot be recorded: {error}")
        self._node = node
        self._guards = guards

    def hold(self, block: Block | None) -> None:
        """Hold back every step from here on."""
        self.held_by = self.held_by or block

    def add(
        self, action: Action, motive: FindingRef, block: Block | None, pod: Pod | None = None
    ) -> Block | None:
        """Returns what holds the step back, in the end."""
        by_policy = policy_block(self._node, motive, pod if action is Action.EVICT_POD else None)
        # One approval lifts both, so the person must see what the step would cost.
        if by_policy and block and {by_policy.rail, block.rail} <= set(_LIFTED_BY_APPROVAL):
            by_policy = None
        breaker = self._guards.breaker
        tripped = (
            Block(RailName.BREAKER, f"{breaker}. To go on: remediator resume") if breaker else None
        )
        return self._append(action, motive, tripped or by_policy or block, pod)

    def undo(self, action: Action, motive: FindingRef, block: Block | None) -> None:
        """Neither policy nor the breaker keeps us from undoing our own change."""
        self._append(action, motive, block, None)

    def wait_for(self, action: Action, motive: FindingRef, block: Block, pod: Pod) -> None:
        """A step whose write is behind us, which nothing else can hold back."""
        self.steps.append(self._step(action, motive, pod, block.rail, block.reason))

    def _append(
        self, action: Action, motive: FindingRef, block: Block | None, pod: Pod | None
    ) -> Block | None:
        held = self.held_by
        # A step's own lasting obstacle tells a person more than a wait that will pass.
        if held and not (block and block.rail not in TEMPORARY and held.rail in TEMPORARY):
            block = held
        if block:
            self.steps.append(self._step(action, motive, pod, block.rail, block.reason))
            return block
        setback = lasting_setback(self._node, self._guards.journal, action, pod)
        step = self._step(action, motive, pod, None, setback.reason if setback else None)
        # An uncordon frees a place in the budget only if it is next, and likely to work.
        is_next = not setback and all(each.blocked_by for each in self.steps)
        self.steps.append(step)
        if is_next or action is not Action.UNCORDON:
            self._guards.budget.reserve(step)
        if step.workload:
            self._guards.evicting[step.workload] += 1
        return None

    def _step(
        self,
        action: Action,
        motive: FindingRef,
        pod: Pod | None,
        rail: RailName | None,
        reason: str | None,
    ) -> Step:
        node = self._node.object
        moves = pod is not None and action is Action.EVICT_POD and not pod.finished
        return Step(
            action=action,
            node=node.name,
            node_uid=node.metadata.uid,
            pod=pod.key if pod else None,
            pod_uid=pod.metadata.uid if pod else None,
            pod_created=pod.metadata.creation_timestamp if pod else None,
            workload=workload_name(self._node.view, pod) if pod and moves else None,
            finding=motive.code,
            finding_id=motive.id,
            blocked_by=rail,
            blocked_reason=reason,
        )
