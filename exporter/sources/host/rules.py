"""A vendor's part in reading the host."""

from typing import Any

from exporter.config import Config
from exporter.report.schema import Gpu, Host, Runtime
from exporter.sources.host.files import HostFiles
from exporter.sources.host.processes import Process, Processes
from exporter.sources.host.runtime_config import RuntimeConfig
from exporter.sources.reading import Reading


class HostRules:
    def __init__(self, plugins: tuple[str, ...], daemons: tuple[str, ...] = ()) -> None:
        """Takes the names of the vendor's processes, which the kernel cuts to 15 characters."""
        self.plugins = plugins
        self.daemons = daemons

    def extend_runtime(
        self, runtime: Runtime, files: HostFiles, config: RuntimeConfig, daemon: Process
    ) -> Runtime:
        """Add how the container runtime is set up for the vendor's GPUs."""
        return runtime

    def extend_host(
        self,
        host: Host,
        files: HostFiles,
        bus: list[Gpu] | None,
        processes: Processes | None,
        config: Config,
    ) -> tuple[Host, tuple[Reading[Any], ...]]:
        """Add what the vendor's own sources say, and return their states too."""
        return host, ()
