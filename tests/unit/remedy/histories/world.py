"""The clock, the API server, and the wire between it and the remediator."""

from datetime import timedelta
from typing import NamedTuple

from remediator.model import cordon, handoff, orders
from remediator.model.step import ActionName, Outcome, Step
from remediator.model.view import Kind, View
from remediator.remedy.engine import next_step, write_for
from tests.unit.remedy.histories import objects
from tests.unit.remedy.histories.controller import Controller, Database
from tests.unit.remedy.histories.judge import Judge
from tests.unit.remedy.histories.machine import Machine, Pod

_NODE_HEARTBEAT = timedelta(minutes=5)
_POD_KINDS = ("StatefulSet",) * 4 + ("bare", "PyTorchJob")


class Fate(NamedTuple):
    arrives: str  # now, late, never
    reply: str  # arrives, is-lost, finds-the-process-dead


_SMOOTH = Fate("now", "arrives")
_MISHAPS = tuple(
    Fate(arrives, reply)
    for arrives in ("now", "late", "late", "never")
    for reply in ("is-lost", "finds-the-process-dead")
)


class Write(NamedTuple):
    step: Step
    machine: Machine
    version: int
    annotation: str | None
    epoch: int


class World:
    def __init__(self, dice, policy, nodes):
        self.dice, self.policy = dice, policy
        self.now = objects.START
        self.view = View(live=True)
        self.database = Database()
        self.controller = None
        self.control = {}
        self.judge = Judge(self)
        self.machines = {}
        self.in_flight = []
        self.mishap_rate = dice.choice((0, 0.2, 0.5))
        self.denies_writes = False
        self.story = []
        self._versions = {}  # of each Node, and when it was written
        self._due = set()
        objects.furnish(self.view)
        for number in range(nodes):
            self.install(f"gpu-{number}", objects.LONG_AGO)

    def install(self, name, created):
        machine = self.machines[name] = Machine(name, created)
        machine.start_plugin(created)
        for slot, card in machine.cards.items():
            kind = self.dice.choice(_POD_KINDS)
            machine.pods.append(Pod(f"{name}-{slot}", kind, created, card.uuid))
        self.show(machine)

    def show(self, machine):
        """Bring the API server in line with the machine."""
        view, name = self.view, machine.name
        node = objects.node(machine)
        version, written = self._versions.get(name, (0, self.now))
        if node != view.nodes.get(name) or self.now - written >= _NODE_HEARTBEAT:
            self._versions[name] = version + 1, self.now
            view.put(node)
        for old in list(view.pods_on(name)):
            view.remove(Kind.POD, old.key)
        for pod in (machine.plugin, *machine.pods):
            view.put(objects.pod(machine, pod))
        if machine.sight != "silent":
            machine.publish(self.now)
            view.put(objects.gpu_node(machine, self.now))
        self._due.add(name)

    def order(self, **keys):
        self.control = {key: value for key, value in (self.control | keys).items() if value}
        self.view.put(objects.control(self.control))
        self._due.update(filter(self._is_troubled, self.machines))

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        for name, machine in self.machines.items():
            quiet = name not in self._due and not self._is_troubled(name)
            machine.tick(self.now)
            self.show(machine)
            if quiet:  # a heartbeat tells nothing new of it
                self._due.discard(name)

    def _is_troubled(self, name):
        machine = self.machines[name]
        if machine.sight == "silent" or machine.cordoned_by or machine.pending:
            return True
        latest = self.controller and self.controller.latest.get(name)
        return not latest or bool(latest[0].findings or latest[1])

    def sweep(self):
        self._due.update(self.machines)

    def run(self, rounds):
        """Let the remediator work. It cannot start without its database."""
        for _ in range(rounds):
            if self.controller is None and self.database.up:
                self.controller = Controller(self.database, self.view, self.policy)
                self.sweep()
            if self.controller is None or not self._due:
                return
            self._round(self.controller)

    def _round(self, controller):
        names, self._due = sorted(self._due), set()
        controller.decide(names, self.now)
        if controller.breaker and orders.BREAKER_KEY not in self.control:
            self.order(**{orders.BREAKER_KEY: controller.breaker})
        writes = []
        for name in names:
            self.judge.looked_at(self.machines[name])
        for name in names:
            diagnosis, plan = controller.latest[name]
            if step := next_step(plan):
                self.story.append(("step", step.action, name, step.pod, step.finding))
                self.judge.decided(step, self.machines[name])
                writes.append(self._write(step, diagnosis))
        for write in writes:
            controller.record(write.step, self.now, self._send(write))
            self._due.add(write.machine.name)

    def _write(self, step, diagnosis):
        annotation = None
        if step.action in (ActionName.CORDON, ActionName.HAND_OFF):
            annotations = write_for(step, diagnosis).patch.body["metadata"]["annotations"]
            annotation = annotations[f"gpuwarden.io/{step.action}"]
        machine = self.machines[step.node]
        return Write(step, machine, self._versions[step.node][0], annotation, machine.seen.epoch)

    def _send(self, write):
        if self.denies_writes:
            return Outcome.DENIED
        fate = self.dice.choice(_MISHAPS) if self.dice.random() < self.mishap_rate else _SMOOTH
        if fate is _SMOOTH:
            return Outcome.DONE if self.land(write) else Outcome.OVERTAKEN
        self.story.append(fate)
        if fate.arrives == "now":
            self.land(write)
        elif fate.arrives == "late":
            self.in_flight.append(write)
        if fate.reply == "is-lost":
            return Outcome.FAILED
        self.controller = None
        return None

    def land_late_writes(self):
        while self.in_flight:
            self.land(self.in_flight.pop(self.dice.randrange(len(self.in_flight))))

    def land(self, write):
        """As the API server does: only if the Node's version, or the pod's UID, is still right."""
        step, machine = write.step, write.machine
        if self.machines[step.node] is not machine:
            return False
        if step.pod:
            pod = next((p for p in (machine.plugin, *machine.pods) if p.uid == step.pod_uid), None)
            if pod is None:
                return False
            pod.evicted_at = pod.evicted_at or self.now
            if self.dice.random() < 0.5:
                machine.tick(self.now)
        elif self._versions[step.node][0] == write.version:
            self.judge.landing(write)
            _patch(machine, step.action, write.annotation)
        else:
            return False
        self.show(machine)
        return True


def _patch(machine, action, annotation):
    key = handoff.ANNOTATION
    if action in (ActionName.CORDON, ActionName.UNCORDON):
        key = cordon.ANNOTATION
        machine.cordoned_by = "us" if action == ActionName.CORDON else None
        machine.annotations.pop(orders.RELEASE, None)
    if annotation:
        machine.annotations[key] = annotation
    else:
        machine.annotations.pop(key, None)
