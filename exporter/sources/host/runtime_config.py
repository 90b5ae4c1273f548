"""What the configurations of all container runtimes have in common."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")


@dataclass(frozen=True)
class RuntimeConfig:
    path: str
    files: tuple[str, ...]  # all that the daemon reads when it starts
    default: str | None = None
    binaries: Mapping[str, str] | None = None  # by handler
    cdi_enabled: bool | None = None
    cdi_folders: tuple[str, ...] = CDI_FOLDERS
    hooks: Callable[[], Iterable[str]] | None = None  # reads the programs of its OCI hooks
    doubt: str | None = None  # why the default and the handlers cannot be determined
