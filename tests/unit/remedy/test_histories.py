"""The invariants hold through random histories, and break when a rail is taken out."""

from collections import Counter

import pytest

from remediator.model.cordon import read_cordon_record
from remediator.model.step import ActionName
from remediator.remedy.actions.cordon import Cordon
from remediator.remedy.actions.evict_pod import Evict
from remediator.remedy.actions.restart_plugin import RestartPlugin
from tests.unit.remedy.histories.history import live_through
from tests.unit.remedy.histories.judge import Invariant, Violation

QUICK_SHARE = 1000


def test_the_invariants_hold():
    steps = Counter()
    for seed in range(QUICK_SHARE):
        steps += live_through(seed).judge.steps

    assert set(steps) == set(ActionName)
    assert steps.total() > 2 * QUICK_SHARE


@pytest.mark.parametrize("seed", [57725, 79956, 91053, 93659])
def test_the_invariants_hold_in_rare_histories(seed):
    assert live_through(seed).judge.steps


def test_a_seed_decides_its_history():
    def events(seed):
        return [line[:3] for line in live_through(seed).story]

    assert events(7) == events(7) != events(8)


def nothing(*args, **kwargs):
    return None


def none_of_them(*args, **kwargs):
    return []


def any_marked_cordon(node):
    return read_cordon_record(node) if node.spec.unschedulable else None


def every_holding(node, gpu):
    return node.devices.pod_devices


def without(action, *names):
    return tuple(rail for rail in action.rails if rail.__name__ not in names)


WITHOUT = {
    "sparing other GPUs' pods": (
        "remedy.actions.evict_pod.unusable_devices",
        every_holding,
        Invariant.HEALTHY_POD,
    ),
    "gpu-pods-remain": ("remedy.actions.hand_off.HandOff.rails", (), Invariant.HEALTHY_POD),
    "cordon ownership": (
        "remedy.plan_builder.our_cordon",
        any_marked_cordon,
        Invariant.FOREIGN_CORDON,
    ),
    "cordon-budget": ("remedy.budget.Budget.cordon_overrun", nothing, Invariant.BUDGET),
    "late writes": ("remedy.journal.Journal.may_yet_arrive", none_of_them, Invariant.BUDGET),
    "restart-attempts": (
        "remedy.actions.restart_plugin.RestartPlugin.rails",
        without(RestartPlugin, "restart_attempts", "node_attempts"),
        Invariant.BUDGET,
    ),
    "freshness": ("context.node.staleness", nothing, Invariant.EVIDENCE),
    "a verified release": ("remedy.actions.uncordon.release_block", nothing, Invariant.EVIDENCE),
    "node-awaiting-release": ("diagnose.runner.awaiting_release", none_of_them, Invariant.TOLD),
    "write-failing": ("remedy.rails.attempts._lasting", nothing, Invariant.TOLD),
    "stuck-terminating": ("remedy.rails.restart.termination_block", nothing, Invariant.TOLD),
    "paused": ("remedy.plan_builder.writes_stopped", nothing, Invariant.CONSENT),
    "maintenance": ("remedy.engine.node_not_settled", nothing, Invariant.CONSENT),
    "overridden": (
        "remedy.actions.cordon.Cordon.rails",
        without(Cordon, "overridden"),
        Invariant.CONSENT,
    ),
    "bare-pod": (
        "remedy.actions.evict_pod.Evict.rails",
        without(Evict, "not_recreated"),
        Invariant.CONSENT,
    ),
    "gpu-not-healthy": (
        "remedy.actions.restart_plugin.RestartPlugin.rails",
        without(RestartPlugin, "gpu_not_healthy"),
        Invariant.BROKEN_CARD,
    ),
    "settling": ("context.release._faults_under", none_of_them, Invariant.BROKEN_CARD),
}


def broken_invariants(seeds):
    for seed in seeds:
        try:
            live_through(seed)
        except Violation as violation:
            yield violation.invariant


@pytest.mark.parametrize("rail", WITHOUT)
def test_an_invariant_breaks_without(rail, monkeypatch):
    target, stand_in, invariant = WITHOUT[rail]
    monkeypatch.setattr(f"remediator.{target}", stand_in)

    assert invariant in broken_invariants(range(5 * QUICK_SHARE))


def test_every_invariant_can_break():
    assert {invariant for _, _, invariant in WITHOUT.values()} == set(Invariant)
