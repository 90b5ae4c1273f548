"""How a machine really is. Nothing here comes from the product."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import NamedTuple

SLOTS = 2
_numbers = count(1)


def new_id():
    return f"00000000-0000-0000-0000-{next(_numbers):012x}"


@dataclass(eq=False)
class Card:
    uuid: str = field(default_factory=lambda: f"GPU-{new_id()}")
    state: str = "well"  # harmless-xid, remap-pending, failed, lost
    failures: int = 0

    @property
    def broken(self):
        return self.state in ("remap-pending", "failed", "lost")


@dataclass(eq=False)
class Pod:
    name: str
    kind: str  # StatefulSet, PyTorchJob, DaemonSet, or bare
    created: datetime
    gpu: str | None = None
    uid: str = field(default_factory=new_id)
    evicted_at: datetime | None = None
    hangs: bool = False


class Seen(NamedTuple):
    """The truth when the exporter last published, less what it could not see then."""

    at: datetime
    boot: str
    sight: str
    epoch: int
    harmed: frozenset  # the UIDs of pods whose GPU is gone or unusable
    broken: bool
    can_wait: bool  # every card still works
    short: bool
    stale_plugin: bool
    idle_gpu: bool


@dataclass(eq=False)
class Machine:
    name: str
    created: datetime
    uid: str = field(default_factory=new_id)
    boot: str = field(default_factory=new_id)
    cards: dict = field(default_factory=lambda: {slot: Card() for slot in range(SLOTS)})
    accepted: int | None = None
    driver: int = 550
    ready: bool = True
    upgrading: bool = False
    epoch: int = 0  # rises with all that could give the remediator a new finding

    plugin: Pod | None = None
    plugin_stays_stale: bool = False
    listed: list = field(default_factory=list)
    withheld: set = field(default_factory=set)
    pods: list = field(default_factory=list)
    pending: list = field(default_factory=list)  # names of StatefulSet pods to place again

    sight: str = "full"  # silent, no-driver, no-kubelet
    seen: Seen | None = None

    cordoned_by: str | None = None  # us, person
    annotations: dict = field(default_factory=dict)
    approved_on: str | None = None  # a boot

    @property
    def offered(self):
        return [gpu for gpu in self.listed if gpu not in self.withheld]

    @property
    def broken(self):
        return any(card.broken for card in self.cards.values())

    @property
    def short(self):
        return len(self.cards) < (SLOTS if self.accepted is None else self.accepted)

    def is_harmed(self, pod):
        usable = (c.uuid for c in self.cards.values() if c.state not in ("failed", "lost"))
        return pod.gpu not in usable

    def start_plugin(self, now):
        """As NVIDIA's does, it forgets every fault, and one lost GPU fails it whole."""
        self.plugin = Pod(f"plugin-{new_id()[-8:]}", "DaemonSet", now)
        if not self.plugin_stays_stale:
            cards = self.cards.values()
            self.listed = [] if any(c.state == "lost" for c in cards) else [c.uuid for c in cards]
            self.withheld = set()

    def tick(self, now):
        """What the kubelet, the controllers and the scheduler do by themselves."""
        if self.plugin.evicted_at and not self.plugin.hangs:
            self.start_plugin(now)
        for pod in [pod for pod in self.pods if pod.evicted_at and not pod.hangs]:
            self.pods.remove(pod)
            if pod.kind == "StatefulSet":
                self.pending.append(pod.name)
        if self.pending and self.ready and not self.cordoned_by:
            held = {pod.gpu for pod in self.pods}
            for gpu in [gpu for gpu in self.offered if gpu not in held][: len(self.pending)]:
                self.pods.append(Pod(self.pending.pop(), "StatefulSet", now, gpu))

    def publish(self, now):
        present = {card.uuid for card in self.cards.values()}
        full = self.sight == "full"
        self.seen = Seen(
            at=now,
            boot=self.boot,
            sight=self.sight,
            epoch=self.epoch,
            harmed=frozenset(pod.uid for pod in self.pods if full and self.is_harmed(pod)),
            broken=self.broken and self.sight != "no-driver",
            can_wait=not any(card.state in ("failed", "lost") for card in self.cards.values()),
            short=self.short,
            stale_plugin=full and not present.issuperset(self.offered),
            idle_gpu=full and not present.issubset(self.offered),
        )
