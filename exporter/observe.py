"""The slow part of a probe: the kubelet, the bus, the drivers and the host, each read once."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import msgspec

from exporter.assemble import kubelet, nvidia
from exporter.cluster import slices
from exporter.cluster.lookout import ClusterView
from exporter.cluster.slices import Published
from exporter.config import Config
from exporter.paths import HostPaths
from exporter.report.device_ids import AMD, DRA_VENDORS, INTEL, NVIDIA, device_vendor
from exporter.report.schema import ABSENT, Allocation, Gpu, Resource
from exporter.sources import checkpoint, pci, podresources, tenants
from exporter.sources.card import Card
from exporter.sources.checkpoint import Grant
from exporter.sources.drm.reader import Drm
from exporter.sources.host.survey import Survey, Surveyor
from exporter.sources.nvml import reader as nvml
from exporter.sources.podresources import KubeletView
from exporter.sources.reading import Reading, Unreadable, take

MAX_GPUS = 128
MAX_LIST_BYTES = 400_000  # each of the kubelet's two lists; the API server stores about 1.4 MB


@dataclass(frozen=True)
class Observation:
    at: datetime
    ended: float
    boot_id: str | None
    log_sequence: int  # how far the kernel log had come when it began
    readings: tuple[Reading[Any], ...]
    cards: list[Card]
    resources: list[Resource]
    allocations: list[Allocation]
    allocated_units: Counter[str]
    wants_slices: bool
    published: frozenset[Published]
    memory_in_use: Counter[tenants.Tenant]
    survey: Survey


@dataclass(frozen=True)
class _Kubelet:
    readings: tuple[Reading[Any], ...]
    resources: list[Resource]
    allocations: list[Allocation]
    allocated_units: Counter[str]


class Observer:
    def __init__(
        self, paths: HostPaths, config: Config, deadline: float, idle_interval: float
    ) -> None:
        self._paths = paths
        self._config = config
        self._nvml = nvml.Nvml(paths.root, deadline, idle_interval, config)
        self._drm = {vendor: Drm(paths.root, vendor, deadline) for vendor in (AMD, INTEL)}
        self._surveyor = Surveyor(paths, config.nvml_dirs)

    def observe(
        self,
        cluster: ClusterView,
        boot_id: str | None,
        log_sequence: int,
        ever_offered: Callable[[str, bool], bool],
        cleared_at: float,
    ) -> Observation:
        """`ever_offered` takes a slot, and whether a plugin offers it now."""
        at, root = datetime.now(UTC).replace(microsecond=0), self._paths.root
        # The kubelet first: an id that it learns during the probe must not look vanished.
        told = self._read_kubelet()
        uses_dra = self.has_dra_driver() or any(held.claim for held in told.allocations)
        uses_dra |= bool(cluster.slices and cluster.slices.value)
        published = take(slices.NAME, lambda: _no_slices(uses_dra))
        if uses_dra and cluster.slices:
            published = cluster.slices
        bus = take(pci.NAME, lambda: self._read_bus(told, published.value, ever_offered))

        occasion = nvml.Occasion(
            maintenance=cluster.node.maintenance,
            in_use=any(held.pod and _vendor(held) == NVIDIA for held in told.allocations),
            context=(boot_id, log_sequence, cleared_at, told.resources, published.value),
        )
        driver = take(nvml.NAME, lambda: self._nvml.read(bus.value, occasion))
        cards, doubt = nvidia.inventory(bus.value, driver.value)
        drivers: list[Reading[Any]] = [driver.doubted(*doubt) if doubt else driver]
        for vendor, drm in self._drm.items():
            drivers.append(found := self._read_drm(drm, bus.value))
            cards += found.value or [Card(g) for g in bus.value or () if g.vendor == vendor]
        if len(cards) > MAX_GPUS:
            bus = bus.doubted("TooLarge", f"more than {MAX_GPUS} GPUs")
        cards = sorted(cards, key=lambda card: card.gpu.pci_address)[:MAX_GPUS]

        survey = self._surveyor.survey(bus.value, cluster.node.runtime)
        return Observation(
            at=at,
            ended=time.time(),
            boot_id=boot_id,
            log_sequence=log_sequence,
            readings=(bus, *drivers, *told.readings, published, *survey.readings),
            cards=cards,
            resources=told.resources,
            allocations=told.allocations,
            allocated_units=told.allocated_units,
            # A DRA driver's folder may not be mounted, but GPUs that no plugin offers are a hint.
            wants_slices=uses_dra or (not told.resources and any(c.answered for c in cards)),
            published=published.value or frozenset(),
            memory_in_use=tenants.memory_in_use(root, cards, told.allocations),
            survey=survey,
        )

    def has_dra_driver(self) -> bool:
        def any_registered() -> bool:
            return any((self._paths.kubelet_plugins() / name).is_dir() for name in DRA_VENDORS)

        return bool(take("DRA drivers", any_registered).value)

    @staticmethod
    def _read_drm(drm: Drm, bus: list[Gpu] | None) -> Reading[list[Card]]:
        return take(drm.name, lambda: drm.read(bus))

    def _read_bus(
        self,
        told: _Kubelet,
        published: frozenset[Published] | None,
        ever_offered: Callable[[str, bool], bool],
    ) -> list[Gpu]:
        ids = {device.id for resource in told.resources for device in resource.devices}
        ids |= {name for held in told.allocations for name in held.ids}
        ids |= {device.name for device in published or ()}
        gpus = []
        for gpu in pci.read(self._paths.root):
            if drm := self._drm.get(gpu.vendor):
                gpu = drm.named(gpu)
            offered = not ids.isdisjoint((gpu.pci_address, *gpu.aliases))
            if gpu.ignored == pci.INTEGRATED and ever_offered(gpu.pci_address, offered):
                gpu = msgspec.structs.replace(gpu, ignored=None)
            if self._config.ignores(gpu):
                gpu = msgspec.structs.replace(gpu, ignored="config")
            gpus.append(gpu)
        return gpus

    def _read_kubelet(self) -> _Kubelet:
        live, grants = self._read_kubelets_records()
        view = live.value or KubeletView({}, [], [])
        resources = kubelet.resources(view.offered)
        allocations = kubelet.allocations(view, grants.value or ())
        if _too_large(allocations) and grants.value:
            grants = grants.doubted("TooLarge", "too many allocations to publish")
            allocations = [allocation for allocation in allocations if allocation.pod]
        if _too_large(resources) or _too_large(allocations):
            live = live.doubted("TooLarge", "too many devices or allocations to publish")
            return _Kubelet((live, grants), [], [], Counter())
        return _Kubelet((live, grants), resources, allocations, kubelet.allocated_units(view))

    def _read_kubelets_records(self) -> tuple[Reading[KubeletView], Reading[frozenset[Grant]]]:
        """Only grants that held throughout count: a pod may be replaced between two reads."""
        before = take(checkpoint.NAME, lambda: checkpoint.read(self._paths))
        live = take(podresources.NAME, lambda: podresources.read(self._paths))
        after = take(checkpoint.NAME, lambda: checkpoint.read(self._paths))
        if before.value is None:
            return live, before
        if after.value is None:
            return live, after
        return live, replace(after, value=before.value & after.value)


def _no_slices(uses_dra: bool) -> frozenset[Published]:
    if uses_dra:
        raise Unreadable("NotRead", "the API server has not been asked, or does not answer")
    raise Unreadable("NoDraDriver", "no DRA driver for GPUs runs here", ABSENT)


def _vendor(held: Allocation) -> str | None:
    if held.driver:
        return DRA_VENDORS[held.driver]
    return device_vendor(held.resource or "", held.ids[0])


def _too_large(items: list[Resource] | list[Allocation]) -> bool:
    return len(msgspec.json.encode(items)) > MAX_LIST_BYTES
