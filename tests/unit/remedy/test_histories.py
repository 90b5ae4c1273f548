"""The invariants hold through random histories, and break when a rail is taken out."""

from collections import Counter

import pytest

from remediator.model.cordon import read_cordon_record
from remediator.model.step import Action
from tests.unit.remedy.histories.history import live_through
from tests.unit.remedy.histories.judge import Invariant, Violation

QUICK_SHARE = 1000


def test_the_invariants_hold():
    steps = Counter()
    for seed in range(QUICK_SHARE):
        steps += live_through(seed).judge.steps

    assert set(steps) == set(Action) - {Action.NOTE_DRAIN}  # nobody drains a node here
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


WITHOUT = {
    "sparing other GPUs' pods": (
        "remedy.victims.unusable_devices",
        every_holding,
        Invariant.HEALTHY_POD,
    ),
    "gpu-pods-remain": ("remedy.plan.hand_off_block", nothing, Invariant.HEALTHY_POD),
    "cordon ownership": ("remedy.plan.our_cordon", any_marked_cordon, Invariant.FOREIGN_CORDON),
    "cordon-budget": ("remedy.budget.Budget.cordon_overrun", nothing, Invariant.BUDGET),
    "late writes": ("remedy.journal.Journal.may_yet_arrive", none_of_them, Invariant.BUDGET),
    "restart-attempts": ("remedy.restarts._attempts_spent", nothing, Invariant.BUDGET),
    "freshness": ("context.node.staleness", nothing, Invariant.EVIDENCE),
    "a verified release": ("remedy.plan.release_block", nothing, Invariant.EVIDENCE),
    "node-awaiting-release": ("context.release.awaiting_release", none_of_them, Invariant.TOLD),
    "write-failing": ("remedy.attempts._lasting", nothing, Invariant.TOLD),
    "stuck-terminating": ("remedy.restarts._hangs", nothing, Invariant.TOLD),
    "paused": ("remedy.draft.halt", nothing, Invariant.CONSENT),
    "maintenance": ("remedy.plan.stand_back", nothing, Invariant.CONSENT),
    "overridden": ("remedy.cordons._overridden", nothing, Invariant.CONSENT),
    "bare-pod": ("remedy.evictions._no_recreator", nothing, Invariant.CONSENT),
    "gpu-not-healthy": ("remedy.restarts._unfit_gpu", nothing, Invariant.BROKEN_CARD),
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
