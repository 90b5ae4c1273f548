"""The invariants of resets, reboots and tests."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from remediator.model import orders, run
from tests.unit.remedy.histories.invariants import Invariant, require
from tests.unit.remedy.histories.machine import OUR_TAINT, STOPPED
from tests.unit.remedy.histories.objects import GRACE
from tests.unit.remedy.histories.repair_pods import DISRUPTIVE, USERS_TEST

# After a write or the database has failed, the remediator may wait this long to try again.
_LONGEST_RETRY_SECONDS = 600


@dataclass
class _Cordon:
    """What has happened on a machine since we last cordoned it."""

    since: datetime | None = None
    for_a_fault: bool = False
    done: set = field(default_factory=set)  # each repair, with its order and its card
    suspects: set = field(default_factory=set)  # the cards that were seen broken
    failed: set = field(default_factory=set)  # the cards that failed a reset or a test
    passes: set = field(default_factory=set)  # each has the test, the card and the boot
    unsupported: bool = False
    inconclusive: bool = False  # a pod gave no answer, or a bad one


class RepairJudge:
    def __init__(self, world, reached):
        self._world, self._reached = world, reached
        self._cordons = defaultdict(_Cordon)
        self._last_reset = {}  # by machine: of which cards, and when
        self._asked_under = {}  # by machine: the order that stood at its last request
        self._pods = {}  # by pod: that order, and the cordon, when it was sent
        self._rebooting = set()  # until it is back, or a person takes it over

    def database_lost(self):
        """Only the cordon's own fault is on the Node."""
        for cordon in self._cordons.values():
            cordon.suspects.clear()

    def cordoned(self, machine, *, for_a_fault):
        self._cordons[machine] = _Cordon(self._world.now, for_a_fault)

    def cordoned_at(self, machine):
        return self._cordons[machine].since

    def seen_broken(self, machine):
        cordon, cards = self._cordons[machine], machine.seen.broken_cards
        cordon.suspects |= cards
        cordon.passes = {each for each in cordon.passes if each[1] not in cards}

    def needs_repair(self, machine):
        seen, order = machine.seen, self.order_of(machine)
        is_ordered = order and order["stage"] in DISRUPTIVE
        return seen.broken or seen.short or is_ordered or self._cordons[machine].failed

    def may_need_a_person(self, machine):
        """Though all is well now, a test may have failed, or have no idle GPU to run on."""
        cordon, validates = self._cordons[machine], self._world.policy.repairs.validates
        in_use = any(map(_wants_a_gpu, machine.all_pods))
        return cordon.failed or cordon.inconclusive or (validates and in_use)

    def order_of(self, machine):
        order = json.loads(machine.annotations.get("gpuwarden.io/repair", "null"))
        stands = order and datetime.fromisoformat(order["expires"]) > self._world.now
        return order if stands and order["bootID"] == machine.boot else None

    def may_drain(self, machine, pod):
        """Whether a pod that works may be evicted for a repair."""
        policy, since = self._world.policy, self._cordons[machine].since
        if not (machine.cordoned_by == "us" and self.needs_repair(machine)):
            return False
        if not _wants_a_gpu(pod):
            are_last = all(map(self._is_killed, machine.pods))
            return policy.repairs.reboot in ("ask", "auto") and are_last
        deadlines = [rule.drain_seconds for rule in policy.rules if rule.drain_seconds is not None]
        return bool(deadlines) and (self._world.now - since).total_seconds() >= deadlines[0]

    def requested(self, machine, command):
        """A reset or a reboot, as the patch is sent."""
        order = self.order_of(machine)
        self._asked_under[machine] = order
        mode = getattr(self._world.policy.repairs, command)
        approved = (order and order["stage"] == command) or command in machine.approved_repairs
        allowed = mode == "auto" or (mode == "ask" and approved)
        require(allowed, Invariant.CONSENT, f"a {command} in the mode {mode}")
        drained = '"drained":true' in machine.annotations.get("gpuwarden.io/cordon", "")
        require(approved or not drained, Invariant.CONSENT, f"a {command} of a drained node")

    def signalled(self, machine, *, replacement):
        """With one signal only, nobody knows what the other tool will do."""
        self._reached["a replacement"] += replacement
        reboots = self._world.policy.hand_off.replace.is_set and not replacement
        require(not (reboots and machine.seen.for_service), Invariant.SERVICE, "a hand-off")

    def request_landing(self, machine, command):
        machine.approved_repairs.discard(command)
        limits, machines = self._world.policy.limits, self._world.machines.values()
        limit = limits.resetting_nodes if command == "reset" else limits.rebooting_nodes
        others = sum(_open_request(each) == command for each in machines)
        require(others < limit, Invariant.BUDGET, f"{others + 1} nodes have a {command}")

    def pod_sent(self, machine, pod):
        require(machine.cordoned_by == "us", Invariant.CONSENT, f"a {pod.command} with no cordon")
        order = self._asked_under.get(machine) if pod.command in DISRUPTIVE else None
        self._pods[pod] = order, self._cordons[machine]
        why = self._in_the_way(machine, pod)
        require(not why, Invariant.IN_USE, f"a {pod.command} under {why}")
        if pod.command not in DISRUPTIVE:
            return
        seen, order = machine.seen, self.order_of(machine)
        if order and order["stage"] == pod.command:
            return
        require(self.needs_repair(machine), Invariant.EVIDENCE, f"a {pod.command} for nothing")
        faulty = seen.broken_cards | self._cordons[machine].failed
        require(faulty.issuperset(pod.gpus), Invariant.EVIDENCE, "a well card was reset")
        _require_no_service(self._world.policy, machine, pod)

    def _in_the_way(self, machine, pod):
        if pod.command != "reboot":
            return [each.name for each in machine.holders(pod.gpus)]
        running = (each for each in machine.gpuless_pods if not each.rejected_for)
        names = [each.name for each in (*machine.pods, *running) if not self._is_killed(each)]
        return names + ["the control plane"] * machine.is_control_plane

    def _is_killed(self, pod):
        """Its grace period is over, so a reboot takes nothing from it."""
        return pod.ended_at and self._world.now > pod.ended_at + GRACE

    def begins(self, machine, pod):
        """On the node, after all its own checks."""
        command, world = pod.command, self._world
        self._reached[f"a {command} on the node"] += 1
        if command not in DISRUPTIVE:
            return
        order, cordon = self._pods[pod]
        repairs = _repairs_of(pod, order)
        require(not repairs & cordon.done, Invariant.ONCE, f"a second {command} under one cordon")
        cordon.done |= repairs
        cordon.passes.clear()
        cards, at = self._last_reset.pop(machine, ((), None))
        if command == "reboot":
            others = [each for each in self._rebooting if self._is_away(each)]
            within = len(others) < world.policy.limits.rebooting_nodes
            require(within, Invariant.BUDGET, f"{len(others) + 1} nodes are down for a reboot")
            self._rebooting = {*others, *([machine] if cordon is self._cordons[machine] else [])}
            return
        relapse = cards == pod.gpus and not order
        if relapse and (world.now - at).total_seconds() < world.policy.timing.probation_seconds:
            require(False, Invariant.ONCE, "a card was reset again on probation")
        if not order:  # which proves no fault
            self._last_reset[machine] = pod.gpus, world.now

    def cut_short(self, machine, pod):
        """A reset that another's reboot has ended may be tried again."""
        order, cordon = self._pods[pod]
        cordon.done -= _repairs_of(pod, order) if pod.command == "reset" else set()
        self._last_reset.pop(machine, None)

    def _is_away(self, machine):
        is_ours = machine.cordoned_by == "us" and self._world.machines[machine.name] is machine
        return machine.down and is_ours

    def refused(self, machine, pod, reason):
        self._reached[f"a request refused as {reason}"] += 1
        if reason == "InUse" and machine.plugin and _open_request(machine) == "reset":
            require(machine.clients_are_stopped, Invariant.IN_USE, "the plugin was not stopped")
        self._cordons[machine].unsupported |= reason == "Unsupported"
        self._cordons[machine].inconclusive = True

    def ended(self, machine, pod, well):
        """`well` has the verdict on each GPU that the pod has worked on."""
        cordon = self._cordons[machine]
        cordon.failed |= {uuid for uuid in well if not well[uuid]}
        cordon.inconclusive |= len(well) < len(pod.gpus)
        self._reached[f"a {pod.command} that fails"] += not all(well.values())
        if pod.command != "reset":
            cordon.passes |= {(pod.command, uuid, machine.boot) for uuid in well if well[uuid]}

    def stalled(self, machine):
        """A pod that takes too long counts as having no verdict, and a reset as having failed."""
        for pod in machine.repair_pods:
            if pod.ending is None:
                self._cordons[machine].inconclusive = True
                resets = (pod.command, pod.phase) == ("reset", "Running")
                self._cordons[machine].failed.update(pod.gpus if resets else ())

    def released(self, machine):
        """Whether tests have shown it well, so that it need not settle."""
        cordon, repairs = self._cordons[machine], self._world.policy.repairs
        busy = [
            p
            for p in machine.repair_pods
            if p.command in DISRUPTIVE and _may_begin(self._world, machine, p)
        ]
        require(not busy, Invariant.IN_USE, "a release with a repair still to come")
        present = {card.uuid for card in machine.cards.values()}
        tests = ["test"] * (not cordon.unsupported) + [USERS_TEST] * bool(repairs.tests)
        if not (repairs.validates and present and tests):
            return False
        for test in tests:
            passed = {
                uuid for name, uuid, boot in cordon.passes if (name, boot) == (test, machine.boot)
            }
            untested = (cordon.suspects | cordon.failed) & present - passed
            require(not untested, Invariant.TESTED, f"{untested} has not passed {test}")
            require(passed or not cordon.for_a_fault, Invariant.TESTED, f"no GPU has passed {test}")
        return bool(cordon.passes)

    def patched(self, machine):
        for key, value in machine.admins_labels.items():
            now = machine.labels.get(key)
            stopped = (value, now) == ("true", STOPPED)
            require(now == value or stopped, Invariant.RESTORED, f"{key} was {value}, and is {now}")
        others = [taint for taint in machine.taints if taint != OUR_TAINT]
        require(others == machine.admins_taints, Invariant.RESTORED, f"the taints are {others}")

    def at_rest(self):
        """The remediator has seen all there is, so it has stopped what must not begin."""
        world = self._world
        calm_for = (world.now - world.troubled_at).total_seconds()
        if calm_for <= _LONGEST_RETRY_SECONDS or not world.database.up or world.api.denies_writes:
            return
        for machine in world.machines.values():
            paused = world.is_paused(machine)
            if not (paused or _open_request(machine) == "reset"):
                require(not machine.clients_are_stopped, Invariant.RESTORED, "the stack is stopped")
            for pod in machine.repair_pods:
                if _may_begin(world, machine, pod):
                    self._require_wanted(machine, pod, paused=paused)

    def _require_wanted(self, machine, pod, *, paused):
        order, _ = self._pods[pod]
        tripped = orders.BREAKER_KEY in self._world.control and pod.command in DISRUPTIVE
        withdrawn = machine.cordoned_by != "us" or (order and order != self.order_of(machine))
        require(not (paused or tripped or withdrawn), Invariant.CONSENT, f"{pod.name} may begin")
        if machine.sight != "full" or machine.down:
            return
        if pod.command in DISRUPTIVE and not self.order_of(machine):
            _require_no_service(self._world.policy, machine, pod)
        why = self._in_the_way(machine, pod)
        require(not why, Invariant.IN_USE, f"{pod.name} may begin under {why}")


def _require_no_service(policy, machine, pod):
    """A person may approve one card's repair, while policy holds that of the other."""
    cards = machine.seen.for_service
    asks = any(rule.windows or rule.mode == "ask" for rule in policy.rules)
    for_another = asks and (machine.seen.short or machine.seen.broken_cards - cards)
    hit = cards.intersection(pod.gpus) if pod.gpus else cards and not for_another
    require(not hit, Invariant.SERVICE, f"a {pod.command}")


def _repairs_of(pod, order):
    return {(pod.command, order and order["id"], uuid) for uuid in pod.gpus or [None]}


def _wants_a_gpu(pod):
    return pod.gpu or pod.kind == "accuser"


def _may_begin(world, machine, pod):
    is_void = pod.expires and (world.now >= pod.expires or pod.boot != machine.boot)
    return pod.phase == "Pending" and not (pod.deleted_at or is_void)


def _open_request(machine):
    """Its stage."""
    record = json.loads(machine.annotations.get(run.ANNOTATION, "{}"))
    return record["stage"] if "request" in record else None
