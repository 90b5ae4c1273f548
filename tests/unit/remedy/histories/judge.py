"""The invariants, judged from the machines as they are and never from the product's findings."""

import math
from collections import Counter

from remediator.model import cordon, handoff, orders
from remediator.remedy.attention import Attention, attention, is_moving
from tests.unit.remedy.histories.invariants import Invariant, require
from tests.unit.remedy.histories.objects import JOB_RETRIES
from tests.unit.remedy.histories.repair_judge import RepairJudge
from tests.unit.remedy.histories.repair_pods import DISRUPTIVE

_FRESH_SECONDS = 180
# The remediator may go by a Job or a disruption budget that it read this long ago.
_LOOKUP_SECONDS = 75
# The Lease's note of an eviction does not cover one that arrives this much later.
_LATE_SECONDS = 360
# These only take back or add a record, and need no evidence.
_RECORDS = (
    *("take-back", "note-drain", "note-result", "restore-clients", "cancel", "delete-pod"),
    *("begin-probation", "end-probation"),
)
# These undo a change of ours, which neither the breaker nor policy holds back.
_CLEANUPS = ("uncordon", "end-override", "unfence-gpu", "validate")
_TO_TEST_A_NEW_NODE = ("cordon", "validate", "start-pod", "uncordon")
_NEWEST_STEP = "SELECT action, outcome FROM actions WHERE node = ? ORDER BY id DESC LIMIT 1"
_OPEN_INCIDENTS = "SELECT code, finding_id FROM incidents WHERE node = ? AND closed_at IS NULL"


