"""Each way to set gpu-warden up wrongly gives one clear line."""

import json

import pytest

from tests.lab.processes import free_port
from tests.lab.product import remediator
from tests.lab.waiting import wait_for

CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gpunodes.gpuwarden.io"
COMMANDS = {"diagnose": ["diagnose"], "run": ["run", "--once"], "snapshot": ["snapshot", "saved"]}
every_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_one_line(result, *words):
    assert (result.status, result.stdout) == (2, ""), result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert len(result.stderr) < 400, result.stderr
    for word in words:
        assert word in result.stderr


@every_command
def test_no_kubeconfig(command):
    assert_one_line(remediator(*command), "kubeconfig")


@every_command
def test_an_unreachable_server(control_plane, command):
    address = f"127.0.0.1:{free_port()}"
    kubeconfig = control_plane.kubeconfig_for("gpu-warden", "gpu-remediator", f"https://{address}")

    result = remediator(*command, f"--kubeconfig={kubeconfig}")

    assert_one_line(result, address, "refused")
    assert json.loads(kubeconfig.read_text())["users"][0]["user"]["token"] not in result.stderr


@every_command
def test_an_account_that_may_read_nothing(control_plane, command):
    kubeconfig = control_plane.kubeconfig_for("default", "default")

    result = remediator(*command, f"--kubeconfig={kubeconfig}")

    assert_one_line(result, "system:serviceaccount:default:default")


def test_an_account_that_may_only_read_can_dry_run_but_not_repair(control_plane, product, pinned):
    role = "--clusterrole=gpu-warden-read"
    control_plane.kubectl("create", "serviceaccount", "reader", "--namespace=ml")
    control_plane.kubectl(
        "create", "clusterrolebinding", "reader", role, "--serviceaccount=ml:reader"
    )
    try:
        product.kubeconfig = control_plane.kubeconfig_for("ml", "reader")
        rehearsal = product.dry_run()
        refused = remediator("run", "--once", f"--kubeconfig={product.kubeconfig}")
    finally:
        control_plane.kubectl("delete", "clusterrolebinding", "reader")
        control_plane.kubectl("delete", "serviceaccount", "reader", "--namespace=ml")

    assert rehearsal.actions
    assert (rehearsal.blocked, rehearsal.json["unchecked"]) == ({}, [])
    assert_one_line(refused, "patch", "nodes")


def test_a_missing_crd_stops_a_repair_but_not_a_diagnosis(control_plane, product):
    control_plane.api.delete(CRD)
    try:
        wait_for(lambda: not control_plane.api.find(CRD), "the CRD to go")
        refused = remediator("run", "--once", f"--kubeconfig={product.kubeconfig}")
        lasting = remediator("run", f"--kubeconfig={product.kubeconfig}")
        readers = [product.diagnose(), product.dry_run()]
    finally:
        control_plane.install()

    assert_one_line(refused, "CRD")
    assert_one_line(lasting, "CRD")
    for result in readers:
        assert result.status == 0
        assert any("CRD" in gap["reason"] for gap in result.json["unchecked"])


@pytest.mark.parametrize(
    "url",
    [
        "not a url",
        "mysql://warden:hunter2@127.0.0.1:{closed_port}/warden",
        "postgresql://warden:hunter2@127.0.0.1:{closed_port}/warden",
        "sqlite:///notes.txt",
    ],
)
def test_a_bad_database_url(control_plane, tmp_path, url):
    notes, text = tmp_path / "notes.txt", "These are somebody's notes.\n" * 100
    notes.write_text(text)
    kubeconfig = control_plane.kubeconfig_for("gpu-warden", "gpu-remediator")
    database = f"--database={url.format(closed_port=free_port())}"

    for command in (["history"], ["run", "--once", f"--kubeconfig={kubeconfig}"]):
        result = remediator(*command, database)

        assert_one_line(result, "database")
        assert "hunter2" not in result.stderr
    assert notes.read_text() == text
