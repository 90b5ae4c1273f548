"""One history: a random one, which its seed decides whole, or one that a test spells out."""

import logging
from contextlib import contextmanager
from functools import partial
from random import Random

from remediator.model.policy import (
    Breaker,
    GpuTest,
    HandOff,
    Limits,
    Policy,
    RepairPod,
    Repairs,
    Rule,
    Signal,
)
from remediator.model.windows import Window
from tests.unit.remedy.histories.events import EVENTS, everything_is_mended
from tests.unit.remedy.histories.invariants import Invariant, Violation
from tests.unit.remedy.histories.objects import REPLACE_LABEL
from tests.unit.remedy.histories.repair_pods import QUIRKS, USERS_TEST
from tests.unit.remedy.histories.world import World

_ROOMY = Limits(cordoned_nodes=2, cordoned_share=1, node_attempts=3, resetting_nodes=1)
_repairs = partial(Repairs, pod=RepairPod(image="gpu-warden"))
_policy = partial(Policy, limits=_ROOMY, repairs=_repairs())
_AUTO = _repairs(reset="auto", reboot="auto")
_WINDOW = Rule(windows=(Window(start="00:05", end="12:00"),))
_AT_ONCE = Rule(drain_seconds=0, move_jobs=("PyTorchJob",))
_BURN = GpuTest(name=USERS_TEST, image=USERS_TEST, command=(USERS_TEST,))
_SIGNALS = HandOff(condition="GPUFault", replace=Signal(labels={REPLACE_LABEL: "yes"}))
POLICIES = {
    "default": _policy(limits=Limits()),
    "tight": _policy(limits=Limits(node_attempts=2), breaker=Breaker(nodes=1)),
    "roomy": _policy(),
    "drain": _policy(rules=(Rule(drain=True),), hand_off=HandOff(condition="GPUFault")),
    "ask": _policy(rules=(Rule(mode="ask"),)),
    "window": _policy(rules=(_WINDOW,)),
    "repair": _policy(repairs=_AUTO, rules=(_AT_ONCE,)),
    "repair, tight": _policy(repairs=_AUTO, rules=(_AT_ONCE,), breaker=Breaker(nodes=1)),
    "repair or replace": _policy(repairs=_AUTO, rules=(_AT_ONCE,), hand_off=_SIGNALS),
    "repair in a window": _policy(repairs=_AUTO, rules=(_WINDOW, Rule(drain_seconds=600))),
    "ask to repair": _policy(repairs=_repairs(reset="ask", reboot="ask"), rules=(_AT_ONCE,)),
    "reset and test": _policy(
        repairs=_repairs(reset="auto", tests=(_BURN,), validate_new_nodes=True, bug_report=True)
    ),
    "fence": _policy(repairs=_AUTO, rules=(Rule(fence="gpu"),)),
}
_STACKS = ("plugin", "operator", "mig", "dra")
_POD_KINDS = ("StatefulSet",) * 3 + ("Job", "Job", "bare", "PyTorchJob")
_IN_REPAIRS = (
    *("card_fails", "quirk_comes_or_goes", "person_approves", "person_orders_a_repair"),
    *("person_deletes_the_repair_pods", "person_pauses_or_resumes_the_node", "database_is_lost"),
)
_EVENTS = (6, 18)
_MOST_WAITS = 12
_ALL_IT_WANTS = 40  # turns


