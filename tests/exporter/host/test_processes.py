import shutil
from datetime import datetime
from pathlib import Path

import psutil

from exporter.sources.host import processes
from exporter.sources.host.files import HostFiles
from exporter.vendors.nvidia.host import NvidiaHost
from tests.exporter.host.reading import facts, host_reader, source_state
from tests.lab.processes import spawn
from tests.lab.waiting import wait_for


def test_boot_and_kubelet_start(system):
    system.start_kubelet(age=3600)
    system.start("kubelet --version", age=0)
    found = facts(system)
    assert datetime.fromisoformat(found["bootedAt"]).timestamp() == system.booted
    assert datetime.fromisoformat(found["kubeletStartedAt"]).timestamp() == system.now - 3600


def test_a_plugin_is_a_service_only_outside_a_pod(system):
    system.start_kubelet()
    system.start("nvidia-device-plugin", in_pod=True)
    assert facts(system)["pluginServices"] == []
    system.start("/usr/bin/nvidia-device-plugin --device-list-strategy volume-mounts")
    assert facts(system)["pluginServices"] == ["nvidia-device-plugin"]


def test_a_process_that_ends_while_it_is_read(system):
    system.path(f"/proc/{system.start('containerd')}/status").unlink()
    assert source_state(system, "processes") == ("ok", None)
    assert source_state(system, "limits") == ("ok", None)


def test_a_tree_without_processes_claims_nothing(system):
    shutil.rmtree(system.path("/proc"))
    assert source_state(system, "processes") == ("absent", "NotMounted")
    assert not {"bootedAt", "limits", "runtime"} & facts(system).keys()


def test_a_wobbling_boot_time_changes_nothing(system):
    system.start_kubelet()
    reader = host_reader(system)
    before = reader.read([], "").host
    system.write("/proc/stat", f"btime {system.booted - 1}\n")
    assert reader.read([], "").host == before


def test_settled_processes_are_not_read_again_but_a_restart_is_seen(system, monkeypatch):
    kubelet = system.start_kubelet()
    reader = host_reader(system)
    reader.read([], "")
    reader.read([], "")
    system.stop(kubelet)
    restarted = system.start_kubelet(age=5)
    read, name_of = [], processes.name_of
    monkeypatch.setattr(processes, "name_of", lambda p, pid: read.append(pid) or name_of(p, pid))
    assert reader.read([], "").host.kubelet_started_at.timestamp() == system.now - 5
    assert read == [system.kthreadd, restarted]


def test_a_wrapper_that_becomes_the_kubelet(system):
    pid = system.start("/bin/sh /usr/bin/start-kubelet")
    reader = host_reader(system)
    assert reader.read([], "").host.kubelet_started_at is None
    system.write(f"/proc/{pid}/comm", "kubelet\n")
    assert reader.read([], "").host.kubelet_started_at is not None


def test_a_process_of_the_real_kernel(tmp_path):
    program = tmp_path / "nvidia-device-plugin"
    program.symlink_to(shutil.which("sleep"))
    with spawn([program, "600"]) as child:
        try:
            # The lab's launcher has a command line of its own, before it becomes the program.
            cmdline = psutil.Process(child.pid).cmdline
            wait_for(lambda: cmdline() == [str(program), "600"], "exec to finish")
            plugins = (
                processes.ProcessFinder(HostFiles(Path("/")), NvidiaHost().plugins).read().plugins
            )
            started = psutil.Process(child.pid).create_time()
        finally:
            child.kill()
    (found,) = (plugin for plugin in plugins if plugin.pid == child.pid)
    assert (found.program, found.parent) == (program.name, psutil.Process().pid)
    assert abs(found.started_at.timestamp() - started) <= 2
