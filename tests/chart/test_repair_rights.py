"""The chart grants what its config asks for and no more, and its own pods survive a repair.

tests/cluster/test_closed_loop.py tries the admission policy on a real API server.
"""

import json
import re

import msgspec
import pytest
import yaml

from remediator.model import gpu_clients
from remediator.model.objects import Node, PodSpec
from remediator.model.policy import Policy, RepairPod
from remediator.model.scheduling import untolerated_taints
from tests.chart.helm import RELEASED, Refused, pod_spec, render
from tests.unit import builders as make
from tests.unit.remedy.scenes import LOST, cluster, marked

pytestmark = pytest.mark.usefixtures("helm_program")

POLICY = "ValidatingAdmissionPolicy/gpu-warden-repair-pods"
PODS = {"create pods", "delete pods"}
BURN = {"name": "burn", "image": "localhost/burn:1", "command": ["burn"]}


def with_repairs_on(config, *flags, **values):
    return render(*flags, remediator={"dryRun": False, "config": config}, **values)


def writes(objects):
    return {
        f"{verb} {resource}"
        for name, each in objects.items()
        if name != "ClusterRole/gpu-warden-exporter"
        for rule in each.get("rules", ())
        for verb in set(rule["verbs"]) - {"get", "list", "watch"}
        for resource in rule["resources"]
    }


def mounted(objects):
    return yaml.safe_load(objects["ConfigMap/gpu-remediator"]["data"]["config.yaml"])


def commands_admitted(objects):
    variables = objects[POLICY]["spec"]["variables"] if POLICY in objects else []
    found = re.search(r"command\[1\] in (\[.*?\])", str(variables))
    return json.loads(found[1]) if found else []


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"rules": [{"mode": "auto", "drain": True}]},
        {"rules": [{"mode": "auto"}], "handOff": {"condition": "GPUFault"}},
    ],
)
def test_no_config_of_the_first_release_gains_a_right_to_reset_or_reboot(config):
    before, after = with_repairs_on(config, chart=RELEASED), with_repairs_on(config)

    assert writes(after) == writes(before) | {"patch gpunodes"}  # to show the repair's stage
    assert mounted(after) == config


@pytest.mark.parametrize(
    ("asked", "commands"),
    [
        ({"reset": "notify", "reboot": "off", "replace": "auto", "validate": None}, []),
        ({"reset": "ask"}, ["reset", "test"]),
        ({"reboot": "auto", "validate": False}, ["reboot"]),
        ({"validate": True}, ["test"]),
        ({"validateNewNodes": True}, ["test"]),
        ({"tests": [BURN]}, ["test"]),
        ({"bugReport": True}, ["bug-report"]),
    ],
)
def test_pods_are_granted_just_when_the_remediator_needs_them(asked, commands):
    # A rule can only narrow a mode, so it asks for nothing.
    objects = with_repairs_on({"repairs": asked, "rules": [{"repairs": {"reboot": "auto"}}]})
    read = msgspec.convert(mounted(objects), Policy).repairs

    assert commands_admitted(objects) == commands
    assert writes(objects) & PODS == (PODS if commands else set())
    assert (read.need_pods, read.validates) == (bool(commands), "test" in commands)


def test_a_dry_run_plans_a_reset_with_no_right_to_make_it():
    config = {"repairs": {"reset": "auto"}, "rules": [{"fence": "gpu"}]}
    objects = render(remediator={"config": config})

    assert not writes(objects)
    assert mounted(objects)["repairs"]["pod"]["image"]
    (rule,) = objects["ClusterRole/gpu-warden-device-taints"]["rules"]
    assert rule["verbs"] == ["list", "watch"]


@pytest.mark.parametrize("flag", ["--kube-version=1.29.9", "--set=admissionPolicy.enabled=false"])
def test_pods_are_never_granted_without_the_policy_that_limits_them(flag):
    with pytest.raises(Refused, match="only an admission policy can limit"):
        with_repairs_on({"repairs": {"reset": "auto"}, "trustUnprovenReports": True}, flag)


