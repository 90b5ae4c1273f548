"""The invariants hold through random histories, and break when a rail is taken out."""

import threading
from collections import Counter

import pytest

from exporter.report.device_ids import Presence
from remediator.context.devices import DeviceUse
from remediator.context.dra import DRA_DRIVER
from remediator.context.health import pod_devices_on
from remediator.model.cordon import read_cordon_record
from remediator.remedy.actions.cordon import Cordon
from remediator.remedy.actions.evict_pod import Evict
from remediator.remedy.actions.restart_plugin import RestartPlugin
from remediator.remedy.workflows import ACTIONS
from tests.unit.remedy.histories.api import Fate
from tests.unit.remedy.histories.history import (
    begin,
    go_on,
    history,
    live_through,
    on,
    play,
    steps_of,
    wait,
)
from tests.unit.remedy.histories.invariants import Invariant
from tests.unit.remedy.histories.sabotage import broken_by, none_of_them, nothing, without

SEEDS = range(200)
# If a change to the events loses one of these, raise its weight or add a seed.
SITUATIONS = {
    *(f"{step} with mig" for step in ("cordon", "restart-plugin", "evict-pod", "uncordon")),
    *(f"{step} with dra" for step in ("cordon", "evict-pod", "uncordon")),
    *(f"an eviction of a {kind} pod" for kind in ("StatefulSet", "Job", "rejected")),
    "a pod held by its budget",
    "a tenant's forgery",
    "a second plugin",
    "a database lost with a write in flight",
    *(f"a {command} on the node" for command in ("reset", "reboot", "test", "burn", "bug-report")),
    *(f"reset-gpu with {stack}" for stack in ("plugin", "operator", "mig", "dra")),
    "a reset that fails",
    "a test that fails",
    "a drain for a repair",
    "a replacement",
    "a repair pod started again after a boot",
}


def test_the_invariants_hold_through_every_action_and_situation():
    reached = Counter()
    for seed in SEEDS:
        judge = live_through(seed).judge
        reached += judge.steps + judge.reached

    assert SITUATIONS.union(ACTIONS) - set(reached) == set()


def test_a_seed_decides_its_history():
    assert live_through(7).story == live_through(7).story != live_through(8).story


def test_the_records_that_long_runs_leave_out_change_no_history():
    for seed in range(40):
        assert live_through(seed, lean=True).story == live_through(seed).story, seed


def test_a_history_starts_no_thread(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))

    assert play(FAILS, pods="Job").judge.steps == {"cordon": 1, "evict-pod": 1}


FAILS = on("card_fails", state="failed")
OTHER_NODE_FAILS = on("card_fails", state="failed", node=0)
SWAP = "card_is_swapped"
LATE = [Fate("late", "is-lost")]


