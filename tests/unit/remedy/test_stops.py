"""Stopped before and after every write, with or without its database, a workflow ends the same."""

from typing import NamedTuple

import pytest

from remediator.model import cordon, handoff
from remediator.model.run import ANNOTATION as RUN
from tests.unit.remedy.histories.history import begin, go_on, on, steps_of, wait
from tests.unit.remedy.histories.stops import COMMIT, Stop


class State(NamedTuple):
    """Of the node in trouble, once all has come to rest."""

    steps: str  # all that were sent so far
    cordoned_by: str | None = None
    annotations: frozenset = frozenset()
    condition: str | None = None
    pods_on_working_gpus: int = 2
    pods_on_bad_gpus: int = 0
    for_a_person: frozenset = frozenset()  # the codes of the findings
    resets: int = 0  # that the node has carried out
    reboots: int = 0
    left_behind: tuple = ()  # repair pods, taints and changed labels


def state_of(world):
    machine = world.machines["gpu-1"]
    harmed = sum(map(machine.is_harmed, machine.pods))
    return State(
        steps_of(world),
        machine.cordoned_by,
        frozenset(machine.annotations),
        machine.condition,
        len(machine.pods) - harmed,
        harmed,
        frozenset(world.judge.told_of(machine.name)),
        world.judge.reached["a reset on the node"],
        world.judge.reached["a reboot on the node"],
        (
            *machine.repair_pods,
            *machine.taints,
            *machine.labels.items() - machine.admins_labels.items(),
        ),
    )


def cordoned(steps, *, pods=0):
    marks = frozenset({cordon.ANNOTATION})
    return State(steps, "us", marks, None, pods, for_a_person=frozenset({"gpu-fault"}))


def handed_off(steps):
    marks = frozenset({cordon.ANNOTATION, handoff.ANNOTATION})
    return cordoned(steps)._replace(annotations=marks, condition="GPUFault")


class Workflow(NamedTuple):
    policy: str
    scripts: tuple  # the world comes to rest after each
    ends: tuple  # after each script
    ends_if_it_forgets: tuple = ()  # the other ways in which it may end with its database lost
    stack: str = "plugin"


FAILS = (on("card_fails", state="failed"), wait(5), wait(5))
SETTLES = (wait(700), wait(700))
HANDED_OFF = "cordon evict-pod evict-pod hand-off"

ON_PROBATION = frozenset({RUN})
RESET = "start-pod note-result restore-clients delete-pod"
REBOOT = "reboot start-pod note-result delete-pod"
TEST = "validate start-pod note-result delete-pod"


def repair(script, steps, *, stack="plugin", **done):
    """A test is repeated if the database is lost after it began."""
    once, twice = (
        State(f"cordon {steps} {tests} uncordon begin-probation", annotations=ON_PROBATION, **done)
        for tests in (TEST, f"{TEST} {TEST}")
    )
    return Workflow("repair", (script,), (once,), ((twice,),), stack)


WORKFLOWS = {
    "a reset": repair((*FAILS, wait(70)), f"evict-pod reset-gpu stop-client {RESET}", resets=1),
    "a reset that fails under the GPU Operator, and a reboot": repair(
        ("work_finishes", on("card_fails", state="failed", cure="reboot"), wait(5)),
        f"reset-gpu {RESET} {REBOOT}",
        stack="operator",
        resets=1,
        reboots=1,
        pods_on_working_gpus=0,
    ),
    "a drain and a reboot": repair(
        (on("card_fails", state="lost"), wait(5), wait(5), wait(5)),
        f"evict-pod evict-pod {REBOOT}",
        reboots=1,
    ),
    "a plugin restart": Workflow(
        "default",
        (("card_is_swapped", wait(5), wait(5)),),
        (State("cordon restart-plugin uncordon evict-pod"),),
    ),
    "a cordon for a fault": Workflow(
        "default",
        (FAILS, ("cards_are_reset", "person_restarts_the_plugin", *SETTLES)),
        (cordoned("cordon evict-pod", pods=1), State("cordon evict-pod uncordon")),
    ),
    "a hand-off": Workflow(
        "drain",
        (FAILS, ("reboot", *SETTLES)),
        (handed_off(HANDED_OFF), State(f"{HANDED_OFF} take-back uncordon")),
    ),
    "a hand-off that cures nothing": Workflow(
        "drain",
        (FAILS, (on("reboot", cures=False),)),
        (handed_off(HANDED_OFF), cordoned(f"{HANDED_OFF} take-back")),
    ),
}


def run(workflow, stop=None):
    """Returns the states after each script, and the moments at which it could have stopped."""
    world = begin(workflow.policy, workflow.stack)
    world.api.quick_exit_rate = 0  # the next process must make sense of the pods that are ending
    world.stopper.count_from_now(stop)
    ends = tuple(state_of(go_on(world, *script)) for script in workflow.scripts)
    assert world.processes == (2 if stop else 1)
    return ends, world.stopper.moments


@pytest.mark.parametrize("name", WORKFLOWS)
def test_with_its_database(name):
    workflow = WORKFLOWS[name]
    ends, moments = run(workflow)
    assert ends == workflow.ends

    for index, moment in enumerate(moments):
        assert run(workflow, Stop(index, loses_database=False))[0] == ends, (index, moment)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_without_its_database(name):
    workflow = WORKFLOWS[name]
    _, moments = run(workflow)
    # Whether a commit was made is all the same to a database that is then lost.
    distinct = [index for index, moment in enumerate(moments) if moment != f"after {COMMIT}"]

    ends = {run(workflow, Stop(index, loses_database=True))[0] for index in distinct}

    assert ends == {workflow.ends, *workflow.ends_if_it_forgets}