class Judge:
    def __init__(self, world):
        self.steps = Counter()
        self.reached = Counter()  # the situations in which the invariants were put to the test
        self.repairs = RepairJudge(world, self.reached)
        self._world = world
        self._cordons = {}  # by machine: its epoch and its boot at our last cordon
        self._broken_at = {}  # by machine: when the remediator last saw it so under our cordon
        self._cards_when_broken = {}
        self._most_cards = {}  # by machine, that the database has had on record
        self._restarts = {}
        self._wanted_a_cordon = set()  # when the remediator last looked
        self._recorded = {}  # by machine: what the remediator last saw and could record
        self._mig_changed = {}  # by machine: what it saw when it found new instances
        self._asked_to_leave = set()  # pods, by us
        self._draining = {}  # by machine: the pods that a person has evicted under our cordon
        self._seen_drained = set()
        self._has_forgotten = False
        self._an_eviction_was_late = False
        self._may_seem_drained = False  # our own evictions may pass for another's

    def process_ended(self):
        self._seen_drained.clear()

    def database_lost(self):
        world = self._world
        self.reached["a database lost with a write in flight"] += world.api.has_late_writes
        for memory in (self._broken_at, self._restarts, self._recorded, self._mig_changed):
            memory.clear()
        self._most_cards.clear()
        self.repairs.database_lost()
        self._has_forgotten = True
        world.job_failures = [(at, False) for at, _ in world.job_failures]

    def person_evicts(self, machine, pod):
        self._may_seem_drained = True
        # Any tenant can put a pod on a cordoned node, and evict it.
        counts = machine.cordoned_by == "us" and pod.created <= self.repairs.cordoned_at(machine)
        if counts and pod.gpu and pod not in self._asked_to_leave:
            self._draining.setdefault(machine, []).append(pod)

    def eviction_landing(self, sent_at):
        forgotten = self._since(sent_at) > self._world.policy.timing.attempt_window_seconds / 2
        self._may_seem_drained |= forgotten
        self._an_eviction_was_late |= self._since(sent_at) >= _LATE_SECONDS

    def looked_at(self, name, *, recorded):
        world, machine = self._world, self._world.machines[name]
        seen, ours = machine.seen, machine.cordoned_by == "us"
        self._wanted_a_cordon.discard(machine)
        if _wants_a_cordon(machine):
            self._wanted_a_cordon.add(machine)
        self.reached["a tenant's forgery"] += any(p.kind == "impostor" for p in machine.all_pods)
        self.reached["a pod held by its budget"] += any(
            world.is_protected(pod) and pod.uid in seen.harmed for pod in machine.pods
        )
        self.reached["a second plugin"] += bool(machine.second_plugin)
        by_a_tool = machine.upgrading or handoff.ANNOTATION in machine.annotations
        if not ours or by_a_tool:
            self._draining.pop(machine, None)
            self._seen_drained.discard(machine)
        elif self._shows_a_drain(machine):
            self._seen_drained.add(machine)
        if not (recorded and self._is_fresh(machine)):
            return
        if ours and seen.broken:
            self._broken_at[machine] = world.now
            self.repairs.seen_broken(machine)
            self._cards_when_broken[machine] = len(machine.cards)
        if seen.sight != "no-driver":
            self._most_cards[machine] = max(len(seen.instances), self._most_cards.get(machine, 0))
            before, self._recorded[machine] = self._recorded.get(machine, seen), seen
            same_cards = before.instances.keys() == seen.instances.keys()
            if same_cards and before.instances != seen.instances:
                self._mig_changed[machine] = seen

    def _shows_a_drain(self, machine):
        """A pod that stays needs a budget that the remediator has had time to read."""
        if not any(pod in machine.pods for pod in self._draining.get(machine, ())):
            return False
        world = self._world
        was_read = self._since(world.budget_since) > _LOOKUP_SECONDS
        # Kubernetes dates a pod to the second, so one as old as the cordon may have been there.
        cordoned_at = self.repairs.cordoned_at(machine)
        others = (
            p for p in machine.gpuless_pods if p.created <= cordoned_at and not p.rejected_for
        )
        pods = (*machine.pods, *others)
        return all(pod.ended_at or (was_read and world.is_protected(pod)) for pod in pods)

    def sent(self, step, machine, pod=None):
        """A write leaves the remediator, whatever becomes of it."""
        world = self._world
        world.story.append(("step", step, machine.name, getattr(pod, "name", pod)))
        self.steps[step] += 1
        self.reached[f"{step} with {machine.stack}"] += 1
        require(self._is_journalled(step, machine), Invariant.EVIDENCE, f"{step} is on no record")
        held = world.is_paused(machine) and step != "cancel"
        require(not held, Invariant.CONSENT, f"{step} during a pause")
        if step == "note-drain":
            excused = self._may_seem_drained or (self._an_eviction_was_late and self._has_forgotten)
            require(excused, Invariant.EVIDENCE, "a drain that nobody made")
        if step in _RECORDS:
            return
        require(self._is_fresh(machine), Invariant.EVIDENCE, f"{step} on a stale report")
        is_new = self._since(machine.created) < world.policy.timing.new_node_seconds
        order, repairs = self.repairs.order_of(machine), world.policy.repairs
        asked = order or "repair-requested" in machine.annotations.get(cordon.ANNOTATION, "")
        is_new &= not (asked or (repairs.validate_new_nodes and step in _TO_TEST_A_NEW_NODE))
        at_rest = machine.ready and not machine.down and not machine.upgrading and not is_new
        require(at_rest, Invariant.CONSENT, f"{step} on a node that is new, down or upgrading")
        require(not self._is_resplitting(machine), Invariant.CONSENT, f"{step} as MIG is set up")
        tests = step == "start-pod" and pod.command not in (*DISRUPTIVE, "bug-report")
        if step not in _CLEANUPS and not tests:
            tripped = orders.BREAKER_KEY in world.control
            require(not tripped, Invariant.BUDGET, f"{step} with the breaker tripped")
            approved = machine.approved_on == machine.boot or order
            allowed = approved or all(map(self._allows, world.policy.rules))
            require(allowed, Invariant.CONSENT, f"{step} unasked, or outside its window")
        getattr(self, f"_{step.replace('-', '_')}")(machine, *filter(None, [pod]))

    def _since(self, moment):
        return (self._world.now - moment).total_seconds()

    def _is_journalled(self, step, machine):
        world = self._world
        newest = world.database.rows(_NEWEST_STEP, machine.name)
        return world.database.up and newest == [(step, None)]

    def _is_fresh(self, machine):
        return machine.seen.boot == machine.boot and self._since(machine.seen.at) < _FRESH_SECONDS

    def _is_resplitting(self, machine):
        seen, changed = machine.seen, self._mig_changed.get(machine)
        if changed is None or changed.epoch != seen.epoch or not seen.stale_plugin:
            return False
        if machine.has_lost_a_card:  # which may have had any of the instances that are gone
            return False
        return self._since(changed.instances_since) < self._world.policy.timing.mig_settle_seconds

    def _allows(self, rule):
        time = f"{self._world.now:%H:%M}"
        in_window = not rule.windows or any(w.start <= time < w.end for w in rule.windows)
        return rule.mode != "ask" and in_window

    def _cordon(self, machine):
        seen = machine.seen
        called_for = seen.broken or seen.short or seen.stale_plugin or machine.rejected_for_a_fault
        repairs = self._world.policy.repairs
        is_new = repairs.validate_new_nodes and self._since(machine.created) < 3600
        called_for |= bool(is_new or (self.repairs.order_of(machine) and repairs.need_pods))
        require(called_for, Invariant.EVIDENCE, "a cordon for nothing that could be seen")
        lifted_by_hand = cordon.ANNOTATION in machine.annotations
        no_news = self._cordons.get(machine) == (machine.epoch, machine.boot)
        require(not (lifted_by_hand and no_news), Invariant.CONSENT, "an override was fought")

    def _uncordon(self, machine):
        seen, world = machine.seen, self._world
        require(seen.sight == "full", Invariant.EVIDENCE, "a release that nothing verifies")
        drained = machine in self._seen_drained or _is_noted_as_drained(machine)
        released = orders.RELEASE in machine.annotations
        require(released or not drained, Invariant.CONSENT, "a release of a drained node")
        if seen.broken and world.policy.fences_gpus and not self._offers_a_broken_card(machine):
            return
        if seen.broken and seen.can_wait and not (seen.short or seen.stale_plugin):
            others = (each for each in world.machines.values() if each is not machine)
            # It may know of a fault that it has not told yet, as its lookups are still out.
            needed = any(each in self._wanted_a_cordon or _wants_a_cordon(each) for each in others)
            require(needed, Invariant.BROKEN_CARD, "room was made for nobody")
            return
        require(not (seen.broken or seen.stale_plugin), Invariant.BROKEN_CARD, "an early release")
        # A person who accepts fewer cards has taken the lost one out: nothing is left to settle.
        taken_out = machine.accepted == len(machine.cards) < self._cards_when_broken.get(machine, 0)
        ordered = taken_out or released
        tested = not ordered and self.repairs.released(machine)
        if machine in self._broken_at and not (ordered or tested):
            well_for = self._since(self._broken_at[machine])
            settled = well_for >= world.policy.timing.settle_seconds
            require(settled, Invariant.BROKEN_CARD, "a release before the settling time")

    def _offers_a_broken_card(self, machine):
        broken = (card for card in machine.cards.values() if card.uuid in machine.seen.broken_cards)
        return any(device in machine.schedulable_gpus for card in broken for device in card.devices)

    def _fence_gpu(self, machine, device):
        uuid = machine.listed[machine.listed_slots.index(int(device.removeprefix("gpu-")))]
        require(uuid in machine.seen.broken_cards, Invariant.EVIDENCE, "a well GPU was tainted")

    def _unfence_gpu(self, machine):
        require(not machine.seen.broken, Invariant.BROKEN_CARD, "a broken card lost its taint")

    def _reset_gpu(self, machine):
        self.repairs.requested(machine, "reset")

    def _reboot(self, machine):
        self.repairs.requested(machine, "reboot")

    def _validate(self, _machine):
        require(self._world.policy.repairs.validates, Invariant.CONSENT, "a test, with tests off")

    def _bug_report(self, machine):
        require(self.repairs.needs_repair(machine), Invariant.EVIDENCE, "a report on nothing")

    def _stop_client(self, machine, _pod):
        require(self.repairs.needs_repair(machine), Invariant.HEALTHY_POD, "a plugin was stopped")

    def _start_pod(self, machine, pod):
        self.repairs.pod_sent(machine, pod)

    def _end_override(self, machine):
        seen = machine.seen
        require(seen.sight == "full", Invariant.EVIDENCE, "an override ended on no proof")
        knows_of_more = self._most_cards.get(machine, 0) > len(seen.instances)
        faulty = seen.broken or (seen.short and knows_of_more) or seen.stale_plugin
        require(not faulty, Invariant.CONSENT, "an override ended before its fault did")

    def _restart_plugin(self, machine, _pod):
        seen, world = machine.seen, self._world
        require(seen.sight == "full", Invariant.EVIDENCE, "a restart with the GPUs unknown")
        require(machine.stack != "dra", Invariant.HEALTHY_POD, "the DRA driver was restarted")
        require(not machine.second_plugin, Invariant.EVIDENCE, "one of two plugins was restarted")
        require(not seen.broken, Invariant.BROKEN_CARD, "a restart forgets a real fault")
        called_for = seen.stale_plugin or seen.idle_gpu or not machine.cards
        require(called_for, Invariant.HEALTHY_POD, "a plugin that works was restarted")
        if not world.api.denies_writes:
            window = world.policy.timing.attempt_window_seconds
            earlier = self._restarts.get(machine, ())
            lately = [at for at in earlier if self._since(at) < window]
            self._restarts[machine] = [*lately, world.now]
            within = len(lately) < world.policy.limits.node_attempts
            require(within, Invariant.BUDGET, "too many restarts on one node")

    def _evict_pod(self, machine, pod):
        world, seen = self._world, machine.seen
        self._asked_to_leave.add(pod)
        self.reached[f"an eviction of a {'rejected' if pod.rejected_for else pod.kind} pod"] += 1
        require(pod.wish is None, Invariant.CONSENT, f"{pod.name} was evicted")
        for_a_repair = self.repairs.may_drain(machine, pod)
        self.reached["a drain for a repair"] += bool(for_a_repair) and pod.uid not in seen.harmed
        if pod in machine.gpuless_pods and (pod.rejected_for or not for_a_repair):
            by_a_fault = pod.rejected_for in ("lost-gpu", "unknown-device")
            require(by_a_fault, Invariant.EVIDENCE, f"no fault had {pod.name} rejected")
            return
        drains = any(rule.drain for rule in world.policy.rules)
        if not (for_a_repair or (drains and (seen.broken or seen.short))):
            require(seen.sight == "full", Invariant.EVIDENCE, "an eviction with the GPUs unknown")
            require(pod.uid in seen.harmed, Invariant.HEALTHY_POD, f"{pod.name} was well")
        forbidden = world.is_protected(pod) and self._since(world.budget_since) > _LOOKUP_SECONDS
        require(not forbidden, Invariant.BUDGET, "an eviction that a disruption budget forbids")
        failures = sum(ours or self._since(at) > _LOOKUP_SECONDS for at, ours in world.job_failures)
        moves = any(pod.kind in (rule.move_jobs or ()) for rule in world.policy.rules)
        harmless = (
            moves
            or pod.kind in ("StatefulSet", "impostor", "accuser")
            or (pod.kind == "Job" and JOB_RETRIES - failures > 1)
        )
        asked = pod.kind != "bare" and machine.approved_on == machine.boot
        require(harmless or asked, Invariant.CONSENT, f"a {pod.kind} pod went unasked")

    def _hand_off(self, machine):
        require(
            self.repairs.needs_repair(machine), Invariant.EVIDENCE, "a well node was handed off"
        )
        require(not machine.pods, Invariant.HEALTHY_POD, "a node was handed off with its pods")

    def landing(self, step, machine, epoch, patch):
        """A patch reaches the Node, perhaps long after it was sent."""
        limits, machines = self._world.policy.limits, self._world.machines.values()
        if step in ("cordon", "uncordon"):
            require(machine.cordoned_by != "person", Invariant.FOREIGN_CORDON, f"by {step}")
        if step == "cordon":
            self._cordons[machine] = epoch, machine.boot
            record = patch["metadata"]["annotations"][cordon.ANNOTATION]
            self.repairs.cordoned(machine, for_a_fault='"gpu-fault"' in record)
            self._draining.pop(machine, None)
            self._broken_at.pop(machine, None)
            limit = min(limits.cordoned_nodes, math.ceil(limits.cordoned_share * len(machines)))
            ours = sum(each.cordoned_by == "us" for each in machines)
            require(ours < limit, Invariant.BUDGET, f"{ours + 1} nodes are cordoned")
        elif step == "hand-off":
            away = sum(handoff.ANNOTATION in each.annotations for each in machines)
            require(away < limits.handed_off_nodes, Invariant.BUDGET, "too many hand-offs")
        elif step in ("reset-gpu", "reboot"):
            self.repairs.request_landing(machine, step.removesuffix("-gpu"))

    def owed(self, *, mended):
        """What is still to be released or told, in words; None if nothing is."""
        for name, machine in self._world.machines.items():
            moving = any(map(is_moving, self._world.process.latest[name][1]))
            if moving and not self._has_told_of_denied_writes():
                return f"the repair of {name} never ends"
            ours, told = machine.cordoned_by == "us", self.told_of(name)
            if ours and not told:
                return f"{name} is cordoned, and nobody knows"
            if machine.down and not told:
                return f"{name} is not back from its reboot, and nobody knows"
            in_service = not machine.cordoned_by and self._offers_a_broken_card(machine)
            rails = {step.blocked_by for step in self._world.process.latest[name][1]}
            if in_service and "gpu-fenced" in rails and self._is_fresh(machine):
                require(False, Invariant.BROKEN_CARD, f"{name} counts as fenced, and is not")
            self.reached["a node that does not come back"] += machine.down
            repeats = any(card.failures > 1 for card in machine.cards.values())
            for_a_person = repeats or machine.rejected_for_a_fault or _is_noted_as_drained(machine)
            if ours and mended and not (for_a_person or self.repairs.may_need_a_person(machine)):
                return f"{name} is well, and still cordoned"
            if mended and not machine.cordoned_by and cordon.ANNOTATION in machine.annotations:
                return f"{name} is well, and an old override would keep its next fault in service"
            if mended and machine.taint_rules and not ours:
                return f"{name} is well, and a GPU of it is still tainted"
            harmed = machine.broken or any(map(machine.is_harmed, machine.pods))
            if harmed and machine.sight in ("full", "silent") and not told:
                return f"{name} has a broken card or a stranded pod, and nobody knows"
        return None

    def _has_told_of_denied_writes(self):
        """Other steps then wait for the one that fails."""
        plans = self._world.process.latest.items()
        failing = (
            n for n, (_, plan) in plans if any(s.blocked_by == "write-failing" for s in plan)
        )
        return self._world.api.denies_writes and any(map(self.told_of, failing))

    def told_of(self, name):
        """The codes of the findings that need a person and have an open incident."""
        diagnosis, plan = self._world.process.latest[name]
        needy = {
            finding.id
            for finding in diagnosis.findings
            if attention(finding, plan, dry_run=False) is Attention.NEEDS_PERSON
        }
        incidents = self._world.database.rows(_OPEN_INCIDENTS, name)
        return {code for code, finding_id in incidents if finding_id in needy}


def _wants_a_cordon(machine):
    """At once, for a fault that cannot wait."""
    seen = machine.seen
    urgent = (seen.broken and not seen.can_wait) or seen.short or seen.stale_plugin
    return (urgent or machine.rejected_for_a_fault) and not machine.cordoned_by


def _is_noted_as_drained(machine):
    return '"drained":true' in machine.annotations.get(cordon.ANNOTATION, "")
