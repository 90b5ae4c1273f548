"""When the exporter keeps away from a GPU, and when it comes back."""

import shutil

import pytest

from exporter.cluster.node import Node
from exporter.cluster.view import ClusterView
from exporter.report.device_ids import Presence, presence
from tests.exporter.probing import Probes, verdicts
from tests.exporter.running import GPU, holder
from tests.standins.host import make_gpu, make_uuid, write_atomically
from tests.standins.models import MODELS, OLD_DRIVER

A, B = make_gpu(0).uuid, make_gpu(1).uuid
IDLE = MODELS["RTX3090"]


@pytest.fixture
def idle(host, kubelet):
    host.set_gpus([make_gpu(0, **IDLE), make_gpu(1, **IDLE)])
    probes = Probes(host)
    probes.next()
    host.nvml_calls()
    return probes


def test_idle_cards_without_persistence_are_left_asleep(host, idle):
    before = idle.last
    assert (idle.next().gpus, host.nvml_calls()) == (before.report.gpus, [])
    assert [(c.values, c.read_at) for c in idle.last.cards] == [
        (c.values, c.read_at) for c in before.cards
    ]


def test_they_are_read_when_their_time_has_come(host, kubelet):
    host.set_gpus([make_gpu(0, **IDLE)])
    probes = Probes(host, idle_interval=0.001)
    probes.next()
    host.nvml_calls()
    probes.next()
    assert host.nvml_calls() == ["init", A]


@pytest.mark.parametrize("change", ["a pod", "an Xid", "a new offer"])
def test_they_are_read_at_once_on(host, kubelet, idle, change):
    if change == "a pod":
        kubelet.set(allocations=[holder("train-0", A)])
    elif change == "an Xid":
        host.log_xid(A, 119)
    else:  # which an old reading would call vanished
        host.set_gpus([make_gpu(0, **IDLE), make_gpu(1, make_uuid("new"), **IDLE)])
        kubelet.set({GPU: host.plugin_ids})
    found = idle.next()
    assert host.nvml_calls() == ["init", *host.plugin_ids]
    assert {presence(found, GPU, name) for name in host.plugin_ids} == {Presence.PRESENT}


def test_a_busy_cards_idle_neighbour_is_not_opened(host, kubelet):
    host.set_gpus([make_gpu(0, **IDLE), make_gpu(1, **IDLE, processes=((9, 1),))])
    probes = Probes(host)
    before = probes.next().gpus
    host.nvml_calls()
    assert (probes.next().gpus, host.nvml_calls()) == (before, ["init", B])


def test_nvml_is_not_started_while_every_card_is_suspended(host, kubelet):
    """Starting it may wake them all, which the stand-in cannot show."""
    for gpu in host.gpus:
        host.write_sysfs(gpu.pci_address, {"power/runtime_status": "suspended"})
    host.nvml_calls()
    assert (Probes(host).verdicts(probes=2), host.nvml_calls()) == (["unknown suspended"] * 2, [])


def test_a_suspended_card_is_not_opened(host, kubelet):
    def set_power(state):
        host.write_sysfs(host.gpus[0].pci_address, {"power/runtime_status": state})

    set_power("suspended")
    host.nvml_calls()
    probes = Probes(host)
    found = probes.next()
    assert (verdicts(found), host.nvml_calls()) == (["unknown suspended", "healthy"], ["init", B])
    assert presence(found, GPU, A) is Presence.CANNOT_TELL

    set_power("active")
    probes.next()
    set_power("suspended")
    host.nvml_calls()
    host.log_xid(B, 31)
    asleep = probes.next().gpus[0]
    assert (asleep.uuid, asleep.health, probes.last.cards[0].values) == (A, "healthy", {})
    assert host.nvml_calls() == ["init", B]


def test_nvml_is_left_alone_during_maintenance(host, probes):
    host.nvml_calls()
    planned = probes.next(ClusterView(Node(maintenance="a label says so")))
    write_atomically(host.root / "sys/module/nvidia/initstate", "going\n")
    unloading = probes.next()
    assert [found.source("nvml").reason for found in (planned, unloading)] == ["Maintenance"] * 2
    assert (verdicts(unloading), host.nvml_calls()) == (["unknown", "unknown"], [])


def test_a_driver_that_arrives_later_and_is_then_upgraded(host):
    host.set_gpus([make_gpu(0, kernel_driver=None)])
    shutil.rmtree(host.root / "proc/driver")
    host.library.unlink()
    probes = Probes(host)
    assert probes.next().source("nvml").reason == "DriverNotLoaded"
    for version, has_new_calls in ((OLD_DRIVER, False), ("580.65.06", True)):
        host.install_library(version)
        host.set_gpus([make_gpu(0)], version)
        (gpu,) = probes.next().gpus
        assert (gpu.health, gpu.driver_version) == ("healthy", version)
        assert ("memory_reserved_bytes" in probes.last.cards[0].values) == has_new_calls
