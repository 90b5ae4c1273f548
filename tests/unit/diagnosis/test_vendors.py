"""What the vendors' programs really do, and what a healthy report does and does not rule out."""

import pytest

from tests.unit.builders import (
    HOUR,
    MINUTE,
    allocation,
    container,
    crashing,
    daemon_pod,
    daemon_set,
    dry_run,
    gpu,
    gpu_id,
    gpu_node,
    key,
    node,
    pending_pod,
)
from tests.unit.diagnosis.stacks import (
    CORDON,
    RESTART,
    UNCORDON,
    amd_plugin,
    assert_quiet,
    explained,
    full_text,
    hami_plugin,
    replica,
    run,
)
from tests.unit.diagnosis.test_field_reports import failed, labelled_for, xid

AMD = "amd.com/gpu"


@pytest.mark.parametrize("image", ["k8s-dra-driver-gpu:v25.3", "dra-driver-nvidia-gpu:v0.4"])
@pytest.mark.parametrize(
    ("containers", "codes"),
    [(["compute-domains"], ["plugin-not-scheduled"]), (["compute-domains", "gpus"], [])],
)
def test_the_dra_driver_stands_in_for_the_plugin_only_if_it_serves_gpus(image, containers, codes):
    plugins = {"name": "plugins", "hostPath": {"path": "/var/lib/kubelet/plugins"}}
    programs = [container(name, image=f"example.com/{image}") for name in containers]
    driver = daemon_set("kubelet", "dra", labels={}, containers=programs, volumes=[plugins])
    machine = node(gpus=None)

    result = dry_run([machine, gpu_node(machine, offered=[]), driver, daemon_pod(driver)])

    assert result.codes == codes


def test_gpus_that_never_join_their_fabric_are_cordoned_and_keep_their_pods():
    job = replica()
    waiting = {"health": "degraded", "reasons": [{"code": "fabric-not-ready"}]}
    report = {
        "gpus": [gpu(0, **waiting), gpu(1, **waiting)],
        "allocations": [allocation(job, gpu_id(0))],
    }

    result = run(node(), job, report=report | {"host": {"nvidiaDriver": {"nvswitches": 0}}})

    assert result.one("fabric-manager-down")["confidence"] == "confirmed"
    assert (result.codes, result.steps) == (["fabric-manager-down"], [("cordon", "needs-approval")])


def test_a_report_that_counts_no_nvswitch_does_not_rule_a_fabric_out():
    job = replica(status=crashing())
    logs = {key(job): "cudaGetDeviceCount() Error 802: system not yet initialized"}

    result = run(node(), job, logs=logs, report={"host": {"nvidiaDriver": {"nvswitches": 0}}})

    assert explained(result, "fabric-manager-down", "suspected")["severity"] == "warning"


def amd_gpus(number):
    bound = {"vendor": "amd", "kernelDriver": "amdgpu", "seenBy": ["pci", "amdgpu"]}
    return [gpu(index, uuid=None, aliases=[], **bound) for index in range(number)]


@pytest.mark.parametrize(("present", "codes"), [(2, ["gpu-fault"]), (1, [])])
def test_a_report_does_not_overrule_amds_plugin_on_a_gpu_that_is_there(present, codes):
    gpus = amd_gpus(present)
    report = {"gpus": gpus, "offered": [gpus[0]["pciAddress"]], "resource": AMD}
    report["sources"] = {"nvml": "absent", "amdgpu": "ok"}

    result = run(node(allocatable=1, resource=AMD), plugins=amd_plugin(), report=report)

    assert (result.codes, result.plan) == (codes, [])


def raised(kind, **fields):
    return node(conditions=[{"type": kind, "status": "True", **fields}])


def test_a_report_overrules_another_agents_xid_only_if_it_has_read_the_kernel_log():
    machine = raised("GpuXidError", message="Detected XID 48 for GPU 0")

    assert_quiet(run(machine, report={}))
    explained(run(machine, report={"sources": {"kmsg": "unknown"}}), "gpu-fault", "suspected")


