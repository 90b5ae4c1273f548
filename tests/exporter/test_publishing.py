"""Publishing to a real API server, as the shipped ServiceAccount."""

import json
import os
import secrets
import shutil
import sys
from pathlib import Path

import msgspec
import psutil
import pytest
import yaml

from exporter.report.schema import API_PATH, Report
from tests.exporter.running import holder, report
from tests.lab.control_plane import EXPORTER_ACCOUNT, ControlPlane, service_account_user
from tests.lab.processes import free_port
from tests.standins.host import make_gpu, make_uuid

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRET = "s3cret-t0ken"


def create_node(plane, name):
    return plane.api.create("/api/v1/nodes", {"metadata": {"name": name}})["metadata"]["uid"]


@pytest.fixture
def node(control_plane):
    name = f"exporter-{secrets.token_hex(4)}"
    create_node(control_plane, name)
    yield name
    control_plane.api.delete(f"/api/v1/nodes/{name}")
    control_plane.api.delete(f"{API_PATH}/{name}")


@pytest.fixture
def kubeconfig(control_plane):
    return control_plane.kubeconfig_for(*EXPORTER_ACCOUNT)


@pytest.fixture
def published(control_plane, node):
    def published(exporter, condition=bool):
        def matching():
            found = control_plane.api.find(f"{API_PATH}/{node}")
            return found if found and condition(found) else None

        return exporter.until(matching, "the GPUNode")

    return published


def edited(kubeconfig, path, cluster=None, user=None):
    config = json.loads(kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= cluster or {}
    config["users"][0]["user"] = user or config["users"][0]["user"]
    path.write_text(json.dumps(config))
    return path


def the_one_complaint(exporter):
    exporter.until_more(2, "publishes_total", result="failure")
    (line,) = exporter.lines("not published")
    assert not exporter.lines("Traceback") + exporter.lines(SECRET)
    assert exporter.value("gpu_health", health="healthy") == 2
    return line


def test_one_write_for_each_change(
    control_plane, host, kubelet, start, node, kubeconfig, published
):
    kubelet.set(allocations=[holder("train-0", host.gpus[0].uuid)])
    exporter = start(f"--kubeconfig={kubeconfig}", NODE_NAME=node)
    stored = msgspec.convert(published(exporter)["status"], Report)
    assert stored == msgspec.structs.replace(report(host), observed_at=stored.observed_at)
    row = control_plane.kubectl("get", "gpunode", node, "--no-headers").split()
    assert row[:5] == [node, "OK", "2", "2", "2"]

    kubelet.set(allocatable={})
    published(exporter, lambda found: "resources" not in found["status"])
    exporter.until_more(3, "probe_timestamp_seconds")
    events = control_plane.audit_events(service_account_user(*EXPORTER_ACCOUNT))
    verbs = [event["verb"] for event in events if event["objectRef"].get("name") == node]
    assert verbs == ["get", *["get", "patch"] * 2]
    loaded = [part.path for part in psutil.Process(exporter.process.pid).memory_maps()]
    assert not [path for path in loaded if "libnvidia-ml" in path or "yaml" in path]


def test_a_heartbeat_moves_the_servers_clock(start, node, kubeconfig, published):
    def written_at(found):
        (entry,) = found["metadata"]["managedFields"]
        assert "f:observedAt" in entry["fieldsV1"]["f:status"]  # how a reader finds this entry
        return entry["time"]

    exporter = start(f"--kubeconfig={kubeconfig}", "--heartbeat=1", NODE_NAME=node)
    first = published(exporter)

    def is_later(found):  # both are in whole seconds, and either may be the first to move
        observed_later = found["status"]["observedAt"] > first["status"]["observedAt"]
        return observed_later and written_at(found) > written_at(first)

    later = published(exporter, is_later)
    assert later["status"]["heartbeatSeconds"] == 1


def test_it_belongs_to_the_live_node(control_plane, start, node, kubeconfig, published):
    exporter = start(f"--kubeconfig={kubeconfig}", "--heartbeat=1", NODE_NAME=node)
    published(exporter)
    control_plane.api.delete(f"/api/v1/nodes/{node}")
    exporter.until(lambda: exporter.lines(f"there is no Node {node}"), "a complaint")
    owner = {"apiVersion": "v1", "kind": "Node", "name": node}
    owner["uid"] = create_node(control_plane, node)
    published(exporter, lambda found: found["metadata"]["ownerReferences"] == [owner])


def test_in_a_pod_the_token_is_read_again(control_plane, host, start, node, published, tmp_path):
    shutil.copy(control_plane.ca_file, tmp_path / "ca.crt")
    (tmp_path / "token").write_text(control_plane.token_for("default", "default"))
    mounted_elsewhere = (
        "import pathlib; from exporter import cli; from exporter.cluster import access;"
        f"access.SERVICE_ACCOUNT = pathlib.Path({str(tmp_path)!r}); cli.main()"
    )
    exporter = start(
        command=(sys.executable, "-c", mounted_elsewhere),
        NODE_NAME=node,
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT=str(control_plane.port),
    )
    assert 'cannot get resource "nodes"' in the_one_complaint(exporter)
    host.set_gpus([make_gpu(0, make_uuid("since"))])
    exporter.until(lambda: exporter.value("gpu_info", uuid=make_uuid("since")), "the new GPU")
    (tmp_path / "token").write_text(control_plane.token_for(*EXPORTER_ACCOUNT))
    assert published(exporter)["status"]["gpus"][0]["uuid"] == make_uuid("since")


def test_the_first_current_context_wins(start, node, kubeconfig, published, tmp_path):
    (tmp_path / "second").write_text("current-context: another")
    files = map(str, (tmp_path / "missing", kubeconfig, tmp_path / "second"))
    assert published(start(NODE_NAME=node, KUBECONFIG=os.pathsep.join(files)))


def test_a_credential_plugin(control_plane, start, node, kubeconfig, published, tmp_path):
    version = "client.authentication.k8s.io/v1"
    status = {"token": control_plane.token_for(*EXPORTER_ACCOUNT)}
    reply = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    user = {"exec": {"apiVersion": version, "command": "echo", "args": [reply]}}
    path = edited(kubeconfig, tmp_path / "config", user=user)
    assert published(start(f"--kubeconfig={path}", NODE_NAME=node))


def test_a_client_certificate(control_plane, start, node):
    exporter = start(f"--kubeconfig={control_plane.kubeconfig_for_node(node)}", NODE_NAME=node)
    assert f'User "system:node:{node}" cannot patch' in the_one_complaint(exporter)


FAILING_PLUGIN = {
    "apiVersion": "client.authentication.k8s.io/v1",
    "command": "sh",
    "args": ["-c", f"echo {SECRET} >&2; exit 1"],
}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"cluster": {"tls-server-name": "another.test"}}, "certificate verify failed"),
        ({"user": {"token": SECRET}}, "answered 401"),
        ({"user": {"token": f"{SECRET}\nmore"}}, "the token holds characters"),
        ({"user": {"exec": FAILING_PLUGIN}}, "credential plugin failed"),
    ],
    ids=["wrong server", "wrong token", "broken token", "failing plugin"],
)
def test_bad_credentials(start, kubeconfig, tmp_path, change, complaint):
    path = edited(kubeconfig, tmp_path / "config", **change)
    assert complaint in the_one_complaint(start(f"--kubeconfig={path}"))


