"""A small cluster to break. On gpu-1, ml/train-0 holds the first GPU and ml/serve-0 the second."""

import json
import re
import tempfile
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import msgspec

from remediator.cluster.snapshot import load_snapshot
from remediator.context.fleet import Fleet
from remediator.context.node import contexts_without_history
from remediator.diagnose.runner import diagnose_node
from remediator.model.incidents import IncidentTracker
from remediator.model.policy import Policy
from remediator.model.step import Attempt, Outcome, Step
from remediator.remedy.attention import attention
from remediator.remedy.budget import Budget
from remediator.remedy.engine import plan_nodes
from remediator.remedy.journal import Journal
from remediator.remedy.rail import RailContext
from tests.unit import builders as make
from tests.unit.builders import MINUTE, NODE, NOW, gpu, gpu_id

TRAIN = make.owner("StatefulSet", "train")
SERVE = make.owner("StatefulSet", "serve")
BOOT = make.node()["status"]["nodeInfo"]["bootID"]
PINNED, STALE = "pod-pinned-to-vanished-gpu", "plugin-stale-inventory"
AWAITING = "node-awaiting-release"

FAILED = {"health": "failed", "reasons": [{"code": "xid-48", "needs": "reset"}]}
LOST = {"health": "failed", "reasons": [{"code": "lost", "needs": "reboot"}]}
REMAP_PENDING = {
    "health": "degraded",
    "reasons": [{"code": "remap-pending", "needs": "reset", "canWait": True}],
}
SWAPPED = {"uuid": gpu_id("new")}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_attempt_ids = count()


def train(**options):
    return make.pod("train-0", **{"owner": TRAIN, **options})


def terminating(pod, overdue_by):
    return pod | {"metadata": pod["metadata"] | {"deletionTimestamp": make.ago(overdue_by)}}


def cluster(
    first=None, *, node=None, pod=None, plugin=None, more=(), idle=False, spare=True, **report
):
    """`first` changes the first GPU, and `report` the rest of the report. `idle` has no pods."""
    node, pod = node or make.node(), pod or train()
    neighbour = make.pod("serve-0", owner=SERVE)
    held = {gpu_id(0): pod, gpu_id(1): neighbour} if not idle else {}
    report = {
        "gpus": [gpu(0, **(first or {})), gpu(1)],
        "allocations": [make.allocation(holder, device) for device, holder in held.items()],
        **report,
    }
    return [
        *(node, make.gpu_node(node, **report), *held.values(), TRAIN, SERVE),
        *(make.daemon_set(), plugin or make.daemon_pod(), *more),
        *(make.healthy("gpu-2") if spare else ()),
    ]


def pinned(**options):
    """The first GPU was swapped, and the plugin knows."""
    return cluster(SWAPPED, **options)


def stale(**options):
    """The first GPU was swapped, and the plugin still offers the old one."""
    return cluster(SWAPPED, offered=[gpu_id(0), gpu_id(1)], **options)


def failing_node(name, node=None, fault=FAILED):
    """One more node, whose idle first GPU has failed."""
    node = node or make.node(name)
    gpus = [gpu(0, uuid=gpu_id(f"{name}/0"), **fault), gpu(1, uuid=gpu_id(f"{name}/1"))]
    return [node, make.daemon_pod(node=name), make.gpu_node(node, gpus)]


def marked(finding="gpu-fault", *, by="gpu-warden", since=20 * MINUTE, mark=None, **options):
    """A Node with our mark. `by` manages its cordon; None is a cordon that someone lifted."""
    fields = {"finding": finding, "bootID": BOOT, "since": make.ago(since), **(mark or {})}
    annotations = {"gpuwarden.io/cordon": json.dumps(fields), **options.pop("annotations", {})}
    node = make.node(unschedulable=by is not None, annotations=annotations, **options)
    entry = {"manager": by, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}
    node["metadata"]["managedFields"] = [entry] if by else []
    return node


def approving(finding_id, *, boot=BOOT):
    return make.node(annotations={"gpuwarden.io/approved": f"{finding_id}@{boot}"})


