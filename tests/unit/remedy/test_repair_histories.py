"""Whole resets, reboots and tests in the simulation, which fails when a rail is taken out."""

import pytest
from msgspec.structs import replace

from remediator.context.gpu_users import clients_to_evict
from remediator.context.requests import Answer
from remediator.model import gpu_clients
from remediator.model.orders import PAUSED
from remediator.model.rail import Block, RailName
from remediator.remedy import ladder
from tests.unit.remedy import test_histories
from tests.unit.remedy.histories.api import SMOOTH, Fate
from tests.unit.remedy.histories.history import begin, go_on, history, on, steps_of, wait
from tests.unit.remedy.histories.invariants import Invariant
from tests.unit.remedy.histories.machine import new_id
from tests.unit.remedy.histories.sabotage import broken_by, none_of_them, nothing, nowhere


def fails(state="failed", **more):
    return on("card_fails", state=state, **more)


def quirk(name, **more):
    return on("quirk_comes_or_goes", quirk=name, **more)


def repair(*script, policy="repair", **setting):
    return history(*script, policy=policy, **setting)


def idle(*script, **setting):
    return repair("work_finishes", on("work_finishes", node=0), *script, **setting)


def arrives(wish):
    return on("pod_without_a_gpu_arrives", wish=wish)


FAILS, LOST, STALLS = fails(), fails("lost"), quirk("stalls")
UNWATCHED = (wait(5, turns=0), wait(5, turns=0))
PAUSE = "person_pauses_or_resumes_the_node"
MENDED_BY_HAND = (wait(5), "cards_are_reset", "person_restarts_the_plugin")
RUN = "start-pod note-result"
RESET = f"reset-gpu stop-client {RUN} restore-clients delete-pod"
REBOOT = f"reboot {RUN} delete-pod"
TEST = f"validate {RUN} delete-pod"
RELEASE = "uncordon begin-probation"

