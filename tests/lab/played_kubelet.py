"""A thread that does to the API server and the host's files what a kubelet and its plugin do."""

import math
import threading
import time
import uuid
from dataclasses import dataclass, replace

import urllib3

from tests.lab import pod_statuses
from tests.lab.api import ApiError
from tests.lab.repair_pods import RepairProcess, is_repair_pod
from tests.lab.waiting import wait_for
from tests.lab.workloads import GPU, PLUGIN_LABELS, gpus_requested, pod_path
from tests.standins.kubelet_files import Assignment, KubeletFiles

SYNC_SECONDS = 0.25
GONE_OR_CHANGED = (404, 409)
STILL_STARTING = (429, 500, 503, 504)


@dataclass
class _Run:
    """What the kubelet remembers of a pod that it has admitted."""

    ids: tuple = ()
    running: bool = False
    restarts: int = 0
    next_start: float = 0
    process: RepairProcess | None = None


class PlayedKubelet:
    """Registers a Node for the length of a `with` block, and runs the pods bound to it.

    The plugin lists the host's GPUs once, when its pod starts. A pod keeps the ids that it was
    admitted with, and its containers end, and cannot start, when the host lacks one of them.

    `plugin` sets what the next plugin pod does: "works", "waits" (stays Pending until changed),
    "stays-stale" (lists what the last one did) or "crashes". With `allocate_error` set, the
    plugin answers every request for a GPU with that, so the kubelet rejects the pod.

    A repair pod stays Pending until `programs` is set, and then runs gpu-repair against those.
    """

    def __init__(self, api, name, host, labels=None):
        self.name = name
        self.host = host
        self.path = f"/api/v1/nodes/{name}"
        self.plugin = "works"
        self.allocate_error = None
        self.programs = None
        self.pods_linger = False  # deleted ones, as within a long grace period
        self.repairs = []  # each container that was started for a repair pod
        self.files = KubeletFiles(host)
        self._api = api
        self._labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        self._labels |= labels or {}
        self._listed = None  # by the last plugin that registered
        self._plugin_uid = None  # of the connected one
        self._unhealthy = set()  # until the plugin restarts
        self._published = None
        self._runs = {}
        self._refused_ids = set()
        self._assignments = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name=f"kubelet-{name}", daemon=True)
        self._failure = None

    def __enter__(self):
        self._register()
        wait_for(self._is_settled, f"the controllers to take {self.name} in", interval=0.05)
        self.files.start()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        for process in self.repairs:
            process.kill()
        self.files.stop()
        self._api.delete(self.path)
        if self._failure:
            raise self._failure

    @property
    def offered(self):
        with self._lock:
            return self._offered()

    @property
    def holdings(self):
        """The device ids of each pod that has any, by pod UID."""
        with self._lock:
            return {uid: run.ids for uid, run in self._runs.items() if run.ids}

    def refuse_in_runtime(self, device_id):
        """Make the runtime say "unknown device" of an id, although the host has it."""
        with self._lock:
            self._refused_ids.add(device_id)

    def back_off_for_good(self, pod_uid):
        """A failing pod is not started again, so its status stays as it is."""
        with self._lock:
            self._runs[pod_uid].next_start = math.inf

    def mark_unhealthy(self, device_id):
        """As the plugin does on an Xid. Its next pod knows nothing of it."""
        with self._lock:
            self._unhealthy.add(device_id)
            self._write_checkpoint()

    def reboot(self):
        """A new boot, in which the plugin starts afresh before any other pod is admitted.

        A repair pod is started again, whatever its restartPolicy, as a real kubelet may do.
        """
        with self._lock:
            for run in self._runs.values():
                if run.process:
                    run.process.kill()
                    run.process = None
            self.host.reboot()
            self._listed, self._unhealthy = self.host.plugin_ids, set()
            self._write_checkpoint()
            status = {"nodeInfo": {"bootID": self.host.boot_id}}
            self._api.patch(f"{self.path}/status", {"status": status}, fieldManager="kubelet")

    def _offered(self):
        listed = self._listed if self._plugin_uid else []
        return [device for device in listed if device not in self._unhealthy]

    def _register(self):
        room = {"cpu": "32", "memory": "256Gi", "pods": "110"}
        ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
        ready |= dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), pod_statuses.now())
        info = {"bootID": self.host.boot_id, "systemUUID": str(uuid.uuid4())}
        status = {"capacity": room, "allocatable": room, "conditions": [ready], "nodeInfo": info}
        node = {"metadata": {"name": self.name, "labels": self._labels}, "status": status}
        self._api.create("/api/v1/nodes", node, fieldManager="kubelet")

    def _is_settled(self):
        """The controller manager writes to a new Node three times, and then leaves it alone."""
        node = self._api.get(self.path)
        return (
            "node.alpha.kubernetes.io/ttl" in node["metadata"].get("annotations", {})
            and "beta.kubernetes.io/os" in node["metadata"]["labels"]
            and not node["spec"].get("taints")
        )

    def _loop(self):
        try:
            while not self._stopping.wait(SYNC_SECONDS):
                with self._lock:
                    self._sync_unless_cut_off()
        except Exception as error:
            self._failure = error

    def _sync_unless_cut_off(self):
        try:
            self._sync()
        except urllib3.exceptions.HTTPError:
            pass
        except ApiError as error:
            if error.status not in STILL_STARTING:
                raise

    def _sync(self):
        self._publish_devices()
        pods = self._api.list("/api/v1/pods", fieldSelector=f"spec.nodeName={self.name}")
        for uid in self._runs.keys() - {pod["metadata"]["uid"] for pod in pods}:
            self._release(uid)
        for pod in pods:
            try:
                self._sync_pod(pod)
            except ApiError as error:
                if error.status not in GONE_OR_CHANGED:
                    raise

    def _sync_pod(self, pod):
        meta = pod["metadata"]
        if "deletionTimestamp" in meta:
            if not self.pods_linger:
                self._finish_deletion(pod)
        elif _finished(pod):
            self._release(meta["uid"])
        elif meta["uid"] not in self._runs:
            self._admit(pod)
        elif PLUGIN_LABELS.items() <= meta.get("labels", {}).items():
            self._run_plugin(pod, self._runs[meta["uid"]])
        elif is_repair_pod(pod):
            self._run_repair(pod, self._runs[meta["uid"]])
        else:
            self._run_workload(pod, self._runs[meta["uid"]])

    def _admit(self, pod):
        wanted = gpus_requested(pod)
        held = {device for run in self._runs.values() for device in run.ids}
        free = [device for device in self._offered() if device not in held]
        if wanted and self.allocate_error:
            self._set_status(pod, pod_statuses.rejected(self.allocate_error))
            return
        if wanted > len(free):
            error = (
                f"requested number of devices unavailable for {GPU}. "
                f"Requested: {wanted}, Available: {len(free)}"
                if self._offered()
                else f"no healthy devices present; cannot allocate unhealthy devices {GPU}"
            )
            self._set_status(pod, pod_statuses.rejected(error))
            return
        meta, ids = pod["metadata"], tuple(free[:wanted])
        self._runs[meta["uid"]] = _Run(ids)
        if ids:
            container = pod["spec"]["containers"][0]["name"]
            self._assignments.append(
                Assignment(meta["namespace"], meta["name"], meta["uid"], container, GPU, ids)
            )
            self._write_checkpoint()
        self._set_status(pod, pod_statuses.creating(pod))

    def _run_workload(self, pod, run):
        usable = set(self.host.plugin_ids) - self._refused_ids
        unknown = [device for device in run.ids if device not in usable]
        if time.monotonic() < run.next_start or (run.running and not unknown):
            return
        restarts = run.restarts + bool(run.running or run.next_start)
        if unknown:
            self._fail(pod, run, pod_statuses.cannot_start(pod, unknown[0], restarts), restarts)
        else:
            self._set_status(pod, pod_statuses.running(pod, restarts))
            run.running, run.restarts = True, restarts

    def _run_repair(self, pod, run):
        if run.process is None and self.programs:
            run.process = RepairProcess(self.programs, pod)
            self.repairs.append(run.process)
            self._set_status(pod, pod_statuses.running(pod))
        elif run.process and (status := run.process.final_status(pod)):
            self._set_status(pod, status)

    def _run_plugin(self, pod, run):
        if run.running or self.plugin == "waits" or time.monotonic() < run.next_start:
            return
        if self.plugin == "crashes":
            self._fail(pod, run, pod_statuses.crashing(pod, run.restarts + 1), run.restarts + 1)
            return
        self._set_status(pod, pod_statuses.running(pod, run.restarts))
        run.running = True
        if self.plugin == "works":
            self._listed = self.host.plugin_ids
        self._plugin_uid, self._unhealthy = pod["metadata"]["uid"], set()
        self._write_checkpoint()
        self._publish_devices()

    def _fail(self, pod, run, status, restarts):
        self._set_status(pod, status)
        run.running, run.restarts = False, restarts
        run.next_start = time.monotonic() + pod_statuses.back_off_seconds(restarts)

    def _finish_deletion(self, pod):
        meta = pod["metadata"]
        run = self._runs.get(meta["uid"], _Run())
        if run.process and not run.process.final_status(pod):
            run.process.terminate()
            return
        restarts = run.restarts
        self._release(meta["uid"])
        if not _finished(pod):
            self._set_status(pod, pod_statuses.stopped(pod, restarts))
        if meta["deletionGracePeriodSeconds"]:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
            self._api.delete(pod_path(pod), options)

    def _release(self, uid):
        if self._runs.pop(uid, None) is None:
            return
        # Neither a pod's end nor the plugin's rewrites the checkpoint.
        self._assignments = [
            replace(held, listed=False) if held.pod_uid == uid else held
            for held in self._assignments
        ]
        self.files.allocations = list(self._assignments)
        if uid == self._plugin_uid:
            self._plugin_uid = None
            self._publish_devices()

    def _write_checkpoint(self):
        self._assignments = [held for held in self._assignments if held.listed]
        self.files.set({GPU: self._offered()}, self._assignments)

    def _publish_devices(self):
        if self._listed is None:
            return
        self.files.allocatable = {GPU: self._offered()}
        counts = {"capacity": self._listed, "allocatable": self._offered()}
        status = {field: {GPU: str(len(ids))} for field, ids in counts.items()}
        if status != self._published:
            self._api.patch(f"{self.path}/status", {"status": status}, fieldManager="kubelet")
            self._published = status

    def _set_status(self, pod, status):
        """Guarded by the version read, so that it never lands on a new pod of the same name."""
        guard = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        patch = {"metadata": guard, "status": status}
        self._api.patch(f"{pod_path(pod)}/status", patch, fieldManager="kubelet")


def _finished(pod):
    return pod["status"]["phase"] in ("Failed", "Succeeded")
