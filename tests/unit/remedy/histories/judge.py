"""The invariants, judged from the machines as they are and never from the product's findings."""

import math
from collections import Counter
from enum import StrEnum

from remediator.model import cordon, handoff, orders
from remediator.model.step import ActionName
from remediator.remedy.attention import Attention, attention, is_moving

_FRESH_SECONDS = 180


class Invariant(StrEnum):
    HEALTHY_POD = "no healthy pod is removed unless policy asks for a drain"
    FOREIGN_CORDON = "nobody else's cordon is removed"
    BUDGET = "no limit is exceeded"
    EVIDENCE = "no step is taken without evidence"
    TOLD = "every cordon is either removed in the end or reported to a person in an open incident"
    CONSENT = "pauses, approvals, overrides and others' maintenance are respected"
    BROKEN_CARD = "a broken card is not put back into service"


class Violation(AssertionError):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


def _require(holds, invariant, detail):
    if not holds:
        raise Violation(invariant, detail)


class Judge:
    def __init__(self, world):
        self.steps = Counter()
        self._world = world
        self._cordons = {}  # by machine: its epoch at our last cordon
        self._broken_at = {}  # by machine: when the remediator last saw it so under our cordon
        self._cards_when_broken = {}
        self._restarts = {}
        self._wanted_a_cordon = set()  # at once, when the remediator last looked

    def database_lost(self):
        self._broken_at.clear()
        self._restarts.clear()

    def looked_at(self, machine):
        seen, world = machine.seen, self._world
        fenced = machine.cordoned_by == "us"
        urgent = (seen.broken and not seen.can_wait) or seen.short or seen.stale_plugin
        self._wanted_a_cordon.discard(machine)
        if urgent and not machine.cordoned_by:
            self._wanted_a_cordon.add(machine)
        if fenced and seen.broken and self._is_fresh(machine) and world.database.up:
            self._broken_at[machine] = world.now
            self._cards_when_broken[machine] = len(machine.cards)

    def decided(self, step, machine):
        world, action = self._world, step.action
        self.steps[action] += 1
        _require(world.database.up, Invariant.EVIDENCE, f"{action} cannot be recorded")
        paused = orders.PAUSED_KEY in world.control or orders.PAUSED in machine.annotations
        _require(not paused, Invariant.CONSENT, f"{action} during a pause")
        if action == ActionName.TAKE_BACK:
            return
        _require(self._is_fresh(machine), Invariant.EVIDENCE, f"{action} on a stale report")
        is_new = (
            world.now - machine.created
        ).total_seconds() < world.policy.timing.new_node_seconds
        at_rest = machine.ready and not machine.upgrading and not is_new
        _require(at_rest, Invariant.CONSENT, f"{action} on a node that is new, down or upgrading")
        if action != ActionName.UNCORDON:
            tripped = orders.BREAKER_KEY in world.control
            _require(not tripped, Invariant.BUDGET, f"{action} with the breaker tripped")
            if any(rule.mode == "ask" for rule in world.policy.rules):
                _require(
                    machine.approved_on == machine.boot, Invariant.CONSENT, f"{action} unasked"
                )
        getattr(self, f"_{action.name.lower()}")(step, machine)

    def _is_fresh(self, machine):
        age = (self._world.now - machine.seen.at).total_seconds()
        return machine.seen.boot == machine.boot and age < _FRESH_SECONDS

    def _cordon(self, step, machine):
        seen = machine.seen
        called_for = seen.broken or seen.short or seen.stale_plugin
        _require(called_for, Invariant.EVIDENCE, "a cordon for nothing that could be seen")
        lifted_by_hand = cordon.ANNOTATION in machine.annotations
        no_news = self._cordons.get(machine) == machine.epoch
        _require(not (lifted_by_hand and no_news), Invariant.CONSENT, "an override was fought")

    def _uncordon(self, step, machine):
        seen, world = machine.seen, self._world
        _require(seen.sight == "full", Invariant.EVIDENCE, "a release that nothing verifies")
        if seen.broken and seen.can_wait and not (seen.short or seen.stale_plugin):
            others = (each for each in world.machines.values() if each is not machine)
            needed = any(each in self._wanted_a_cordon for each in others)
            _require(needed, Invariant.BROKEN_CARD, "room was made for nobody")
            return
        _require(not (seen.broken or seen.stale_plugin), Invariant.BROKEN_CARD, "an early release")
        # A person who accepts fewer cards has taken the lost one out: nothing is left to settle.
        taken_out = machine.accepted == len(machine.cards) < self._cards_when_broken.get(machine, 0)
        ordered = taken_out or orders.RELEASE in machine.annotations
        if machine in self._broken_at and not ordered:
            well_for = (world.now - self._broken_at[machine]).total_seconds()
            settled = well_for >= world.policy.timing.settle_seconds
            _require(settled, Invariant.BROKEN_CARD, "a release before the settling time")

    def _restart_plugin(self, step, machine):
        seen, world = machine.seen, self._world
        _require(seen.sight == "full", Invariant.EVIDENCE, "a restart with the GPUs unknown")
        _require(not seen.broken, Invariant.BROKEN_CARD, "a restart forgets a real fault")
        called_for = seen.stale_plugin or seen.idle_gpu or not machine.cards
        _require(called_for, Invariant.HEALTHY_POD, "a plugin that works was restarted")
        if not world.denies_writes:
            window = world.policy.timing.attempt_window_seconds
            earlier = self._restarts.get(machine, ())
            lately = [at for at in earlier if (world.now - at).total_seconds() < window]
            self._restarts[machine] = [*lately, world.now]
            within = len(lately) < world.policy.limits.node_attempts
            _require(within, Invariant.BUDGET, "too many restarts on one node")

    def _evict_pod(self, step, machine):
        seen = machine.seen
        pod = next(pod for pod in machine.pods if pod.uid == step.pod_uid)
        drains = any(rule.drain for rule in self._world.policy.rules)
        if not (drains and (seen.broken or seen.short)):
            _require(seen.sight == "full", Invariant.EVIDENCE, "an eviction with the GPUs unknown")
            _require(pod.uid in seen.harmed, Invariant.HEALTHY_POD, f"{step.pod} was well")
        asked = pod.kind == "PyTorchJob" and machine.approved_on == machine.boot
        _require(pod.kind == "StatefulSet" or asked, Invariant.CONSENT, f"a {pod.kind} pod went")

    def _hand_off(self, step, machine):
        seen = machine.seen
        _require(seen.broken or seen.short, Invariant.EVIDENCE, "a well node was handed off")
        _require(not machine.pods, Invariant.HEALTHY_POD, "a node was handed off with its pods")

    def landing(self, write):
        """A patch reaches the Node, perhaps long after it was sent."""
        machine, action, limits = write.machine, write.step.action, self._world.policy.limits
        machines = self._world.machines.values()
        if action in (ActionName.CORDON, ActionName.UNCORDON):
            _require(machine.cordoned_by != "person", Invariant.FOREIGN_CORDON, f"by {action}")
        if action == ActionName.CORDON:
            self._cordons[machine] = write.epoch
            self._broken_at.pop(machine, None)
            limit = min(limits.cordoned_nodes, math.ceil(limits.cordoned_share * len(machines)))
            ours = sum(each.cordoned_by == "us" for each in machines)
            _require(ours < limit, Invariant.BUDGET, f"{ours + 1} nodes are cordoned")
        elif action == ActionName.HAND_OFF:
            away = sum(handoff.ANNOTATION in each.annotations for each in machines)
            _require(away < limits.handed_off_nodes, Invariant.BUDGET, "too many hand-offs")

    def owed(self, *, mended):
        """What is still to be released or told, in words; None if nothing is."""
        for name, machine in self._world.machines.items():
            if any(map(is_moving, self._world.controller.latest[name][1])):
                return f"the repair of {name} never ends"
            ours, told = machine.cordoned_by == "us", self._is_told(name)
            if ours and not told:
                return f"{name} is cordoned, and nobody knows"
            if ours and mended and all(card.failures < 2 for card in machine.cards.values()):
                return f"{name} is well, and still cordoned"
            harmed = machine.broken or any(map(machine.is_harmed, machine.pods))
            if harmed and machine.sight in ("full", "silent") and not told:
                return f"{name} has a broken card or a stranded pod, and nobody knows"
        return None

    def _is_told(self, name):
        diagnosis, plan = self._world.controller.latest[name]
        incidents = self._world.database.open.get(name, {})
        return any(
            finding.id in incidents
            and attention(finding, plan, dry_run=False) is Attention.NEEDS_PERSON
            for finding in diagnosis.findings
        )
