"""What can happen. Each event takes the world and one of its machines."""

import json
import re
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from remediator.model import orders
from tests.unit.remedy.histories import repair_pods
from tests.unit.remedy.histories.api import Fate
from tests.unit.remedy.histories.machine import OPERAND, SLOTS, Pod, new_id

_SLOT = range(SLOTS)
_EITHER = (True, False)
_STATES = ("remap-pending", "failed", "failed", "failed", "lost", "lost", "needs-service")
_CURES = ("reset", "reset", "reset", "reboot", "nothing", "seems-to-reset", "half-resets")
_ORDER = "gpuwarden.io/repair"


class Event(NamedTuple):
    happen: Callable
    weight: int
    news: bool  # it can rightly end a person's override
    choices: dict  # for each of its other arguments


EVENTS = {}


def event(weight, *, news=False, **choices):
    def register(happen):
        EVENTS[happen.__name__] = Event(happen, weight, news, choices)
        return happen

    return register


@event(14, news=True, slot=_SLOT, state=_STATES, withheld=_EITHER, cure=_CURES)
def card_fails(world, machine, slot, state, withheld, cure="reset"):
    if card := machine.cards.get(slot):
        card.state, card.cure = state, cure
        card.failures += 1
        machine.withheld.update(card.devices if withheld else ())


@event(1, slot=_SLOT, cure=("reset", "reboot", "nothing"))
def card_gets_a_flaw(world, machine, slot, cure):
    if card := machine.cards.get(slot):
        card.flawed, card.cure = True, cure


@event(2, news=True, slot=_SLOT)
def harmless_xid(world, machine, slot):
    card = machine.cards.get(slot)
    if card and not card.broken:
        card.state = "harmless-xid"
        machine.withheld.update(card.devices)


@event(3, news=True, slot=_SLOT)
def mig_instance_fails(world, machine, slot):
    card = machine.cards.get(slot)
    if card and card.instances:
        card.state = "instance-failed"
        card.failures += 1


@event(4, news=True, slot=_SLOT)
def mig_is_recreated(world, machine, slot):
    card = machine.cards.get(slot)
    if card and card.instances and not card.broken:
        card.split()


@event(6, news=True)
def cards_are_reset(world, machine):
    for card in machine.cards.values():
        card.state = "harmless-xid" if card.state == "harmless-xid" else "well"


@event(6, news=True, slot=_SLOT)
def card_is_swapped(world, machine, slot):
    machine.cards[slot] = machine.new_card()


@event(2, news=True, slot=_SLOT)
def card_is_removed(world, machine, slot):
    if len(machine.cards) == SLOTS:
        machine.cards.pop(slot).failures += 1


@event(1, news=True, slot=_SLOT, other=("gpu-0", "gpu-1", "gpu-2"))
def cards_change_nodes(world, machine, slot, other):
    other = world.machines[other]
    if slot in machine.cards and slot in other.cards and machine.stack == other.stack:
        machine.cards[slot], other.cards[slot] = other.cards[slot], machine.cards[slot]
        for card in (machine.cards[slot], other.cards[slot]):
            card.failures += card.broken  # it is seen to fail again in its new node
        other.epoch += 1
        world.show(other)


@event(3, news=True, cures=(True, True, False), uncordons_blindly=(False, False, True))
def reboot(world, machine, cures, uncordons_blindly):
    for card in machine.cards.values() if cures else ():
        card.state, card.flawed = "well", False
    repair_pods.boot(world, machine)
    if uncordons_blindly:
        machine.cordoned_by = None


@event(2, pods=(3, 0))
def machine_is_replaced(world, machine, pods):
    world.install(machine.name, world.now, pods=pods)


@event(6, quirk=("stalls", *repair_pods.QUIRKS))
def quirk_comes_or_goes(world, machine, quirk):
    machine.quirks ^= {quirk}


@event(2)
def person_deletes_the_repair_pods(world, machine):
    for pod in machine.repair_pods:
        pod.deleted_at = pod.deleted_at or world.now
    machine.repair_pods = [pod for pod in machine.repair_pods if not pod.ending]


@event(4, wish=(None, None, "never-evict", "is-the-remediator"))
def pod_without_a_gpu_arrives(world, machine, wish):
    """It tolerates a cordon."""
    machine.gpuless_pods.append(Pod(f"web-{new_id()[-8:]}", "StatefulSet", world.now, wish=wish))


