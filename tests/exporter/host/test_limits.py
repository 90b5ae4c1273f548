import ctypes
import json
import os
from pathlib import Path

import pytest

from exporter.sources.host import descriptors, limits
from tests.exporter.host.reading import facts, gpu_node, host_reader, source_state

IN_CREATE = 0x100


def limit(system, name):
    return next(found for found in facts(system)["limits"] if found["name"] == name)


def test_a_healthy_node_reports_no_gauge(system):
    system.start("kubelet", inotify=[40, 2, 1])
    before = facts(system)["limits"]
    assert before == [
        {"name": name, "max": most, "exhausted": False, "nearlySpent": False}
        for name, most in [
            ("descriptors", 2**53),
            ("inotify-instances", 128),
            ("inotify-watches", 8192),
        ]
    ]
    system.start("promtail", inotify=[300])
    system.set_limits(open_files=9000)
    assert facts(system)["limits"] == before


@pytest.mark.parametrize(("held", "exhausted"), [(100, True), (90, False)])
def test_instances_name_their_holders(system, held, exhausted):
    system.start("promtail --client.url=https://me:hunter2@logs", inotify=[1] * held)
    for _ in range(14):
        system.start("containerd-shim-runc-v2", inotify=[1, 1])
    assert limit(system, "inotify-instances") == {
        "name": "inotify-instances",
        "max": 128,
        "exhausted": exhausted,
        "nearlySpent": True,
        "holders": [{"name": "promtail", "count": held}, {"name": "containerd-shim", "count": 28}],
    }
    assert limit(system, "inotify-watches")["nearlySpent"] is False
    assert "hunter2" not in json.dumps(gpu_node(system))


@pytest.mark.parametrize(("uid", "exhausted"), [(0, True), (1000, False)])
def test_only_roots_watches_count(system, uid, exhausted):
    system.start("node", uid=uid, inotify=[8000, 192])
    assert limit(system, "inotify-watches")["exhausted"] is exhausted


def test_system_descriptors_with_capped_and_printable_holders(system):
    for n in range(9):
        system.start(f"worker{n}", uid=1000, files=10 + n)
    system.start("x", name="a) b\x1b\udcff", files=30)
    system.set_limits(open_files=65_536, file_max=65_536)
    found = limit(system, "descriptors")
    assert found["exhausted"] is True
    names = [holder["name"] for holder in found["holders"]]
    assert names == [r"a) b\x1b\udcff", "worker8", "worker7", "worker6", "worker5"]


@pytest.mark.parametrize(("files", "exhausted"), [(64, True), (12, False)])
def test_the_plugins_own_descriptors(system, files, exhausted):
    system.start("nvidia-device-plugin", in_pod=True, files=files, max_files=64)
    found = limit(system, "plugin-descriptors")
    assert (found["max"], found["exhausted"]) == (64, exhausted)


def test_a_partial_view_can_prove_a_limit_spent_but_not_free(system):
    system.stop(system.kthreadd)
    system.start("promtail", inotify=[1] * 128)
    assert source_state(system, "limits") == ("unknown", "PartialView")
    assert limit(system, "inotify-instances")["exhausted"] is True
    assert "exhausted" not in limit(system, "inotify-watches")


def test_descriptors_that_may_not_be_read(system, monkeypatch):
    def denied(*_):
        raise PermissionError

    monkeypatch.setattr(descriptors, "_watches_by_instance", denied)  # root is never denied here
    assert source_state(system, "limits") == ("unknown", "PermissionDenied")
    assert limit(system, "inotify-instances") == {"name": "inotify-instances", "max": 128}


def test_the_count_is_bounded(system, monkeypatch):
    monkeypatch.setattr(descriptors, "MAX_LINKS", 20)
    system.start("envoy", files=50)
    assert source_state(system, "limits") == ("unknown", "TooLarge")


def test_a_malformed_sysctl(system):
    system.write("/proc/sys/fs/inotify/max_user_watches", "many\n")
    assert source_state(system, "limits") == ("unknown", "Malformed")
    assert "limits" not in facts(system)


def test_use_is_counted_rarely_but_a_raised_limit_shows_at_once(system, monkeypatch):
    def instances():
        return next(u for u in reader.read([], "").uses if u.name == "inotify-instances")

    reader = host_reader(system)
    system.start("promtail", inotify=[1] * 128)
    assert instances().as_limit().exhausted
    system.set_limits(instances=1024)
    system.start("fluent-bit", inotify=[1])
    assert (instances().used, instances().as_limit().exhausted) == (128, False)
    later = limits.time.monotonic() + limits.RECOUNT_SECONDS
    monkeypatch.setattr(limits.time, "monotonic", lambda: later)
    assert instances().used == 129


def test_watches_are_counted_on_the_real_kernel(tmp_path):
    def watches():
        return descriptors._watches_by_instance(Path("/proc"), os.getpid())

    libc, before = ctypes.CDLL(None), watches()
    instance = libc.inotify_init()
    for name in "abc":
        (tmp_path / name).mkdir()
        libc.inotify_add_watch(instance, bytes(tmp_path / name), IN_CREATE)
    after = watches()
    os.close(instance)
    assert sorted(after) == sorted([*before, 3])
