"""An incident's timeline, from snapshots of a node through `run` to `incidents`."""

import csv
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from remediator.cli import remediator
from remediator.cluster.client import ApiError
from remediator.model.finding import Confidence
from remediator.model.timeline import reasons_of, to_append
from remediator.store import timelines
from remediator.store.store import Store
from tests.lab.postgres import postgres, postgres_url  # noqa: F401
from tests.lab.waiting import wait_for
from tests.store.conftest import url  # noqa: F401
from tests.store.samples import finding, statements
from tests.unit import builders as make
from tests.unit.builders import DAY, MINUTE, gpu_id
from tests.unit.remedy.scenes import FAILED, REMAP_PENDING, cluster, earlier, storm
from tests.unit.test_controller import Rig

NIGHTLY = make.owner("CronJob", "nightly") | {"apiVersion": "batch/v1"}
JOB = make.owner("Job", "nightly-1", owner=NIGHTLY)
RUNNING = make.pod("nightly-1-x", owner=JOB)
UID = RUNNING["metadata"]["uid"]


def ended(seconds_ago, phase="Failed"):
    end = {"exitCode": int(phase == "Failed"), "finishedAt": make.ago(seconds_ago)}
    status = {"ready": False, "state": {"terminated": end}}
    return make.pod("nightly-1-x", owner=JOB, status=status, phase=phase)


def node_with(first, *pods, held=(), **options):
    return cluster(first, idle=True, allocations=list(held), more=[JOB, *pods], **options)


LISTED = [make.allocation(RUNNING, gpu_id(0))]
IN_CHECKPOINT = [{name: value for name, value in LISTED[0].items() if name != "pod"}]


@pytest.fixture
def incidents(url):  # noqa: F811
    def incidents(*states, output="json", code="gpu-fault"):
        """The states are a minute apart, and the last is now."""
        spaced = [earlier(MINUTE * age, state) for age, state in enumerate(reversed(states))]
        make.dry_run(*reversed(spaced), arguments=["--database", url])
        text = CliRunner().invoke(remediator, ["incidents", "--database", url, "-o", output]).stdout
        if output != "json":
            return text
        (found,) = (each for each in json.loads(text)["incidents"] if each["code"] == code)
        return found

    return incidents


XID_48_UNDER_A_JOB = (
    node_with(FAILED, RUNNING, held=LISTED),
    node_with(FAILED, ended(20)),
    node_with(REMAP_PENDING),
    node_with(None, node=make.node(boot="second")),
)


def test_an_xid_48_under_a_job_its_failure_and_a_reboot(incidents):
    incident = incidents(*XID_48_UNDER_A_JOB)

    assert incident["closed_at"] == make.ago(0)
    assert (incident["severity"], incident["latest_severity"]) == ("critical", "warning")
    assert incident["pods"] == ["ml/nightly-1-x"]
    assert incident["pod_timeline"] == [
        {
            "pod": "ml/nightly-1-x",
            "uid": UID,
            "owner": "CronJob ml/nightly",
            "devices": [gpu_id(0)],
            "since": make.ago(DAY + 3 * MINUTE),
            "until": make.ago(2 * MINUTE + 20),
        }
    ]
    entries = {each["text"]: (each["at"], each["severity"]) for each in incident["timeline"]}
    assert entries["Xid 48 (xid-48)"] == (make.ago(3 * MINUTE), "critical")
    assert entries["remap-pending"] == (make.ago(MINUTE), "warning")


def test_the_table_and_the_csv_tell_it_too(incidents):
    table = incidents(*XID_48_UNDER_A_JOB, output="table")
    row = next(csv.DictReader(incidents(XID_48_UNDER_A_JOB[-1], output="csv").splitlines()))

    assert "gpu-fault on gpu-1 (critical, later warning, confirmed, dry run)" in table
    assert f"pod ml/nightly-1-x (CronJob ml/nightly, UID {UID}) held {gpu_id(0)} from" in table
    timeline = table.partition("timeline:")[2]
    assert timeline.index("- Xid 48") < timeline.index("warning, confirmed: The GPU")
    assert json.loads(row["pod_timeline"])["uid"] == UID


