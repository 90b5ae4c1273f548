"""NVIDIA's software on the host: its driver's files, its toolkit, and the runtime's use of it."""

from pathlib import PurePosixPath
from typing import Any

from msgspec.structs import replace

from exporter.config import Config
from exporter.report.schema import Gpu, Host, Runtime
from exporter.sources.host.files import HostFiles, listed
from exporter.sources.host.processes import Process, Processes
from exporter.sources.host.rules import HostRules
from exporter.sources.host.runtime import is_since_start, with_changed_files
from exporter.sources.host.runtime_config import RuntimeConfig
from exporter.sources.reading import Reading, try_read
from exporter.vendors.nvidia import driver_files, toolkit

_FOUND_AT_START = {"k3s", "rke2"}  # which look for NVIDIA's runtime only when they start
_NVIDIA_BINARIES = (
    "/usr/bin/nvidia-container-runtime",
    "/usr/local/nvidia/toolkit/nvidia-container-runtime",
)


class NvidiaHost(HostRules):
    def __init__(self) -> None:
        super().__init__(("nvidia-device-p", "nvidia-gpu-devi"), (driver_files.FABRIC_MANAGER,))

    def extend_runtime(
        self, runtime: Runtime, files: HostFiles, config: RuntimeConfig, daemon: Process
    ) -> Runtime:
        if config.binaries is not None:
            handlers = (name for name, binary in config.binaries.items() if _is_nvidia(binary))
            runtime = replace(runtime, nvidia_handlers=listed(handlers, "runtime handlers"))
        if hooks := config.hooks:
            has_hook = try_read("hooks", lambda: any(map(_is_nvidia, hooks())))
            runtime = replace(runtime, nvidia_hook=has_hook.value)
        if runtime.nvidia_handlers == () and runtime.distribution in _FOUND_AT_START:
            runtime = with_changed_files(runtime, _installed_since(files, daemon))
        return runtime

    def extend_host(
        self,
        host: Host,
        files: HostFiles,
        bus: list[Gpu] | None,
        processes: Processes | None,
        config: Config,
    ) -> tuple[Host, tuple[Reading[Any], ...]]:
        version = try_read(toolkit.NAME, lambda: toolkit.read(files))
        driver = try_read(
            driver_files.NAME, lambda: driver_files.read(files, bus, processes, config.nvml_dirs)
        )
        host = replace(host, toolkit_version=version.value, nvidia_driver=driver.value)
        return host, (version, driver)


def _is_nvidia(binary: str) -> bool:
    """nvidia-container-runtime, its .cdi and .legacy forms, its hook, and wrappers of them."""
    return PurePosixPath(binary).name.startswith("nvidia-")


def _installed_since(files: HostFiles, daemon: Process) -> list[str]:
    # A package's files keep the modification time of their build.
    paths = filter(files.exists, _NVIDIA_BINARIES)
    return [path for path in paths if is_since_start(files.locate(path).stat().st_ctime, daemon)]
