"""What makes one of AMD's GPUs unhealthy. Its lines in the kernel log are not read."""

from exporter.health import symptoms
from exporter.health.records import Slot
from exporter.health.rules import HealthRules
from exporter.health.symptoms import Symptoms
from exporter.report.actions import Recovery
from exporter.sources.card import Card

_FLAGS = {
    "retirement_failed": ("retirement-failed", Recovery.INSPECT, "a bad page is still in use"),
}


class AmdHealth(HealthRules):
    def examine(self, card: Card, slot: Slot, sequence: int, now: float) -> Symptoms:
        return symptoms.of_flags(_FLAGS, card.values) | super().examine(card, slot, sequence, now)