STEPS = {
    "a reset": (repair(FAILS), f"cordon evict-pod {RESET} {TEST} {RELEASE}"),
    "a reset under the GPU Operator": (
        idle(FAILS, stack="operator"),
        f"cordon reset-gpu {RUN} restore-clients delete-pod {TEST} {RELEASE}",
    ),
    "a lost card": (
        repair(arrives(None), LOST),
        f"cordon evict-pod evict-pod evict-pod {REBOOT} {TEST} {RELEASE}",
    ),
    "a lost card whose pod hangs, beside a pod with no GPU": (
        repair(on("pod_will_hang", which=1), arrives(None), LOST, wait(700)),
        f"cordon evict-pod evict-pod evict-pod {REBOOT} {TEST} {RELEASE}",
    ),
    "a reboot whose pod starts again on a node that forgets": (
        idle(quirk("starts-pods-again"), quirk("forgets"), fails("lost", turns=3), *UNWATCHED),
        f"cordon {REBOOT} {TEST} {RELEASE}",
    ),
    "a reset that leaves a flaw": (
        idle(fails(cure="half-resets")),
        f"cordon {RESET} {TEST} {REBOOT} {TEST} {RELEASE}",
    ),
    "a card that nothing cures": (
        idle(fails(cure="nothing"), wait(200), policy="repair or replace"),
        f"cordon {RESET} {REBOOT} hand-off",
    ),
    "a relapse": (
        idle(FAILS, wait(4000), FAILS),
        f"cordon {RESET} {TEST} {RELEASE} cordon {REBOOT} {TEST} {RELEASE}",
    ),
    "a relapse after an ordered test": (
        idle(FAILS, wait(4000), on("person_orders_a_repair", stage="validate"), FAILS),
        f"cordon {RESET} {TEST} {RELEASE} cordon {TEST} {RELEASE} cordon {REBOOT} {TEST} {RELEASE}",
    ),
    "a week without one": (
        idle(FAILS, wait(700_000)),
        f"cordon {RESET} {TEST} {RELEASE} end-probation",
    ),
    "a pause before the node begins": (
        idle(STALLS, LOST, "person_pauses_everything", STALLS),
        "cordon reboot start-pod cancel",
    ),
    "an order to test": (
        idle(on("person_orders_a_repair", stage="validate")),
        f"cordon {TEST} {RELEASE}",
    ),
    "a fault under DRA with `fence: gpu`": (
        repair(wait(5), fails("needs-service"), policy="fence", stack="dra", mended=True),
        "fence-gpu evict-pod unfence-gpu",
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_the_steps_after(name):
    story, steps = STEPS[name]

    assert steps_of(story()) == steps


def test_a_node_that_does_not_come_back_goes_to_a_person_and_keeps_its_place():
    world = idle(quirk("stays-down"), LOST, wait(4000), fails("lost", node=0))()

    assert world.judge.steps["reboot"] == 1
    assert world.judge.told_of("gpu-1") and world.judge.told_of("gpu-0")


def test_a_repair_that_waits_behind_such_a_node_does_not_pass_for_a_drain():
    world = repair("work_finishes", quirk("stays-down"), LOST, wait(4000), fails("lost", node=0))()

    _, plan = world.process.latest["gpu-0"]
    assert [(step.action, step.blocked_by) for step in plan] == [("reboot", "repair-budget")]
    assert world.judge.told_of("gpu-0") == {"gpu-missing"}


def test_a_reset_whose_pod_never_starts_leads_to_a_person_and_not_to_a_reboot():
    world = idle(STALLS, FAILS)()

    assert "reboot" not in steps_of(world)
    assert "gpu-fault" in world.judge.told_of("gpu-1")


def test_a_step_that_waits_for_an_overdue_reboot_needs_a_person_too():
    world = idle(STALLS, "card_is_removed", "second_plugin_comes_or_goes")()

    assert "gpu-missing" in world.judge.told_of("gpu-1")


def test_a_reset_is_not_done_again_after_someone_has_rebooted_its_node():
    world = idle(fails(cure="seems-to-reset"), on("reboot", cures=False))()

    assert world.judge.steps["reset-gpu"] == 1


def test_a_result_that_cannot_be_written_down_needs_a_person():
    world = idle(fails(turns=4), "api_denies_or_allows_writes")()

    assert world.judge.told_of("gpu-1")


def test_a_taint_rule_that_a_late_write_brings_back_does_not_stall_its_node():
    world = begin("fence", "dra")
    world.api.next_fates += [Fate("late", "finds-the-process-dead")]

    go_on(
        world,
        *("work_finishes", wait(5), fails("needs-service"), "cards_are_reset"),
        *(wait(700, turns=1), "late_writes_arrive"),
    )

    assert steps_of(world) == "fence-gpu fence-gpu unfence-gpu unfence-gpu"


def test_a_taint_rule_that_a_finalizer_keeps_does_not_stall_its_node():
    world = begin("fence", "dra")

    def keep_terminating(machine, name, _uid):
        _, rule = machine.taint_rules[name]
        world.api.put(replace(rule, metadata=replace(rule.metadata, deletion_timestamp=world.now)))

    world.api.remove_taint_rule = keep_terminating
    script = ("work_finishes", wait(5), fails("needs-service"), "cards_are_reset", wait(700))
    go_on(world, *script, quirk("stays-down"), fails("lost", slot=1))

    assert steps_of(world).startswith("fence-gpu unfence-gpu cordon reboot")


def test_a_reset_whose_result_was_lost_is_not_done_again_after_a_failed_test():
    reset_begins = (quirk("hangs"), fails(cure="half-resets"))
    result_is_lost = (on("person_deletes_the_repair_pods", turns=0), quirk("hangs", turns=0))

    world = idle(*reset_begins, *result_is_lost, *UNWATCHED, wait(700))()

    done = world.judge.reached
    assert (done["a reset on the node"], done["a reboot on the node"]) == (1, 1)


def test_a_pass_is_void_after_a_lost_database_though_our_clock_lags():
    world = begin("repair")
    go_on(world, "work_finishes", fails(cure="reboot", turns=14), PAUSE, FAILS, *MENDED_BY_HAND)
    world.kill_process()
    world.lose_database()
    machine = world.machines["gpu-1"]
    del machine.annotations[PAUSED]
    world.show(machine)

    world.clock.advance(-0.5)
    world.run(2)

    assert steps_of(world).endswith(f"{TEST} validate")


def test_an_eviction_is_still_known_as_ours_hours_after_the_database_was_lost():
    world = begin("repair")
    del world.machines["gpu-1"].pods[1:]
    hangs = on("pod_will_hang", which=1)

    go_on(world, hangs, fails(turns=2), PAUSE, wait(4000), "database_is_lost", PAUSE)

    assert steps_of(world) == "cordon evict-pod"


def test_an_eviction_that_never_arrived_does_not_hide_a_drain_days_later():
    world = begin()
    del world.machines["gpu-1"].pods[1:]
    world.api.next_fates += [SMOOTH, Fate("never", "finds-the-process-dead")]
    go_on(world, fails(turns=2), on("cards_are_reset", turns=0), *MENDED_BY_HAND, wait(700))

    go_on(world, wait(200_000), fails(slot=1), "person_drains", mended=True)

    assert steps_of(world) == "cordon evict-pod uncordon cordon note-drain"


def test_a_plugin_that_is_between_two_pods_is_kept_away_beside_a_second_plugin():
    world = idle("second_plugin_comes_or_goes", fails(turns=3), wait(700, turns=0))()

    assert world.judge.reached["a reset on the node"] == 1


def test_a_card_is_tested_after_an_ordered_reset_whose_result_was_lost():
    reset_begins = (quirk("hangs"), "person_orders_a_repair")
    given_up = ("person_deletes_the_repair_pods", "person_cancels_the_order")

    world = idle(*reset_begins, *given_up, quirk("hangs", turns=0), *UNWATCHED)()

    assert steps_of(world).endswith(f"{TEST} {RELEASE}")


def any_approval(node, _id):
    """Once one has been given."""
    return node.metadata.annotations.keys() & {"gpuwarden.io/approved", "gpuwarden.io/workflow"}


def tried_under_this_cordon(node, *_):
    return node.current_run.tried if node.current_run else ()


def every_label(node, *, has_mig):
    return [key for key in gpu_clients._LABELS if key in node.metadata.labels]


def giving_up(node, run, _what):
    is_overdue = node.seconds_since(run.since) > node.policy.timing.reboot_seconds
    return Answer("not-run", "") if is_overdue else Block(RailName.REPAIRING, "")


def a_pass(*args):
    return Answer("done", "")


CANCEL = "remedy.actions.repair_pods."
NO_CANCEL = [(f"{CANCEL}_must_stop", nothing)]
# What stands in for each rail, the invariant that then breaks, and in which history.
WITHOUT = {
    "the default mode": (nowhere("mode"), Invariant.CONSENT, idle(FAILS, policy="default")),
    "asking first": (nowhere("mode"), Invariant.CONSENT, idle(LOST, policy="ask to repair")),
    "an approval for each repair": (
        [("remedy.ladder.approved", any_approval)],
        Invariant.CONSENT,
        idle(fails(cure="reboot"), "person_approves", policy="ask to repair"),
    ),
    "the window": (
        [("remedy.plan_builder.PlanBuilder._by_policy", nothing)],
        Invariant.CONSENT,
        idle(wait(42_000), fails(turns=1), wait(4000, turns=0), policy="repair in a window"),
    ),
    "the breaker": (
        [("remedy.plan_builder.PlanBuilder._breaker", nothing)],
        Invariant.BUDGET,
        idle(fails(turns=1), fails(node=0), policy="repair, tight"),
    ),
    "a person at work": (
        nowhere("nobody_at_work"),
        Invariant.CONSENT,
        repair(fails(turns=1), "person_drains", wait(5)),
    ),
    "waiting for the GPU's pod": (
        nowhere("pods_have_left"),
        Invariant.IN_USE,
        repair(FAILS, pods="bare"),
    ),
    "waiting for a pod that may not be evicted": (
        [("remedy.ladder.ordinary_pods", none_of_them)],
        Invariant.IN_USE,
        idle(arrives("never-evict"), LOST),
    ),
    "waiting for the remediator's own pod": (
        [*nowhere("not_needed_by_us"), ("remedy.ladder.ordinary_pods", none_of_them)],
        Invariant.IN_USE,
        idle(arrives("is-the-remediator"), LOST),
    ),
    "sparing the control plane": (
        nowhere("not_needed_by_us"),
        Invariant.IN_USE,
        idle("node_joins_the_control_plane", LOST),
    ),
    "testing only idle GPUs": (
        [("context.validation.pods_using", none_of_them), (f"{CANCEL}pods_using", none_of_them)],
        Invariant.IN_USE,
        repair(FAILS),
    ),
    "looking again before the pod starts": (
        nowhere("_still_idle"),
        Invariant.IN_USE,
        idle(
            on("person_orders_a_repair", stage="validate", turns=2),
            "pod_is_bound_past_the_scheduler",
        ),
    ),
    "keeping away a plugin that is between two pods": (
        [("remedy.actions.begin_repair.needs_our_taint", clients_to_evict)],
        Invariant.IN_USE,
        idle(fails(turns=3), wait(700, turns=0)),
    ),
    "the drain's deadline": (
        [("remedy.rails.repair.time_is_up", lambda *_: True)],
        Invariant.HEALTHY_POD,
        repair(wait(700), LOST, policy="repair in a window"),
    ),
    "the budget of resets": (
        [("remedy.budget.Budget.repair_overrun", nothing)],
        Invariant.BUDGET,
        idle(quirk("hangs"), FAILS, fails(node=0)),
    ),
    "the budget of reboots": (
        [("remedy.budget.Budget.repair_overrun", nothing)],
        Invariant.BUDGET,
        idle(quirk("stays-down"), LOST, fails("lost", node=0)),
    ),
    "the place of a node that is not back": (
        [("context.requests._awaiting_return", giving_up)],
        Invariant.BUDGET,
        idle(quirk("stays-down"), LOST, wait(4000), fails("lost", node=0)),
    ),
    "telling of a node that is not back": (
        [("context.requests._is_overdue", nothing)],
        Invariant.TOLD,
        idle(quirk("stays-down"), LOST),
    ),
    "cancelling for a pause": (
        NO_CANCEL,
        Invariant.CONSENT,
        idle(STALLS, LOST, "person_pauses_everything"),
    ),
    "cancelling for an uncordon": (
        NO_CANCEL,
        Invariant.CONSENT,
        idle(STALLS, LOST, "person_uncordons"),
    ),
    "cancelling with the order": (
        NO_CANCEL,
        Invariant.CONSENT,
        idle(STALLS, "person_orders_a_repair", "person_cancels_the_order"),
    ),
    "cancelling for the breaker": (
        NO_CANCEL,
        Invariant.CONSENT,
        idle(STALLS, LOST, fails(node=0), policy="repair, tight"),
    ),
    "cancelling for a new pod": (
        NO_CANCEL,
        Invariant.IN_USE,
        idle(STALLS, LOST, arrives("never-evict")),
    ),
    "cancelling a reboot for a card that now needs service": (
        NO_CANCEL,
        Invariant.SERVICE,
        idle(STALLS, LOST, fails("needs-service", slot=1)),
    ),
    "cancelling a reset for a card that now needs service": (
        NO_CANCEL,
        Invariant.SERVICE,
        idle(STALLS, FAILS, fails("needs-service")),
    ),
    "resetting only a GPU that is reported": (
        nowhere("gpus_are_reported"),
        Invariant.IN_USE,
        idle(on("exporter_changes", sight="no-driver"), "person_orders_a_repair"),
    ),
    "remembering what was tried": (
        [("remedy.ladder.tried_before", none_of_them)],
        Invariant.ONCE,
        idle(fails(cure="nothing")),
    ),
    "probation": (
        [("remedy.ladder.tried_before", tried_under_this_cordon)],
        Invariant.ONCE,
        idle(FAILS, wait(4000), FAILS),
    ),
    "asking again under the same id": (
        [("remedy.runs.request_id", lambda _: new_id()[-8:])],
        Invariant.ONCE,
        idle(
            fails(cure="nothing", turns=4),
            *(*UNWATCHED, on("person_deletes_the_repair_pods", turns=0), wait(700)),
        ),
    ),
    "knowing what needs service": (
        [("remedy.ladder._level", lambda _: ladder.RESET)],
        Invariant.SERVICE,
        idle(fails("needs-service")),
    ),
    "telling a replacement from a reboot": (
        [("remedy.rails.hand_off.signal_for", lambda node, _: node.policy.hand_off)],
        Invariant.SERVICE,
        idle(fails("needs-service"), policy="repair or replace"),
    ),
    "the test": ([("context.validation.next_test", nothing)], Invariant.TESTED, idle(FAILS)),
    "testing again after a lost database": (
        [("context.validation._has_new_gpu_since", nothing)],
        Invariant.TESTED,
        idle(
            fails(cure="reboot", turns=14),
            *(PAUSE, FAILS, *MENDED_BY_HAND, "database_is_lost", PAUSE),
        ),
    ),
    "noting our evictions in the Lease": (
        [("cluster.lease.Lease.mention", nothing)],
        Invariant.EVIDENCE,
        repair(*(on("pod_will_hang", which=n) for n in (1, 2)), LOST, "database_is_lost"),
    ),
    "heeding a failed test": (
        [("context.requests._built_in_verdict", a_pass)],
        Invariant.TESTED,
        idle(fails(cure="half-resets")),
    ),
    "no pass for a test that could not run": (
        [("context.requests._built_in_verdict", a_pass)],
        Invariant.TESTED,
        idle(quirk("cannot-run"), fails(turns=1), "cards_are_reset", "person_restarts_the_plugin"),
    ),
    "proof of the GPU that a test ran on": (
        [("context.requests._passed_on", a_pass)],
        Invariant.TESTED,
        idle(quirk("skips-a-gpu"), FAILS),
    ),
    "restoring the labels": (
        [("model.gpu_clients.are_stopped", nothing)],
        Invariant.RESTORED,
        idle(FAILS, stack="operator"),
    ),
    "changing only labels that are true": (
        [("model.gpu_clients.labels_to_stop", every_label)],
        Invariant.RESTORED,
        idle(FAILS, stack="operator"),
    ),
    "keeping others' taints": (
        [("model.gpu_clients.other_taints", lambda _: ())],
        Invariant.RESTORED,
        idle("admin_changes_a_label_and_a_taint", FAILS),
    ),
    "proof that the bad GPU is withheld": (
        [("remedy.rails.fence.is_withheld", lambda *_: True)],
        Invariant.BROKEN_CARD,
        repair(fails("needs-service", withheld=False), policy="fence"),
    ),
}


@pytest.mark.parametrize("rail", WITHOUT)
def test_an_invariant_breaks_without(rail, monkeypatch):
    changes, invariant, story = WITHOUT[rail]

    assert broken_by(monkeypatch, story, *changes) is invariant


def test_every_invariant_can_break():
    cases = (*WITHOUT.values(), *test_histories.WITHOUT.values())

    assert {invariant for _, invariant, _ in cases} == set(Invariant)