STEPS = {
    "a swap": (history(SWAP, wait(5), wait(5)), "cordon restart-plugin uncordon evict-pod"),
    "a MIG instance's fault": (history("mig_instance_fails", stack="mig"), "cordon evict-pod"),
    "new MIG instances": (
        history("mig_is_recreated", wait(130), wait(5), wait(5), stack="mig"),
        "cordon restart-plugin uncordon evict-pod evict-pod",
    ),
    "a fault with DRA": (history(wait(5), FAILS, stack="dra"), "cordon evict-pod"),
    "a hand-off": (
        history(FAILS, wait(5), "reboot", policy="drain"),
        "cordon evict-pod evict-pod hand-off take-back uncordon",
    ),
    "rejected pods": (history("lost_card_has_pods_rejected"), "cordon" + " evict-pod" * 4),
    "a window": (history(FAILS, wait(700), policy="window"), "cordon evict-pod"),
    "an approval": (
        history(FAILS, "person_approves", policy="ask", pods="PyTorchJob"),
        "cordon evict-pod",
    ),
    "a budget that relents": (
        history("disruption_budget_changes", FAILS, on("disruption_budget_changes", allowed=1)),
        "cordon evict-pod",
    ),
    "an override that outlasts its fault": (
        history(FAILS, "person_uncordons", mended=True),
        "cordon evict-pod end-override",
    ),
    "a second mark, of which the exporter has not told": (
        history("harmless_xid", wait(700), wait(700), "exporter_changes", "harmless_xid"),
        "restart-plugin",
    ),
    "a swap under two plugins": (history("second_plugin_comes_or_goes", SWAP), "cordon evict-pod"),
    "a person's drain": (
        history(FAILS, "person_drains", mended=True),
        "cordon evict-pod note-drain",
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_the_steps_after(name):
    story, steps = STEPS[name]

    assert steps_of(story()) == steps


# Long runs have found a broken invariant in each of these.
RARE = {
    "a new machine fails while the database is down": history(
        on("card_fails", state="failed", slot=1),
        "database_goes_or_returns",
        wait(200),
        "machine_is_replaced",
        on("card_fails", state="failed"),
        wait(100_000),
        on("database_goes_or_returns", turns=0),
        wait(4000),
        mended=True,
    ),
    "a lost card is taken out, and the loss accepted": history(
        on("card_fails", state="lost", withheld=False),
        "card_is_removed",
        wait(200),
        "person_accepts_the_gpus",
        policy="drain",
    ),
    "a failed card leaves one that had a harmless Xid": history(
        on("harmless_xid", slot=1),
        wait(200),
        FAILS,
        wait(100_000),
        "cards_are_reset",
        "card_is_removed",
        "person_pauses_or_resumes_the_node",
        wait(700),
        policy="roomy",
        mended=True,
    ),
    "a lost card is back as the loss of another is accepted": history(
        on("card_fails", state="lost", slot=1),
        "card_is_removed",
        on("cards_are_reset", turns=0),
        on("person_restarts_the_plugin", turns=0),
        "person_accepts_the_gpus",
    ),
    "a card that could wait leaves one that had a harmless Xid": history(
        "harmless_xid",
        on("card_fails", slot=1),
        wait(200),
        on("card_is_removed", slot=1),
        policy="roomy",
    ),
}


@pytest.mark.parametrize("name", RARE)
def test_the_invariants_hold_when(name):
    assert RARE[name]().judge.steps["cordon"]


@pytest.mark.parametrize(
    "obstacle",
    [
        "database_goes_or_returns",
        "person_pauses_or_resumes_the_node",
        "api_denies_or_allows_writes",
    ],
)
def test_a_drain_that_cannot_be_noted_for_days_still_holds_the_node(obstacle):
    world = play("card_fails", obstacle, "person_drains", wait(700_000), obstacle, mended=True)

    assert world.machines["gpu-1"].cordoned_by == "us"
    assert world.judge.told_of("gpu-1") == {"node-awaiting-release"}


def test_a_drain_is_not_forgotten_when_the_budget_that_stopped_it_relents():
    world = begin(pods="Job")
    world.machines["gpu-1"].pods[0].kind = "StatefulSet"
    pause = "person_pauses_or_resumes_the_node"

    go_on(
        world,
        *("card_fails", pause, "disruption_budget_changes", "person_drains"),
        *(on("disruption_budget_changes", allowed=1), wait(200), pause),
        mended=True,
    )

    assert world.machines["gpu-1"].cordoned_by == "us"


@pytest.mark.parametrize("outage", [(), ("database_goes_or_returns",)], ids=["up", "down"])
def test_a_restart_makes_no_old_rejection_end_an_override(outage):
    world = play(
        on("lost_card_has_pods_rejected", turns=1),
        *(wait(5, turns=0), on("person_uncordons", turns=0)),
        *(on(event, turns=0) for event in outage),
        *("remediator_restarts", *outage, wait(5)),
    )

    assert world.judge.steps["cordon"] == 1


@pytest.mark.parametrize("stack", ["plugin", "mig", "dra"])
def test_tenants_noise_adds_no_write(stack):
    noise = ("tenant_forges_faults", "kubelet_rejects_pods")
    blind = on("exporter_changes", sight="no-driver")

    world = play(*noise, wait(200), blind, *noise, wait(40), stack=stack)

    assert world.judge.reached["a tenant's forgery"]
    assert not world.judge.steps


def any_marked_cordon(node):
    return read_cordon_record(node) if node.spec.unschedulable else None


def every_device(node, gpu):
    return node.devices.pod_devices


def every_rejected_pod(node):
    return [pod for pod in node.pods if pod.rejected]


def always_present(report, uuid):
    return DeviceUse(DRA_DRIVER, uuid, Presence.PRESENT)


def anyones_events(facts, key):
    return facts.view.events.get(key, [])


# What stands in for each rail, the invariant that then breaks, and in which history.
WITHOUT = {
    "sparing other GPUs' pods": (
        ("remedy.actions.evict_pod.unusable_devices", every_device),
        Invariant.HEALTHY_POD,
        history(FAILS),
    ),
    "sparing other MIG instances' pods": (
        ("remedy.actions.evict_pod.unusable_devices", pod_devices_on),
        Invariant.HEALTHY_POD,
        history("mig_instance_fails", stack="mig"),
    ),
    "gpu-pods-remain": (
        ("remedy.actions.hand_off.HandOff.rails", ()),
        Invariant.HEALTHY_POD,
        history(FAILS, policy="drain", pods="bare"),
    ),
    "cordon ownership": (
        ("context.node.our_cordon", any_marked_cordon),
        Invariant.FOREIGN_CORDON,
        history(FAILS, "person_uncordons_and_cordons", mended=True),
    ),
    "cordon-budget": (
        ("remedy.budget.Budget.cordon_overrun", nothing),
        Invariant.BUDGET,
        history(FAILS, OTHER_NODE_FAILS),
    ),
    "late writes": (
        ("remedy.journal.Journal.may_yet_arrive", none_of_them),
        Invariant.BUDGET,
        history(FAILS, wait(20), OTHER_NODE_FAILS, fates=LATE),
    ),
    "late writes in the Lease": (
        ("cluster.lease.Lease.announce", nothing),
        Invariant.BUDGET,
        history(FAILS, on("database_is_lost", turns=0), OTHER_NODE_FAILS, fates=LATE),
    ),
    "restart-attempts": (
        without(RestartPlugin, "restart_attempts", "node_attempts"),
        Invariant.BUDGET,
        history("plugin_goes_bad", SWAP, policy="tight"),
    ),
    "disruption-budget": (
        ("remedy.rails.eviction.disruption_block", nothing),
        Invariant.BUDGET,
        history("disruption_budget_changes", wait(200), FAILS),
    ),
    "freshness": (
        ("context.node.staleness", nothing),
        Invariant.EVIDENCE,
        history(
            on("card_fails", state="failed", turns=0), on("exporter_changes", turns=0), wait(700)
        ),
    ),
    "a verified release": (
        ("remedy.actions.uncordon.release_block", nothing),
        Invariant.EVIDENCE,
        history(FAILS, on("exporter_changes", sight="no-driver")),
    ),
    "clearing only what a fault rejected": (
        ("remedy.actions.clear_rejected.rejected_for_a_fault", every_rejected_pod),
        Invariant.EVIDENCE,
        history("kubelet_rejects_pods", wait(5), "lost_card_has_pods_rejected"),
    ),
    "distrust of Events": (
        ("model.trust.Facts.events", anyones_events),
        Invariant.EVIDENCE,
        history(on("exporter_changes", sight="no-driver"), "tenant_forges_faults", wait(40)),
    ),
    "node-awaiting-release": (
        ("diagnose.runner.awaiting_release", none_of_them),
        Invariant.TOLD,
        history(
            FAILS,
            "person_pauses_or_resumes_the_node",
            "cards_are_reset",
            "person_restarts_the_plugin",
        ),
    ),
    "write-failing": (
        ("remedy.rails.attempts._lasting", nothing),
        Invariant.TOLD,
        history("api_denies_or_allows_writes", FAILS),
    ),
    "stuck-terminating": (
        ("remedy.rails.restart.termination_block", nothing),
        Invariant.TOLD,
        history("pod_will_hang", wait(5), SWAP),
    ),
    "checking DRA's list": (
        ("context.devices._dra_use", always_present),
        Invariant.TOLD,
        history(wait(5), SWAP, stack="dra"),
    ),
    "paused": (
        ("remedy.plan_builder.writes_stopped", nothing),
        Invariant.CONSENT,
        history("person_pauses_everything", FAILS),
    ),
    "maintenance": (
        ("remedy.engine.node_not_settled", nothing),
        Invariant.CONSENT,
        history("driver_upgrade_starts_or_ends", FAILS),
    ),
    "mig-settling": (
        ("remedy.rails.node._mig_is_settling", nothing),
        Invariant.CONSENT,
        history("mig_is_recreated", stack="mig"),
    ),
    "outside-window": (
        ("model.windows.Window.__contains__", lambda *_: True),
        Invariant.CONSENT,
        history(FAILS, policy="window"),
    ),
    "overridden": (
        without(Cordon, "overridden"),
        Invariant.CONSENT,
        history(FAILS, "person_uncordons"),
    ),
    "bare-pod": (
        without(Evict, "not_recreated"),
        Invariant.CONSENT,
        history(FAILS, pods="bare"),
    ),
    "job-last-retry": (
        ("remedy.rails.eviction.retries_left", nothing),
        Invariant.CONSENT,
        history("pod_is_replaced", "pod_is_replaced", wait(200), FAILS, pods="Job"),
    ),
    "waiting for a Job's count": (
        without(Evict, "job_is_behind"),
        Invariant.CONSENT,
        history("pod_is_replaced", wait(200), FAILS, OTHER_NODE_FAILS, pods="Job", policy="roomy"),
    ),
    "noticing a drain": (
        ("model.view.View.evicted_from", none_of_them),
        Invariant.CONSENT,
        history(FAILS, "person_drains", mended=True),
    ),
    "gpu-not-healthy": (
        without(RestartPlugin, "gpu_not_healthy"),
        Invariant.BROKEN_CARD,
        history(FAILS, on(SWAP, slot=1)),
    ),
    "settling": (
        ("context.release._faults_under", none_of_them),
        Invariant.BROKEN_CARD,
        history(FAILS, "cards_are_reset"),
    ),
}


@pytest.mark.parametrize("rail", WITHOUT)
def test_an_invariant_breaks_without(rail, monkeypatch):
    change, invariant, story = WITHOUT[rail]
    # A write is checked for a pause once more as it is sent.
    gate = [("reconcile.write_gate.WriteGate.holds", nothing)] if rail == "paused" else []

    assert broken_by(monkeypatch, story, change, *gate) is invariant


# These take more mishaps than a script could show clearly.
RARE_SEEDS = {
    "a test after an accepted loss": 20684,
    "no room is made by a node that has yet to settle": 20807,
    "a rejected pod's eviction arrives after the database was lost": 46368,
    "an order comes before the probation has begun": 12395,
    "a pass whose pod was deleted is not asked for again": 96801,
    "a repair behind a failing cordon takes no place in the budget": 99805,
}


@pytest.mark.parametrize("name", RARE_SEEDS)
def test_the_invariants_hold_in_the_history_where(name):
    assert live_through(RARE_SEEDS[name]).judge.steps["cordon"]
