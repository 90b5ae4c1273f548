"""The machines, the API server, the database and the remediator, on one clock."""

from datetime import timedelta

from tests.unit.manual import ManualClock
from tests.unit.remedy.histories import objects
from tests.unit.remedy.histories.api import ApiServer
from tests.unit.remedy.histories.judge import Judge
from tests.unit.remedy.histories.machine import Machine, Pod, restart_ids
from tests.unit.remedy.histories.process import Process, empty_database
from tests.unit.remedy.histories.stops import Crash, Stopper

_NODE_HEARTBEAT = timedelta(minutes=5)
_NODES = 3
_MOST_ROUNDS = 500


class World:
    def __init__(self, dice, policy, *, stacks, pod_kinds, mishap_rate):
        """The dice give each machine one of `stacks`, and each pod one of `pod_kinds`."""
        restart_ids()
        self.dice, self.policy = dice, policy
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
        self.story = []
        self._stacks, self._pod_kinds = stacks, pod_kinds
        for item in objects.unchanging():
            self.api.put(item)
        for number in range(_NODES):
            self.install(f"gpu-{number}", objects.LONG_AGO)

    @property
    def now(self):
        return self.clock.now()

    def install(self, name, created):
        stack = (
            self.machines[name].stack if name in self.machines else self.dice.choice(self._stacks)
        )
        machine = self.machines[name] = Machine(name, created, stack)
        machine.start_plugin(created)
        for number, device in enumerate(machine.listed[:3]):
            kind = self.dice.choice(self._pod_kinds)
            machine.pods.append(Pod(f"{name}-{number}", kind, created, device, number))
        self.show(machine)

    def show(self, machine):
        """Bring the API server in line with the machine."""
        api, now = self.api, self.now
        if now - machine.heartbeat >= _NODE_HEARTBEAT:
            machine.heartbeat = now
        api.put(objects.node(machine))
        names = {pod.name for pod in machine.all_pods}
        for old in api.pods_on(machine.name):
            if old.metadata.name not in names:
                api.delete(old)
        for pod in machine.all_pods:
            api.put(objects.pod(machine, pod))
        if machine.stack == "dra":
            api.put(objects.resource_slice(machine))
        if machine.sight != "silent":
            machine.publish(now)
            api.put(objects.gpu_node(machine, now))

    def order(self, **keys):
        self.control = {key: value for key, value in (self.control | keys).items() if value}
        self.api.put(objects.control(self.control))

    def is_protected(self, pod):
        return pod.kind == "StatefulSet" and self.disruptions_allowed == 0 and not pod.ended_at

    def end_pod(self, machine, pod, *, evicted=False, by_us=False):
        if pod.ended_at:
            return
        pod.ended_at, pod.evicted = self.now, evicted
        if pod.kind == "Job":
            self.job_failures.append((self.now, by_us))

    def wait(self, seconds):
        self.clock.advance(seconds)
        for machine in self.machines.values():
            machine.tick(self.now)
            self.show(machine)
        if self.process:
            self.process.time_has_passed()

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
