"""From a fault to a pod that runs again, with the real gpu-repair and the chart's own rights."""

import copy
import json
from datetime import timedelta
from importlib.metadata import version
from itertools import count

import pytest

from remediator.explain.fleet.history import APPROVED_EVIDENCE
from remediator.model.policy import GpuTest, RepairPod, Repairs
from remediator.model.repair_pods import manifest
from remediator.model.run import ANNOTATION as RUN
from remediator.model.run import Request, Run, RunStage
from remediator.store.store import Store
from tests.chart.helm import IMAGE
from tests.cluster.expected import REQUESTS
from tests.lab import repair_pods, workloads
from tests.lab.waiting import wait_for
from tests.unit.builders import NOW

AUTO = {"reset": "auto", "reboot": "auto"}
JOBSET = "jobset.sigs.k8s.io/jobset-name"
POD_WORK = ("start-pod", "note-result", "delete-pod")
NO_SETTLING = {"settleSeconds": 3600}  # so that only a test can release the node


@pytest.fixture
def node(cluster):
    return cluster.add_node("gpu-1", gpus=2)


def results(product):
    with Store.open(product.database) as store:
        attempts = store.attempts_since(NOW - timedelta(days=3650))
    noted = (a for a in attempts if (a.step.action, a.outcome) == ("note-result", "done"))
    return [(each.step.stage, each.detail.split(":")[0]) for each in noted]


def wait_for_stage(remediator, node, stage):
    remediator.wait_for(lambda: node.stage == stage, f"the stage {stage}", timeout=180)


def test_a_reset_spares_the_neighbour_and_a_relapse_gets_a_reboot(cluster, product, node):
    trainer, neighbour = cluster.start(
        workloads.deployment("trainer", node.name), workloads.deployment("inference", node.name)
    )
    (programs,) = cluster.allow_repairs(
        node, repairs=AUTO | {"bugReport": True}, rules=[{"drainSeconds": 0}], timing=NO_SETTLING
    )
    (uuid,) = trainer.gpus
    remediator = product.start_remediator()

    node.break_gpu(uuid)
    wait_for_stage(remediator, node, "probation")

    assert (programs.resets, programs.reboots) == ([uuid], 0)
    assert results(product) == [("bug-report", "done"), ("reset", "done"), ("validate", "done")]
    assert cluster.wait_until_ready("trainer").gpus == (uuid,)
    assert cluster.pod("inference") == neighbour
    assert not node.object["spec"].get("taints")
    assert "probation" in cluster.control_plane.kubectl("get", "gpunodes")

    node.break_gpu(uuid)
    remediator.wait_for(lambda: programs.reboots, "a reboot", timeout=120)
    remediator.wait_for(lambda: not node.cordoned, "the release", timeout=120)

    assert results(product)[-2:] == [("reboot", "done"), ("validate", "done")]
    assert (programs.resets, programs.reboots) == ([uuid], 1)
    assert [each.command for each in node.kubelet.repairs].count("reboot") <= 2
    assert cluster.wait_until_ready("inference").uid != neighbour.uid
    wait_for(lambda: not cluster.api.list(repair_pods.PODS), "the repair pods to be deleted")
    report = product.stored("report")
    assert [(r["cause"], r["repair"], r["cured"]) for r in report["repairs"]] == [
        ("gpu-fault (xid-48)", "reboot", 1),
        ("gpu-fault (xid-48)", "reset", 1),
    ]
    assert report["summary"]["share_with_no_person"] == 1


def test_a_card_that_fails_its_test_stays_out_until_a_person_has_it_tested(cluster, product, node):
    (programs,) = cluster.allow_repairs(node, repairs={"reset": "ask"}, timing=NO_SETTLING)
    uuid = node.host.gpus[1].uuid
    programs.fail_test(uuid)
    remediator = product.start_remediator()

    node.break_gpu(uuid)
    wait_for_stage(remediator, node, "needs-person")
    (step,) = product.dry_run().json["plan"]
    assert (step["action"], step["blocked_by"], programs.resets) == (
        "reset-gpu",
        "needs-approval",
        [],
    )
    assert product.order("approve", step["blocked_reason"].split()[-1]).status == 0
    remediator.wait_for(lambda: ("validate", "failed") in results(product), "a test", timeout=120)
    wait_for_stage(remediator, node, "needs-person")

    assert node.cordoned
    assert "in repair" in product.order("release", node.name).stderr
    assert product.dry_run().blocked == {"uncordon": "test-failed", "reboot": "policy"}

    programs.fail_test(uuid, None)
    assert product.order("validate", node.name, f"--gpu={node.host.gpus[1].serial}").status == 0
    wait_for_stage(remediator, node, "probation")

    assert node.our_annotations == {"gpuwarden.io/workflow"}
    assert programs.resets == [uuid]
    steps = [step for each in product.stored("incidents")["incidents"] for step in each["actions"]]
    (reset,) = (s for s in steps if (s["action"], s["outcome"]) == ("reset-gpu", "done"))
    assert (reset["stage"], reset["evidence"][-1]) == ("reset", APPROVED_EVIDENCE)
    tests = product.order("evidence", uuid, f"--database={product.database}").stdout
    assert tests.index("failed: WrongResult") < tests.index("done: the test quick passed on 1 GPU")


