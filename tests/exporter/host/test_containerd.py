import json
import os

import pytest

from tests.exporter.host.reading import gpu_node, host_reader, runtime, source, source_state
from tests.standins.host_files import CONTAINERD_CONFIG, DAY, NVIDIA_RUNTIME, containerd_config

DROP_INS = ["/etc/containerd/conf.d/*.toml"]
NVIDIA_DROP_IN = "/etc/containerd/conf.d/99-nvidia.toml"
REGISTRY = """version = 2
[plugins."io.containerd.grpc.v1.cri".registry.configs."registry.example".auth]
password = "hunter2"
"""


def runtime_under(system, version):
    return host_reader(system).read([], f"containerd://{version}").host.runtime


@pytest.mark.parametrize("version", [1, 2, 3, 4])
@pytest.mark.parametrize("default", ["nvidia", None])
def test_each_config_version(system, version, default):
    system.run_containerd(containerd_config(version, default, nvidia=True))
    found = runtime(system)
    assert found["name"] == "containerd"
    assert found["configPath"] == CONTAINERD_CONFIG
    assert found["default"] == (default or "runc")
    assert found["handlers"] == ["nvidia", "runc"]
    assert found["nvidiaHandlers"] == ["nvidia"]
    assert found["restartPending"] is False


def test_no_config_file_means_the_defaults(system):
    system.run_containerd("")
    system.path(CONTAINERD_CONFIG).unlink()
    found = runtime(system)
    assert (found["default"], found["nvidiaHandlers"]) == ("runc", [])


def test_a_handler_is_judged_by_its_binary_and_not_its_name(system):
    config = containerd_config(2, "nvidia", nvidia=True).replace(NVIDIA_RUNTIME, "/usr/bin/crun")
    system.run_containerd(config.replace('""', f'"{NVIDIA_RUNTIME}.cdi"'))
    assert runtime(system)["nvidiaHandlers"] == ["runc"]


def test_an_old_table_in_a_new_file_has_no_effect(system):
    config = containerd_config(2, "nvidia", nvidia=True).replace("version = 2", "version = 3")
    system.run_containerd(config)
    assert runtime(system)["handlers"] == ["runc"]


def test_the_linux_shim_of_old_daemons(system):
    system.run_containerd(
        '[plugins.linux]\nruntime = "nvidia-container-runtime"\n'
        "[plugins.cri.containerd.default_runtime]\n"
        'runtime_type = "io.containerd.runtime.v1.linux"\n'
    )
    found = runtime_under(system, "1.2.13")
    assert (found.default, found.nvidia_handlers) == ("default", ("default",))


@pytest.mark.parametrize("imports", [DROP_INS, ["conf.d/*.toml", "config.toml"], [NVIDIA_DROP_IN]])
def test_a_drop_in_sets_the_default(system, imports):
    system.run_containerd(containerd_config(2, "runc", imports=imports))
    system.write(NVIDIA_DROP_IN, containerd_config(2, "nvidia", nvidia=True))
    assert runtime(system)["default"] == "nvidia"


def test_later_drop_ins_win_and_older_versions_are_migrated(system):
    system.run_containerd(containerd_config(3, imports=DROP_INS))
    system.write(NVIDIA_DROP_IN, containerd_config(3, "nvidia", nvidia=True))
    system.write("/etc/containerd/conf.d/zz.toml", containerd_config(2, "runc"))
    found = runtime(system)
    assert (found["default"], found["nvidiaHandlers"]) == ("runc", ["nvidia"])


def test_an_unrelated_drop_in_wipes_the_runtimes_only_under_1x(system):
    system.run_containerd(containerd_config(2, "nvidia", nvidia=True, imports=DROP_INS))
    system.write("/etc/containerd/conf.d/registry.toml", REGISTRY)
    assert runtime_under(system, "1.7.27").default == "runc"
    assert runtime_under(system, "2.0.5-k3s1").default == "nvidia"
    assert not {"default", "handlers", "nvidiaHandlers"} & runtime(system).keys()
    assert source_state(system, "runtime") == ("unknown", "Ambiguous")


def test_a_drop_in_that_the_config_does_not_import(system):
    system.run_containerd(containerd_config(3))
    system.write(NVIDIA_DROP_IN, containerd_config(3, "nvidia", nvidia=True))
    assert runtime_under(system, "2.1.4").default == "runc"
    assert runtime_under(system, "2.2.0").default is None
    assert "does not import" in source(system, "runtime")["message"]
    system.write(CONTAINERD_CONFIG, containerd_config(3, imports=[]))
    assert runtime_under(system, "2.2.0").default == "runc"


@pytest.mark.parametrize(
    ("daemon", "setting", "expected"),
    [("1.7.2", None, False), ("1.7.2", True, True), ("2.0.0", None, True), ("2.0.0", False, False)],
)
def test_cdi_follows_the_daemons_version(system, daemon, setting, expected):
    system.run_containerd(containerd_config(2, cdi=setting))
    assert runtime_under(system, daemon).cdi_enabled is expected
    assert runtime(system).get("cdiEnabled") is setting


@pytest.mark.parametrize(
    ("age", "pending"),
    [(600, True), (DAY - 1, False), (DAY + 600, False), (-DAY, False)],
    ids=["edited since", "written at the start", "edited before", "wrong clock"],
)
def test_restart_pending(system, age, pending):
    system.run_containerd(containerd_config(2, imports=DROP_INS))
    system.write(NVIDIA_DROP_IN, containerd_config(2, "nvidia", nvidia=True), age)
    found = runtime(system)
    assert found["restartPending"] is pending
    assert found.get("changedFiles", []) == [NVIDIA_DROP_IN] * pending


def test_absolute_links_stay_inside_the_host_root(system, tmp_path):
    outside = tmp_path / "config.toml"
    outside.write_text(containerd_config(2))
    system.run_containerd("")
    system.write(str(outside), containerd_config(2, "nvidia", nvidia=True))
    system.link(CONTAINERD_CONFIG, outside)
    assert runtime(system)["default"] == "nvidia"


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (REGISTRY + "[hunter2]\n[hunter2]\n", "Malformed"),
        ('version = "hunter2"', "Malformed"),
        ('[plugins.cri]\ncontainerd = "hunter2"', "Malformed"),
        ("a = " + "[" * 50_000, "Malformed"),
        (REGISTRY + "#" * 300_000, "TooLarge"),
        ('imports = ["gone.toml"]', "ReadFailed"),
        ("".join(f"[plugins.cri.containerd.runtimes.r{n}]\n" for n in range(99)), "TooLarge"),
    ],
    ids=["syntax", "type", "inner type", "nesting", "size", "missing import", "handlers"],
)
def test_a_bad_config_gives_no_guess_and_no_secret(system, config, reason):
    system.run_containerd(config)
    assert source_state(system, "runtime") == ("unknown", reason)
    assert runtime(system) == {"name": "containerd"}
    assert "hunter2" not in json.dumps(gpu_node(system))


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to(path.name)])
def test_a_pipe_or_a_link_loop_does_not_stop_the_probe(system, make):
    system.run_containerd("")
    system.path(CONTAINERD_CONFIG).unlink()
    make(system.path(CONTAINERD_CONFIG))
    assert source(system, "runtime")["state"] == "unknown"