@pytest.mark.parametrize(
    ("states", "name"),
    [
        ([node_with(FAILED, ended(20), held=IN_CHECKPOINT)], "ml/nightly-1-x"),
        ([node_with(FAILED, ended(DAY / 2), held=IN_CHECKPOINT)], "ml/nightly-1-x"),
        ([node_with(FAILED, held=IN_CHECKPOINT)], None),
        ([node_with(None, RUNNING, held=LISTED), node_with(FAILED, ended(20))], "ml/nightly-1-x"),
        ([node_with(None, RUNNING, held=LISTED), node_with(FAILED)], "ml/nightly-1-x"),
    ],
    ids=["checkpoint", "seen late", "checkpoint, deleted", "earlier report", "earlier, deleted"],
)
def test_a_pod_that_died_before_we_looked_is_kept(incidents, states, name):
    (pod,) = incidents(*states)["pod_timeline"]

    assert (pod["pod"], pod["uid"], pod["devices"]) == (name, UID, [gpu_id(0)])
    assert pod["owner"] == (name and "CronJob ml/nightly")
    assert pod["until"]


@pytest.mark.parametrize(
    "state",
    [
        node_with(FAILED, ended(DAY / 2, "Succeeded"), held=IN_CHECKPOINT),
        node_with(FAILED, RUNNING, held=[make.allocation(RUNNING, gpu_id(1))]),
    ],
    ids=["done long before", "another card"],
)
def test_a_pod_that_had_no_part_in_it_is_not(incidents, state):
    assert incidents(state)["pod_timeline"] == []


def test_two_pods_of_one_name_are_both_kept(incidents):
    second = RUNNING | {"metadata": RUNNING["metadata"] | {"uid": "second"}}

    incident = incidents(
        node_with(FAILED, RUNNING, held=LISTED),
        node_with(FAILED, second, held=[make.allocation(second, gpu_id(0))]),
    )

    ends = [(pod["uid"], pod["until"]) for pod in incident["pod_timeline"]]
    assert ends == [(UID, make.ago(0)), ("second", None)]


def test_the_pods_of_a_card_that_left_the_bus_are_kept(incidents):
    incident = incidents(
        node_with(None, RUNNING, held=LISTED),
        node_with(None, gpus=[make.gpu(1)]),
        code="gpu-missing",
    )

    assert incident["pods"] == ["ml/nightly-1-x"]


def test_all_pods_are_kept_where_the_finding_names_twenty(incidents):
    incident = incidents(storm(500), cluster(idle=True), code="pod-rejected-at-admission")

    assert len({pod["uid"] for pod in incident["pod_timeline"]}) == len(incident["pods"]) == 500
    assert not incident["timeline_truncated"]


def test_all_pods_that_cannot_fit_are_kept_too(incidents):
    objects = cluster(more=[make.pending_pod(f"big-{n}", gpus=9) for n in range(30)])

    (finding,) = make.dry_run(objects).findings

    assert (len(finding["pods"]), finding["pod_count"]) == (20, 30)
    assert len(incidents(objects, code="pod-cannot-fit")["pod_timeline"]) == 30


def test_pods_past_all_reason_are_left_out_and_that_is_said(incidents, monkeypatch):
    monkeypatch.setattr(timelines, "MOST_PODS", 25)

    incident = incidents(storm(30), code="pod-rejected-at-admission")

    assert (len(incident["pod_timeline"]), incident["timeline_truncated"]) == (25, True)


def appended(*findings):
    kept = []
    for each in findings:
        kept += to_append(kept, reasons_of(each))[0]
    return kept


