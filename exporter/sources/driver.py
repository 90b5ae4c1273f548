"""How a probe asks a vendor's driver about its GPUs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exporter.config import Config
from exporter.report.schema import Gpu
from exporter.sources.card import Card
from exporter.sources.reading import Reading

NOT_LOADED = "DriverNotLoaded"


@dataclass(frozen=True)
class DriverSettings:
    root: Path
    config: Config
    deadline: float
    idle_interval: float


@dataclass(frozen=True)
class ProbeContext:
    maintenance: str | None = None
    in_use: bool = False  # a pod holds one of the vendor's GPUs
    # All else that we know. When it changes, an old reading could contradict it.
    inputs: object = None


class Driver(ABC):
    def with_aliases(self, gpu: Gpu) -> Gpu:
        """With those of its plugins' ids that can be had without asking the driver."""
        return gpu

    @abstractmethod
    def read(self, bus: list[Gpu] | None, context: ProbeContext) -> tuple[Reading[Any], list[Card]]:
        """The state of the source, and all the vendor's GPUs, whether or not it answered.

        `bus` is None if it could not be read.
        """
