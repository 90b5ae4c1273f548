"""Handing a node to a tool that reboots or replaces it."""

import json

import pytest

from tests.unit import builders as make
from tests.unit.builders import HOUR, dry_run
from tests.unit.remedy.scenes import (
    BOOT,
    FAILED,
    LOST,
    Decision,
    cluster,
    marked,
    step_of,
    terminating,
    train,
    tried,
)

CONFIG = {"handOff": {"condition": "GPUFault", "labels": {"example.com/reboot": "yes"}}}


def handed_off(**options):
    signal = {"finding": "gpu-fault", "bootID": BOOT, "condition": "GPUFault"}
    node = marked(annotations={"gpuwarden.io/hand-off": json.dumps(signal)}, **options)
    written = {"f:metadata": {"f:annotations": {"f:gpuwarden.io/hand-off": {}}}}
    node["metadata"]["managedFields"].append({"manager": "gpu-warden", "fieldsV1": written})
    return node


@pytest.mark.parametrize("first", [FAILED, LOST])
def test_it_is_opt_in_and_comes_last(first):
    objects = cluster(first, idle=True)

    assert dry_run(objects).steps == [("cordon", None)]
    assert dry_run(objects, config=CONFIG).steps == [("cordon", None), ("hand-off", None)]


def test_a_version_mismatch_is_handed_off_for_its_reboot():
    node, sources = marked("driver-version-mismatch"), {"nvml": "unknown:VersionMismatch"}
    config = CONFIG | {"rules": [{"mode": "auto"}]}

    result = dry_run(cluster(node=node, idle=True, sources=sources), config=config)

    assert result.steps == [("hand-off", None)]


def test_a_node_under_anothers_cordon_is_theirs():
    objects = cluster(FAILED, node=make.node(unschedulable=True), idle=True)

    assert dry_run(objects, config=CONFIG).plan == []


@pytest.mark.parametrize(
    "options",
    [{"more": [terminating(train(), HOUR)]}, {"sources": {"podresources": "unknown:Timeout"}}],
)
def test_it_waits_for_proof_that_the_gpu_pods_have_left(options):
    result = dry_run(cluster(FAILED, node=marked(), idle=True, **options), config=CONFIG)

    assert step_of(result, "hand-off")["blocked_by"] == "gpu-pods-remain"


@pytest.mark.parametrize(
    "theirs",
    [
        {"labels": {"example.com/reboot": "no"}},
        {"conditions": [{"type": "GPUFault", "status": "False"}]},
    ],
)
def test_anothers_label_or_condition_is_not_overwritten(theirs):
    result = dry_run(cluster(FAILED, node=marked(**theirs), idle=True), config=CONFIG)

    assert result.steps == [("hand-off", "overridden")]


def test_the_signal_stands_while_the_fault_does():
    assert dry_run(cluster(FAILED, node=handed_off(), idle=True), config=CONFIG).plan == []


@pytest.mark.parametrize(
    "options",
    [
        {"node": handed_off()},
        {"node": handed_off(by=None), "first": FAILED},
        {"node": handed_off(boot="second"), "first": FAILED},
        {"node": handed_off(boot="second", ready=False), "age": HOUR},
    ],
    ids=["cured", "uncordoned", "rebooted", "still-coming-up"],
)
def test_it_is_taken_back_before_anything_else_even_with_the_config_gone(options):
    assert dry_run(cluster(idle=True, **options)).steps[0] == ("take-back", None)


def test_a_fault_that_cannot_be_seen_is_not_cured():
    objects = cluster(node=handed_off(), idle=True, sources={"nvml": "unknown:Timeout"})

    assert "take-back" not in dict(dry_run(objects, config=CONFIG).steps)


@pytest.mark.parametrize(
    ("attempts", "rail"),
    [
        ([tried("hand-off", HOUR)], "node-attempts"),
        ([tried("hand-off", HOUR, None), tried("take-back")], "node-attempts"),
        ([tried("hand-off", 5, None)], None),
    ],
    ids=["done", "done-unanswered", "never-arrived"],
)
def test_a_reboot_that_did_not_cure_it_is_not_asked_for_again(attempts, rail):
    decision = Decision(cluster(FAILED, node=marked(), idle=True), *attempts, config=CONFIG)

    assert decision.steps == [("hand-off", rail)]
