"""A real API server and etcd, filled with nodes that have no kubelets."""

import queue
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
from rich.console import Console
from rich.progress import track

from benchmarks import objects
from benchmarks.baselines.bare_loop import REPORTS, BareClient
from tests.lab.control_plane import ControlPlane
from tests.lab.product import REMEDIATOR_USER

THREADS = 8
FAULT = {
    "health": "degraded",
    "reasons": [{"code": "row-remap-pending", "needs": "reset", "canWait": True}],
}
_SPARE_MEMORY = 2 * 2**30
_CHUNK = 100
_FRESHEN_SECONDS = 600
_UNCORDONED = {
    "metadata": {"annotations": {"gpuwarden.io/cordon": None}},
    "spec": {"unschedulable": None},
}


def progress(items, what):
    console = Console(stderr=True)
    return track(items, what, console=console, transient=True, disable=not console.is_terminal)


def in_parallel(work, items):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def check_memory():
    if psutil.virtual_memory().available < _SPARE_MEMORY:
        raise SystemExit("less than 2 GiB of memory is left: choose fewer --nodes")


class Fleet:
    def __init__(self, plane, size):
        self.plane = plane
        self.api = plane.api
        self.size = size
        self._freshen_at = 0
        self.names = [objects.node_name(number) for number in range(size)]

    def fill(self):
        """Adds the nodes that are not there yet."""
        owners = self._prepare()
        reported = self.plane.kubectl("get", "gpunodes", "--no-headers").split()
        there = set(self.names).intersection(reported)
        missing = [number for number, name in enumerate(self.names) if name not in there]
        for start in progress(range(0, len(missing), _CHUNK), "Filling the cluster"):
            check_memory()
            in_parallel(lambda n: self._add_with_pods(n, owners), missing[start : start + _CHUNK])
        self.uncordon_all()

    def freshen(self):
        """A report is believed for half an hour, and most benchmarks send no heartbeats."""
        if time.monotonic() >= self._freshen_at:
            self._freshen_at = time.monotonic() + _FRESHEN_SECONDS
            in_parallel(self.report, self.names)

    def add_node(self, name):
        node = self._ensure("/api/v1/nodes", objects.node(name))
        pods = self.api.list(
            "/api/v1/pods", fieldSelector=f"spec.nodeName={name}", resourceVersion="0"
        )
        self._ensure(REPORTS, objects.gpu_node(node, pods))

    def delete_node(self, name):
        self.api.delete(f"/api/v1/nodes/{name}")
        self.api.delete(f"{REPORTS}/{name}")

    def report(self, name, slot=0, **verdict):
        """As the node's exporter would. With no verdict, all of its GPUs are healthy."""
        cards = objects.gpus(name)
        cards[slot] |= verdict
        status = {"observedAt": objects.now(), "gpus": cards}
        self.api.patch(f"{REPORTS}/{name}", {"status": status})

    def requests(self):
        """How many of each verb the remediator has made so far."""
        events = self.plane.audit_events(REMEDIATOR_USER)
        return Counter(each["verb"] for each in events if each["stage"] == "ResponseComplete")

    def uncordon(self, name):
        self.api.patch(f"/api/v1/nodes/{name}", _UNCORDONED)

    def uncordon_all(self):
        cordoned = self.api.list("/api/v1/nodes", fieldSelector="spec.unschedulable=true")
        in_parallel(self.uncordon, [node["metadata"]["name"] for node in cordoned])

    @contextmanager
    def cordons(self):
        """A queue of (node, time) for each cordon that a watch of our own sees."""
        seen, client = queue.SimpleQueue(), BareClient(self.plane.kubeconfig)
        events = client.watch("/api/v1/nodes", fieldSelector="spec.unschedulable=true")

        def follow():
            for event in events:
                if event.type == "ADDED":
                    seen.put((event.object.metadata.name, time.perf_counter()))

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield seen
        finally:
            client.stop_watching()

    def _prepare(self):
        for namespace in (*objects.NAMESPACES, "kube-system"):
            self._ensure("/api/v1/namespaces", {"metadata": {"name": namespace}})
            accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
            self._ensure(accounts, {"metadata": {"name": "default"}})
        path = "/apis/apps/v1/namespaces/kube-system/daemonsets"
        made = (self._ensure(path, objects.daemon_set(name)) for name in objects.DAEMONS)
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in made}

    def _add_with_pods(self, number, owners):
        node, pods = self._ensure("/api/v1/nodes", objects.node(self.names[number])), []
        for index in range(objects.PODS):
            pod = objects.pod(number, index, owners)
            path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
            pods.append(self._ensure(path, pod))
            status = f"{path}/{pod['metadata']['name']}/status"
            self.api.patch(status, {"status": pod["status"]}, fieldManager="kubelet")
        self._ensure(REPORTS, objects.gpu_node(node, pods))

    def _ensure(self, path, wanted):
        name = wanted["metadata"]["name"]
        return self.api.find(f"{path}/{name}") or self.api.create(path, wanted)


@contextmanager
def running_fleet(directory, size):
    with ControlPlane(directory / f"cluster-{size}", controllers=False) as plane:
        fleet = Fleet(plane.install(), size)
        fleet.fill()
        yield fleet