def test_a_report_does_not_overrule_a_test_that_the_exporter_does_not_make():
    explained(run(raised("GpuDiagnostics", reason="TestFailed"), report={}), "gpu-fault")


def test_an_idle_imex_daemon_is_no_fault_of_a_card():
    machine = raised("GpuNvlinkWatch", message="ErrorCode:DCGM_FR_IMEX_UNHEALTHY not READY")

    assert_quiet(run(machine, report={}))


BOOT = node()["status"]["nodeInfo"]["bootID"]


@pytest.mark.parametrize(
    ("reason", "boot", "codes"),
    [
        ('{"63":true}', BOOT, []),
        ('{"48":true,"63":true}', BOOT, ["gpu-fault"]),
        ('{"79":true}', BOOT, ["gpu-missing"]),
        ('{"79":true}', "an-earlier-boot", []),
    ],
)
def test_gkes_condition_holds_json(reason, boot, codes):
    assert run(raised("XidCriticalError", reason=reason, message=boot)).codes == codes


def shares(*gpus):
    return [f"{each}-{share}" for each in gpus for share in range(3)]


def test_hamis_shares_name_gpus_that_are_there():
    job = replica()
    offered = shares(gpu_id(0), gpu_id(1))
    report = {"offered": offered, "allocations": [allocation(job, offered[0])]}

    result = run(node(gpus=6), job, plugins=hami_plugin(), report=report)

    assert_quiet(result)
    assert result["unchecked"] == []


def test_a_swapped_gpu_that_hami_still_offers_is_found_and_no_pod_goes_for_its_id():
    job = replica()
    offered = shares(gpu_id("old"), gpu_id(1))
    report = {"offered": offered, "allocations": [allocation(job, offered[0])]}

    result = run(node(gpus=6), job, plugins=hami_plugin(), report=report)

    assert result.one("plugin-stale-inventory")["devices"] == [gpu_id("old")]
    assert result.steps == [CORDON, RESTART, UNCORDON]


def test_the_id_that_hami_gave_a_pod_does_not_put_it_on_the_failed_gpu():
    job = replica()
    offered = shares(gpu_id(0), gpu_id(1))
    report = {"gpus": [failed(0, xid(48, "reset")), gpu(1)], "offered": offered}
    report["allocations"] = [allocation(job, offered[0])]

    result = run(node(gpus=6), job, plugins=hami_plugin(), report=report)

    assert result.steps == [CORDON]
    assert [gap["what"] for gap in result["unchecked"]] == ["device ids on gpu-1"]


@pytest.mark.parametrize("allocatable", [0, 2])
def test_an_amd_driver_upgrade_is_maintenance_until_it_lasts(allocatable):
    def upgrading(seconds):
        taints = ["amd-gpu-driver-upgrade=true:NoSchedule"]
        machine = labelled_for(seconds, {}, taints=taints, resource=AMD, allocatable=allocatable)
        return dry_run([machine, amd_plugin(), pending_pod(resource=AMD)])

    early, late = upgrading(5 * MINUTE), upgrading(2 * HOUR)

    assert {each["severity"] for each in early.findings if each["node"]} <= {"info"}
    assert "maintenance-stuck" in late.roots
    assert not [f for f in early.findings + late.findings if "toleration" in f["fix"].lower()]


def test_the_advice_for_a_reset_first_stops_what_holds_the_gpu():
    fix = run(node(), report={"gpus": [failed(0, xid(95, "reset")), gpu(1)]}).findings[0]["fix"]

    assert fix.index("the device plugin") < fix.index("nvidia-smi -r") < fix.index("start them")


def test_a_lost_gpu_is_reported_with_its_xid():
    lost = failed(0, {"code": "lost", "needs": "reboot"}, xid(79, "reboot"))

    assert "Xid 79" in full_text(run(node(), report={"gpus": [lost, gpu(1)]}).one("gpu-missing"))