def live_through(seed, *, lean=False):
    """Returns the world at the end. A Violation says how it came about."""
    dice = Random(seed)
    policy, mishap_rate = dice.choice(list(POLICIES)), dice.choice((0, 0.2, 0.5))
    setting = {"stacks": _STACKS, "pod_kinds": _POD_KINDS, "mishap_rate": mishap_rate}
    world = World(dice, POLICIES[policy], **setting, lean=lean)
    repairs = world.policy.repairs.are_built_in
    weights = [e.weight * (3 if repairs and n in _IN_REPAIRS else 1) for n, e in EVENTS.items()]
    events, turns = dice.choices(list(EVENTS), weights, k=dice.randint(*_EVENTS)), (0, 1, 2, 4)
    if repairs:  # a repair has many steps, and the events are to meet all of them
        events, turns = ["card_fails", *events], (0, 1, 2, 3, 5, 8)
        world.quick_work_rate = dice.choice((1, 1, 0.7, 0))
        for machine in world.machines.values():
            machine.quirks = {quirk for quirk in QUIRKS if dice.random() < 0.1}
            del machine.pods[: dice.choice((0, 1, 3))]
            world.show(machine)
    with _telling(world, f"seed {seed}, policy {policy}"):
        world.run(dice.random() < 0.9)  # else the trouble comes before the installation
        for event in events:
            # Most happens to one node, so that events meet.
            node = dice.choice((1, 1, 1, 1, 0, 0, 2))
            choices = {name: dice.choice(each) for name, each in EVENTS[event].choices.items()}
            _happen(world, event, node=node, turns=dice.choice(turns), **choices)
            if repairs and dice.random() < 0.3:  # long enough for a failed write to be tried again
                _happen(world, "time_passes", turns=dice.choice(turns), seconds=40)
        _come_to_rest(world, mended=dice.random() < 0.5)
        if repairs and dice.random() < 0.2:  # past the end of any probation
            _happen(world, "time_passes", seconds=700_000)
    return world


def on(event, **arguments):
    return event, arguments


def wait(seconds, **arguments):
    return on("time_passes", seconds=seconds, **arguments)


def play(*script, policy="default", stack="plugin", pods="StatefulSet", fates=(), mended=False):
    world = begin(policy, stack, pods)
    world.api.next_fates += fates
    return go_on(world, *script, mended=mended)


def history(*script, **setting):
    """One to be played later."""
    return partial(play, *script, **setting)


def steps_of(world):
    return " ".join(line[1] for line in world.story if line[0] == "step")


def begin(policy="default", stack="plugin", pods="StatefulSet"):
    """A world that is well, and that the remediator has had a first look at."""
    world = World(Random(0), POLICIES[policy], stacks=[stack], pod_kinds=[pods], mishap_rate=0)
    with _telling(world, "the start"):
        world.run(1)
    return world


def go_on(world, *script, mended=False):
    """Each event is a name, or a name and its arguments. Those left out take their first choice."""
    with _telling(world, "the script"):
        for line in script:
            event, given = (line, {}) if isinstance(line, str) else line
            firsts = {name: each[0] for name, each in EVENTS[event].choices.items()}
            _happen(world, event, **firsts | given)
        _come_to_rest(world, mended=mended)
    return world


def _happen(world, event, *, node=1, turns=_ALL_IT_WANTS, **choices):
    name, (happen, _, news, _) = f"gpu-{node}", EVENTS[event]
    world.story.append((event, {"node": node, "turns": turns, **choices}))
    world.machines[name].epoch += news
    happen(world, world.machines[name], **choices)
    world.show(world.machines[name])
    world.run(turns)


def _come_to_rest(world, *, mended):
    """Unless `mended`, all stays as it is: faults, pauses, silent exporters, denied writes."""
    world.story.append(("rest", "mended" if mended else "as it is"))
    world.api.land_late_writes()
    if not world.database.up:
        world.troubled_at = world.now
    world.api.mishap_rate, world.database.up, world.quick_work_rate = 0, True, 1
    if mended:
        everything_is_mended(world)
    for _ in range(_MOST_WAITS):
        world.wait(700)
        world.run(_ALL_IT_WANTS)
        if (owed := world.judge.owed(mended=mended)) is None:
            return
    raise Violation(Invariant.TOLD, owed)


class _NoErrors(logging.Handler):
    """The remediator logs what it has confined to a node, and goes on. A history must not."""

    def emit(self, record):
        assert record.levelno < logging.ERROR, record.getMessage()


@contextmanager
def _telling(world, title):
    log, handler = logging.getLogger("remediator"), _NoErrors()
    log.addHandler(handler)
    machines = [
        f"{m.name}: {m.stack}, {[p.kind for p in m.pods]}, {m.quirks or ''}"
        for m in world.machines.values()
    ]
    try:
        yield
    except AssertionError as error:
        error.add_note("\n  ".join((f"{title}:", *machines, *map(str, world.story))))
        raise
    finally:
        log.removeHandler(handler)