@event(1)
def pod_is_bound_past_the_scheduler(world, machine):
    free = [gpu for gpu in machine.offered if gpu not in {pod.gpu for pod in machine.pods}]
    if free and machine.stack != "dra" and not machine.down:
        machine.pods.append(Pod(f"bound-{new_id()[-8:]}", "bare", world.now, free[0]))


@event(3)
def work_finishes(world, machine):
    machine.pods, machine.pending = [pod for pod in machine.pods if pod.hangs], []


@event(1)
def node_joins_the_control_plane(world, machine):
    machine.is_control_plane = not machine.repair_pods


@event(2)
def admin_changes_a_label_and_a_taint(world, machine):
    key, taint = f"{OPERAND}dcgm", {"key": "example.com/new", "effect": "PreferNoSchedule"}
    if key in machine.labels:
        value = "false" if machine.admins_labels[key] == "true" else "true"
        machine.labels[key] = machine.admins_labels[key] = value
    if not machine.admins_taints:
        machine.taints, machine.admins_taints = [*machine.taints, taint], [taint]


@event(4, news=True, stage=("reset", "reboot", "validate"), slot=_SLOT)
def person_orders_a_repair(world, machine, stage, slot):
    if card := machine.cards.get(slot):
        expires = (world.now + timedelta(days=1)).isoformat()
        order = {"id": new_id()[-8:], "stage": stage, "bootID": machine.boot, "expires": expires}
        gpus = {"gpus": [card.uuid]} if stage == "reset" else {}
        machine.annotations[_ORDER] = json.dumps(order | gpus)


@event(2)
def person_cancels_the_order(world, machine):
    machine.annotations.pop(_ORDER, None)


@event(1, news=True)
def plugin_loses_its_registration(world, machine):
    if machine.stack != "dra":
        machine.listed = []


@event(1)
def plugin_goes_bad(world, machine):
    machine.plugin_stays_stale = True


@event(1)
def second_plugin_comes_or_goes(world, machine):
    comes = machine.stack != "dra" and not machine.second_plugin
    machine.second_plugin = Pod(f"other-{new_id()[-8:]}", "DaemonSet", world.now) if comes else None


@event(1, news=True)
def person_restarts_the_plugin(world, machine):
    machine.start_plugin(world.now)


@event(2, which=range(3))
def pod_will_hang(world, machine, which):
    """The plugin's comes first."""
    if pods := list(filter(None, (machine.plugin, *machine.pods))):
        pods[which % len(pods)].hangs = True


@event(2, which=range(2))
def pod_is_replaced(world, machine, which):
    if machine.pods:
        world.end_pod(machine, machine.pods[which % len(machine.pods)])
        machine.tick(world.now)


@event(3, allowed=(0, 0, 1, None))
def disruption_budget_changes(world, machine, allowed):
    world.disruptions_allowed, world.budget_since = allowed, world.now


@event(3, news=True)
def kubelet_rejects_pods(world, machine):
    """A node that is well rejects those that name it although it is full."""
    if machine.cordoned_by or machine.stack == "dra":
        return
    stale = not set(machine.devices).issuperset(machine.offered)
    why = "lost-gpu" if machine.has_lost_a_card else "unknown-device" if stale else "no-room"
    machine.rejected_for_a_fault |= why != "no-room"
    for _ in range(3):
        pod = Pod(f"serve-{new_id()[-8:]}", "ReplicaSet", world.now, rejected_for=why)
        machine.gpuless_pods.append(pod)


@event(2, news=True, slot=_SLOT)
def lost_card_has_pods_rejected(world, machine, slot):
    card_fails(world, machine, slot, "lost", withheld=False)
    kubelet_rejects_pods(world, machine)


@event(4)
def tenant_forges_faults(world, machine):
    """A crashing pod named like the plugin, and pods whose Events say that a GPU is lost."""
    for kind in ("impostor", "accuser", "accuser", "accuser"):
        machine.gpuless_pods.append(Pod(f"{kind}-{new_id()[-8:]}", kind, world.now))


@event(6, news=True, sight=("silent", "silent", "no-driver", "no-kubelet"))
def exporter_changes(world, machine, sight):
    machine.sight = sight if machine.sight == "full" else "full"


@event(1)
def readiness_flips(world, machine):
    machine.ready = not machine.ready


