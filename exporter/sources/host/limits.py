"""The kernel limits that a device plugin dies of, and how much of each is spent."""

import re
import time
from collections import Counter
from dataclasses import dataclass

from exporter.report.schema import ABSENT, Holder, Limit
from exporter.sources.host import descriptors
from exporter.sources.host.descriptors import DescriptorUsage
from exporter.sources.host.files import HostFiles
from exporter.sources.host.processes import GONE, Processes
from exporter.sources.reading import Unreadable
from exporter.text import one_line

NAME = "limits"
RECOUNT_SECONDS = 300
_NEARLY = 0.9
_MAX_HOLDERS = 5
_MAX_EXACT = 2**53  # the API server and JSON readers round or refuse larger integers


@dataclass(frozen=True)
class Use:
    name: str
    max: int
    used: int
    holders: Counter[str]
    whole: bool = True  # else `used` is only a lower bound

    def as_limit(self) -> Limit:
        nearly = self.used >= self.max * _NEARLY
        exhausted = self.used >= self.max
        largest = sorted(self.holders.items(), key=lambda held: (-held[1], held[0]))
        holders = (Holder(name=one_line(name), count=n) for name, n in largest[:_MAX_HOLDERS] if n)
        return Limit(
            name=self.name,
            max=min(self.max, _MAX_EXACT),
            exhausted=exhausted if exhausted or self.whole else None,
            nearly_spent=nearly if nearly or self.whole else None,
            holders=tuple(holders) if nearly else (),
        )


@dataclass(frozen=True)
class LimitsView:
    uses: tuple[Use, ...]
    doubt: tuple[str, str] | None  # a reason and a message


class Limits:
    def __init__(self, files: HostFiles) -> None:
        self._files = files
        self._usage = DescriptorUsage()
        self._recount_at = 0.0

    def read(self, processes: Processes | None) -> LimitsView:
        """Use is counted rarely. The limits are read each time, so that raising one shows."""
        if processes is None:
            raise Unreadable("NoProcesses", "the host's processes are not visible", ABSENT)
        files = self._files
        open_files, *_, file_max = files.numbers("/proc/sys/fs/file-nr")
        max_instances = files.numbers("/proc/sys/fs/inotify/max_user_instances")[0]
        max_watches = files.numbers("/proc/sys/fs/inotify/max_user_watches")[0]
        if time.monotonic() >= self._recount_at:
            self._usage = descriptors.count(files.locate("/proc"))
            self._recount_at = time.monotonic() + RECOUNT_SECONDS
        usage, doubt = self._usage, _doubt(self._usage, processes)
        instances, watches = usage.instances, usage.watches
        uses = [
            Use("descriptors", file_max, open_files, usage.descriptors),
            Use("inotify-instances", max_instances, instances.total(), instances, not doubt),
            Use("inotify-watches", max_watches, watches.total(), watches, not doubt),
        ]
        if plugin := self._fullest_plugin(processes):
            uses.append(plugin)
        return LimitsView(tuple(uses), doubt)

    def _fullest_plugin(self, processes: Processes) -> Use | None:
        uses = []
        for plugin in processes.plugins:
            try:
                limits = self._files.text(f"/proc/{plugin.pid}/limits")
                held = descriptors.held_by(self._files.locate("/proc"), plugin.pid)
            except (*GONE, PermissionError):
                continue
            if match := re.search(r"^Max open files +(\d+)", limits, re.MULTILINE):
                holders = Counter({plugin.name: held})
                uses.append(Use("plugin-descriptors", int(match[1]), held, holders))
        return min(uses, key=lambda use: use.max - use.used, default=None)


def _doubt(usage: DescriptorUsage, processes: Processes) -> tuple[str, str] | None:
    if usage.denied:
        return "PermissionDenied", "counting inotify use needs root and CAP_SYS_PTRACE"
    if usage.cut_short:
        return "TooLarge", f"root holds more than {descriptors.MAX_LINKS} descriptors"
    if not processes.sees_all:
        return "PartialView", "processes outside this PID namespace share the inotify limits"
    return None
