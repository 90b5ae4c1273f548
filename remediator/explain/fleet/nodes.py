"""A cluster's history, node by node: its cards, its faults and the time when it was silent."""

from dataclasses import dataclass, field

from exporter.report.device_ids import is_mig, whole_device
from remediator.explain.fleet.history import (
    FOREVER,
    Card,
    ClusterHistory,
    Incident,
    Machine,
    Span,
    Step,
)
from remediator.explain.fleet.watching import Watching
from remediator.model.catalog import Code, Severity, codes_with
from remediator.model.inventory import device_key
from remediator.model.remedies import CARD_FAULTS
from remediator.model.traits import Trait

FAULT_CODES = frozenset(
    codes_with(Trait.OUTAGE, Trait.CORDONS, Trait.NODE_UNUSABLE, Code.PLUGIN_NOT_REGISTERED)
) - {Code.REPAIR_REQUESTED}  # it cordons, but a person may order it for a healthy GPU
SILENT_CODES = frozenset(codes_with(Trait.HIDES_HEALTH, Code.NODE_NOT_READY))
# All that a report reads.
CODES = FAULT_CODES | SILENT_CODES | set(codes_with(Trait.CORDONS, Trait.DELAYS_RELEASE))
NO_MACHINE = -1


@dataclass(slots=True, eq=False)
class Node:
    """Every machine that has had this name."""

    cluster: str
    name: str
    machines: list[Machine] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    faults: list["Fault"] = field(default_factory=list)
    silences: list[Span] = field(default_factory=list)

    def machine_at(self, time: float) -> Machine | None:
        return next((each for each in self.machines if each.closed > time), None)

    def cards_at(self, time: float) -> dict[str, Card]:
        return {card.slot: card for card in self.cards if card.since <= time < card.until}


@dataclass(slots=True, eq=False)
class Fault:
    node: Node
    incident: Incident
    cause: str
    start: float
    end: float
    cards: list[Card]  # none: the whole node
    follows: "Fault | None" = None  # it is a symptom or a repeat of that one, and counts with it
    cure: str | None = None
    # In the period, in GPU-seconds, and with those of its followers.
    broken: float = 0
    idled: float = 0

    @property
    def root(self) -> "Fault":
        return self.follows.root if self.follows else self


def nodes_of(cluster: str, history: ClusterHistory, watching: Watching) -> list[Node]:
    names = [each.node for each in history.machines] + [each.node for each in history.incidents]
    nodes = {name: Node(cluster, name) for name in dict.fromkeys(names)}
    cards_of = {}
    for machine in history.machines:
        nodes[machine.node].machines.append(machine)
        cards_of[machine.id] = nodes[machine.node].cards
    for card in history.cards:
        cards_of[card.machine].append(card)
    for step in history.steps:
        if step.node in nodes:
            nodes[step.node].steps.append(step)
    for incident in history.incidents:
        node = nodes[incident.node]
        node.incidents.append(incident)
        if incident.code in SILENT_CODES:
            node.silences += watching.spans_of(incident)
        elif takes_gpus_out(incident.code, incident.severity, incident.devices):
            reason = incident.symptom.reason
            cause = f"{incident.code} ({reason})" if reason else incident.code
            cards = _cards_of(incident, node, history.partition_slots)
            for start, end in watching.spans_of(incident):
                node.faults.append(Fault(node, incident, cause, start, end, cards))
    return list(nodes.values())


def takes_gpus_out(code: str, severity: str, devices: tuple[str, ...]) -> bool:
    """A finding that names no GPU is critical only if the node can use none."""
    if code not in FAULT_CODES:
        return False
    return severity != Severity.INFO if devices else severity == Severity.CRITICAL


def _cards_of(incident: Incident, node: Node, partition_slots: dict[str, str]) -> list[Card]:
    """An id that the inventory never had stands for one more card."""
    cards: dict[str, Card] = {}
    for device in incident.devices or ([""] if incident.code in CARD_FAULTS else []):
        key = device_key(whole_device(device))
        key = partition_slots.get(key, key)
        named = [card for card in node.cards if key in (card.slot, (card.uuid or "").lower())]
        earlier = [card for card in named if card.since <= incident.opened]
        if named:
            card = earlier[-1] if earlier else named[0]
        else:
            card = Card(NO_MACHINE, "" if is_mig(device) else key, None, None, None, 0, FOREVER)
        cards[card.slot] = card
    return list(cards.values())
