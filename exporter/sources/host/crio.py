"""CRI-O's crio.conf, its drop-ins and its OCI hooks."""

from collections.abc import Iterator

from msgspec import Struct, field

from exporter.sources.host.files import HostFiles
from exporter.sources.host.processes import Process
from exporter.sources.host.runtime_config import CDI_FOLDERS, RuntimeConfig

_PATH = "/etc/crio/crio.conf"
_DROP_INS = "/etc/crio/crio.conf.d"
_HOOK_FOLDERS = ("/usr/share/containers/oci/hooks.d",)
_FIRST_WITH_CDI = (1, 24)


class _Handler(Struct):
    runtime_path: str = ""


class _Runtime(Struct):
    default_runtime: str | None = None
    runtimes: dict[str, _Handler] = {}
    hooks_dir: tuple[str, ...] | None = None
    cdi_spec_dirs: tuple[str, ...] | None = None


class _Crio(Struct):
    runtime: _Runtime = field(default_factory=_Runtime)


class _File(Struct):
    crio: _Crio = field(default_factory=_Crio)


class _Command(Struct):
    path: str


class _Hook(Struct):
    hook: str | _Command  # a bare path in the older format


def read(files: HostFiles, daemon: Process, version: tuple[int, int] | None) -> RuntimeConfig:
    named = daemon.flag("config", "c")
    path = named or _PATH
    paths = [path] if named or files.exists(path) else []
    paths += files.glob(f"{daemon.flag('config-dir', 'd') or _DROP_INS}/*")
    default = None  # runc or crun, by the build
    binaries: dict[str, str] = {}
    hook_folders: tuple[str, ...] = _HOOK_FOLDERS
    cdi_folders: tuple[str, ...] = CDI_FOLDERS
    for runtime in (files.toml(each, _File).crio.runtime for each in paths):
        default = runtime.default_runtime or default
        # With no path, CRI-O runs the program of the handler's name.
        binaries |= {name: h.runtime_path or name for name, h in runtime.runtimes.items()}
        hook_folders = hook_folders if runtime.hooks_dir is None else runtime.hooks_dir
        cdi_folders = runtime.cdi_spec_dirs or cdi_folders
    hook_folders = tuple(daemon.flags("hooks-dir")) or hook_folders
    return RuntimeConfig(
        path=path,
        files=tuple(paths),
        default=daemon.flag("default-runtime") or default,
        binaries=binaries,
        cdi_enabled=True if version and version >= _FIRST_WITH_CDI else None,
        cdi_folders=cdi_folders,
        hooks=lambda: _hook_programs(files, hook_folders),
    )


def _hook_programs(files: HostFiles, folders: tuple[str, ...]) -> Iterator[str]:
    # A file in a later folder hides one of its name in an earlier one.
    paths = {
        path.rpartition("/")[2]: path
        for folder in folders
        for path in files.glob(f"{folder}/*.json")
    }
    hooks = (files.json(path, _Hook).hook for path in paths.values())
    return (hook if isinstance(hook, str) else hook.path for hook in hooks)