def control(age=MINUTE, **data):
    metadata = {
        "name": "gpu-warden-control",
        "namespace": "gpu-warden",
        "creationTimestamp": make.ago(age),
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def disruption_budget(name="train", *, allowed=0, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "ml"},
        "spec": {"selector": {"matchLabels": {"app": "train"}}, **spec},
        "status": {"disruptionsAllowed": allowed, "currentHealthy": allowed, "desiredHealthy": 1},
    }


def job(failed=0, pod=None, **spec):
    """Options for a cluster whose first pod is a Job's."""
    owner = make.owner("Job", "batch", spec=spec, status={"failed": failed})
    return {"pod": train(owner=owner, **(pod or {})), "more": [owner]}


def storm(pods=5, *, node=None, age=MINUTE, **options):
    """An idle node whose plugin fails every allocation, and whose exporter cannot tell why."""
    message = (
        "Pod was rejected: Allocate failed due to device plugin GetPreferredAllocation rpc failed"
        " with err: rpc error: code = Unknown desc = nvml: GPU is lost, which is unexpected"
    )
    options = {"sources": {"nvml": "unknown:Timeout"}, **options}
    owner = make.owner("ReplicaSet", "web")
    rejected = [make.rejected_pod(f"web-{n}", message, owner=owner, age=age) for n in range(pods)]
    more = [owner, *rejected, *options.pop("more", ())]
    return cluster(idle=True, node=node, more=more, **options)


def earlier(seconds, value):
    """The same objects, captured that much earlier."""
    if isinstance(value, dict):
        return {key: earlier(seconds, each) for key, each in value.items()}
    if isinstance(value, list):
        return [earlier(seconds, each) for each in value]
    if isinstance(value, str) and _TIME.fullmatch(value):
        return make.ago(seconds + (NOW - datetime.fromisoformat(value)).total_seconds())
    return value


def id_of(code, objects):
    return make.dry_run(objects).one(code)["id"]


def step_of(result, action):
    (step,) = (step for step in result.plan if step["action"] == action)
    return step


def evicted(result):
    steps = (step for step in result.plan if step["action"] == "evict-pod")
    return [step["pod"] for step in steps if step["blocked_by"] is None]


def tried(action, ago=MINUTE, outcome="done", *, node=NODE, pod=None, finding_id="", **step):
    """A row of the journal."""
    step = Step(
        action=action,
        node=node,
        node_uid=make.node(node)["metadata"]["uid"],
        pod_uid=pod and pod["metadata"]["uid"],
        finding_id=finding_id,
        **{"finding": "gpu-fault", **step},
    )
    at, outcome = NOW - timedelta(seconds=ago), outcome and Outcome(outcome)
    return Attempt(id=next(_attempt_ids), step=step, at=at, outcome=outcome, detail="the reply")


class Decision(make.Result):
    """What a live run would decide, for what no snapshot holds: a journal, a database's state."""

    def __init__(self, objects, *attempts, before=(), config=None, store_error=None, urgent=None):
        """`before` are earlier states that the same process has seen."""
        tracker, policy = IncidentTracker(), msgspec.convert(config or {}, Policy)
        for state in (*before, objects):
            with tempfile.TemporaryDirectory() as scratch:
                view, now, _ = load_snapshot(make.Snapshot(state).write(Path(scratch, "snapshot")))
            fleet = Fleet(view, policy, now, tracker.history)
            nodes = [diagnose_node(context) for context in contexts_without_history(fleet)]
            for node in nodes:
                tracker.update_history(node.name, node.proven, now, conclusive=node.conclusive)
        rail_context = RailContext(
            Journal(attempts), Budget(fleet, urgent=urgent), None, lambda _: store_error
        )
        plans = list(plan_nodes(nodes, rail_context).values())
        self.attention = {
            finding.code: attention(finding, plan, dry_run=False)
            for node, plan in zip(nodes, plans, strict=True)
            for finding in node.findings
        }
        document = {
            "findings": [finding for node in nodes for finding in node.findings],
            "plan": [step for plan in plans for step in plan],
        }
        super().__init__(0, msgspec.json.encode(document).decode())