@pytest.mark.parametrize(
    ("first", "second", "is_new"),
    [
        ("after 1 restart: no device", "after 1,200 restarts: no device", False),
        ("it is 90 seconds old", "it is 3 hours old", False),
        ("xid-48, since 2026-01-05 03:12:00 UTC", "xid-48, since 2026-01-06 01:00:09 UTC", False),
        ("back-off 10s restarting", "back-off 5m0s restarting", False),
        ("ml/web-1 was rejected", "ml/web-x7k2p was rejected", False),
        ("xid-48: an error", "xid-79: an error", True),
        ("Xid 48 was logged", "Xid 79 was logged", True),
        ("it has GPU-00000001 now", "it has GPU-00000002 now", True),
        ("slot 0000:3b:00.0 is empty", "slot 0000:3b:00.1 is empty", True),
        ("driver 550.54.15 is loaded", "driver 570.86.10 is loaded", True),
        ("no nvidia.com/gpu", "no nvidia.com/mig-1g.10gb", True),
    ],
)
def test_an_age_or_a_count_makes_no_new_reason(first, second, is_new):
    kept = appended(finding(evidence=(first,)), finding(evidence=(second,)))

    assert [reason.text for reason in kept[1:]] == [first, second][: 1 + is_new]


def test_a_flood_of_tenants_text_is_bounded_and_leaves_room_for_true_reasons():
    def noise(number):
        return f"the log says x{number}"

    flood = [
        each
        for n in range(300)
        for each in (
            finding(
                confidence=Confidence.SUSPECTED,
                from_tenant=True,
                summary=noise(n),
                evidence=(noise(-n),) * 40,
            ),
            finding(evidence=("ours", noise(1000 + n))),
        )
    ]
    true = finding(confidence=Confidence.SUSPECTED, evidence=("xid-79",))

    kept = [reason.text for reason in appended(finding(evidence=("xid-48",)), *flood, true)]

    assert (kept[1], kept[-1]) == ("xid-48", "xid-79")
    assert len(kept) == len(appended(finding(evidence=("xid-48",)), *flood[:400], true))


def test_what_a_tenant_adds_to_a_proven_finding_is_kept_apart():
    kept = []
    for number, true in [*((n, "xid-48") for n in range(50)), (50, "xid-79")]:
        forged = finding(evidence=(f"the log says x{number}",))
        kept += to_append(kept, reasons_of(forged, finding(evidence=(true,))))[0]

    assert [each.text for each in kept[1:] if not each.from_tenant] == ["xid-48", "xid-79"]


@pytest.fixture
def rig():
    with Store.open(None) as store:
        rig = Rig(store)
        yield rig
        rig.controller.close()


def test_a_cordon_waits_neither_for_an_owner_nor_for_the_timeline(rig):
    rig = Rig(rig.store, new_pool=ThreadPoolExecutor)
    answer, written = threading.Event(), threading.Event()

    def hang(method, path, *_, **__):
        if "/jobs/" in path:
            answer.wait(120)
        raise ApiError("not found", 404)

    def perform(write, holds):
        seen.extend(sent)
        written.set()
        return Rig.perform(rig, write, holds)

    rig.request, rig.perform, seen = hang, perform, []
    with statements() as sent:
        rig.put(node_with(FAILED, ended(20), held=IN_CHECKPOINT))
        wait_for(lambda: rig.turn() or written.wait(0.5), "the cordon")
    answer.set()
    rig.controller.close()

    assert any("INSERT INTO actions" in statement for statement in seen)
    assert not any("INSERT INTO incident_" in statement for statement in seen)


def test_a_look_with_no_news_costs_no_sql(rig):
    state = node_with(REMAP_PENDING, RUNNING, held=LISTED, node=make.node(unschedulable=True))
    for _ in range(3):
        rig.turn(state)
    assert rig.store.incidents()[0].pod_timeline

    with statements() as sent:
        rig.turn(state)

    assert sent == []
