"""Xids whose action turns on what follows: 48 with its 63, and 109 that recurs."""

import pytest

from exporter.health.symptoms import ALARM_SECONDS
from exporter.vendors.nvidia.xid_sequences import EVENT_SECONDS
from remediator.context.health import has_fault
from tests.exporter.probing import Probes, verdicts
from tests.standins.host import Mig, make_gpu, make_uuid
from tests.standins.kernel_log import recovery_line

pytestmark = pytest.mark.usefixtures("clock")

A, B = make_gpu(0).uuid, make_gpu(1).uuid
SLOT = make_gpu(0).pci_address
LATER = EVENT_SECONDS + 1


def calls_for(report):
    """What the remediator makes of the first GPU."""
    gpu = report.gpus[0]
    if not has_fault(gpu):
        return "nothing"
    urgent = gpu.health == "failed" and any(
        reason.needs == "reset" and not (reason.can_wait or reason.suspected)
        for reason in gpu.reasons
    )
    return "eviction" if urgent else "cordon"


@pytest.mark.parametrize("restart", [False, True])
def test_no_report_calls_for_an_eviction_when_63_follows_48(host, probes, clock, restart):
    for _ in range(2):  # nor when it happens again
        # As a real driver logs it: 48 comes again for each channel, on both sides of the 63.
        for number in (48, 171, 48, 63, 48):
            host.log_xid(A, number)
            assert calls_for(probes.at_once()) == "cordon"
            if restart:
                probes.restart()
            assert calls_for(probes.next()) == "cordon"
            clock.advance(1)
        clock.advance(ALARM_SECONDS)
        assert calls_for(probes.next()) == "cordon"
    assert probes.last.report.gpus[0].health == "degraded"


def test_a_pair_is_ended_by_the_reset_that_remaps_the_row(host, probes):
    host.set_readings(A, remap_pending=1)
    host.log_xid(A, 48)
    host.log_xid(A, 63)
    assert probes.verdicts()[0] == "degraded remap-pending xid-48 xid-63"
    host.reset_gpu(A)
    assert probes.verdicts()[0] == "healthy xid-63"


def test_a_63_that_is_read_late_still_counts(host, probes, clock):
    host.log_xid(A, 48)
    probes.next()
    host.log_xid(A, 63)
    clock.advance(600)
    clock.booted_at += 90  # and the two clocks have drifted apart
    probes.restart()
    assert calls_for(probes.next()) == "cordon"


@pytest.mark.parametrize("meanwhile", ["nothing", "a restart", "no log", "a step back", "more 48s"])
def test_a_48_alone_turns_urgent(host, probes, clock, meanwhile):
    host.log_xid(A, 48)
    assert calls_for(probes.at_once()) == "cordon"
    clock.advance(EVENT_SECONDS - 1)
    if meanwhile == "a restart":
        probes.restart()
    elif meanwhile == "no log":
        host.remove_kernel_log()
    elif meanwhile == "a step back":
        clock.booted_at -= 7200
    elif meanwhile == "more 48s":
        host.log_xid(A, 48)
    probes.next()
    clock.advance(2)
    assert calls_for(probes.at_once()) == "eviction"
    probes.restart()
    assert probes.verdicts()[0] == "failed xid-48"


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize(
    "story",
    [
        [(A, 63), (A, 48)],
        [(A, 48), (B, 63)],
        [(A, 48), LATER, (A, 63)],
        [(A, 48), LATER, (A, 48), (A, 63)],
        [(A, 48), (A, 63), LATER, (A, 48)],
    ],
    ids=["an earlier 63", "another GPU's", "too late", "first one alone", "second one alone"],
)
def test_a_63_excuses_only_its_own_48(host, probes, clock, story, watched):
    for step in (*story, LATER):
        if step == LATER:
            clock.advance(step)
        else:
            host.log_xid(*step)
        if watched:
            probes.at_once()
    probes.restart()
    assert calls_for(probes.next()) == "eviction"


def test_a_48_that_was_only_suspected_does_not_make_a_new_pair_urgent(host, clock):
    host.log_xid(A, 48)
    clock.advance(600)
    probes = Probes(host)
    assert probes.verdicts()[0] == "unknown xid-48?"
    for number in (48, 63):
        host.log_xid(A, number)
        assert calls_for(probes.at_once()) == "cordon"


@pytest.mark.parametrize(("asked_for", "expected"), [(1, "eviction"), (4, "cordon")])
def test_the_drivers_request_outweighs_the_pair(host, probes, asked_for, expected):
    host.log_xid(A, 48)
    host.log_xid(A, 63)
    host.kernel_log.write(recovery_line(SLOT, 0, asked_for))
    assert calls_for(probes.at_once()) == expected


def test_a_failed_remap_is_urgent_at_once(host, probes):
    host.log_xid(A, 48)
    host.log_xid(A, 64)
    assert calls_for(probes.at_once()) == "eviction"


def test_a_63_counts_for_the_48s_of_every_instance(host, probes, clock):
    host.change_gpu(A, mig=(Mig(make_uuid(1, "MIG"), gpu_instance=1),))
    for number, instance in ((48, None), (63, None), (48, 1)):
        host.log_xid(A, number, instance=instance)
    clock.advance(LATER)
    assert calls_for(probes.next()) == "cordon"


def test_one_109_is_an_applications_fault_however_many_lines_it_logs(host, probes, clock):
    for _ in range(2):
        for _ in range(4):
            host.log_xid(A, 109)
            clock.advance(1)
            assert verdicts(probes.at_once())[0] == "healthy xid-109"
        clock.advance(ALARM_SECONDS + 1)
        probes.next()


def test_a_109_that_recurs_is_a_warning_for_an_hour(host, probes, clock):
    host.log_xid(A, 109)
    probes.next()
    clock.advance(300)
    host.log_xid(A, 109)
    probes.restart()
    assert probes.verdicts()[0] == "degraded xid-109"
    assert calls_for(probes.last.report) == "nothing"
    clock.advance(ALARM_SECONDS + 1)
    assert probes.verdicts()[0] == "healthy xid-109"


def test_a_109_with_the_drivers_request_fails_the_gpu(host, probes):
    host.break_gpu(A, 109)
    assert calls_for(probes.at_once()) == "eviction"


def test_the_config_holds_whatever_follows(host, clock):
    probes = Probes(host, xids={48: "reset", 109: "none"})
    probes.next()
    for _ in range(2):
        for uuid, number in ((A, 48), (A, 63), (B, 109)):
            host.log_xid(uuid, number)
        assert probes.verdicts() == ["failed xid-48 xid-63", "healthy xid-109"]
        clock.advance(LATER)
