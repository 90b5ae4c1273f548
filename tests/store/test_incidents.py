import pytest

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence
from remediator.model.incidents import IncidentTracker
from remediator.model.step import ActionName, Attempt, Outcome
from tests.store.samples import (
    at,
    connection_to,
    finding,
    gpu,
    machine,
    observe,
    report,
    restored,
    save,
    statements,
    step,
    track,
)


def sync(store, minute, *findings, node="gpu-1", dry_run=False, **options):
    track(store, {node: findings}, at(minute), dry_run=dry_run, **options)


@pytest.mark.parametrize("node", ["gpu-1", None])
def test_an_incident_lasts_as_long_as_its_finding_and_a_relapse_is_a_new_one(store, node):
    sync(store, 0, finding(node=node, confidence=Confidence.SUSPECTED), node=node)
    sync(store, 1, finding(node=node, summary="Proved."), node=node)
    sync(store, 2, node="another")
    sync(store, 3, node=node)
    sync(store, 4, finding(node=node), node=node)
    first, second = store.incidents()
    assert (first.opened_at, first.closed_at, first.summary) == (at(0), at(3), "Proved.")
    assert (second.opened_at, second.closed_at) == (at(4), None)
    assert restored(store).nodes() == {node} - {None}


def test_the_peak_and_every_device_outlast_a_restart(store, other):
    sync(store, 0, finding(confidence=Confidence.SUSPECTED, devices=("hearsay",)))
    sync(store, 0, finding(severity=Severity.WARNING, devices=("A",)))
    sync(store, 1, finding(severity=Severity.CRITICAL, devices=("B",)))
    sync(other, 2, finding(severity=Severity.WARNING))
    sync(other, 3, finding(severity=Severity.INFO))
    (incident,), (past,) = store.incidents(), store.past(at(0))
    assert (incident.severity, incident.latest_severity) == ("critical", "info")
    assert incident.devices == past.devices == ("A", "B")


def test_new_wording_costs_no_sql(store):
    tracker, pods = IncidentTracker(), ("a\0\ud800",)
    tracker.update("gpu-1", [finding(pods=pods, evidence=("\0\udfff",), summary="\0\ud800")], at(0))
    save(store, tracker)
    with statements() as sent:
        tracker.update(
            "gpu-1", [finding(pods=pods, evidence=("4 restarts",))], at(1), plan=[step()]
        )
        save(store, tracker)
    assert sent == []
    assert store.incidents()[0].evidence == ("\\x00\\udfff",)


def test_where_we_cannot_tell_only_report_stale_closes(store):
    sync(store, 0, finding(), finding("f2", code=Code.REPORT_STALE))
    sync(store, 1, conclusive=False)
    assert [incident.finding_id for incident in store.incidents(only_open=True)] == ["f1"]


def test_many_nodes_open_and_close_at_once(store):
    nodes = [f"gpu-{number}" for number in range(600)]
    track(store, {n: [finding(n, n)] for n in nodes}, at(0))
    track(store, {n: [] for n in nodes[1:]}, at(1))
    assert restored(store).nodes() == {"gpu-0"}
    assert len(store.incidents(limit=1000)) == 600


def test_two_processes_open_and_close_an_incident_once(store, other):
    first, second = restored(store), restored(other)
    for minute, findings in ((0, [finding()]), (5, [])):
        for late, (each, tracker) in enumerate(((store, first), (other, second))):
            tracker.update("gpu-1", findings, at(minute + late))
            save(each, tracker)
    assert [(i.opened_at, i.closed_at) for i in store.incidents()] == [(at(0), at(5))]


def test_what_was_saved_with_no_answer_is_not_saved_twice(store):
    tracker = IncidentTracker()
    for minute in range(5):
        tracker.update("gpu-1", [] if minute % 2 else [finding()], at(minute))
    store.save_incidents(tracker.unsaved(["gpu-1"]), dry_run=False)
    tracker.restore(store.open_incidents(dry_run=False))
    save(store, tracker)
    times = [(i.opened_at, i.closed_at) for i in store.incidents()]
    assert times == [(at(0), at(1)), (at(2), at(3)), (at(4), None)]


def test_what_was_found_before_the_store_could_be_read_joins_its_row(store):
    sync(store, 0, finding(devices=("A",)))
    tracker = IncidentTracker()
    tracker.update("gpu-1", [finding(severity=Severity.WARNING, devices=("B",))], at(5))
    tracker.restore(store.open_incidents(dry_run=False))
    save(store, tracker)
    (incident,) = store.incidents()
    assert (incident.opened_at, incident.devices) == (at(0), ("A", "B"))
    assert (incident.severity, incident.latest_severity) == ("critical", "warning")