def test_an_unreachable_server(control_plane, start):
    server = f"127.0.0.1:{free_port()}"
    path = control_plane.kubeconfig_for(*EXPORTER_ACCOUNT, server=f"https://{server}")
    line = the_one_complaint(start(f"--kubeconfig={path}"))
    assert line.endswith(f"cannot reach the API server {server}: Connection refused")


def test_an_unknown_context(start, kubeconfig):
    exporter = start(f"--kubeconfig={kubeconfig}", "--context=prod")
    assert "no context named prod" in the_one_complaint(exporter)


def test_no_kubeconfig(start):
    assert "no kubeconfig at" in the_one_complaint(start())


def test_a_broken_kubeconfig_is_not_quoted(start, tmp_path):
    (tmp_path / "config").write_text(f"users: [{{token: {SECRET}")
    assert "not a valid kubeconfig" in the_one_complaint(start(f"--kubeconfig={tmp_path}/config"))


@pytest.mark.usefixtures("control_plane")  # skips where none can run
def test_it_waits_for_a_missing_crd(start, tmp_path):
    with ControlPlane(tmp_path / "plane") as plane:
        plane.kubectl("apply", f"--filename={DEPLOY / 'rbac.yaml'}")
        create_node(plane, "gpu-1")
        kubeconfig = plane.kubeconfig_for("gpu-warden", "gpu-exporter")
        exporter = start(f"--kubeconfig={kubeconfig}", "--heartbeat=1")
        assert "CRD is missing" in the_one_complaint(exporter)
        plane.install()
        exporter.until(lambda: plane.api.find(f"{API_PATH}/gpu-1"), "the GPUNode")


def crd_shape(kind):
    match kind:
        case msgspec.inspect.UnionType(types=(inner, msgspec.inspect.NoneType())):
            return crd_shape(inner)
        case msgspec.inspect.StructType():
            fields = {field.encode_name: crd_shape(field.type) for field in kind.fields}
            return {"type": "object", "properties": fields}
        case msgspec.inspect.VarTupleType():
            return {"type": "array", "items": crd_shape(kind.item_type)}
        case msgspec.inspect.DateTimeType():
            return {"type": "string", "format": "date-time"}
    names = {"StrType": "string", "IntType": "integer", "BoolType": "boolean"}
    return {"type": names[type(kind).__name__]}


def test_the_crd_has_exactly_the_schemas_fields():
    (version,) = yaml.safe_load((DEPLOY / "crd.yaml").read_text())["spec"]["versions"]
    status = version["schema"]["openAPIV3Schema"]["properties"]["status"]
    assert status["properties"] == crd_shape(msgspec.inspect.type_info(Report))["properties"]
    assert "subresources" not in version
