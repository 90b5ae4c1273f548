"""Events and logs are fetched only for the pods under inspection."""

from datetime import timedelta

import msgspec
import pytest

from remediator.cluster.lookups import fetch
from remediator.cluster.snapshot import load_snapshot
from remediator.context.fleet import Fleet
from remediator.context.node import contexts_without_history
from remediator.diagnose.runner import all_lookups, diagnose_cluster, diagnose_node, fleet_findings
from remediator.model.objects import Pod
from remediator.model.policy import Policy
from remediator.model.view import Kind, Lookup, daemon_events_key
from tests.unit.builders import (
    DAY,
    NOW,
    Snapshot,
    ago,
    cannot_start,
    crashing,
    daemon_pod,
    daemon_set,
    gpu,
    gpu_id,
    key,
    mig_id,
    node,
    pending_pod,
    pod,
    running,
    waiting,
)
from tests.unit.diagnosis.stacks import NO_DRIVER, cluster

PLUGIN, JOB = key(daemon_pod()), key(pod())
CREATING = waiting("ContainerCreating")
SPLIT = gpu(migEnabled=True, partitions=[{"id": mig_id(0)}])


@pytest.fixture
def fleet_of(tmp_path):
    def fleet_of(snapshot):
        view, now, _ = load_snapshot(snapshot.write(tmp_path / "snapshot"))
        return Fleet(view, Policy(), now)

    return fleet_of


def events(*pods):
    return {Lookup(Kind.EVENT, each) for each in pods}


def logs(*pods):
    return {Lookup(Kind.LOG, each) for each in pods}


SITUATIONS = {
    "healthy": (cluster(node(), pod(), report={}), set()),
    "plugin-crashes": (cluster(status=crashing()), events(PLUGIN) | logs(PLUGIN)),
    "plugin-not-started": (cluster(status=CREATING), events(PLUGIN)),
    "status-says-it-all": (cluster(status=cannot_start(NO_DRIVER)), set()),
    "kubelet-is-down": (cluster(node(ready=False), status=crashing()), events(PLUGIN)),
    "offers-none": (cluster(node(gpus=0)), logs(PLUGIN)),
    "offers-fewer": (cluster(node(allocatable=1)), logs(PLUGIN)),
    "hides-mig": (
        cluster(node(gpus=1), report={"gpus": [SPLIT, gpu(1)], "offered": [gpu_id(1)]}),
        logs(PLUGIN),
    ),
    "workload-crashes": (cluster(node(), pod(status=crashing())), events(JOB) | logs(JOB)),
    "workload-has-no-gpu": (cluster(node(), pod(gpus=None, status=crashing())), set()),
    "workload-is-new": (cluster(node(), pod(status=CREATING, age=5)), set()),
    "workload-is-stuck": (cluster(node(), pod(status=CREATING)), events(JOB)),
    "plugin-has-no-pod": (
        Snapshot([node(gpus=0), daemon_set(), pod(gpus=None)]),
        events(daemon_events_key("kube-system", daemon_set()["metadata"]["name"])),
    ),
    "cannot-fit": (cluster(node(), pending_pod(gpus=3), pending_pod("z", gpus=3)), events(JOB)),
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_what_is_fetched(fleet_of, situation):
    snapshot, wanted = SITUATIONS[situation]
    fleet = fleet_of(snapshot)
    assert set(all_lookups(fleet, contexts_without_history(fleet))) == wanted


def test_a_few_failing_workloads_speak_for_a_node(fleet_of):
    fleet = fleet_of(cluster(node(), *(pod(f"job-{n}", status=crashing()) for n in range(50))))
    assert len({lookup.key for lookup in all_lookups(fleet, contexts_without_history(fleet))}) == 3


def test_a_live_run_links_waiting_pods_to_the_same_cause(fleet_of):
    fleet = fleet_of(cluster(node(gpus=0), pending_pod(), status=crashing()))
    nodes = [diagnose_node(context) for context in contexts_without_history(fleet)]
    cause, symptom = diagnose_cluster(fleet, nodes).findings
    assert (symptom.caused_by, fleet_findings(fleet)) == (cause.id, [symptom])


class LogServer:
    """Answers with the name of the run that is asked for."""

    def now(self):
        return NOW + timedelta(seconds=1)

    def request(self, method, path, query, *, seconds):
        return f"{query['container']}:{'last' if query['previous'] == 'true' else 'this'}".encode()


@pytest.mark.parametrize(
    ("status", "runs"),
    [
        (crashing(), ["this"]),
        (running(60, restarts=3315, last_run=30), ["last", "this"]),
        (running(DAY, restarts=3315, last_run=30), ["this"]),
    ],
    ids=["in-back-off", "flapping", "recovered"],
)
def test_the_previous_run_is_read_while_it_still_tells(status, runs):
    plugin = daemon_pod(status=status)
    done = {"terminated": {"exitCode": 0, "finishedAt": ago(DAY)}}
    plugin["status"]["initContainerStatuses"] = [{"name": "validation", "state": done}]

    fetched = fetch(LogServer(), Lookup(Kind.LOG, PLUGIN), msgspec.convert(plugin, Pod))

    assert fetched.found.split() == [f"nvidia-device-plugin-ctr:{run}" for run in runs]


class EventServer:
    def request(self, method, path, query):
        self.asked = path, query["fieldSelector"]
        return b'{"items": []}'

    def decode(self, body, form):
        return form()


@pytest.mark.parametrize(
    ("subject", "kind"),
    [(daemon_events_key("gpus", "plugin"), "DaemonSet"), ("gpus/plugin", "Pod")],
)
def test_whose_events_are_asked_for(subject, kind):
    server = EventServer()
    fetch(server, Lookup(Kind.EVENT, subject), None)
    selector = f"involvedObject.kind={kind},involvedObject.name=plugin"
    assert server.asked == ("/api/v1/namespaces/gpus/events", selector)
