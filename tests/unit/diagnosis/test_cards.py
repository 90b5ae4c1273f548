"""Cards that a node lacks or cannot use, where history cannot show it."""

import pytest

from tests.unit.builders import (
    daemon_pod,
    daemon_set,
    dry_run,
    gpu,
    gpu_id,
    gpu_node,
    node,
)
from tests.unit.diagnosis.stacks import (
    amd_plugin,
    assert_harmless,
    assert_quiet,
    explained,
    full_text,
    rejection,
    run,
    storm,
)

TYPE = "node.kubernetes.io/instance-type"


def fleet(*counts, labels, exporter=True, **fields):
    objects = [daemon_set()]
    for number, gpus in enumerate(counts):
        machine = node(f"gpu-{number}", gpus, labels=labels)
        own = {name: values[number] for name, values in fields.items()}
        cards = [gpu(index, uuid=gpu_id((number, index)), **own) for index in range(gpus)]
        objects += [machine, daemon_pod(node=f"gpu-{number}")]
        objects += [gpu_node(machine, cards)] if exporter else []
    return dry_run(objects)


@pytest.mark.parametrize(("exporter", "confidence"), [(True, "confirmed"), (False, "suspected")])
def test_seven_gpus_among_machines_with_eight(exporter, confidence):
    options = {"labels": {TYPE: "dgx"}, "exporter": exporter}
    finding = explained(fleet(8, 7, 8, **options), "node-unlike-peers", confidence)
    assert (finding["node"], "7 GPUs" in finding["summary"]) == ("gpu-1", True)
    assert_quiet(fleet(8, 8, 8, **options))


def test_a_known_instance_type_needs_no_peers():
    labels = {TYPE: "p5.48xlarge"}
    assert "p5.48xlarge has 8" in full_text(explained(fleet(7, labels=labels), "node-unlike-peers"))
    assert_quiet(fleet(8, labels=labels))


def test_machines_that_only_share_a_model_may_be_smaller():
    assert_quiet(fleet(8, 4, 8, labels={}))
    explained(fleet(8, 7, 8, labels={}), "node-unlike-peers", "suspected")


def test_fewer_nvlinks_than_its_peers():
    options = {"labels": {TYPE: "dgx"}}
    result = fleet(2, 2, 2, nvlinks=(18, 18, 16), **options)
    assert "32 NVLinks" in explained(result, "node-unlike-peers", "confirmed")["summary"]
    assert_quiet(fleet(2, 2, 2, nvlinks=(18, 18, None), **options))


def test_a_count_that_was_accepted():
    accepted = {"gpuwarden.io/accepted-gpus": "7"}
    assert_quiet(run(node(gpus=7, labels={TYPE: "p5.48xlarge"}, annotations=accepted)))


def test_a_gpu_on_the_bus_that_the_driver_does_not_list():
    unseen = gpu(1, seenBy=["pci"], uuid=None, health="unknown")
    result = run(node(gpus=1), report={"gpus": [gpu(0), unseen]})
    assert explained(result, "driver-not-loaded", "suspected")["devices"] == [unseen["pciAddress"]]


def test_a_working_gpu_that_the_plugin_leaves_out():
    result = run(node(gpus=1), report={"offered": [gpu_id(0)]})
    assert result.one("plugin-not-registered")["devices"] == [gpu_id(1)]
    assert_harmless(result)


@pytest.mark.parametrize(("xid", "code"), [(48, "gpu-fault"), (79, "gpu-missing")])
def test_without_the_exporter_the_plugins_log_raises_a_suspicion(xid, code):
    log = f"XidCriticalError: Xid={xid} on Device={gpu_id(0)}; marking device as unhealthy."
    finding = explained(run(node(allocatable=1), log=log), code, "suspected")
    assert "Do not restart the device plugin" in finding["fix"]


def test_a_gpu_too_old_for_health_checks():
    log = f"Warning: {gpu_id(0)} is too old to support healthchecking. Marking it unhealthy."
    result = run(node(gpus=1, allocatable=0), log=log, report={"gpus": [gpu()], "offered": []})
    finding = explained(result, "plugin-withholds-healthy-gpu", "suspected")
    assert "DP_DISABLE_HEALTHCHECKS" in finding["fix"]


def test_amds_plugin_marks_a_device():
    machine = node(gpus=8, allocatable=7, resource="amd.com/gpu")
    explained(run(machine, plugins=amd_plugin()), "gpu-fault", "suspected")


def test_rejections_tell_of_a_lost_gpu_until_the_node_restarts():
    pods = storm(rejection("rpc error: nvml: GPU is lost"), 1)
    explained(run(node(), *pods), "gpu-missing", "suspected")
    assert "gpu-missing" not in run(node(ready_for=1), *pods).codes


@pytest.mark.parametrize(
    ("kind", "status", "reason", "codes"),
    [
        ("XidCriticalError", "True", "", ["gpu-fault"]),
        ("XidCriticalError", "False", "", []),
        ("AcceleratedHardwareReady", "False", "NvidiaXID79Error", ["gpu-missing"]),
        ("AcceleratedHardwareReady", "False", "NvidiaXID31Error", []),
        ("AcceleratedHardwareReady", "True", "NvidiaGPUIsReady", []),
        ("GPUsConfigured", "True", "Default", []),
    ],
)
def test_other_agents_xids_count_only_without_a_report(kind, status, reason, codes):
    machine = node(conditions=[{"type": kind, "status": status, "reason": reason}])
    result = run(machine)
    assert (result.codes, result.steps) == (codes, [])
    assert_quiet(run(machine, report={}))
