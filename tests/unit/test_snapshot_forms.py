"""Every form in which people have objects gives the same view."""

import codecs
import gzip
import io
import json
import sys
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from remediator.cluster.snapshot import load_snapshot
from remediator.model.view import Kind, Lookup
from tests.unit import builders as make

TRAINER = make.pod(labels={"team": "équipe"})
OBJECTS = [*make.healthy(), make.daemon_set(), TRAINER, make.event(TRAINER, "Pulled", "done")]
PLUGIN = make.key(make.daemon_pod())


def listed(*items, kind="List", api_version="v1"):
    return {"apiVersion": api_version, "items": list(items), "kind": kind}


def typed(item):
    bare = {field: value for field, value in item.items() if field not in ("apiVersion", "kind")}
    return listed(bare, kind=f"{item['kind']}List", api_version=item["apiVersion"])


def as_json(*documents):
    return "".join(json.dumps(each, indent=4, ensure_ascii=False) + "\n" for each in documents)


def framed(pod, text, container="main"):
    about = f"logs for container {container} of pod {pod} ===="
    return f"==== START {about}\n{text}==== END {about}\n"


def archive(files, mode="w:gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as folder:
        for name, text in files.items():
            folder.writestr(name, text)
    return packed.getvalue()


def write_folder(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


@pytest.fixture
def load(tmp_path):
    def load(content):
        content = as_json(listed(*content)) if isinstance(content, list) else content
        path = tmp_path / "snapshot"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_snapshot(str(path))

    return load


def test_a_list_gives_its_objects(load):
    view, now, cluster = load(OBJECTS)

    assert (view.live, now, cluster) == (False, make.NOW, None)
    assert list(view.nodes) == list(view.gpu_nodes) == ["gpu-1"]
    assert [pod.key for pod in view.pods_on("gpu-1")] == [PLUGIN, "ml/train-0"]
    assert view.pods["ml/train-0"].metadata.labels == {"team": "équipe"}
    assert [event.message for event in view.events["ml/train-0"]] == ["done"]
    assert view.malformed == {}


TEXTS = {
    "json-list": as_json(listed(*OBJECTS)),
    "json-objects": as_json(*OBJECTS),
    "json-lines": "".join(json.dumps(each) + "\n" for each in OBJECTS),
    "json-array": as_json(OBJECTS),
    "json-kind-last": json.dumps(listed(*(dict(reversed(each.items())) for each in OBJECTS))),
    "json-typed-lists": as_json(*map(typed, OBJECTS)),
    "json-nested-lists": as_json(listed(*map(typed, OBJECTS))),
    "json-old-dump": as_json(*map(typed, OBJECTS)) + "Cluster info dumped to standard output\n",
    "yaml-list-with-aliases": yaml.dump(listed(*OBJECTS), allow_unicode=True),
    "yaml-documents": "# saved\n---\n" + yaml.dump_all(OBJECTS) + "---\n",
    "yaml-appended": "".join(yaml.dump(json.loads(as_json(listed(each)))) for each in OBJECTS),
    "yaml-typed-lists": yaml.dump_all(map(typed, OBJECTS)),
    "yaml-lower-case-kind": yaml.dump_all(OBJECTS).replace("\nkind: Node", "\nkind: node"),
    "yaml-flow": yaml.dump_all(OBJECTS, default_flow_style=True, explicit_start=True),
    "yaml-unquoted": yaml.dump(listed(*OBJECTS)).replace("'", ""),
}
ENCODINGS = {
    "utf-8": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16le"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zip": lambda text: zipped({"dump.txt": text, "__MACOSX/._dump.txt": "\0\5"}),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("form", TEXTS)
def test_every_form_gives_the_same_snapshot(load, form, encoding):
    assert load(ENCODINGS[encoding](TEXTS[form])) == load(OBJECTS)


PROMPTS = {
    "sh": "$ ",
    "root": "# ",
    "debian": "ana@ops-1:~/tickets$ ",
    "red-hat": "[root@master ~]# ",
    "login-shell": "-bash-4.2$ ",
    "macos": "(base) ana@MacBook-Pro ~ % ",
    "oh-my-zsh": "\u279c  infra git:(main) \u2717 ",
    "powerline": " ana@ops \ue0b0 ~/infra \ue0b0 ",
    "starship": "\ninfra on main [!?] via \u2638 prod (ml) took 2s\n\u276f ",
    "kube-ps1": "[12:01:33] (\u2388|prod:ml) ~ ",
    "coloured": "\x1b[01;32mana@ops\x1b[00m:\x1b[01;34m~\x1b[00m$ ",
    "git-bash": "\nana@PC MINGW64 /c/Users/ana\n$ ",
    "powershell": "PS C:\\Users\\Ana> ",
    "cmd": "\nC:\\Users\\Ana>",
}


@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
def test_a_shells_prompt_above_or_below_is_passed_over(load, prompt):
    expected = load(OBJECTS)
    command = f"{prompt}k get nodes,pods -A \\\n    -o $FORM\n"

    for text in TEXTS.values():
        for copied in (command + text, text + prompt, command + text + prompt + "\n"):
            assert load(copied) == load(ENCODINGS["powershell"](copied)) == expected


@pytest.mark.parametrize("dump", [as_json, yaml.dump])
@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
def test_a_session_of_several_commands(load, prompt, dump):
    session = f"{prompt}kubectl get nodes\nNAME    STATUS\ngpu-1   Ready\n"
    for each in OBJECTS:
        session += f"{prompt}kubectl get {each['kind']}\nWarning: it is deprecated\n{dump(each)}"
    session += framed(PLUGIN, f"{prompt}ls\n") + prompt

    view = load(session).view

    assert view.logs == {PLUGIN: f"{prompt}ls\n"}
    assert view == load(as_json(*OBJECTS) + framed(PLUGIN, f"{prompt}ls\n")).view


def test_a_comment_is_no_prompt(load):
    text = "kind: Node\nmetadata:\n  name: a\n  labels:\n# by hand\n    Team: ml\n"

    assert load(text).view.nodes["a"].metadata.labels == {"Team": "ml"}


def test_a_prompt_inside_an_object_is_kept(load):
    text = "kind: Node\nmetadata:\n  name: a\n  annotations:\n    note: |\n      $ reboot\n"

    assert load(text).view.nodes["a"].metadata.annotations == {"note": "$ reboot\n"}


FOLDER = {
    "nodes.json": as_json(typed(OBJECTS[0])),
    "more/rest.YML": yaml.dump_all(OBJECTS[1:]),
    f"{PLUGIN}/logs.txt": framed(PLUGIN, "one\n") + framed(PLUGIN, "two", "other"),
    "ml/train-0/logs.txt": "plain\r\n",
    "README.md": "kind: Node",
    "._nodes.json": "\0\5",
    ".old/nodes.json": as_json(make.node("old")),
    "nodes.json.bak": as_json(make.node("old")),
    "dashboard.json": '{"items": 3, "kind": ["panel"]}',
    "broken-notes.yaml": "a: [",
    "chart/templates/pods.yaml": "kind: Pod\n{{- if .Values.x }}\n",
    "statefulsets.json": "",
}


def test_a_folder_gives_objects_and_logs_and_ignores_the_rest(load, tmp_path):
    view = load_snapshot(write_folder(tmp_path / "dump", FOLDER)).view

    assert view.logs == {PLUGIN: "one\n\ntwo", "ml/train-0": "plain\n"}
    assert (view.nodes, view.pods) == (load(OBJECTS).view.nodes, load(OBJECTS).view.pods)
    assert Kind.STATEFUL_SET in view.unread
    assert Kind.LOG not in view.unread


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("top", ["./", "ticket/dump/", "../"])
def test_an_archive_is_its_folder_and_is_not_extracted(load, tmp_path, mode, top):
    loaded = load(archive({top + name: text for name, text in FOLDER.items()}, mode))

    assert [path.name for path in tmp_path.iterdir()] == ["snapshot"]
    assert loaded == load_snapshot(write_folder(tmp_path / "dump", FOLDER))


ZIPS = {
    "stored": zipped(FOLDER, zipfile.ZIP_STORED),
    "powershell": zipped(
        {"dump\\empty.json\\": ""}
        | {
            f"dump/{name}".replace("/", "\\"): text.encode("utf-16")
            for name, text in FOLDER.items()
        }
    ),
    "finder": zipped(
        {"dump/": "", "dump/.DS_Store": "\0", "__MACOSX/dump/._nodes.json": "\0\5"}
        | {f"dump/{name}": text for name, text in FOLDER.items()}
    ),
}


@pytest.mark.parametrize("maker", ZIPS)
def test_a_zip_is_its_folder(load, tmp_path, maker):
    assert load(ZIPS[maker]) == load_snapshot(write_folder(tmp_path / "dump", FOLDER))


@pytest.mark.parametrize(
    "data",
    [TEXTS["yaml-documents"].encode(), archive(FOLDER), zipped(FOLDER)],
    ids=["yaml", "tar", "zip"],
)
def test_standard_input(load, monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))

    assert load_snapshot("-") == load(data)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("dump", [as_json, lambda each: "---\n" + yaml.dump(each)])
def test_logs_between_a_dumps_lists_are_never_taken_for_objects(load, dump, encoding):
    printed = as_json(make.node("printed")) + framed("a/b", "inner\n") + "no newline"
    text = (
        dump(typed(make.node()))
        + framed(PLUGIN, printed)
        + framed("ml/train-0", "Request log error: no route to host\n")
        + dump(typed(TRAINER))
    )

    view = load(ENCODINGS[encoding](text)).view

    assert (list(view.nodes), list(view.pods)) == (["gpu-1"], ["ml/train-0"])
    assert view.logs == {PLUGIN: printed}


def test_a_long_log_keeps_its_end(load):
    log = load(as_json(make.node()) + framed(PLUGIN, "x" * 10**6 + "the cause")).view.logs[PLUGIN]

    assert (len(log), log[-9:]) == (256 * 1024, "the cause")


def test_a_kind_that_is_absent_is_unknown_but_an_empty_typed_list_is_not(load):
    view = load(as_json(make.node(), listed(kind="PodList"), listed(), {"kind": "JobList"})).view

    assert {Kind.GPU_NODE, Kind.DAEMON_SET, Kind.EVENT, Kind.LOG} <= set(view.unread)
    assert not {Kind.NODE, Kind.POD, Kind.JOB, Kind.RESOURCE_SLICE} & set(view.unread)
    assert "kubectl get daemonsets" in view.unread[Kind.DAEMON_SET]


def test_pods_alone_load(load):
    view = load(as_json(TRAINER)).view

    assert list(view.pods) == ["ml/train-0"]
    assert Kind.NODE in view.unread


def test_kinds_of_other_groups_are_not_ours(load):
    volcano = make.owner("Job") | {"apiVersion": "batch.volcano.sh/v1alpha1"}
    longhorn = make.node("disk") | {"apiVersion": "longhorn.io/v1beta2"}
    deployment = make.owner()

    view = load([make.node(), volcano, typed(volcano), longhorn, typed(longhorn), deployment]).view

    assert list(view.nodes) == ["gpu-1"]
    assert list(view.workloads) == [Lookup(Kind.DEPLOYMENT, "ml/train")]
    assert Kind.JOB in view.unread


def test_only_the_control_config_map_is_kept(load):
    def config_map(name, data):
        metadata = {"name": name, "namespace": "gpu-warden"}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}

    maps = [config_map("gpu-warden-control", {"paused": True}), config_map("a", {})]
    view = load([make.node(), *maps, config_map("broken", [1])]).view

    assert [each.data for each in view.config_maps.values()] == [{"paused": "true"}]
    assert view.malformed == {}


def test_yaml_keeps_labels_as_they_are_written(load):
    node = load("""
        base: &base {driver: 1.10, count: 8}
        kind: Node
        metadata:
          name: 1001
          creationTimestamp: 2026-01-05 03:12:00+00:00
          labels: {<<: *base, count: 08, mig: true, zone: no, day: 2026-01-05, role: , 7: "null"}
        spec: {unschedulable: true, taints: null}
    """).view.nodes["1001"]

    assert node.metadata.labels == {
        "driver": "1.10",
        "count": "08",
        "mig": "true",
        "zone": "no",
        "day": "2026-01-05",
        "role": "",
        "7": "null",
    }
    assert (node.metadata.creation_timestamp, node.spec.unschedulable) == (make.NOW, True)


def test_json_may_have_nulls_and_labels_that_are_not_text(load):
    node = load("""{"kind": "Node", "spec": null, "status": {"conditions": null},
        "metadata": {"name": "a", "uid": null, "labels": {"driver": 1.10, "mig": false}}}""")

    assert node.view.nodes["a"].metadata.labels == {"driver": "1.10", "mig": "false"}


def test_a_byte_that_is_not_utf8_costs_one_character(load):
    view = load(as_json(TRAINER).encode("cp1252")).view

    assert view.pods["ml/train-0"].metadata.labels == {"team": "\ufffdquipe"}


def test_a_malformed_object_spoils_nothing_else(load, caplog):
    pod = make.pod("bad") | {"status": {"containerStatuses": [{"restartCount": "many"}]}}
    job = make.owner("Job", spec={"backoffLimit": []})

    view = load([{"kind": "Node"}, pod, job, None, {"kind": "Node."}, *OBJECTS]).view

    assert view.pods == load(OBJECTS).view.pods
    assert "restartCount" in view.malformed[Kind.POD, "ml/bad"]
    assert [key[:9] for kind, key in view.malformed if kind is Kind.NODE] == ["item 1 of"]
    assert "backoffLimit" in view.failed_lookups[Lookup(Kind.JOB, "ml/train")]
    assert [message[:6] for message in caplog.messages] == ["item 4", "item 5"]


@pytest.mark.parametrize("order", [list, reversed])
def test_of_two_copies_the_newer_wins(load, order):
    old, new = make.pod(node="a"), make.pod(node="b")
    old["metadata"]["resourceVersion"], new["metadata"]["resourceVersion"] = "99", "100"
    event = make.event(new, "Pulled", "done")

    view = load([*order([old, new]), event, event]).view

    assert (len(view.pods_on("a")), len(view.pods_on("b"))) == (0, 1)
    assert len(view.events["ml/train-0"]) == 1


def test_events_of_the_newer_api(load):
    core = make.event(TRAINER, "FailedMount", "no such path", age=5, count=9)
    newer = {
        "apiVersion": "events.k8s.io/v1",
        **{field: core[field] for field in ("kind", "metadata", "type", "reason")},
        "regarding": core["involvedObject"],
        "note": "no such path",
        "eventTime": None,
        "deprecatedCount": 9,
        "deprecatedLastTimestamp": make.ago(5),
    }
    about_node = core | {"involvedObject": {"kind": "Node", "name": "train-0"}}

    assert load([TRAINER, newer]) == load([TRAINER, core])
    assert load([TRAINER, about_node]).view.events == {}


@pytest.mark.parametrize("about", [make.daemon_pod(), make.daemon_set()], ids=["pod", "daemon-set"])
def test_an_event_counts_only_in_the_namespace_of_its_subject(load, about):
    real, forged = make.event(about, "Failed", "real"), make.event(about, "Failed", "forged")
    forged["metadata"]["namespace"] = "tenant"

    (events,) = load([make.node(), about, real, forged]).view.events.values()

    assert [event.message for event in events] == ["real"]


def test_an_event_sets_the_clock_only_where_no_heartbeat_does(load):
    later = make.event(TRAINER, "Pulled", "done", age=-make.HOUR)

    assert load([*OBJECTS, later]).now == make.NOW
    assert load([TRAINER, later]).now == make.NOW + timedelta(hours=1)


def test_now_is_neither_a_deadline_nor_in_the_future(load):
    ending = make.pod(status=make.crashing())
    ending["metadata"]["deletionTimestamp"] = make.ago(-make.HOUR)
    ahead = make.gpu_node()
    ahead["status"]["observedAt"] = (datetime.now(UTC) + timedelta(days=1)).isoformat()

    assert load([ending, ahead]).now == make.NOW - timedelta(seconds=60)


def test_without_a_capture_time_a_report_is_as_old_as_it_says():
    node, plugin, report = make.healthy()
    written = {"f:status": {"f:observedAt": {}}}
    report["metadata"]["managedFields"] = [{"time": make.ago(0), "fieldsV1": written}]
    report["status"]["observedAt"] = make.ago(make.HOUR)

    assert make.diagnose([node, plugin, report, make.daemon_set()]).codes == ["report-stale"]
