"""The state folder. `run` writes one file in it, and `clear` the other."""

import errno
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from exporter.health.records import Clearance, Memory
from exporter.notices import log
from exporter.report.schema import ABSENT
from exporter.sources.reading import Unreadable

T = TypeVar("T")

NAME = "state"
_MAX_BYTES = 8 << 20


class StateFolder:
    def __init__(self, folder: Path, *, writing: bool) -> None:
        self._memory = folder / "faults.json"
        self.clearances = folder / "cleared.json"
        self._writing = writing
        self._saved = b""

    @property
    def is_in_use(self) -> bool:
        return os.access(self._memory, os.F_OK)

    def load(self) -> Memory:
        try:
            return _load(self._memory, Memory) or Memory()
        except Unreadable as error:
            if not self._writing:
                raise
            aside = self._memory.replace(self._memory.with_suffix(".damaged"))
            log.warning("%s; moved to %s, and earlier faults are only suspected", error, aside)
            return Memory()

    def save(self, memory: Memory) -> None:
        content = msgspec.json.encode(memory)
        if not self._writing or (content == self._saved and self._memory.exists()):
            return
        try:
            _replace(self._memory, content)
        except OSError as error:
            message = f"cannot write {self._memory}: {error.strerror}; see --state-dir"
            if error.errno == errno.EROFS:
                raise Unreadable("ReadOnly", message, ABSENT) from None
            raise Unreadable("WriteFailed", message) from None
        self._saved = content

    def load_clearances(self) -> dict[str, Clearance]:
        return _load(self.clearances, dict[str, Clearance]) or {}

    def add_clearances(self, new: dict[str, Clearance]) -> None:
        try:
            kept = self.load_clearances()
        except Unreadable:
            kept = {}
        _replace(self.clearances, msgspec.json.encode(kept | new))


def _load(path: Path, shape: type[T]) -> T | None:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Unreadable("TooLarge", f"{path} is over {_MAX_BYTES >> 20} MiB")
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unreadable("Malformed", f"{path}: {error}") from None


def _replace(path: Path, content: bytes) -> None:
    """Not synced: nearly all of it is void after the reboot that could lose it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.new")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
