"""What a long run costs: when idle, under pod changes, and as nodes are replaced."""

import random
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle

from benchmarks import objects
from benchmarks.contenders import BareLoop, Remediator
from benchmarks.figures import Figure
from benchmarks.fleet import FAULT, THREADS, check_memory, in_parallel, progress
from benchmarks.reaction import heal, seconds_to_cordon
from tests.lab.product import REMEDIATOR_USER

_POD_CHANGES_A_SECOND = 50
_SCRAPE_SECONDS = 30
_REPLACEMENTS = 4


def _play(fleet, ours, seconds, pod_changes):
    """A heartbeat a minute from each node, and a scrape. Returns the memory at each second."""
    names, changes, memory, sent = cycle(fleet.names), _pod_changes(fleet.size), [], []
    streams = [(fleet.size / 60, lambda: (fleet.report, next(names)))]
    streams += [(1 / _SCRAPE_SECONDS, lambda: (ours.scrape,))]
    streams += [(pod_changes, lambda: (fleet.api.patch, *next(changes), "strategic"))]
    timetable = sorted(
        (number / rate, index)
        for index, (rate, _) in enumerate(streams)
        for number in range(int(rate * seconds))
    )
    start = time.monotonic()
    with ThreadPoolExecutor(THREADS) as pool:
        for at, index in progress(timetable, "Playing"):
            time.sleep(max(0, start + at - time.monotonic()))
            sent.append(pool.submit(*streams[index][1]()))
            if at >= len(memory):
                check_memory()
                memory.append(ours.mib())
    for write in sent:
        write.result()
    return memory


def _pod_changes(size):
    """Paths and patches. Every other one changes a label, which has the node diagnosed again."""
    chance, run, relabelled = random.Random(0), secrets.token_hex(4), Counter()

    def any_pod():
        number, index = chance.randrange(size), chance.randrange(objects.PODS)
        namespace, name, _ = objects.pod_identity(number, index)
        return f"/api/v1/namespaces/{namespace}/pods/{name}"

    while True:
        conditions = [{"type": "Ready", "lastTransitionTime": objects.now()}]
        yield f"{any_pod()}/status", {"status": {"conditions": conditions}}
        path = any_pod()
        relabelled[path] += 1
        yield path, {"metadata": {"labels": {"role": f"{run}-{relabelled[path] % 2}"}}}


def _cpu_shares(contenders, play):
    before, start = [each.cpu_seconds for each in contenders], time.monotonic()
    result = play()
    elapsed = time.monotonic() - start
    used = (each.cpu_seconds - was for each, was in zip(contenders, before, strict=True))
    return [100 * seconds / elapsed for seconds in used], elapsed, result


def idle(fleet, database, scale):
    with Remediator(fleet, database) as ours, BareLoop(fleet) as bare:
        size, earlier = ours.database_bytes, len(fleet.plane.audit_events(REMEDIATOR_USER))
        shares, elapsed, _ = _cpu_shares(
            (ours, bare), lambda: _play(fleet, ours, scale.idle_seconds, 0)
        )
        requests = fleet.plane.audit_events(REMEDIATOR_USER)[earlier:]
        verbs = Counter(each["verb"] for each in requests if each["stage"] == "ResponseComplete")
        yield Figure("idle CPU", shares[0], "% of a core", shares[1])
        yield Figure("idle: lists", verbs["list"])
        yield Figure("idle: all requests a minute", 60 * verbs.total() / elapsed)
        yield Figure("idle: growth of the database", ours.database_bytes - size, "bytes")


def soak(fleet, database, scale):
    with Remediator(fleet, database) as ours:
        (share,), elapsed, memory = _cpu_shares(
            (ours,), lambda: _play(fleet, ours, scale.soak_seconds, _POD_CHANGES_A_SECOND)
        )
        with fleet.cordons() as cordons:
            wait = seconds_to_cordon(fleet, cordons, fleet.names[0], FAULT)
        heal(fleet, fleet.names[:1], ours)
    rate = _POD_CHANGES_A_SECOND * scale.soak_seconds / elapsed
    yield Figure(f"{rate:.0f} pod changes a second for {elapsed:,.0f} s", share, "% of a core")
    for part, length in (("a tenth", len(memory) // 10), ("half", len(memory) // 2)):
        yield Figure(f"memory at its end, and {part} in", memory[-1], "MiB", memory[length])
    yield Figure("fault to cordon at its end", 1000 * wait, "ms")


def churn(fleet, database, scale):
    """The pods stay as they are. One node in twenty leaves with a fault and a cordon."""
    spare_numbers, memory = count(fleet.size), []
    with Remediator(fleet, database) as ours:
        old = fleet.names
        for turn in progress(range(1, _REPLACEMENTS + 1), "Replacing"):
            fresh = [objects.node_name(next(spare_numbers)) for _ in old]
            new = fleet.names if turn == _REPLACEMENTS else fresh
            with fleet.cordons() as cordons:
                # Not the first cards, which come back at the end, and would be known again.
                for name in old[::20] if turn > 1 else ():
                    seconds_to_cordon(fleet, cordons, name, FAULT)
            in_parallel(fleet.delete_node, old)
            in_parallel(fleet.add_node, new)
            ours.until_it_holds("machines", (turn + 1) * fleet.size)
            ours.until_idle()
            memory.append(ours.mib())
            old = new
        machines = ours.count("machines WHERE closed_at IS NULL") - fleet.size
        left = machines + ours.count("incidents WHERE closed_at IS NULL")
    yield Figure(f"all nodes replaced {_REPLACEMENTS} times: records left open", left)
    for which, earlier in (("first", memory[0]), ("one before", memory[-2])):
        yield Figure(f"memory after the last time, and the {which}", memory[-1], "MiB", earlier)
