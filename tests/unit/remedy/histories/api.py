"""The API server, and the wire between it and the remediator. It knows only requests."""

import re
from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from itertools import count
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from remediator.cluster.client import ApiError, Client
from remediator.cluster.listing import LISTED_TYPES
from remediator.cluster.updates import Changed, Relisted
from remediator.model import cordon, handoff, run
from remediator.model.objects import DeviceTaintRule
from remediator.model.view import Kind
from tests.unit.remedy.histories import objects, repair_pods
from tests.unit.remedy.histories.machine import OUR_TAINT
from tests.unit.remedy.histories.stops import Crash

_KINDS = {cls: kind for kind, cls in LISTED_TYPES.items()} | {DeviceTaintRule: Kind.TAINT_RULE}


class Fate(NamedTuple):
    arrives: str  # now, late, never
    reply: str  # arrives, is-lost, finds-the-process-dead


SMOOTH = Fate("now", "arrives")
_MISHAPS = tuple(
    Fate(arrives, reply)
    for arrives in ("now", "late", "late", "never")
    for reply in ("is-lost", "finds-the-process-dead")
)


class ApiServer(Client):
    def __init__(self, world, mishap_rate):
        self.mishap_rate = mishap_rate
        self.quick_exit_rate = 0.5  # of evicted pods; the others end when time next passes
        self.next_fates = []  # before the dice decide
        self.denies_writes = False
        self._world = world
        self._objects = defaultdict(dict)  # by kind and key
        self._unversioned = {}
        self._versions = count(1)
        self._in_flight = []
        self._lease = None
        self._tell = lambda update: None

    def watch(self, tell):
        self._tell = tell
        for kind in (*LISTED_TYPES, *[Kind.TAINT_RULE] * self._world.policy.fences_gpus):
            tell(Relisted(kind, list(self._objects[kind].values())))

    def put(self, item):
        kind, key = _KINDS[type(item)], item.metadata.key
        known = self._unversioned.get((kind, key))
        if item == known:
            return
        if known and known.metadata.uid != item.metadata.uid:
            self.delete(known)
        self._unversioned[kind, key] = item
        metadata = replace(item.metadata, resource_version=str(next(self._versions)))
        self._objects[kind][key] = item = replace(item, metadata=metadata)
        self._tell(Changed(kind, item))

    def delete(self, item):
        kind, key = _KINDS[type(item)], item.metadata.key
        del self._unversioned[kind, key]
        self._tell(Changed(kind, self._objects[kind].pop(key), deleted=True))

    def pods_on(self, name):
        return [pod for pod in self._objects["Pod"].values() if pod.spec.node_name == name]

    def expire_lease(self):
        if self._lease:
            self._lease["spec"].pop("holderIdentity")

    def land_late_writes(self):
        while self._in_flight:
            self._in_flight.pop(self._world.dice.randrange(len(self._in_flight)))()

    def now(self):
        return self._world.now

    def with_patience(self, seconds):
        return self

    def request(self, method, path, query=None, body=None, *, seconds=0):
        line = f"{method} {path}"
        for route, handle in self._ROUTES:
            if match := route.fullmatch(line):
                with nullcontext() if method == "GET" else self._world.stopper.around(line):
                    reply = handle(self, msgspec.to_builtins(body) or query, *match.groups())
                if reply is None:
                    raise ApiError("not found", 404)
                return reply if isinstance(reply, bytes) else msgspec.json.encode(reply)
        # Not an Exception, which a lookup would swallow.
        raise SystemExit(f"the remediator must not send {line}")

    def _get_lease(self, _):
        return self._lease

    def _put_lease(self, body):
        self._lease = body
        return body

    def _get_pod(self, _, namespace, name):
        return self._objects["Pod"].get(f"{namespace}/{name}")

    def _get_log(self, _, namespace, name):
        return objects.FORGED_LOG.encode() if namespace == "ml" else b""

    def _get_events(self, query, namespace):
        name = query["fieldSelector"].rpartition("=")[2]
        pod = self._objects["Pod"].get(f"{namespace}/{name}")
        return {"items": objects.forged_events(pod, self.now()) if pod else []}

    def _get_budgets(self, _):
        return {"items": objects.disruption_budgets(self._world.disruptions_allowed)}

    def _get_workload(self, _, name):
        return objects.workload(name, self._world)

    def _patch_control(self, body):
        self._world.order(**body["data"])
        return {}

    def _patch_node(self, body, name):
        world = self._world
        machine, step = world.machines[name], _name_of(body)
        world.judge.sent(step, machine)
        if step == "hand-off":
            world.judge.repairs.signalled(machine, replacement="labels" in body["metadata"])
        return self._send(partial(self._land_patch, body, step, machine, machine.seen.epoch))

    def _land_patch(self, body, step, machine, epoch):
        version = self._objects["Node"][machine.name].metadata.resource_version
        if body["metadata"].get("resourceVersion", version) != version:
            return ApiError("the object has been modified", 409)
        self._world.judge.landing(step, machine, epoch, body)
        spec, metadata = body.get("spec", {}), body["metadata"]
        if "unschedulable" in spec:
            machine.cordoned_by = "us" if spec["unschedulable"] else None
        machine.taints = list(spec.get("taints", machine.taints))
        machine.annotations = _merged(machine.annotations, metadata.get("annotations", {}))
        machine.labels = _merged(machine.labels, metadata.get("labels", {}))
        self._world.judge.repairs.patched(machine)
        for condition in body.get("status", {}).get("conditions", ()):
            machine.condition = None if condition.get("$patch") == "delete" else condition["type"]
        self._world.show(machine)
        return None

    def _evict(self, body, _namespace, name):
        world = self._world
        machine, pod = next(
            (machine, pod)
            for machine in world.machines.values()
            for pod in machine.all_pods
            if pod.name == name and pod.uid == body["deleteOptions"]["preconditions"]["uid"]
        )
        of_a_plugin = "stop-client" if OUR_TAINT in machine.taints else "restart-plugin"
        step = of_a_plugin if pod.kind == "DaemonSet" else "evict-pod"
        world.judge.sent(step, machine, pod)
        return self._send(partial(self._land_eviction, machine, pod, world.now))

    def _land_eviction(self, machine, pod, sent_at):
        world = self._world
        if world.machines[machine.name] is not machine or pod not in machine.all_pods:
            return ApiError("not found", 404)
        if world.is_protected(pod):
            return ApiError("it would violate the disruption budget", 429, ("DisruptionBudget",))
        world.judge.eviction_landing(sent_at)
        world.end_pod(machine, pod, evicted=True, by_us=sent_at == world.now)
        world.show(machine)
        if pod.rejected_for:  # it has ended, so it gets no grace period
            machine.gpuless_pods.remove(pod)
            world.show(machine)
        if world.dice.random() < self.quick_exit_rate:
            machine.tick(world.now)
            world.show(machine)
        return None

    def _create_pod(self, body):
        world, name = self._world, body["spec"]["nodeName"]
        pod = repair_pods.from_manifest(body, world.now)
        world.judge.sent("start-pod", world.machines[name], pod)
        return self._send(partial(self._land_pod, name, pod))

    def _land_pod(self, name, pod):
        if f"gpu-warden/{pod.name}" in self._objects["Pod"]:
            return ApiError("it exists already", 409)
        machine, pod.created = self._world.machines[name], self.now()
        machine.repair_pods.append(pod)
        self._world.show(machine)
        return None

    def _delete_pod(self, body, name):
        machine, pod = next(
            (machine, pod)
            for machine in self._world.machines.values()
            for pod in machine.repair_pods
            if (pod.name, pod.uid) == (name, body["preconditions"]["uid"])
        )
        request = msgspec.json.decode(machine.annotations.get(run.ANNOTATION, "{}")).get("request")
        is_open = request and name.endswith(request["id"])
        self._world.judge.sent("cancel" if is_open else "delete-pod", machine, pod)
        return self._send(partial(self._land_deletion, machine, pod))

    def _land_deletion(self, machine, pod):
        if self._world.machines[machine.name] is not machine or pod not in machine.repair_pods:
            return ApiError("not found", 404)
        pod.deleted_at = pod.deleted_at or self.now()
        if pod.ending:
            machine.repair_pods.remove(pod)
        self._world.show(machine)
        return None

    def _create_taint_rule(self, body):
        selector = body["spec"]["deviceSelector"]
        machine = self._world.machines[selector["pool"]]
        self._world.judge.sent("fence-gpu", machine, selector["device"])
        return self._send(partial(self._land_taint_rule, machine, selector["device"], body))

    def _land_taint_rule(self, machine, device, body):
        name = body["metadata"]["name"]
        if name in machine.taint_rules:
            return ApiError("it exists already", 409)
        if self._world.machines[machine.name] is machine:  # else it goes with its owner
            rule = objects.taint_rule(body, self.now())
            machine.taint_rules[name] = device, rule
            self.put(rule)
        return None

    def _delete_taint_rule(self, body, name):
        machine = next(each for each in self._world.machines.values() if name in each.taint_rules)
        self._world.judge.sent("unfence-gpu", machine)
        uid = body["preconditions"]["uid"]
        return self._send(partial(self.remove_taint_rule, machine, name, uid))

    def remove_taint_rule(self, machine, name, uid=None):
        _, rule = machine.taint_rules.get(name, (None, None))
        if rule is None or uid not in (None, rule.metadata.uid):
            return ApiError("it has changed", 409)
        del machine.taint_rules[name]
        self.delete(rule)
        return None

    def _send(self, land):
        """`land` applies the write, or returns the server's refusal."""
        if self.denies_writes:
            self._world.troubled_at = self.now()
            raise ApiError("permission denied", 403)
        dice = self._world.dice
        if self.next_fates:
            fate = self.next_fates.pop(0)
        else:
            fate = dice.choice(_MISHAPS) if dice.random() < self.mishap_rate else SMOOTH
        if fate == SMOOTH:
            if refusal := land():
                raise refusal
            return {}
        self._world.story.append(fate)
        self._world.troubled_at = self.now()
        if fate.arrives == "now":
            land()
        elif fate.arrives == "late":
            self._in_flight.append(land)
        raise ApiError("no answer") if fate.reply == "is-lost" else Crash

    @property
    def has_late_writes(self):
        return bool(self._in_flight)

    _ROUTES = tuple(
        (re.compile(route.replace("*", "([^/]+)")), handle)
        for route, handle in (
            ("GET /apis/coordination.k8s.io/.+", _get_lease),
            ("(?:POST|PUT) /apis/coordination.k8s.io/.+", _put_lease),
            ("GET /api/v1/namespaces/*/pods/*", _get_pod),
            ("GET /api/v1/namespaces/*/pods/*/log", _get_log),
            ("GET /api/v1/namespaces/*/events", _get_events),
            ("GET /apis/policy/v1/namespaces/[^/]+/poddisruptionbudgets", _get_budgets),
            ("GET /apis/(?:apps|batch)/v1/namespaces/[^/]+/[a-z]+/*", _get_workload),
            ("PATCH /api/v1/namespaces/gpu-warden/configmaps/[^/]+", _patch_control),
            ("PATCH /api/v1/nodes/*(?:/status)?", _patch_node),
            ("POST /api/v1/namespaces/*/pods/*/eviction", _evict),
            ("POST /api/v1/namespaces/gpu-warden/pods", _create_pod),
            ("DELETE /api/v1/namespaces/gpu-warden/pods/*", _delete_pod),
            ("POST /apis/resource.k8s.io/v1/devicetaintrules", _create_taint_rule),
            ("DELETE /apis/resource.k8s.io/v1/devicetaintrules/*", _delete_taint_rule),
        )
    )


def _merged(old, changes):
    return {key: value for key, value in (old | changes).items() if value is not None}


def _name_of(patch):
    """Which step a patch of a Node is, by what it does."""
    annotations = patch["metadata"].get("annotations")
    if annotations is None:
        return "restore-clients"
    if "unschedulable" in patch.get("spec", {}):
        return "cordon" if patch["spec"]["unschedulable"] else "uncordon"
    if handoff.ANNOTATION in annotations:
        return "hand-off" if annotations[handoff.ANNOTATION] else "take-back"
    if run.ANNOTATION in annotations:
        return _name_by_run(annotations[run.ANNOTATION])
    if annotations[cordon.ANNOTATION] is None:
        return "end-override"
    assert msgspec.json.decode(annotations[cordon.ANNOTATION])["drained"], patch
    return "note-drain"


def _name_by_run(text):
    if text is None:
        return "end-probation"
    record = msgspec.json.decode(text)
    if "request" in record:
        return "reset-gpu" if record["stage"] == "reset" else record["stage"]
    return "begin-probation" if record["stage"] == "probation" else "note-result"
