"""Restart the plugin, verify, back off, then hand over to a person."""

import pytest

from tests.unit import builders as make
from tests.unit.builders import HOUR, MINUTE, dry_run, gpu, gpu_id
from tests.unit.remedy.scenes import (
    PINNED,
    STALE,
    SWAPPED,
    Decision,
    cluster,
    id_of,
    marked,
    pinned,
    stale,
    step_of,
    terminating,
    tried,
)

RESTART = [("restart-plugin", None)]
XID_69 = {"reasons": [{"code": "xid-69", "needs": "nothing"}]}


def unregistered(**options):
    return cluster(node=make.node(gpus=0), offered=[], idle=True, **options)


def withholding(**options):
    return cluster(XID_69, node=make.node(allocatable=1), offered=[gpu_id(1)], **options)


def test_a_stale_plugin_is_restarted_under_a_cordon_before_the_pod_moves():
    actions = ["cordon", "restart-plugin", "uncordon", "evict-pod"]

    assert dry_run(stale()).steps == [(action, None) for action in actions]
    assert dry_run(pinned()).steps == [("evict-pod", None)]


def test_the_last_node_is_repaired_without_a_cordon():
    assert dry_run(stale(spare=False)).steps == [
        ("cordon", "last-node"),
        *RESTART,
        ("evict-pod", None),
    ]


def test_someone_elses_cordon_serves_as_well_as_ours():
    steps = dry_run(stale(node=make.node(unschedulable=True))).steps

    assert steps == [*RESTART, ("evict-pod", None)]


@pytest.mark.parametrize(
    ("scene", "code"),
    [(unregistered, "plugin-not-registered"), (withholding, "plugin-withholds-healthy-gpu")],
)
def test_each_restart_gets_longer_to_work_and_then_a_person_is_needed(scene, code):
    def after(*ages):
        finding_id = id_of(code, scene())
        restarts = [tried("restart-plugin", age, finding_id=finding_id) for age in ages]
        decision = Decision(scene(), *restarts)
        return step_of(decision, "restart-plugin")["blocked_by"], decision.attention[code]

    assert dry_run(scene()).steps == RESTART
    assert after(179) == ("verifying", "repairing")
    assert after(180) == (None, "repairing")
    assert after(HOUR, 359) == ("verifying", "repairing")
    assert after(HOUR, 360) == ("restart-attempts", "needs-person")


@pytest.mark.parametrize("scene", [unregistered, withholding])
def test_no_restart_while_the_driver_does_not_answer(scene):
    assert dry_run(scene(sources={"nvml": "unknown:Timeout"})).plan == []


def test_no_restart_forgets_a_mark_that_the_kernel_log_cannot_explain():
    blind = {"kmsg": "unknown:PermissionDenied"}
    swapped = cluster(SWAPPED, node=make.node(allocatable=1), offered=[gpu_id(0)], sources=blind)

    assert dry_run(withholding(sources=blind)).plan == []
    assert ("restart-plugin", "gpu-not-healthy") in dry_run(swapped).steps


def test_no_restart_beside_a_suspected_fault():
    reasons = [{"code": "xid-48", "needs": "reset", "suspected": True}]
    gpus = [gpu(0, **SWAPPED), gpu(1, health="degraded", reasons=reasons)]

    assert ("restart-plugin", "gpu-not-healthy") in dry_run(stale(gpus=gpus)).steps


def test_after_two_failed_restarts_the_cordon_stays_and_the_pod_leaves():
    finding_id = id_of(STALE, stale())
    restarts = [tried("restart-plugin", HOUR, finding_id=finding_id) for _ in range(2)]

    decision = Decision(stale(node=marked(STALE)), *restarts)

    assert decision.steps == [("restart-plugin", "restart-attempts"), ("evict-pod", None)]
    assert decision.attention[STALE] == "needs-person"


def test_the_old_plugin_pod_is_not_taken_for_its_replacement():
    old = make.daemon_pod()
    restart = tried("restart-plugin", 5, pod=old, finding_id=id_of(STALE, stale()))

    decision = Decision(pinned(node=marked(STALE, since=MINUTE), plugin=old), restart)

    assert decision.steps == [("uncordon", "verifying"), ("evict-pod", "verifying")]


def test_a_restart_that_never_arrived_is_sent_again():
    intent = tried("restart-plugin", 5, None, pod=make.daemon_pod())

    assert Decision(stale(node=marked(STALE)), intent).steps[0] == RESTART[0]


@pytest.mark.parametrize(
    ("overdue_by", "rail", "needed"),
    [(MINUTE, "verifying", "repairing"), (HOUR, "stuck-terminating", "needs-person")],
)
def test_a_plugin_that_hangs_in_terminating_reaches_a_person(overdue_by, rail, needed):
    plugin = terminating(make.daemon_pod(), overdue_by)

    decision = Decision(stale(node=marked(STALE), plugin=plugin))

    assert decision.steps[0] == ("restart-plugin", rail)
    assert decision.attention[STALE] == needed
    assert decision.attention[PINNED] == "repairing"


def test_a_plugin_pod_that_has_opted_out_is_not_evicted():
    plugin = make.daemon_pod(annotations={"gpuwarden.io/evict": "false"})

    assert ("restart-plugin", "plugin-not-restartable") in dry_run(stale(plugin=plugin)).steps
