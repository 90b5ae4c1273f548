"""A GPU that does not join its NVLink fabric."""

import pytest

from exporter.config import Config
from remediator.context.health import fault_reasons, why_unfit
from tests.exporter.probing import Probes
from tests.exporter.running import run
from tests.standins.host import make_gpu
from tests.standins.models import H100, MODELS

A = make_gpu(0).uuid
ALLOWANCE = Config().fabric_start_seconds
STARTING, NOT_READY = ["healthy fabric-starting"], ["degraded fabric-not-ready"]
TRYING_AGAIN = ["unknown fabric-starting"]


@pytest.fixture
def probes(host, clock):
    """Running since the GPU began to join. No NVSwitch is on the bus, as with Blackwell."""
    readings = H100 | {"fabric_state": 2, "fabric_health": 0}
    host.set_gpus([make_gpu(0, **MODELS["H100"] | {"readings": readings})])
    probes = Probes(host, activity=False, idle_interval=0)
    assert probes.verdicts() == STARTING
    return probes


@pytest.fixture
def overdue(probes, clock):
    clock.advance(ALLOWANCE + 1)
    assert probes.verdicts() == NOT_READY
    return probes


def set_up_anew(host, probes, how):
    if how == "reboot":
        host.reboot()
    elif how == "reload between probes":
        host.reload_driver()
    elif how == "reload":
        host.set_nvml("DRIVER_NOT_LOADED")
        probes.next()
        host.set_nvml("ok")
    elif how == "reset":
        host.break_gpu(A, 119)
        probes.at_once()
        host.reset_gpu(A)
    else:
        assert run("clear", "--all", f"--host-root={host.root}")[0] == 0


WAYS = ["reboot", "reload", "reload between probes", "reset", "clear"]


@pytest.mark.parametrize("state", [1, 2])
def test_it_is_degraded_after_the_allowance_and_until_it_joins(host, probes, clock, state):
    host.set_readings(A, fabric_state=state)
    clock.advance(ALLOWANCE - 1)
    probes.restart()
    assert probes.verdicts() == STARTING
    clock.advance(2)
    assert probes.verdicts() == NOT_READY
    found = probes.last.report
    assert (found.gpus[0].reasons[0].needs, fault_reasons(found.gpus[0])) == ("nothing", [])
    assert found.summary.state == "Fault"
    host.set_readings(A, fabric_state=3)
    assert probes.verdicts() == ["healthy"]


@pytest.mark.parametrize("how", WAYS)
def test_the_allowance_starts_again(host, probes, clock, how):
    clock.advance(ALLOWANCE - 1)
    set_up_anew(host, probes, how)
    probes.next()
    clock.advance(ALLOWANCE - 1)
    assert probes.verdicts() == STARTING
    clock.advance(2)
    assert probes.verdicts() == NOT_READY


@pytest.mark.parametrize("how", WAYS)
def test_a_new_allowance_is_no_cure(host, overdue, clock, how):
    set_up_anew(host, overdue, how)
    assert overdue.verdicts() == TRYING_AGAIN
    assert why_unfit(overdue.last.report.gpus[0])
    clock.advance(ALLOWANCE + 1)
    assert overdue.verdicts() == NOT_READY


def test_one_that_has_joined_gets_the_whole_allowance_next_time(host, overdue, clock):
    host.set_readings(A, fabric_state=3)
    overdue.next()
    clock.advance(86_400)
    host.set_readings(A, fabric_state=2)
    assert overdue.verdicts() == STARTING


def test_a_failed_reading_or_a_step_of_the_clock_clears_nothing(host, overdue, clock):
    host.set_nvml("TIMEOUT")
    assert overdue.verdicts() == ["unknown fabric-not-ready"]
    host.set_nvml("ok")
    host.set_readings(A, fabric_state=None)
    assert overdue.verdicts() == NOT_READY
    host.set_readings(A, fabric_state=2)
    clock.booted_at -= 7200
    assert overdue.verdicts() == NOT_READY


def test_a_clock_that_steps_back_does_not_add_its_step_to_the_allowance(probes, clock):
    clock.booted_at -= 7200
    probes.next()
    clock.advance(ALLOWANCE + 1)
    assert probes.verdicts() == NOT_READY


@pytest.mark.parametrize("why", ["no fabric", "MIG", "the config"])
def test_it_need_not_join(host, overdue, clock, why):
    probes = overdue
    if why == "no fabric":
        host.set_readings(A, fabric_state=0)
    elif why == "MIG":
        host.change_gpu(A, mig_enabled=True)
    else:
        probes = Probes(host, activity=False, require_fabric=False)
    assert probes.verdicts() == ["healthy"]
    clock.advance(ALLOWANCE + 1)
    assert probes.verdicts() == ["healthy"]


def test_the_time_runs_only_while_something_keeps_the_gpu_set_up(host, kubelet, probes, clock):
    offered = host.plugin_ids
    kubelet.set({})
    host.set_readings(A, persistence=0)
    clock.advance(ALLOWANCE + 1)
    assert probes.verdicts() == STARTING
    kubelet.set({"nvidia.com/gpu": offered})
    clock.advance(ALLOWANCE + 1)
    assert probes.verdicts() == NOT_READY


def test_the_running_exporter_takes_the_allowance_from_its_config(host, start, tmp_path):
    host.set_readings(A, fabric_state=1, fabric_status=0)
    (tmp_path / "config.toml").write_text("fabricStartSeconds = 0.5")
    exporter = start(f"--config={tmp_path / 'config.toml'}")
    exporter.until(
        lambda: exporter.value("gpu_health_reason", code="fabric-not-ready", uuid=A), "the reason"
    )
    assert exporter.value("gpu_health", health="degraded") == 1
