"""A saved snapshot says all that the view did, and nothing that must stay private."""

import json
from pathlib import Path

import pytest

from remediator.cluster.snapshot import Snapshot, load_snapshot
from remediator.cluster.snapshot.save import save_snapshot
from remediator.model.errors import UserFacingError
from remediator.model.gangs import GROUP_KEYS
from remediator.model.policy import NamedPlugin, Policy
from remediator.model.view import Kind, Lookup
from remediator.remedy.rails import eviction
from tests.unit import builders as make

SECRET = "hunter2"
PLUGIN = make.key(make.daemon_pod())
DEFAULTS = Policy()
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "all", "namespace": "ml"},
    "spec": {"selector": {}},
}
SLICE = {
    "apiVersion": "resource.k8s.io/v1",
    "kind": "ResourceSlice",
    "metadata": {"name": "gpu-1-a"},
    "spec": {"driver": "gpu.nvidia.com", "nodeName": "gpu-1", "devices": [{"name": "gpu-0"}]},
}


@pytest.fixture
def view_of(tmp_path):
    return lambda *given: load_snapshot(make.Snapshot(*given).write(tmp_path / "given")).view


@pytest.fixture
def save(tmp_path):
    def save(view, policy=DEFAULTS):
        save_snapshot(tmp_path / "saved", Snapshot(view, make.NOW, "cluster-1"), policy)
        return load_snapshot(str(tmp_path / "saved"))

    return save


def test_a_view_survives_saving(view_of, save, tmp_path):
    plugin = make.daemon_pod(status=make.crashing("too many open files"))
    objects = [make.node(), plugin, make.event(plugin, "Unhealthy", "no answer"), make.pod()]
    objects += [make.daemon_set(), make.owner("Job"), BUDGET, SLICE]
    view = view_of(objects, {PLUGIN: "é\n"})
    view.unread = {Kind.GPU_NODE: "permission denied"}
    view.malformed = {(Kind.POD, "ml/odd"): "no name"}
    view.failed_lookups = {Lookup(Kind.DEPLOYMENT, "ml/web"): "timed out"}

    assert save(view) == (view, make.NOW, "cluster-1")
    assert (len(view.budgets["ml"]), len(view.slices_on("gpu-1"))) == (1, 1)
    files = {str(path.relative_to(tmp_path / "saved")) for path in tmp_path.glob("saved/**/*.*")}
    assert files >= {"capture.json", "nodes.json", "ml/pods.json", f"{PLUGIN}/logs.txt"}


def test_the_first_format_is_still_read(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(make.node()))
    (tmp_path / "capture.json").write_text("""{
        "apiVersion": "snapshot.gpuwarden.io/v1", "kind": "Capture", "addedLater": 1,
        "capturedAt": "2026-02-01T00:00:00.5Z", "clusterID": "c",
        "unread": [{"kind": "Pod", "reason": "denied"}, {"kind": "AddedLater", "reason": "x"}],
        "malformed": [{"kind": "Node", "name": "n", "reason": "odd"}],
        "failedLookups": [{"kind": "log", "name": "a/b", "reason": "late"}]}""")

    view, now, cluster = load_snapshot(str(tmp_path))

    assert (now.isoformat(), cluster) == ("2026-02-01T00:00:00.500000+00:00", "c")
    assert view.unread[Kind.POD] == "denied"
    assert view.malformed == {(Kind.NODE, "n"): "odd"}
    assert view.failed_lookups == {Lookup(Kind.LOG, "a/b"): "late"}


@pytest.mark.parametrize("sidecar", ["proxy", "dcgm-exporter"])
def test_a_workloads_own_words_are_left_out(view_of, save, tmp_path, sidecar):
    private = make.container(command=[SECRET], args=[SECRET], env={"CONFIG_FILE": SECRET})
    pod = make.pod(
        containers=[private, make.container(sidecar)],
        initContainers=[private],
        status=make.crashing(SECRET),
        annotations={"kubectl.kubernetes.io/last-applied-configuration": SECRET},
    )
    hooked = make.pod("hooked", status=make.waiting("PostStartHookError", SECRET))
    agent = make.daemon_set("agent", labels={"app": "agent"}, containers=[private])
    objects = [make.node(annotations={"token": SECRET}), pod, hooked, agent]
    view = view_of([*objects, make.event(pod, "Unhealthy", SECRET)], {"ml/train-0": SECRET})

    saved = save(view).view

    assert not [path for path in tmp_path.glob("saved/**/*.*") if SECRET in path.read_text()]
    assert "leaves out" in saved.failed_lookups[Lookup(Kind.LOG, "ml/train-0")]
    assert view.pods["ml/train-0"].spec.containers[0].args == (SECRET,)


