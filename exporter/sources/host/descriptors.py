"""A count of every process's descriptors, inotify instances and watches. It is costly."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from exporter.sources.host.processes import GONE, all_pids, name_of, status_of

MAX_LINKS = 500_000
_INOTIFY = "anon_inode:inotify"


@dataclass
class DescriptorUsage:
    """By process name. inotify is limited by user, and plugins run as root: only root's counts."""

    descriptors: Counter[str] = field(default_factory=Counter)
    instances: Counter[str] = field(default_factory=Counter)
    watches: Counter[str] = field(default_factory=Counter)
    denied: bool = False  # one of root's processes could not be read
    cut_short: bool = False


def count(proc: Path) -> DescriptorUsage:
    usage, links = DescriptorUsage(), 0
    for pid in sorted(all_pids(proc)):
        is_root = True
        try:
            name, is_root = name_of(proc, pid), status_of(proc, pid).is_root
            usage.descriptors[name] += (held := held_by(proc, pid))
            if not is_root or not held:
                continue
            if links + held > MAX_LINKS:
                usage.cut_short = True
                continue
            links += held
            watches = _watches_by_instance(proc, pid)
            usage.instances[name] += len(watches)
            usage.watches[name] += sum(watches)
        except GONE:
            continue
        except PermissionError:
            usage.denied |= is_root
    return usage


def held_by(proc: Path, pid: int) -> int:
    with os.scandir(f"{proc}/{pid}/fd") as entries:
        return sum(1 for _ in entries)


def _watches_by_instance(proc: Path, pid: int) -> list[int]:
    watches = []
    with os.scandir(f"{proc}/{pid}/fd") as entries:
        for entry in entries:
            try:
                if os.readlink(entry.path) == _INOTIFY:  # noqa: PTH115 - pathlib is too slow here
                    with (proc / f"{pid}/fdinfo/{entry.name}").open("rb") as lines:
                        watches.append(sum(line.startswith(b"inotify wd:") for line in lines))
            except GONE:
                continue
    return watches
