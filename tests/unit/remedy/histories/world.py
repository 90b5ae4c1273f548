"""The machines, the API server, the database and the remediator, on one clock."""

from datetime import timedelta

from remediator.model import orders
from tests.unit.manual import ManualClock
from tests.unit.remedy.histories import objects, repair_pods
from tests.unit.remedy.histories.api import ApiServer
from tests.unit.remedy.histories.judge import Judge
from tests.unit.remedy.histories.machine import Machine, Pod, restart_ids
from tests.unit.remedy.histories.process import Process, empty_database
from tests.unit.remedy.histories.stops import Crash, Stopper

_NODE_HEARTBEAT = timedelta(minutes=5)
_NODES = 3
_MOST_ROUNDS = 500


class World:
    def __init__(self, dice, policy, *, stacks, pod_kinds, mishap_rate, lean=False):
        """The dice give each machine one of `stacks`, and each pod one of `pod_kinds`."""
        restart_ids()
        self.dice, self.policy, self.is_lean = dice, policy, lean
        self.clock = ManualClock(objects.START)
        self.api = ApiServer(self, mishap_rate)
        self.stopper = Stopper()
        self.database = empty_database(self.stopper)
        self.process = None
        self.processes = 0  # that were started
        self.judge = Judge(self)
        self.machines = {}
        self.control = {}
        self.disruptions_allowed = None  # by the StatefulSet's budget, if it has one
        self.budget_since = self.now
        self.job_failures = []  # when, and whether the remediator knows that it caused it
        self.quick_work_rate = 1  # of repair pods; the others go on when time next passes
        self.troubled_at = objects.LONG_AGO  # when a write or the database last failed
        self.story = []
        self._stacks, self._pod_kinds = stacks, pod_kinds
        for item in objects.unchanging():
            self.api.put(item)
        for number in range(_NODES):
            self.install(f"gpu-{number}", objects.LONG_AGO)

    @property
    def now(self):
        return self.clock.now()

    def install(self, name, created, *, pods=3):
        stack = (
            self.machines[name].stack if name in self.machines else self.dice.choice(self._stacks)
        )
        for rule in list(self.machines[name].taint_rules) if name in self.machines else ():
            self.api.remove_taint_rule(self.machines[name], rule)
        machine = self.machines[name] = Machine(name, created, stack)
        machine.start_plugin(created)
        for number, device in enumerate(machine.listed[:pods]):
            kind = self.dice.choice(self._pod_kinds)
            machine.pods.append(Pod(f"{name}-{number}", kind, created, device, number))
        self.show(machine)

    def show(self, machine):
        """Bring the API server in line with the machine."""
        api, now = self.api, self.now
        if now - machine.heartbeat >= _NODE_HEARTBEAT:
            machine.heartbeat = now
        api.put(objects.node(machine))
        names = {pod.name for pod in machine.all_pods + machine.repair_pods}
        for old in api.pods_on(machine.name):
            if old.metadata.name not in names:
                api.delete(old)
        for pod in machine.all_pods:
            api.put(objects.pod(machine, pod))
        for pod in machine.repair_pods:
            api.put(objects.repair_pod(machine, pod))
        if machine.stack == "dra":
            api.put(objects.resource_slice(machine))
        if machine.sight != "silent" and not machine.down:
            machine.publish(now)
            api.put(objects.gpu_node(machine, now))

    def order(self, **keys):
        self.control = {key: value for key, value in (self.control | keys).items() if value}
        self.api.put(objects.control(self.control))

    def is_paused(self, machine):
        return orders.PAUSED_KEY in self.control or orders.PAUSED in machine.annotations

    def is_protected(self, pod):
        covered = pod.kind == "StatefulSet" and pod.wish != "is-the-remediator"
        return covered and self.disruptions_allowed == 0 and not pod.ended_at

    def end_pod(self, machine, pod, *, evicted=False, by_us=False):
        if pod.ended_at:
            return
        pod.ended_at, pod.evicted = self.now, evicted
        if pod.kind == "Job":
            self.job_failures.append((self.now, by_us))

    def wait(self, seconds, machines=None):
        """Repair pods take one step as the time begins, and one as it ends."""
        if not self.database.up:
            self.troubled_at = self.now + timedelta(seconds=seconds)
        machines = machines or self.machines.values()
        for machine in machines if seconds > 1 else ():
            if machine.plugin_must_stop_or_start:
                machine.tick(self.now)
            repair_pods.work(self, machine)
        self.clock.advance(seconds)
        for machine in machines:
            machine.tick(self.now)
            repair_pods.work(self, machine)
            if seconds > 1:
                self.judge.repairs.stalled(machine)
            self.show(machine)
        if self.process:
            self.process.time_has_passed()

    def _nodes_work(self):
        """False if none does."""
        busy = list(filter(repair_pods.has_work, self.machines.values()))
        if not busy or self.dice.random() >= self.quick_work_rate:
            return False
        self.story.append(("work", *(machine.name for machine in busy)))
        self.wait(1, busy)
        self.stopper.world_has_changed()
        return True

    def run(self, turns):
        """Let the remediator work until it rests, or has written in that many of its rounds."""
        steps = self.judge.steps
        self.stopper.world_has_changed()
        for _ in range(_MOST_ROUNDS):
            if not turns:
                return
            if self.process is None:
                self.process = Process(self)
                self.processes += 1
            before = steps.total()
            try:
                if not self.process.run_round():
                    self.judge.repairs.at_rest()
                    if not self._nodes_work():
                        return
            except Crash as crash:
                self.kill_process()
                if crash.loses_database:
                    self.lose_database()
            turns -= steps.total() > before
        raise AssertionError("the remediator never rests")

    def kill_process(self):
        self.process = None
        self.api.watch(lambda update: None)
        self.judge.process_ended()

    def lose_database(self):
        self.database = empty_database(self.stopper)
        self.judge.database_lost()
