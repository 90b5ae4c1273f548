import resource
from contextlib import contextmanager

import pytest

from remediator.store import database
from remediator.store.database import Database, StoreError
from remediator.store.store import Store
from tests.store.samples import (
    at,
    connection_to,
    finding,
    gpu,
    machine,
    observe,
    report,
    restored,
    step,
    track,
)

WRITES = (
    lambda store: observe(store, machine(), report(1, gpu(1, 2))),
    lambda store: track(store, {"gpu-1": [finding()]}, at(1)),
    lambda store: store.record_intents([(step(), [])], at(1), dry_run=False),
)


def outlast(store, outage):
    observe(store, machine(), report(0, gpu(1, 1)))
    track(store, {"gpu-1": []}, at(0))
    with outage:
        for write in WRITES:
            with pytest.raises(StoreError, match=r"^cannot \w+ the database .*$"):
                write(store)
    for write in WRITES:
        write(store)
    assert [change.kind for change in store.changes()] == ["first-seen", "replaced"]
    assert [(i.closed_at, len(i.actions)) for i in store.incidents()] == [(None, 1)]


def test_the_store_outlasts_a_crash_of_postgres(postgres, postgres_url):
    @contextmanager
    def stopped():
        postgres.stop()
        try:
            yield
        finally:
            postgres.start()

    with Store.open(postgres_url) as store:
        outlast(store, stopped())
        with stopped():
            pass
        assert len(store.attempts_since(at(0))) == 1  # a restart between calls goes unnoticed


def test_the_store_outlasts_a_disk_that_takes_no_more(tmp_path):
    @contextmanager
    def no_room():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with Store.open(f"sqlite:///{tmp_path}/warden.db") as store:
        outlast(store, no_room())


def test_the_store_gives_up_on_a_lock_that_another_process_keeps(store, url, monkeypatch):
    monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 1)
    outlast(store, connection_to(url))


def test_a_commit_whose_answer_was_lost_is_put_right(store, monkeypatch):
    writing = Database.writing

    @contextmanager
    def unanswered(self):
        with writing(self) as connection:
            yield connection
        raise StoreError("the connection broke")

    observe(store, machine(), report(0, gpu(1, 1)))
    with monkeypatch.context() as patch:
        patch.setattr(Database, "writing", unanswered)
        for write in WRITES[:2]:
            with pytest.raises(StoreError):
                write(store)
    assert restored(store).nodes() == {"gpu-1"}
    history = observe(store, machine(), report(2, gpu(1, 1)))
    track(store, {"gpu-1": []}, at(2))
    assert store.histories() == {"gpu-1": history}
    assert [incident.closed_at for incident in store.incidents()] == [at(2)]


def test_a_commit_that_fails_is_rolled_back(tmp_path, monkeypatch):
    """Until a file has its write-ahead log, a reader makes COMMIT fail."""
    monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 0)
    url = f"sqlite:///{tmp_path / 'new.db'}"
    writer, reader = Database(url, read_only=False), Database(url, read_only=False)

    def write(statement):
        with writer.writing() as connection:
            connection.exec_driver_sql(statement)

    write("CREATE TABLE numbers (n)")
    with reader.reading() as connection:
        connection.exec_driver_sql("SELECT * FROM numbers").all()
        with pytest.raises(StoreError, match="locked"):
            write("INSERT INTO numbers VALUES (1)")
    write("INSERT INTO numbers VALUES (2)")

    with reader.reading() as connection:
        assert connection.exec_driver_sql("SELECT * FROM numbers").all() == [(2,)]
