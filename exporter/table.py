"""A report for a person on the node: the five views side by side, and where they disagree."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from exporter.assemble.devices import LocatedDevice
from exporter.assemble.disagreements import disagreements
from exporter.cluster.node import Node
from exporter.probe import Probe
from exporter.report.schema import ABSENT, OK, Gpu
from exporter.sources.card import Card
from exporter.text import printable

_Row = tuple[object, ...]
_UNWRAPPED = 10_000  # an id cut in two can be neither copied nor searched for


def show(node_name: str, probe: Probe, node: Node, cluster_problem: str | None) -> None:
    console = Console(width=_UNWRAPPED, highlight=False)
    report = probe.report
    state = report.summary.state if report.summary else None
    console.print(_cell(f"{node_name}: {state}"), style="bold")
    _section(console, "PCI BUS,DRIVER,KUBELET,API SERVER,PODS", _views(probe, node))
    _section(console, "BETWEEN,DISAGREEMENT", disagreements(probe.report, probe.device_map, node))
    _section(console, "SLOT,MODEL,DRIVER,HEALTH,REASON,NEEDS,SINCE,MESSAGE", _health(probe))
    held = (
        (a.pod or f"(UID {a.pod_uid})", a.container, device.id, device.presence.value)
        for a, device in probe.device_map.held
    )
    _section(console, "POD,CONTAINER,HOLDS,ON THE NODE", held)
    sources: list[_Row] = [(s.name, s.state, s.reason, s.message) for s in report.sources]
    sources.append(("API server", ABSENT if cluster_problem else OK, None, cluster_problem))
    _section(console, "SOURCE,STATE,REASON,MESSAGE", sources)


def _views(probe: Probe, node: Node) -> Iterator[_Row]:
    """A row for each GPU and partition, then one for each id that names neither."""
    device_map, known = probe.device_map, probe.report.is_ok("podresources")

    def cluster(fits: Iterable[LocatedDevice]) -> _Row:
        devices = set(fits)
        offers = sorted({device.resource for device in device_map.offered if device in devices})
        pods = sorted(
            {held.pod for held, device in device_map.held if held.pod and device in devices}
        )
        counts = [_count(node, resource) for resource in offers]
        offer = ", ".join(offers) or ("not offered" if known else "?")
        return offer, ", ".join(counts), ", ".join(pods)

    every = [*device_map.offered, *(device for held, device in device_map.held if held.pod)]
    for card in probe.cards:
        gpu = card.gpu
        own = [device for device in every if device.gpu is gpu]
        parts = {p.id: {p.id.lower(), *map(str.lower, p.aliases)} for p in gpu.partitions or ()}
        whole = [d for d in own if not any(d.name.lower() in names for names in parts.values())]
        split = parts and not whole
        yield _bus(gpu), _driver(card), *(("(in parts)", None, None) if split else cluster(whole))
        for part, names in parts.items():
            yield " ", f"  {part}", *cluster(d for d in own if d.name.lower() in names)
    for device in dict.fromkeys(device for device in every if device.gpu is None):
        yield "no card", f"{device.presence.value}: {device.name}", *cluster([device])


def _bus(gpu: Gpu) -> str:
    return f"{gpu.pci_address} {gpu.pci_id if 'pci' in (gpu.seen_by or ()) else '(gone)'}"


def _driver(card: Card) -> str:
    gpu = card.gpu
    name = gpu.uuid or next(iter(gpu.aliases), None)
    if gpu.set_aside:
        return f"ignored: {gpu.ignored or 'vfio'}"
    if gpu.lost:
        return f"lost: {name or '?'}"
    return name if card.answered and name else "?"


def _count(node: Node, resource: str) -> str:
    if "/" not in resource:
        return "ResourceSlice"
    if not node.uid:
        return "?"
    return f"{node.allocatable.get(resource, 0)} of {node.capacity.get(resource, 0)}"


def _health(probe: Probe) -> Iterator[_Row]:
    for gpu in probe.report.gpus:
        driver = " ".join(filter(None, (gpu.kernel_driver, gpu.driver_version)))
        card: _Row = (gpu.pci_address, gpu.model or gpu.pci_id, driver, gpu.health)
        if not gpu.reasons:
            yield *card, None, None, None, "MIG is on, with no instances" * (gpu.partitions == ())
        for reason in gpu.reasons:
            since = f"{reason.since:%FT%TZ}" if reason.since else None
            notes = (
                reason.message,
                reason.partition and f"in {reason.partition}",
                reason.suspected and "(suspected)",
            )
            yield *card, reason.code, reason.needs, since, " ".join(str(n) for n in notes if n)
            card = (" ",) * len(card)


def _section(console: Console, headings: str, rows: Iterable[_Row]) -> None:
    table = Table(*headings.split(","), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_cell, row))
    if table.row_count:
        console.print()
        console.print(table)


def _cell(value: object) -> Text:
    return Text(printable(str(value or "-")))
