"""Where NVML is found."""

import pytest

from tests.exporter.running import report
from tests.standins.host import DRIVER, StandInHost, make_gpu


def host_with_library_in(root, folder):
    host = StandInHost(root / "host", folder)
    host.set_gpus([make_gpu(0)])
    return host


def configured(tmp_path, *folders):
    (tmp_path / "config.toml").write_text(f"nvmlDirs = {list(folders)}")
    return f"--config={tmp_path / 'config.toml'}"


def read(host, *flags):
    found = report(host, *flags)
    return found.summary.healthy, found.host.nvidia_driver.library_version


@pytest.mark.parametrize("folder", ["usr/lib", "lib", "lib64"])
def test_on_talos(tmp_path, folder):
    assert read(host_with_library_in(tmp_path, f"usr/local/glibc/{folder}")) == (1, DRIVER)


def test_on_bottlerocket(tmp_path):
    usr = "x86_64-bottlerocket-linux-gnu/sys-root/usr"
    host = host_with_library_in(tmp_path, f"{usr}/lib/nvidia/tesla")
    (host.root / "usr").symlink_to(f"./{usr}")
    assert read(host) == (1, DRIVER)


def test_any_other_folder_is_named_in_the_config_as_the_message_says(tmp_path):
    host = host_with_library_in(tmp_path, "opt/nvidia/550/lib")
    (host.root / "opt/nvidia/current").symlink_to("/opt/nvidia/550")
    source = report(host).source("nvml")
    assert source.reason == "LibraryNotFound"
    assert "exporter.config.nvmlDirs" in source.message
    assert read(host, configured(tmp_path, "/absent", "/opt/nvidia/current/lib")) == (1, DRIVER)


def test_a_configured_folder_comes_first_and_nodes_without_it_still_work(tmp_path):
    host = host_with_library_in(tmp_path, "usr/lib64")
    assert read(host, configured(tmp_path, "/opt/lib")) == (1, DRIVER)
    (host.root / "opt").mkdir()
    host.library_dir.rename(host.root / "opt/lib")
    host.library_dir.mkdir()
    host.library.write_text("left over from another driver")
    assert read(host, configured(tmp_path, "/opt/lib")) == (1, DRIVER)


def test_a_configured_folder_stays_inside_the_host(host, tmp_path):
    ours = StandInHost(tmp_path / "ours", "lib")
    host.library.unlink()
    flag = configured(tmp_path, str(ours.library_dir), "/../ours/lib")
    assert report(host, flag).source("nvml").reason == "LibraryNotFound"
