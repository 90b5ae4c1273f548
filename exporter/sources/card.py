"""One GPU as its driver showed it in one probe, before any verdict."""

from dataclasses import dataclass, field

from msgspec import Struct

from exporter.report.schema import Gpu
from exporter.sources.reading import Values


class MigInstance(Struct):
    index: int
    uuid: str
    name: str | None
    gpu_instance: int
    compute_instance: int
    values: Values = {}


class GpuProcess(Struct):
    pid: int
    memory: int | None
    gpu_instance: int
    compute_instance: int


@dataclass(frozen=True)
class Card:
    gpu: Gpu
    asked: bool = False  # a working driver was asked about it in this probe
    answered: bool = False  # and described it, then or when it was last awake
    errors: set[str] = field(default_factory=set)
    remembered_uuid: str | None = None  # the kernel module's, for a card that does not answer
    values: Values = field(default_factory=dict)
    read_at: float | None = None
    index: int | None = None
    minor: int | None = None
    instances: list[MigInstance] = field(default_factory=list)
    processes: list[GpuProcess] = field(default_factory=list)
    switch_ports: list[tuple[str, int]] = field(default_factory=list)
