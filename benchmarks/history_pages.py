"""A page of `history` in a long history, beside the same page in a short one."""

import statistics
import time

from sqlalchemy import create_engine

from benchmarks.figures import Figure
from benchmarks.fleet import progress
from remediator.store.location import parse_url
from remediator.store.store import Store

_PAGE = 50
_SCALE = 100
_TIMES = {
    "sqlite": "strftime('%Y-%m-%d %H:%M:%S.000000', 1700000000 + n, 'unixepoch')",
    "postgresql": "to_timestamp(1700000000 + n)",
}
_NUMBERS = (
    "WITH RECURSIVE numbers(n) AS (SELECT {} UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"
)


def history_pages(new_database, settings):
    nodes, urls = settings.history_rows // _SCALE // _PAGE, (new_database(), new_database())
    with Store.open(urls[0]) as long, Store.open(urls[1]) as short:
        _fill(urls[0], nodes, settings.history_rows)
        _fill(urls[1], nodes, settings.history_rows // _SCALE)
        for key, prefix in (("node", "gpu-"), ("uuid", "GPU-")):
            samples = [
                [_page_ms(store, {key: f"{prefix}{number % nodes}"}) for store in (long, short)]
                for number in range(500)
            ]
            ours, baseline = map(statistics.median, zip(*samples, strict=True))
            what = f"a page by {key} in {settings.history_rows:,} rows, and in a hundredth of that"
            yield Figure(what, ours, "ms", baseline)


def _page_ms(store, chosen):
    start = time.perf_counter()
    page = store.changes(limit=_PAGE, **chosen)
    seconds = time.perf_counter() - start
    assert len(page) == _PAGE
    return 1000 * seconds


def _fill(url, nodes, rows):
    engine = create_engine(parse_url(url))
    at, owner = _TIMES[engine.name], f"(n - n / {nodes} * {nodes})"
    with engine.begin() as connection:
        connection.exec_driver_sql(
            f"""{_NUMBERS.format(0, nodes - 1)} INSERT INTO machines
            (id, node, node_uid, system_uuid, known_vendors, opened_at, changed_at)
            SELECT n + 1, 'gpu-' || n, 'uid-' || n, 'uuid-' || n, '[]', {at}, {at} FROM numbers"""
        )
        step = rows // 10
        for start in progress(range(0, rows, step), "Writing history"):
            numbers = _NUMBERS.format(start + 1, start + step)
            connection.exec_driver_sql(
                f"""{numbers} INSERT INTO changes
                (id, machine_id, node, kind, at, slot, gpu, old, new, baseline, is_latest)
                SELECT n, {owner} + 1, 'gpu-' || {owner}, 'driver-changed', {at}, '0000:18:00.0',
                    'GPU-' || {owner}, '["570.86.15"]', '["580.65.06"]', false, false
                FROM numbers"""
            )
            connection.exec_driver_sql(
                f"""{numbers} INSERT INTO change_devices (change_id, device_key, at)
                SELECT n, 'gpu-' || {owner}, {at} FROM numbers"""
            )
        if engine.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would have by now
    engine.dispose()