def test_a_pause_takes_back_an_ordered_reboot_that_has_not_begun(cluster, product, node):
    (programs,) = cluster.allow_repairs(node, repairs=AUTO)
    node.kubelet.programs = None  # as if the image took long to pull
    node.wait_for_report()
    remediator = product.start_remediator()

    assert "no GPU of gpu-1 is faulty" in product.order("repair", node.name, "--reset").stderr
    assert product.order("repair", node.name, "--reboot").status == 0
    remediator.wait_for(lambda: cluster.api.list(repair_pods.PODS), "the reboot's pod")
    assert "already" in product.order("repair", node.name, "--reboot").stderr
    product.order("pause")
    remediator.wait_for(lambda: not cluster.api.list(repair_pods.PODS), "the pod to be deleted")
    node.kubelet.programs = programs
    assert programs.reboots == 0

    product.order("resume")
    wait_for_stage(remediator, node, "probation")

    assert results(product) == [("reboot", "done"), ("validate", "done")]
    assert (programs.reboots, node.our_annotations) == (1, {"gpuwarden.io/workflow"})


def test_a_reset_outlives_a_kill_and_the_loss_of_the_database(cluster, product, node):
    (programs,) = cluster.allow_repairs(node, repairs=AUTO, timing=NO_SETTLING)
    labels = {"nvidia.com/gpu.deploy.dcgm": "true", "nvidia.com/gpu.deploy.nvsm": "false"}
    cluster.api.patch(node.kubelet.path, {"metadata": {"labels": labels}})
    before, uuid = node.object["metadata"]["labels"], node.host.gpus[0].uuid
    remediator = product.start_remediator()

    node.break_gpu(uuid)
    remediator.wait_for(lambda: node.kubelet.repairs, "the reset to begin")
    remediator.kill()
    during = node.object["metadata"]["labels"]
    product.database = f"sqlite:///{product.directory / 'empty.db'}"
    product.expire_lease()
    wait_for_stage(product.start_remediator(), node, "probation")

    assert during == before | {"nvidia.com/gpu.deploy.dcgm": "paused-by-gpu-warden"}
    assert (node.object["metadata"]["labels"], programs.resets) == (before, [uuid])
    assert not node.cordoned


def touches_a_node_or_pod(method, path, body):
    return method != "GET" and ("/nodes/" in path or "/pods" in path)


@pytest.mark.parametrize("loses_database", [False, True], ids=["with", "without"])
def test_kill_9_before_and_after_each_write_of_a_reboot(
    cluster, product, gate, node, loses_database
):
    cluster.start(*(workloads.deployment(name, node.name) for name in ("trainer", "inference")))
    (programs,) = cluster.allow_repairs(
        node, repairs={"reboot": "auto"}, rules=[{"drainSeconds": 0}], timing=NO_SETTLING
    )
    databases = (f"sqlite:///{product.directory / f'{number}.db'}" for number in count())

    def kill_around(request, meanwhile=lambda remediator: None):
        for delivered in (False, True):
            trap = gate.hold(request, delivered)
            remediator = product.start_remediator()
            if not delivered:
                meanwhile(remediator)
            remediator.wait_for(lambda trap=trap: trap.sprung, "the next write", timeout=120)
            remediator.kill()
            trap.drop()
            product.expire_lease()
            if loses_database:
                product.database = next(databases)

    def let_the_pods_end(remediator):
        remediator.wait_to_say("is held by draining")
        node.kubelet.pods_linger = False

    node.kubelet.pods_linger = True
    node.break_gpu(node.host.gpus[0].uuid)
    for step in ("cordon", "evict-pod", "evict-pod"):
        kill_around(REQUESTS[step])
    kill_around(touches_a_node_or_pod, let_the_pods_end)
    for _ in (*POD_WORK, "validate", *POD_WORK):
        kill_around(touches_a_node_or_pod)
    kill_around(REQUESTS["uncordon"])
    kill_around(touches_a_node_or_pod)

    assert json.loads(node.object["metadata"]["annotations"][RUN])["stage"] == "probation"
    assert (programs.resets, programs.reboots) == ([], 1)
    assert (node.cordoned, node.our_annotations) == (False, {RUN})
    assert cluster.wait_until_ready("trainer").gpus != cluster.wait_until_ready("inference").gpus