def test_a_new_machines_incident_outlasts_the_end_of_the_old_machine(store):
    observe(store, machine(), report(0, gpu(1, 1)))
    sync(store, 1, finding(), machine=machine().key)
    sync(store, 2, finding(), machine=machine(generation=2).key, conclusive=False)
    store.close_machine("gpu-1", at(3))
    times = [(i.opened_at, i.closed_at) for i in store.incidents()]
    assert times == [(at(1), at(2)), (at(2), None)]


def test_a_code_from_another_release_closes_and_stays_on_record(store, url):
    sync(store, 0, finding())
    with connection_to(url) as connection:
        connection.exec_driver_sql("UPDATE incidents SET code = 'gpu-levitating'")
    sync(store, 1)
    assert [(i.code, i.closed_at) for i in store.incidents()] == [("gpu-levitating", at(1))]


def test_dry_runs_are_kept_apart_and_do_not_repeat_themselves(store, other):
    sync(store, 0, finding())
    sync(other, 0, finding(), dry_run=True)
    intents = [(step(), ["why"]), (step(ActionName.EVICT_POD, pod="ml/a", pod_uid="1"), ["why"])]
    planned = other.record_intents(intents, at(1), dry_run=True)
    assert other.record_intents(intents, at(2), dry_run=True) == planned
    sync(other, 3, dry_run=True)
    live, dry = store.incidents()
    assert (live.dry_run, live.closed_at, live.actions) == (False, None, ())
    assert dry.dry_run
    assert [action.outcome for action in dry.actions] == ["planned", "planned"]
    assert store.attempts_since(at(0)) == []
    assert [incident.closed_at for incident in store.past(at(0))] == [None]


def test_the_first_blocked_step_is_noted_until_it_is_free(store):
    steps = [step(), step(blocked_by="last-node", blocked_reason="\0"), step(blocked_by="budget")]
    sync(store, 0, finding(), plan=steps)
    assert store.incidents()[0].blocked_by == "last-node"
    sync(store, 1, finding(), plan=[step()])
    assert store.incidents()[0].blocked_by is None


def test_an_intent_counts_before_it_has_an_outcome(store, other):
    sync(store, 0, finding())
    evict = step(
        ActionName.EVICT_POD, pod="ml/a", pod_uid="1", pod_created=at(-9), workload="Job ml/a"
    )
    store.record_intents([(step(), [])], at(0), dry_run=False)
    [intent] = store.record_intents([(evict, ["why"])], at(1), dry_run=False)
    assert other.attempts_since(at(1)) == [intent]
    store.record_outcome(intent.id, Outcome.REFUSED, "budget\0", at(2))
    assert other.attempts_since(at(1)) == [
        Attempt(id=intent.id, step=evict, at=at(1), outcome=Outcome.REFUSED, detail="budget\\x00")
    ]
    action = store.incidents()[0].actions[1]
    assert (action.evidence, action.finished_at) == (("why",), at(2))


def test_every_action_shows_under_an_incident(store):
    sync(store, 0, finding())
    sync(store, 1)
    late, stray = step(ActionName.UNCORDON), step(ActionName.UNCORDON, "never-seen")
    store.record_intents([(late, []), (stray, [])], at(2), dry_run=False)
    assert [(i.finding_id, len(i.actions), i.closed_at) for i in store.incidents()] == [
        ("f1", 1, at(1)),
        ("never-seen", 1, at(2)),
    ]


def test_an_action_from_another_release_is_read_under_its_own_name(store, url):
    store.record_intents([(step(), [])], at(0), dry_run=False)
    with connection_to(url) as connection:
        connection.exec_driver_sql("UPDATE actions SET action = 'levitate'")
    assert [attempt.step.action for attempt in store.attempts_since(at(0))] == ["levitate"]
    assert store.incidents()[0].actions[0].action == "levitate"


def test_the_past_holds_what_is_open_or_closed_lately(store):
    sync(store, 0, finding("old"), finding("lately"), finding("open", devices=("GPU-1",)))
    sync(store, 1, finding("lately"), finding("open", devices=("GPU-1",)))
    sync(store, 3, finding("open", devices=("GPU-1",)))
    assert [(i.finding_id, i.devices, i.confirmed, i.closed_at) for i in store.past(at(2))] == [
        ("lately", (), True, at(3)),
        ("open", ("GPU-1",), True, None),
    ]
