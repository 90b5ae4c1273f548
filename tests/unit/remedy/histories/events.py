"""What can happen. Each event takes the world and one of its machines."""

from remediator.model import orders
from remediator.model.rail import RailName
from tests.unit.remedy.histories.controller import Database
from tests.unit.remedy.histories.machine import SLOTS, Card, new_id

EVENTS = []


def event(weight, *, news=False):
    """`news` is whatever can rightly end a person's override."""

    def register(happen):
        EVENTS.extend([(happen, news)] * weight)
        return happen

    return register


def _slot(world):
    return world.dice.randrange(SLOTS)


@event(9, news=True)
def card_fails(world, machine):
    if card := machine.cards.get(_slot(world)):
        card.state = world.dice.choice(("remap-pending", "failed", "failed", "lost"))
        card.failures += 1
        if world.dice.random() < 0.5:
            machine.withheld.add(card.uuid)


@event(2, news=True)
def harmless_xid(world, machine):
    card = machine.cards.get(_slot(world))
    if card and not card.broken:
        card.state = "harmless-xid"
        machine.withheld.add(card.uuid)


@event(6, news=True)
def cards_are_reset(world, machine):
    for card in machine.cards.values():
        card.state = "harmless-xid" if card.state == "harmless-xid" else "well"


@event(6, news=True)
def card_is_swapped(world, machine):
    machine.cards[_slot(world)] = Card()


@event(2, news=True)
def card_is_removed(world, machine):
    if len(machine.cards) == SLOTS:
        machine.cards.pop(_slot(world)).failures += 1


@event(1, news=True)
def cards_change_nodes(world, machine):
    other, slot = world.dice.choice(list(world.machines.values())), _slot(world)
    if slot in machine.cards and slot in other.cards:
        machine.cards[slot], other.cards[slot] = other.cards[slot], machine.cards[slot]
        for card in (machine.cards[slot], other.cards[slot]):
            card.failures += card.broken  # it is seen to fail again in its new node
        other.epoch += 1
        world.show(other)


@event(3, news=True)
def reboot(world, machine):
    machine.boot, machine.ready = new_id(), True
    if world.dice.random() < 0.7:
        for card in machine.cards.values():
            card.state = "well"
    for pod in machine.pods:
        pod.evicted_at, pod.hangs = world.now, False
    machine.plugin_stays_stale = False
    machine.start_plugin(world.now)
    machine.tick(world.now)
    if world.dice.random() < 0.3:  # the tool that rebooted it uncordons blindly
        machine.cordoned_by = None


@event(1)
def machine_is_replaced(world, machine):
    world.install(machine.name, world.now)


@event(1, news=True)
def plugin_loses_its_registration(world, machine):
    machine.listed = []


@event(1)
def plugin_goes_bad(world, machine):
    machine.plugin_stays_stale = True


@event(1, news=True)
def person_restarts_the_plugin(world, machine):
    machine.start_plugin(world.now)


@event(2)
def pod_will_hang(world, machine):
    world.dice.choice((machine.plugin, *machine.pods)).hangs = True


@event(2)
def pod_is_replaced(world, machine):
    if machine.pods:
        world.dice.choice(machine.pods).evicted_at = world.now
        machine.tick(world.now)


@event(6, news=True)
def exporter_changes(world, machine):
    blind = ("silent", "silent", "no-driver", "no-kubelet")
    machine.sight = world.dice.choice(blind) if machine.sight == "full" else "full"


@event(1)
def readiness_flips(world, machine):
    machine.ready = not machine.ready


@event(2, news=True)
def driver_upgrade_starts_or_ends(world, machine):
    machine.upgrading = not machine.upgrading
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
    _, plan = (world.controller and world.controller.latest.get(machine.name)) or (None, ())
    if asked := [step.finding_id for step in plan if step.blocked_by == RailName.NEEDS_APPROVAL]:
        machine.approved_on = machine.boot
        machine.annotations[orders.APPROVED] = ",".join(f"{each}@{machine.boot}" for each in asked)


@event(1)
def person_orders_a_release(world, machine):
    machine.annotations[orders.RELEASE] = "true"


@event(1, news=True)
def person_accepts_the_gpus(world, machine):
    machine.accepted = len(machine.cards)
    machine.annotations[orders.ACCEPTED_GPUS] = str(machine.accepted)


@event(3)
def remediator_restarts(world, machine):
    world.controller = None


@event(2)
def database_goes_or_returns(world, machine):
    world.database.up = not world.database.up
    _all_is_news(world)


@event(1)
def database_is_lost(world, machine):
    # Only the journal knows of a write in flight: losing both at once can pass a budget.
    world.land_late_writes()
    world.database, world.controller = Database(), None
    world.judge.database_lost()
    _all_is_news(world)


def _all_is_news(world):
    world.sweep()
    for machine in world.machines.values():
        machine.epoch += 1


@event(1)
def api_denies_or_allows_writes(world, machine):
    world.denies_writes = not world.denies_writes


@event(4)
def late_writes_arrive(world, machine):
    world.land_late_writes()


@event(22)
def time_passes(world, machine):
    seconds = world.dice.choice((5, 40, 40, 130, 200, 200, 700, 700, 4000, 100_000, 700_000))
    world.story.append(("seconds", seconds))
    world.wait(seconds)


def everything_is_mended(world):
    world.denies_writes = False
    person_resumes(world, None)
    for machine in world.machines.values():
        machine.cards = {slot: machine.cards.get(slot) or Card() for slot in range(SLOTS)}
        for card in machine.cards.values():
            card.state = "well"
        for pod in machine.pods:
            pod.hangs = False
        machine.sight, machine.ready = "full", True
        machine.upgrading = machine.plugin_stays_stale = False
        machine.annotations.pop(orders.PAUSED, None)
        machine.start_plugin(world.now)
        machine.epoch += 1
        world.show(machine)