def test_what_diagnosis_reads_is_kept(view_of, save):
    env = {"MIG_STRATEGY": "mixed", "PROXY": SECRET}
    container = make.container(args=["--mig-strategy=none", "--key", SECRET], env=env)
    plugin = make.pod("own", labels={"app": "own"}, containers=[container], volumes=[make.SOCKETS])
    error = f"nvidia-container-cli: device error: {make.gpu_id(0)}: unknown device"
    pinned = make.pod(status=make.cannot_start(f"running {SECRET}: {error}: unknown"))
    policy = Policy(plugins=(NamedPlugin(vendor="nvidia", match_labels={"app": "own"}),))

    view = save(view_of([plugin, pinned], {"ml/own": "registered"}), policy).view

    (kept,) = view.pods["ml/own"].spec.containers
    assert kept.args == ("--mig-strategy=none",)
    assert {each.name: each.value for each in kept.env} == {"MIG_STRATEGY": "mixed"}
    assert view.logs == {"ml/own": "registered"}
    assert view.pods["ml/train-0"].statuses[0].last_state.terminated.message == error


def test_credentials_in_what_is_quoted_are_blanked(view_of, save, tmp_path):
    text = f"cannot reach http://me:{SECRET}@proxy:3128"
    plugin = make.daemon_pod(status=make.crashing(text))

    view = save(view_of([plugin, make.event(plugin, "Failed", text)], {PLUGIN: text})).view

    assert view.logs[PLUGIN] == "cannot reach http://[redacted]@proxy:3128"
    assert not any(SECRET in path.read_text() for path in tmp_path.glob("saved/**/*.*"))


@pytest.mark.parametrize(
    "build",
    [
        lambda text: make.rejected_pod("job", text),
        lambda text: make.pending_pod(message=text),
        lambda text: make.node("probed", conditions=[{"type": "GpuProblem", "message": text}]),
    ],
    ids=["pod-status", "pod-condition", "node-condition"],
)
def test_credentials_in_a_status_are_blanked(view_of, save, tmp_path, build):
    save(view_of([make.node(), build(f"cannot reach http://me:{SECRET}@proxy")]))

    written = "".join(path.read_text() for path in tmp_path.glob("saved/**/*.*"))
    assert "cannot reach http://[redacted]@proxy" in written
    assert SECRET not in written


def test_credentials_in_a_report_or_in_the_reason_for_a_gap_are_blanked(view_of, save, tmp_path):
    text = f"cannot reach http://me:{SECRET}@proxy"
    report = make.gpu_node(gpus=[make.gpu(reasons=[{"code": "xid", "message": text}])])
    report["status"]["sources"][0]["message"] = text
    view = view_of([make.node(), report])
    view.unread = {Kind.POD: text}
    view.malformed = {(Kind.NODE, "odd"): text}
    view.failed_lookups = {Lookup(Kind.DEPLOYMENT, "ml/web"): text}

    save(view)

    written = "".join(path.read_text() for path in tmp_path.glob("saved/**/*.*"))
    assert written.count("cannot reach http://[redacted]@proxy") == 5
    assert SECRET not in written


def test_every_annotation_that_holds_back_an_eviction_is_kept(view_of, save):
    annotations = dict.fromkeys(GROUP_KEYS, "team-a") | eviction._DO_NOT_DISRUPT

    view = save(view_of([make.pod(annotations=annotations)])).view

    assert view.pods["ml/train-0"].metadata.annotations == annotations


def test_a_failed_save_leaves_no_part_behind(view_of, save, tmp_path, monkeypatch):
    view, real_open = view_of(make.healthy()), Path.open

    def full_disk(path, *arguments, **options):
        if path.name == "nodes.json":
            raise OSError(28, "No space left on device")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", full_disk)
    with pytest.raises(UserFacingError, match=r"cannot write .*: No space left"):
        save(view)

    assert list(tmp_path.glob("saved/*")) == []


def test_no_name_leads_out_of_the_folder(view_of, save, tmp_path):
    with pytest.raises(UserFacingError, match="not a name that Kubernetes allows"):
        save(view_of([make.pod(namespace="..")]))

    assert not (tmp_path / "pods.json").exists()
