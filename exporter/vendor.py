"""All that the exporter needs to know of one GPU vendor. `vendors/` has one for each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from exporter.cluster.rules import ClusterRules
from exporter.config import Config
from exporter.health.rules import HealthRules
from exporter.health.tracker import ErrorTotal
from exporter.report.schema import Report
from exporter.sources.driver import Driver, DriverSettings
from exporter.sources.host.rules import HostRules
from exporter.sources.pci import PciRules
from exporter.sources.reading import Sample


@dataclass(frozen=True)
class Vendor:
    name: str
    pci: PciRules
    driver: Callable[[DriverSettings], Driver]
    host: HostRules
    health: Callable[[Config], HealthRules] = HealthRules
    cluster: ClusterRules = field(default_factory=ClusterRules)
    # Its own metrics of the errors in the kernel log.
    error_samples: Callable[[Report, list[ErrorTotal]], Iterable[Sample]] | None = None
