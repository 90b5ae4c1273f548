"""The version of NVIDIA's container toolkit, from the name of its library."""

import re
from pathlib import Path

from exporter.report.schema import ABSENT
from exporter.sources.host.files import HostFiles
from exporter.sources.reading import Unreadable

NAME = "toolkit"
_LIBRARY = "libnvidia-container.so.1"
_FOLDERS = (
    "/usr/local/nvidia/toolkit",  # the GPU Operator's, which it makes the runtime use
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/lib",
)


def read(files: HostFiles) -> str:
    for folder in _FOLDERS:
        if (library := files.locate(f"{folder}/{_LIBRARY}")).is_file():
            if version := library_version(library):
                return version
            raise Unreadable("Malformed", f"{folder}/{_LIBRARY} does not link to a version")
    raise Unreadable("LibraryNotFound", f"no {_LIBRARY} under {files.root}", ABSENT)


def library_version(library: Path) -> str | None:
    match = re.search(r"\.so\.([0-9]+(?:\.[0-9]+)+)", library.name)
    return match[1] if match else None