@pytest.mark.parametrize("order", [("--all",), ("gpu-1", "--force")], ids=" ".join)
def test_a_release_takes_back_a_reboot_that_has_not_begun(cluster, product, node, order):
    cluster.allow_repairs(node, repairs=AUTO)
    node.kubelet.programs = None
    node.wait_for_report()
    remediator = product.start_remediator()
    product.order("repair", node.name, "--reboot")
    remediator.wait_for(lambda: cluster.api.list(repair_pods.PODS), "the reboot's pod")
    remediator.stop()

    released = product.order("release", *order)

    assert "Cancelled the reboot of gpu-1" in released.stdout
    assert node.cordoned == ("--force" not in order)
    wait_for(lambda: not cluster.api.list(repair_pods.PODS), "the pod to be deleted")


def test_one_approval_moves_a_whole_job(cluster, product, node):
    other, workers = cluster.add_node("gpu-2", gpus=1), []
    for name, where in (("worker-0", node), ("worker-1", other)):
        workers.append(workloads.job(name, where.name))
        workers[-1]["spec"]["template"]["metadata"]["labels"][JOBSET] = "llama"
    pods = cluster.start(*workers)
    for pod, where in zip(pods, (node, other), strict=True):
        where.break_gpu(pod.gpus[0])
    product.configure(limits={"cordonedShare": 1})

    held = [step for step in product.repair().json["plan"] if step["action"] == "evict-pod"]
    (reason,) = {step["blocked_reason"] for step in held}
    assert "JobSet ml/llama, with 2 GPUs in 2 pods" in reason
    assert product.order("approve", reason.split()[-1]).status == 0
    product.repair()

    evicted = {name for resource, name in product.changes() if resource == "pods/eviction"}
    assert evicted == {pod.name for pod in pods}


def changed(pod, **container):
    pod = copy.deepcopy(pod)
    pod["spec"]["containers"][0] |= container
    return pod


def test_the_admission_policy_lets_in_only_our_own_pods(control_plane):
    test = {"name": "burn", "image": "localhost/burn:1", "command": ["burn", "--seconds=5"]}
    config = {"repairs": {"reset": "auto", "tests": [test]}}
    repairs = Repairs(
        pod=RepairPod(image=f"{IMAGE}:{version('gpu-warden')}"),
        tests=(GpuTest(name="burn", image=test["image"], command=test["command"]),),
    )

    def pod(stage, name=None):
        request = Request(id="1", expires=NOW, gpus=("GPU-1",), test=name)
        names = dict.fromkeys(("node_uid", "finding", "finding_id", "boot_id"), "a")
        run = Run(version=1, stage=stage, since=NOW, **names)
        return manifest("gpu-1", run, request, repairs)

    reset, burn = pod(RunStage.RESET), pod(RunStage.VALIDATE, "burn")
    env = reset["spec"]["containers"][0]["env"]
    mounts = copy.deepcopy(reset["spec"]["containers"][0]["volumeMounts"])
    mounts[0]["mountPropagation"] = "Bidirectional"

    def burn_with(**spec):
        return burn | {"spec": burn["spec"] | spec}

    refused = {
        "a reboot, which was not asked for": pod(RunStage.REBOOT),
        "another image": changed(reset, image="localhost/other"),
        "a shell": changed(reset, command=["sh", "-c", "true"]),
        "another root": changed(reset, args=["--host-root=/"]),
        "a preloaded library": changed(reset, env=[*env, {"name": "LD_PRELOAD", "value": "/a"}]),
        "a hook": changed(reset, lifecycle={"postStart": {"exec": {"command": ["sh"]}}}),
        "a privileged test": changed(burn, securityContext={"privileged": True}),
        "a test with another command": changed(burn, command=["sh"]),
        "a mount that reaches the node": changed(reset, volumeMounts=mounts),
        "a port of the node": changed(burn, ports=[{"containerPort": 1, "hostPort": 443}]),
        "an unconfined test": burn_with(securityContext={"seccompProfile": {"type": "Unconfined"}}),
        **{
            f"the node's {path}": burn_with(volumes=[{"name": "shm", "hostPath": {"path": path}}])
            for path in ("/", "emptyDir")
        },
    }

    with repair_pods.granted(control_plane, config):
        for each in (reset, pod(RunStage.VALIDATE, "quick"), burn):
            assert repair_pods.refusal(control_plane, each) is None
        for name, each in refused.items():
            assert "may run only" in (repair_pods.refusal(control_plane, each) or ""), name