def test_a_repair_pod_gets_the_exporters_image_and_folders():
    objects = with_repairs_on(
        {"repairs": {"reset": "auto"}},
        image={"repository": "localhost/mine", "tag": "7", "pullSecrets": ["pull"]},
        exporter={"hostRoot": "/root-fs", "stateDir": "/data/gpu", "mountPropagation": "None"},
    )

    assert msgspec.convert(mounted(objects), Policy).repairs.pod == RepairPod(
        image="localhost/mine:7",
        image_pull_secrets=("pull",),
        host_root="/root-fs",
        state_dir="/data/gpu",
        mount_propagation="None",
    )


def test_the_taint_of_a_reset_keeps_none_of_our_pods_away():
    nothing = {"tolerations": []}
    objects = render(exporter=nothing, remediator=nothing | {"dryRun": False})
    taints = msgspec.to_builtins([gpu_clients.TAINT])
    node = msgspec.convert(make.node() | {"spec": {"taints": taints}}, Node)

    for name in ("DaemonSet/gpu-exporter", "Deployment/gpu-remediator", "Job/gpu-warden-release"):
        spec = msgspec.convert(pod_spec(objects[name]), PodSpec)
        assert not untolerated_taints(node, spec.tolerations), name


def pod_of(workload, kind):
    name, template = workload["metadata"]["name"], workload["spec"]["template"]
    options = {"owner": make.owner(kind, name), "labels": template["metadata"]["labels"]}
    return make.pod(f"{name}-0", namespace="gpu-warden", gpus=None, **options)


def test_a_node_that_runs_the_remediator_or_its_database_is_not_rebooted():
    rebooting = with_repairs_on({"repairs": {"reboot": "auto"}})

    def plan(*pods):
        objects = cluster(LOST, node=marked(), idle=True, more=pods)
        return make.dry_run(objects, config=mounted(rebooting))

    exporter = pod_of(rebooting["DaemonSet/gpu-exporter"], "DaemonSet")
    remediator = pod_of(rebooting["Deployment/gpu-remediator"], "ReplicaSet")
    owner = make.owner("StatefulSet", "postgres")
    postgres = make.pod("postgres-0", namespace="gpu-warden", gpus=None, owner=owner)

    assert plan(exporter).all_steps == [("reboot", None)]
    assert plan(exporter, remediator).all_steps == [("reboot", "own-node")]
    assert plan(exporter, postgres, owner).all_steps == [("reboot", "own-node")]
    annotations = {"gpuwarden.io/evict": "false"}
    elsewhere = make.pod("postgres-0", gpus=None, owner=owner, annotations=annotations)
    assert plan(elsewhere, owner).all_steps[-1] == ("reboot", "gpu-pods-remain")


def test_the_uninstall_hook_judges_by_the_remediators_tests_and_rules():
    """Or it would release a node that was reset but never tested, or one with a slow card."""
    config = {"repairs": {"reset": "auto"}, "rules": [{"reasons": ["nvlink-down"], "mode": "auto"}]}
    (container,) = pod_spec(with_repairs_on(config)["Job/gpu-warden-release"])["containers"]
    env = {each["name"]: each.get("value") for each in container["env"]}

    assert json.loads(env["CONFIG"]) == config | {"trustUnprovenReports": True}


@pytest.mark.parametrize(("mode", "rights"), [("notify", set()), ("ask", {"delete pods"})])
def test_the_uninstall_job_may_cancel_a_repair_only_where_there_can_be_one(mode, rights):
    objects = with_repairs_on({"repairs": {"reset": mode}})
    name = "Role/gpu-warden-release"

    assert writes({name: objects.get(name, {})}) == rights
    assert ("RoleBinding/gpu-warden-release" in objects) == bool(rights)
