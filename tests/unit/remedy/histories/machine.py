"""How a machine really is. Nothing here comes from the product."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import NamedTuple

SLOTS = 2
OPERAND = "nvidia.com/gpu.deploy."
STOPPED = "paused-by-gpu-warden"
OUR_TAINT = {"key": "gpuwarden.io/resetting", "effect": "NoSchedule"}
_numbers = count(1)


def restart_ids():
    """Findings are named after ids, and a seed must decide them too."""
    global _numbers
    _numbers = count(1)


def new_id():
    return f"00000000-0000-0000-0000-{next(_numbers):012x}"


@dataclass(eq=False)
class Card:
    uuid: str = field(default_factory=lambda: f"GPU-{new_id()}")
    state: str = "well"  # harmless-xid, remap-pending, instance-failed, failed, needs-service, lost
    # Also reboot and nothing. With seems-to-reset a reset only says that it has worked, and with
    # half-resets it leaves a flaw.
    cure: str = "reset"
    flawed: bool = False  # only a test finds it
    failures: int = 0
    instances: tuple = ()  # MIG; the first is the one that can fail alone

    @property
    def devices(self):
        return self.instances or (self.uuid,)

    @property
    def usable(self):
        if self.state == "instance-failed":
            return self.instances[1:]
        return () if self.state in ("failed", "needs-service", "lost") else self.devices

    def split(self):
        self.instances = (f"MIG-{new_id()}", f"MIG-{new_id()}")

    @property
    def broken(self):
        return self.state not in ("well", "harmless-xid")

    @property
    def answers(self):
        return self.state != "lost"


@dataclass(eq=False)
class Pod:
    name: str
    kind: str  # its owner's, or bare; or what a tenant has forged: impostor, accuser
    created: datetime
    gpu: str | None = None
    slot: int | None = None  # by which DRA names the device
    rejected_for: str | None = None  # lost-gpu, unknown-device, no-room
    uid: str = field(default_factory=new_id)
    ended_at: datetime | None = None
    evicted: bool = False  # rather than deleted
    hangs: bool = False
    wish: str | None = None  # never-evict, is-the-remediator


class Seen(NamedTuple):
    """The truth when the exporter last published, less what it could not see then."""

    at: datetime
    boot: str
    sight: str
    epoch: int
    harmed: frozenset  # the UIDs of pods whose GPU is gone or unusable
    broken: bool
    broken_cards: frozenset
    for_service: frozenset
    can_wait: bool  # every card still works
    short: bool
    stale_plugin: bool
    idle_gpu: bool
    instances: dict  # by card
    instances_since: datetime  # the first report that had these


@dataclass(eq=False)
class Machine:
    name: str
    created: datetime
    stack: str  # plugin, operator, mig, dra
    uid: str = field(default_factory=new_id)
    boot: str = field(default_factory=new_id)
    cards: dict = field(init=False)
    accepted: int | None = None
    driver: int = 550
    ready: bool = True
    down: bool = False  # for a reboot
    booted_at: datetime | None = None
    is_control_plane: bool = False
    heartbeat: datetime = field(init=False)  # the kubelet's last write of the Node
    upgrading: datetime | None = None  # since when
    epoch: int = 0  # rises with all that could give the remediator a new finding

    plugin: Pod | None = None
    second_plugin: Pod | None = None  # which the kubelet does not listen to
    plugin_stays_stale: bool = False
    listed: list = field(default_factory=list)
    listed_slots: list = field(default_factory=list)
    listed_at: datetime | None = None
    withheld: set = field(default_factory=set)
    pods: list = field(default_factory=list)
    pending: list = field(default_factory=list)  # pods to place again
    gpuless_pods: list = field(default_factory=list)  # rejected, forged or in need of none
    rejected_for_a_fault: bool = False  # ever

    quirks: set = field(default_factory=set)
    repair_pods: list = field(default_factory=list)
    records: dict = field(default_factory=dict)  # of gpu-repair: each request's GPUs and result
    taint_rules: dict = field(default_factory=dict)  # by name: the device and the rule

    sight: str = "full"  # silent, no-driver, no-kubelet
    seen: Seen | None = None

    cordoned_by: str | None = None  # us, person
    annotations: dict = field(default_factory=dict)
    labels: dict = field(init=False)
    admins_labels: dict = field(init=False)
    taints: list = field(default_factory=list)
    admins_taints: list = field(default_factory=list)
    condition: str | None = None  # that we have set
    approved_repairs: set = field(default_factory=set)
    approved_on: str | None = None  # a boot

    def __post_init__(self):
        self.cards = {slot: self.new_card() for slot in range(SLOTS)}
        self.heartbeat = self.created
        operands = {"device-plugin": "true", "dcgm": "false", "driver": "true"}
        self.labels = {OPERAND + k: v for k, v in operands.items() if self.stack == "operator"}
        self.admins_labels = dict(self.labels)

    def new_card(self):
        card = Card()
        if self.stack == "mig":
            card.split()
        return card

    @property
    def all_pods(self):
        plugins = filter(None, (self.plugin, self.second_plugin))
        return [*plugins, *self.pods, *self.gpuless_pods]

    @property
    def devices(self):
        return [device for _, card in sorted(self.cards.items()) for device in card.devices]

    @property
    def has_lost_a_card(self):
        return any(card.state == "lost" for card in self.cards.values())

    @property
    def offered(self):
        """The DRA driver does not watch its GPUs' health."""
        if self.stack == "dra":
            return list(self.listed)
        return [gpu for gpu in self.listed if self.plugin and gpu not in self.withheld]

    @property
    def schedulable_gpus(self):
        tainted = {device for device, _ in self.taint_rules.values()}
        slots = dict(zip(self.listed, self.listed_slots, strict=False))
        return [gpu for gpu in self.offered if f"gpu-{slots.get(gpu)}" not in tainted]

    @property
    def clients_are_stopped(self):
        return OUR_TAINT in self.taints or STOPPED in self.labels.values()

    @property
    def plugin_must_stop_or_start(self):
        """A label removes its pod. A taint only keeps a new one away."""
        if self.plugin is None:
            return not self.clients_are_stopped
        leaves = self.plugin.ended_at and not self.plugin.hangs and self.clients_are_stopped
        return bool(leaves) or (STOPPED in self.labels.values() and not self.plugin.ended_at)

    def holders(self, uuids):
        cards = (card for card in self.cards.values() if card.uuid in uuids)
        devices = {device for card in cards for device in card.devices}
        return [pod for pod in self.pods if pod.gpu in devices]

    def cure_by(self, repair, cards):
        for card in cards:
            works = card.cure in ("reset", "half-resets") if repair == "reset" else True
            if works and card.cure != "nothing" and card.state != "needs-service":
                card.state, card.flawed = "well", (repair, card.cure) == ("reset", "half-resets")
            if repair == "reset" and card.instances:
                card.split()

    @property
    def broken(self):
        return any(card.broken for card in self.cards.values())

    @property
    def short(self):
        return len(self.cards) < (SLOTS if self.accepted is None else self.accepted)

    def is_harmed(self, pod):
        return not any(pod.gpu in card.usable for card in self.cards.values())

    def start_plugin(self, now):
        """As NVIDIA's does, it forgets every fault, and one lost GPU fails it whole."""
        if self.clients_are_stopped:
            self.plugin = None
            return
        self.plugin = Pod(f"plugin-{new_id()[-8:]}", "DaemonSet", now)
        if self.plugin_stays_stale or (self.stack == "dra" and self.has_lost_a_card):
            return
        self.listed = [] if self.has_lost_a_card else self.devices
        self.listed_slots, self.listed_at, self.withheld = sorted(self.cards), now, set()
        if self.stack == "dra":  # a claim names a slot, whichever card is in it
            self.pods = [pod for pod in self.pods if pod.slot in self.cards]
            for pod in self.pods:
                pod.gpu = self.cards[pod.slot].uuid

    def tick(self, now):
        """What the kubelet, the controllers and the scheduler do by themselves."""
        if self.down:
            return
        if self.plugin and STOPPED in self.labels.values():
            self.plugin.ended_at = self.plugin.ended_at or now
        if self.plugin is None or (self.plugin.ended_at and not self.plugin.hangs):
            self.start_plugin(now)
        self.gpuless_pods = [pod for pod in self.gpuless_pods if not pod.ended_at]
        for pod in [pod for pod in self.pods if pod.ended_at and not pod.hangs]:
            self.pods.remove(pod)
            if pod.kind in ("StatefulSet", "Job"):
                self.pending.append(pod)
        if self.ready and not self.cordoned_by:
            held = {pod.gpu for pod in self.pods}
            free = [gpu for gpu in self.schedulable_gpus if gpu not in held]
            for gpu in free[: len(self.pending)]:
                old = self.pending.pop()
                slot = self.listed_slots[self.listed.index(gpu)] if self.stack == "dra" else None
                self.pods.append(Pod(old.name, old.kind, now, gpu, slot))

    def publish(self, now):
        present = set(self.devices)
        full = self.sight == "full"
        broken = [card for card in self.cards.values() if card.broken and self.sight != "no-driver"]
        instances = {card.uuid: card.instances for card in self.cards.values()}
        same_instances = self.seen and self.seen.instances == instances
        self.seen = Seen(
            at=now,
            boot=self.boot,
            sight=self.sight,
            epoch=self.epoch,
            harmed=frozenset(pod.uid for pod in self.pods if full and self.is_harmed(pod)),
            broken=bool(broken),
            broken_cards=frozenset(card.uuid for card in broken),
            for_service=frozenset(card.uuid for card in broken if card.state == "needs-service"),
            can_wait=all(card.usable == card.devices for card in self.cards.values()),
            short=self.short,
            stale_plugin=full and not present.issuperset(self.offered),
            idle_gpu=full and not present.issubset(self.offered),
            instances=instances,
            instances_since=self.seen.instances_since if same_instances else now,
        )