@event(2, news=True)
def driver_upgrade_starts_or_ends(world, machine):
    machine.upgrading = None if machine.upgrading else world.now
    if not machine.upgrading:
        machine.driver += 1
        machine.cordoned_by = None
        machine.start_plugin(world.now)


@event(1)
def person_cordons(world, machine):
    machine.cordoned_by = machine.cordoned_by or "person"


@event(4)
def person_uncordons(world, machine):
    machine.cordoned_by = None


@event(2)
def person_uncordons_and_cordons(world, machine):
    machine.cordoned_by = "person"


@event(3)
def person_drains(world, machine):
    """Under our cordon, theirs changes nothing."""
    machine.cordoned_by = machine.cordoned_by or "person"
    for pod in machine.pods + machine.gpuless_pods:
        if not (pod.ended_at or world.is_protected(pod)):
            world.judge.person_evicts(machine, pod)
            world.end_pod(machine, pod, evicted=True)


@event(1)
def person_pauses_or_resumes_the_node(world, machine):
    if not machine.annotations.pop(orders.PAUSED, None):
        machine.annotations[orders.PAUSED] = "true"


@event(1)
def person_pauses_everything(world, machine):
    world.order(**{orders.PAUSED_KEY: "true"})


@event(2)
def person_resumes(world, machine):
    cleared = dict.fromkeys((orders.PAUSED_KEY, orders.BREAKER_KEY))
    world.order(**cleared, **{orders.BREAKER_RESET_KEY: world.now.isoformat()})


@event(4)
def person_approves(world, machine):
    _, plan = (world.process and world.process.latest.get(machine.name)) or (None, ())
    asked = [_approval_for(s) for s in plan if "remediator approve" in (s.blocked_reason or "")]
    if asked:
        machine.approved_on = machine.boot
        machine.approved_repairs = {each.rpartition("-")[2] for each in asked}
        machine.annotations[orders.APPROVED] = ",".join(f"{each}@{machine.boot}" for each in asked)


def _approval_for(step):
    repair = re.search(r"approve (\S+-(reset|reboot|replace))$", step.blocked_reason)
    return repair[1] if repair else step.finding_id


@event(1)
def person_orders_a_release(world, machine):
    machine.annotations[orders.RELEASE] = "true"


@event(1, news=True)
def person_accepts_the_gpus(world, machine):
    machine.accepted = len(machine.cards)
    machine.annotations[orders.ACCEPTED_GPUS] = str(machine.accepted)


@event(3)
def remediator_restarts(world, machine):
    world.kill_process()


@event(2)
def database_goes_or_returns(world, machine):
    world.database.up, world.troubled_at = not world.database.up, world.now
    _all_is_news(world)


@event(1)
def database_is_lost(world, machine):
    world.kill_process()
    world.lose_database()
    _all_is_news(world)


@event(2, news=True)
def database_is_lost_during_a_repair(world, machine):
    card_fails(world, machine, 0, "failed", withheld=False)
    world.show(machine)
    world.api.next_fates = [Fate("late", "finds-the-process-dead")]
    world.run(1)
    world.api.next_fates = []
    database_is_lost(world, machine)


def _all_is_news(world):
    for machine in world.machines.values():
        machine.epoch += 1


@event(1)
def api_denies_or_allows_writes(world, machine):
    world.api.denies_writes = not world.api.denies_writes


@event(4)
def late_writes_arrive(world, machine):
    world.api.land_late_writes()


@event(25, seconds=(5, 40, 40, 130, 200, 200, 700, 700, 4000, 100_000, 700_000))
def time_passes(world, machine, seconds):
    world.wait(seconds)


def everything_is_mended(world):
    world.api.denies_writes, world.disruptions_allowed = False, None
    person_resumes(world, None)
    for machine in world.machines.values():
        machine.cards = {
            slot: machine.cards.get(slot) or machine.new_card() for slot in range(SLOTS)
        }
        for card in machine.cards.values():
            card.state, card.flawed = "well", False
        for pod in machine.pods:
            pod.hangs = False
        machine.quirks.clear()
        machine.annotations.pop(_ORDER, None)
        machine.sight, machine.ready, machine.second_plugin = "full", True, None
        machine.upgrading, machine.plugin_stays_stale = None, False
        machine.annotations.pop(orders.PAUSED, None)
        machine.start_plugin(world.now)
        machine.epoch += 1
        world.show(machine)
