"""What a cluster does by itself: heartbeats, scrapes, and pods that change, come and go."""

import random
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, cycle

from benchmarks import objects
from benchmarks.fleet import THREADS, check_memory, progress

_SCRAPE_SECONDS = 30
_PODS = "/api/v1/namespaces/team-0/pods"
_PASSING = "passing"
# Turns from a pod's creation to its start, and from there to its deletion.
_STAGE = 20


def play(fleet, ours, seconds, pod_changes):
    """With a heartbeat a minute from each node. Returns the memory at each second."""
    streams = [
        (fleet.size / 60, (partial(fleet.report, name) for name in cycle(fleet.names))),
        (1 / _SCRAPE_SECONDS, cycle([ours.scrape])),
        (pod_changes, _pod_changes(fleet)),
    ]
    timetable = sorted(
        (number / rate, index)
        for index, (rate, _) in enumerate(streams)
        for number in range(int(rate * seconds))
    )
    start, memory, sent = time.monotonic(), [], []
    with ThreadPoolExecutor(THREADS) as pool:
        for at, index in progress(timetable, "Playing"):
            time.sleep(max(0, start + at - time.monotonic()))
            sent.append(pool.submit(_unanswered, next(streams[index][1])))
            if at >= len(memory):
                check_memory()
                memory.append(ours.mib())
        time.sleep(max(0, start + seconds - time.monotonic()))
    for request in sent:
        request.result()
    return memory


def seconds_to_notice_a_pod(fleet, ours):
    """Behind any backlog of pod changes, the kubelet rejects a pod."""
    pod = _passing_pod(fleet, secrets.token_hex(4), 0)
    message = "Allocate failed due to no healthy devices present; cannot allocate nvidia.com/gpu"
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}
    fleet.api.create(_PODS, pod)
    start = time.perf_counter()
    fleet.api.patch(f"{_path(pod)}/status", {"status": status})
    ours.until_it_says("found pod-rejected-at-admission")
    return time.perf_counter() - start


def delete_passing_pods(fleet):
    fleet.api.delete(_PODS, labelSelector=_PASSING, gracePeriodSeconds=0)


def _unanswered(request):
    request()  # and keep no answer: there are tens of thousands


def _pod_changes(fleet):
    """A turn has six: a condition, a label, and a pod that is made, starts, ends and is gone."""
    api, chance, run, relabelled = fleet.api, random.Random(0), secrets.token_hex(4), Counter()

    def lasting_pod():
        number, index = chance.randrange(fleet.size), chance.randrange(objects.PODS)
        namespace, name, _ = objects.pod_identity(number, index)
        return f"/api/v1/namespaces/{namespace}/pods/{name}"

    for turn in count():
        status = {"conditions": [{"type": "Ready", "lastTransitionTime": objects.now()}]}
        yield partial(api.patch, f"{lasting_pod()}/status", {"status": status}, "strategic")
        path = lasting_pod()
        relabelled[path] += 1
        labels = {"role": f"{run}-{relabelled[path] % 2}"}
        yield partial(api.patch, path, {"metadata": {"labels": labels}})
        yield partial(api.create, _PODS, _passing_pod(fleet, run, turn))
        if turn >= _STAGE:
            pod = _passing_pod(fleet, run, turn - _STAGE)
            yield partial(api.patch, f"{_path(pod)}/status", {"status": pod["status"]})
        if turn >= 2 * _STAGE:
            pod = _passing_pod(fleet, run, turn - 2 * _STAGE)
            yield partial(api.delete, _path(pod), gracePeriodSeconds=0)
            yield lambda: None  # a watch sees a deletion as two changes


def _passing_pod(fleet, run, turn):
    """It takes no GPU, since all are held."""
    pod = objects.pod(turn % fleet.size, 0, {})
    pod["metadata"] |= {"name": f"{_PASSING}-{run}-{turn}", "namespace": "team-0"}
    pod["metadata"]["labels"][_PASSING] = "true"
    del pod["spec"]["containers"][0]["resources"]
    return pod


def _path(pod):
    return f"{_PODS}/{pod['metadata']['name']}"
