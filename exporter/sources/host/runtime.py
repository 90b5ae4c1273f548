"""The kubelet's container runtime: how its files configure it, and whether it has read them."""

import posixpath
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec

from exporter.report.schema import ABSENT, Runtime
from exporter.sources.host import containerd, crio, docker
from exporter.sources.host.files import MAX_NAMES, HostFiles, listed
from exporter.sources.host.processes import Process, Processes
from exporter.sources.host.rules import HostRules
from exporter.sources.host.runtime_choice import CRIO, DOCKER, Choice, choose
from exporter.sources.host.runtime_config import CDI_FOLDERS, RuntimeConfig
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


@dataclass(frozen=True)
class RuntimeView:
    runtime: Runtime
    cdi_folders: tuple[str, ...] = CDI_FOLDERS
    doubt: str | None = None


def read(
    files: HostFiles, processes: Processes | None, node_says: str, vendors: Iterable[HostRules]
) -> Reading[RuntimeView]:
    chosen = try_read(NAME, lambda: _choose(files, processes, node_says))
    if (choice := chosen.value) is None:
        return Reading(chosen.source, None, chosen.seconds)
    reading = try_read(NAME, lambda: _describe(files, choice, vendors))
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


def _describe(files: HostFiles, choice: Choice, vendors: Iterable[HostRules]) -> RuntimeView:
    if (daemon := choice.daemon) is None:
        raise Unreadable("NotRunning", f"the kubelet's {choice.name} is not running")
    if choice.name == DOCKER:
        config = docker.read(files, daemon)
    elif choice.name == CRIO:
        config = crio.read(files, daemon, choice.version)
    else:
        config = containerd.read(files, choice.containerd_config, choice.version)
    handlers = None if config.binaries is None else listed(config.binaries, "runtime handlers")
    changed = _changed_files(files, choice.distribution, config, daemon)
    runtime = Runtime(
        name=choice.name,
        distribution=choice.distribution,
        config_path=one_line(config.path),
        default=config.default and one_line(config.default),
        handlers=handlers,
        cdi_enabled=config.cdi_enabled,
        started_at=daemon.started_at,
    )
    runtime = with_changed_files(runtime, changed)
    for rules in vendors:
        runtime = rules.extend_runtime(runtime, files, config, daemon)
    return RuntimeView(runtime, config.cdi_folders, config.doubt)


def with_changed_files(runtime: Runtime, paths: Iterable[str]) -> Runtime:
    changed = listed(sorted((*runtime.changed_files, *paths))[:MAX_NAMES], "changed files")
    return msgspec.structs.replace(runtime, restart_pending=bool(changed), changed_files=changed)


def _changed_files(
    files: HostFiles, distribution: str | None, config: RuntimeConfig, daemon: Process
) -> list[str]:
    folder = posixpath.dirname(config.path)
    templates = (f"{folder}/{name}" for name in _TEMPLATES.get(distribution or "", ()))
    paths = filter(files.exists, (*config.files, *templates))
    return [path for path in paths if is_since_start(files.locate(path).stat().st_mtime, daemon)]


def is_since_start(when: float, daemon: Process) -> bool:
    """A time in the future was set by a wrong clock, and no restart would get past it."""
    return daemon.started_at.timestamp() + _SLACK_SECONDS < when < time.time() + _SLACK_SECONDS
