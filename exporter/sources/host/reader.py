"""Every host source read once, and put together as the report's `host`."""

from dataclasses import dataclass
from typing import Any

from exporter.paths import HostPaths
from exporter.report.schema import Gpu, Host
from exporter.sources.host import (
    cdi,
    driver_files,
    limits,
    plugin_sockets,
    processes,
    runtime,
    toolkit,
)
from exporter.sources.host.files import MAX_NAMES, HostFiles, listed
from exporter.sources.host.runtime_config import CDI_FOLDERS
from exporter.sources.reading import Reading, try_read


@dataclass(frozen=True)
class HostView:
    host: Host
    readings: tuple[Reading[Any], ...]
    uses: tuple[limits.Use, ...]  # gauges, which stay out of the report


class HostReader:
    def __init__(self, paths: HostPaths, nvml_dirs: tuple[str, ...] = ()) -> None:
        self._paths = paths
        self._nvml_dirs = nvml_dirs
        self._files = HostFiles(paths.root)
        self._processes = processes.ProcessFinder(self._files)
        self._cdi = cdi.Cdi(self._files)
        self._limits = limits.Limits(self._files)

    def read(self, bus: list[Gpu] | None, node_runtime: str) -> HostView:
        files = self._files
        running = try_read(processes.NAME, self._processes.read)
        seen = running.value
        configured = runtime.read(files, seen, node_runtime)
        cdi_folders = configured.value.cdi_folders if configured.value else CDI_FOLDERS
        kinds = try_read(cdi.NAME, lambda: self._cdi.read(cdi_folders))
        version = try_read(toolkit.NAME, lambda: toolkit.read(files))
        driver = try_read(
            driver_files.NAME, lambda: driver_files.read(files, bus, seen, self._nvml_dirs)
        )
        spent = try_read(limits.NAME, lambda: self._limits.read(seen))
        if spent.value and spent.value.doubt:
            spent = spent.as_unknown(*spent.value.doubt)
        sockets = try_read(
            plugin_sockets.NAME, lambda: plugin_sockets.read(self._paths.device_plugins())
        )

        kubelet = seen.kubelet if seen else None
        uses = spent.value.uses if spent.value else ()
        host = Host(
            booted_at=seen.booted_at if seen else None,
            kubelet_started_at=kubelet.started_at if kubelet else None,
            plugin_sockets=sockets.value,
            plugin_services=_plugin_services(seen) if seen and kubelet else None,
            runtime=configured.value.runtime if configured.value else None,
            cdi_kinds=None if kinds.value is None else tuple(kind.kind for kind in kinds.value),
            cdi_devices=kinds.value,
            toolkit_version=version.value,
            nvidia_driver=driver.value,
            limits=tuple(use.as_limit() for use in uses),
        )
        return HostView(host, (running, configured, kinds, version, driver, spent, sockets), uses)


def _plugin_services(seen: processes.Processes) -> tuple[str, ...]:
    programs = [plugin.program for plugin in seen.plugins if not plugin.in_pod]
    return listed(programs[:MAX_NAMES], "device plugins")
