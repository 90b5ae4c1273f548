"""CDI specs, the toolkit and the driver's files."""

import shutil

import pytest

from tests.exporter.host.reading import facts, host_reader, source_state
from tests.standins.host import DRIVER, make_gpu, make_uuid
from tests.standins.host_files import cdi_spec, containerd_config


def test_cdi_specs_from_both_folders(system):
    assert facts(system)["cdiKinds"] == []
    system.write("/etc/cdi/nvidia.yaml", cdi_spec(["0", "0:1", make_uuid(0), "all"]))
    system.write("/etc/cdi/nvidia.yaml.bak", "{")
    for name, kind in [("plugin", "k8s.device-plugin.nvidia.com/gpu"), ("pod", "k8s.gpu.x/claim")]:
        system.write(f"/run/cdi/{name}.json", {"kind": kind, "devices": [{"name": make_uuid(1)}]})
    found = facts(system)
    assert found["cdiKinds"] == ["k8s.device-plugin.nvidia.com/gpu", "nvidia.com/gpu"]
    assert [kind["devices"] for kind in found["cdiDevices"]] == [
        [make_uuid(1)],
        ["0", "0:1", make_uuid(0), "all"],
    ]


def test_cdi_folders_follow_the_runtimes_config(system):
    config = containerd_config(3, cdi=True)
    system.run_containerd(config.replace("enable_cdi = true", 'cdi_spec_dirs = ["/opt/cdi"]'))
    system.write("/etc/cdi/unread.yaml", cdi_spec(["0"], "amd.com/gpu"))
    system.write("/opt/cdi/nvidia.yaml", cdi_spec(["0"]))
    assert facts(system)["cdiKinds"] == ["nvidia.com/gpu"]


def test_a_device_list_is_whole_or_absent(system):
    system.write("/etc/cdi/nvidia.yaml", cdi_spec([str(n) for n in range(600)]))
    assert facts(system)["cdiDevices"] == [{"kind": "nvidia.com/gpu"}]


def test_a_regenerated_spec_is_read_again(system):
    reader = host_reader(system)
    for uuid in (make_uuid(0), make_uuid(1)):
        system.write("/etc/cdi/nvidia.yaml", cdi_spec([uuid]))
        assert reader.read([], "").host.cdi_devices[0].devices == (uuid,)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.yaml", "kind: [", "Malformed"),
        ("a.yaml", "", "Malformed"),
        ("a.yaml", "[" * 100_000, "Malformed"),
        ("a.json", '{"kind": 1}', "Malformed"),
        ("a.json", '{"x":' + "[" * 100_000, "Malformed"),
        ("a.yaml", "#" * 5_000_000, "TooLarge"),
    ],
    ids=["syntax", "empty", "deep yaml", "type", "deep json", "size"],
)
def test_one_bad_spec_leaves_the_kinds_unknown(system, name, text, reason):
    system.write("/etc/cdi/nvidia.yaml", cdi_spec(["0"]))
    system.write(f"/etc/cdi/{name}", text)
    assert source_state(system, "cdi") == ("unknown", reason)
    assert "cdiKinds" not in facts(system)


def test_an_unmounted_folder_is_not_an_empty_one(system):
    system.path("/run").rmdir()
    assert source_state(system, "cdi") == ("absent", "NotMounted")
    assert "cdiKinds" not in facts(system)


def test_the_operators_toolkit_comes_first(system):
    assert source_state(system, "toolkit") == ("absent", "LibraryNotFound")
    system.install_toolkit("1.2.0")
    assert facts(system)["toolkitVersion"] == "1.2.0"
    system.install_toolkit("1.17.8", "/usr/local/nvidia/toolkit")
    assert facts(system)["toolkitVersion"] == "1.17.8"


def test_a_healthy_driver(system):
    system.host.set_gpus([make_gpu(0)])
    assert facts(system)["nvidiaDriver"] == {
        "moduleVersion": DRIVER,
        "libraryVersion": DRIVER,
        "nouveauLoaded": False,
        "devCapabilities": True,
        "nvswitches": 0,
    }


@pytest.mark.parametrize(
    ("banner", "version"),
    [
        ("x86_64 Kernel Module  450.51.06  Sun Jul 19 20:02:54 UTC 2020", "450.51.06"),
        ("Open Kernel Module for aarch64  570.144  Release Build  (dvs-builder@U22)", "570.144"),
    ],
)
def test_a_module_of_another_version_than_the_library(system, banner, version):
    text = f"NVRM version: NVIDIA UNIX {banner}\nGCC version:  gcc version 12.3.0 \n"
    system.write("/proc/driver/nvidia/version", text)
    system.set_dev_capabilities(False)
    found = facts(system)["nvidiaDriver"]
    assert (found["moduleVersion"], found["libraryVersion"]) == (version, DRIVER)
    assert found["devCapabilities"] is False


def test_nouveau_in_place_of_the_driver(system):
    system.host.set_gpus([make_gpu(0, kernel_driver="nouveau")])
    shutil.rmtree(system.path("/proc/driver"))
    system.path("/sys/module/nouveau").mkdir()
    found = facts(system)["nvidiaDriver"]
    assert found["nouveauLoaded"] is True
    assert "moduleVersion" not in found


def test_no_nvidia_no_driver_facts(system):
    assert "nvidiaDriver" not in facts(system)


def test_the_fabric_manager(system):
    def fabric():
        found = facts(system)["nvidiaDriver"]
        return found["nvswitches"], found.get("fabricManagerRunning")

    system.host.set_gpus([make_gpu(0)])
    system.add_nvswitches(4, "vfio-pci")
    assert fabric() == (0, None)
    system.add_nvswitches(4)
    assert fabric() == (4, False)
    system.stop(system.kthreadd)
    assert fabric() == (4, None)
    system.start("nv-fabricmanager -c /usr/share/nvidia/nvswitch/fabricmanager.cfg", in_pod=True)
    assert fabric() == (4, True)
