"""Someone drains a node that we have cordoned."""

import pytest

from tests.unit import builders as make
from tests.unit.builders import HOUR, MINUTE
from tests.unit.remedy.scenes import (
    Decision,
    cluster,
    disruption_budget,
    marked,
    terminating,
    train,
    tried,
)

RELEASED = [("uncordon", None)]
NOTED = [("note-drain", None), ("uncordon", "needs-release")]
WEB = make.pod("web", "shop", gpus=None)


def evicted(pod, ago=2 * MINUTE):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    conditions = [condition | {"lastTransitionTime": make.ago(ago)}]
    return terminating(pod, -HOUR) | {"status": pod["status"] | {"conditions": conditions}}


def steps(*pods, attempts=(), **node):
    well = cluster(node=marked("plugin-stale-inventory", **node), idle=True, more=pods)
    return Decision(well, *attempts).steps


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([evicted(train()), evicted(WEB)], NOTED),
        ([evicted(WEB), train(labels={"app": "train"}), disruption_budget()], NOTED),
        ([evicted(WEB), train(age=MINUTE)], NOTED),
        ([evicted(WEB), train()], RELEASED),
        ([evicted(WEB, ago=5), train()], [("uncordon", "verifying")]),
        ([evicted(WEB, ago=HOUR)], RELEASED),
        ([evicted(train(age=5 * MINUTE))], RELEASED),
        ([terminating(WEB, -HOUR)], RELEASED),
    ],
    ids=[
        *("all", "all-that-a-budget-allows", "all-but-a-newcomer", "one-of-two", "just-begun"),
        *("before-our-cordon", "a-newcomer", "deleted-by-its-owner"),
    ],
)
def test_a_drain_takes_all_the_pods_that_it_can(pods, expected):
    assert steps(*pods) == expected


def test_our_own_eviction_is_no_drain():
    assert steps(evicted(train()), attempts=[tried("evict-pod", pod=train())]) == RELEASED


def test_nor_is_one_that_the_journal_has_forgotten():
    old = evicted(train(age=9 * make.DAY), ago=2 * make.DAY)

    assert steps(old, since=3 * make.DAY) == RELEASED


def test_a_tools_drain_is_not_noted():
    rebooting = {"weave.works/kured-reboot-in-progress": "now"}

    assert steps(evicted(WEB), annotations=rebooting) == [("uncordon", "maintenance")]


def test_a_drained_node_waits_for_a_persons_release():
    drained, ordered = {"drained": True}, {"gpuwarden.io/release": "true"}

    assert steps(mark=drained) == [("uncordon", "needs-release")]
    assert steps(mark=drained, annotations=ordered) == RELEASED
