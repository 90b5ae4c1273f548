"""The kubelet's container runtime: how its files configure it, and whether it has read them."""

import posixpath
import time
from dataclasses import dataclass, replace

from exporter.report.schema import ABSENT, Runtime
from exporter.sources.host import containerd, crio, docker
from exporter.sources.host.files import MAX_NAMES, HostFiles, listed
from exporter.sources.host.processes import Process, Processes
from exporter.sources.host.runtime_choice import CRIO, DOCKER, Choice, choose
from exporter.sources.host.runtime_config import CDI_FOLDERS, RuntimeConfig, is_nvidia
from exporter.sources.reading import Reading, Unreadable, try_read
from exporter.text import one_line

NAME = "runtime"
# Start times are whole seconds, and distributions write the config just before the start.
_SLACK_SECONDS = 3
_TEMPLATES = {
    "k3s": ("config.toml.tmpl", "config-v3.toml.tmpl"),
    "rke2": ("config.toml.tmpl", "config-v3.toml.tmpl"),
    "microk8s": ("containerd-template.toml",),
}
_FOUND_AT_START = {"k3s", "rke2"}
_NVIDIA_BINARIES = (
    "/usr/bin/nvidia-container-runtime",
    "/usr/local/nvidia/toolkit/nvidia-container-runtime",
)


@dataclass(frozen=True)
class RuntimeView:
    runtime: Runtime
    cdi_folders: tuple[str, ...] = CDI_FOLDERS
    doubt: str | None = None


def read(files: HostFiles, processes: Processes | None, node_says: str) -> Reading[RuntimeView]:
    chosen = try_read(NAME, lambda: _choose(files, processes, node_says))
    if (choice := chosen.value) is None:
        return Reading(chosen.source, None, chosen.seconds)
    reading = try_read(NAME, lambda: _describe(files, choice))
    if reading.value is None:
        known = Runtime(name=choice.name, distribution=choice.distribution)
        reading = replace(reading, value=RuntimeView(known))
    elif reading.value.doubt:
        reading = reading.as_unknown("Ambiguous", one_line(reading.value.doubt))
    return replace(reading, seconds=chosen.seconds + reading.seconds)


def _choose(files: HostFiles, processes: Processes | None, node_says: str) -> Choice:
    if processes is None or (kubelet := processes.kubelet) is None:
        raise Unreadable("NoKubelet", "no kubelet process is visible", ABSENT)
    files.require("/etc")
    return choose(files, processes, kubelet, node_says)


def _describe(files: HostFiles, choice: Choice) -> RuntimeView:
    if (daemon := choice.daemon) is None:
        raise Unreadable("NotRunning", f"the kubelet's {choice.name} is not running")
    if choice.name == DOCKER:
        config = docker.read(files, daemon)
    elif choice.name == CRIO:
        config = crio.read(files, daemon, choice.version)
    else:
        config = containerd.read(files, choice.containerd_config, choice.version)
    handlers = nvidia_handlers = None
    if config.binaries is not None:
        handlers = listed(config.binaries, "runtime handlers")
        nvidia = (name for name, binary in config.binaries.items() if is_nvidia(binary))
        nvidia_handlers = listed(nvidia, "runtime handlers")
    changed = _changed_files(files, choice.distribution, config, daemon)
    if nvidia_handlers == () and choice.distribution in _FOUND_AT_START:
        changed += _installed_since(files, daemon)
    runtime = Runtime(
        name=choice.name,
        distribution=choice.distribution,
        config_path=one_line(config.path),
        default=config.default and one_line(config.default),
        handlers=handlers,
        nvidia_handlers=nvidia_handlers,
        cdi_enabled=config.cdi_enabled,
        nvidia_hook=config.nvidia_hook,
        started_at=daemon.started_at,
        restart_pending=bool(changed),
        changed_files=listed(sorted(changed)[:MAX_NAMES], "changed files"),
    )
    return RuntimeView(runtime, config.cdi_folders, config.doubt)


def _changed_files(
    files: HostFiles, distribution: str | None, config: RuntimeConfig, daemon: Process
) -> list[str]:
    folder = posixpath.dirname(config.path)
    templates = (f"{folder}/{name}" for name in _TEMPLATES.get(distribution or "", ()))
    paths = filter(files.exists, (*config.files, *templates))
    return [path for path in paths if _since_start(files.locate(path).stat().st_mtime, daemon)]


def _installed_since(files: HostFiles, daemon: Process) -> list[str]:
    # A package's files keep the modification time of their build.
    paths = filter(files.exists, _NVIDIA_BINARIES)
    return [path for path in paths if _since_start(files.locate(path).stat().st_ctime, daemon)]


def _since_start(when: float, daemon: Process) -> bool:
    """A time in the future was set by a wrong clock, and no restart would get past it."""
    return daemon.started_at.timestamp() + _SLACK_SECONDS < when < time.time() + _SLACK_SECONDS
