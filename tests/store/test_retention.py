from sqlalchemy import func, select

from remediator.model.timeline import InvolvedPod, reasons_of
from remediator.store import tables
from remediator.store.timelines import Addition
from tests.store.samples import (
    at,
    connection_to,
    finding,
    gpu,
    machine,
    observe,
    report,
    step,
    track,
)


def prune_all(store, before, batch):
    """The size of each batch."""
    return list(iter(lambda: store.prune(before, batch=batch), 0))


def test_pruning_keeps_all_that_diagnosis_and_open_incidents_need(store):
    observe(store, machine(), report(0, gpu(1, 1), gpu(2, 9)))
    for minute in range(1, 6):
        history = observe(store, machine(), report(minute, gpu(1, minute + 1)))
    track(store, {"gpu-1": [finding(k) for k in "abc"]}, at(0), machine=machine().key)
    store.record_intents([(step(key=k), []) for k in "abc"], at(0), dry_run=False)
    track(store, {"gpu-1": [finding("a")]}, at(1), machine=machine().key)
    store.record_intents([(step(key="b"), [])], at(101), dry_run=False)

    batches = prune_all(store, at(100), batch=1)

    assert max(batches) <= 4 < sum(batches)
    assert store.histories() == {"gpu-1": history}
    assert [change.kind for change in store.changes()] == ["removed", "replaced"]
    assert [record.state for record in store.inventory(past=True)] == ["present", "missing"]
    assert [(i.finding_id, len(i.actions)) for i in store.incidents()] == [("a", 1), ("b", 2)]


def test_a_machine_that_went_long_ago_leaves_no_row(store, url):
    observe(store, machine(), report(0, gpu(1, 1), gpu(2, 2)))
    observe(store, machine(), report(1, gpu(1, 3)))
    store.record_intents([(step(), [])], at(1), dry_run=False)
    track(store, {"gpu-1": [finding("f2")]}, at(1))
    (incident,) = (each.id for each in store.open_incidents(dry_run=False))
    pods = [InvolvedPod(pod=f"ml/{number}", uid=None) for number in range(30)]
    addition = Addition(incident, at(1), reasons_of(finding()), pods)
    store.append_to_timelines([addition], lambda pod: None)
    store.close_machine("gpu-1", at(2))
    assert {pod.until for pod in store.incidents()[-1].pod_timeline} == {at(2)}
    assert prune_all(store, at(0), batch=2) == []
    assert max(prune_all(store, at(3), batch=2)) <= 12
    with connection_to(url) as connection:
        for table in tables.metadata.tables.values():
            assert connection.scalar(select(func.count()).select_from(table)) == 0, table
