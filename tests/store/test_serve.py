import json
import logging
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote

import msgspec
import pytest
from prometheus_client import CollectorRegistry, Gauge

from remediator.model.errors import UserFacingError
from remediator.model.timeline import InvolvedPod, Owner, reasons_of
from remediator.serve import serve
from remediator.store.pages import Page
from remediator.store.timelines import Addition
from remediator.telemetry import logs
from tests.store.samples import (
    at,
    finding,
    gpu,
    machine,
    observe,
    report,
    track,
    uuid,
)


def get(port, path, source="127.0.0.1", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60, source_address=(source, 0))) as http:
        http.request("GET", path, headers=headers)
        response = http.getresponse()
        return response.status, response.read().decode()


def serving(url, listen="127.0.0.1:0"):
    registry = CollectorRegistry()
    Gauge("gpuwarden_leader", "Leads.", registry=registry).set(1)
    return serve(listen, lambda: url, registry, lambda: True, lambda: False)


def test_records_are_served_as_they_are_written(store, url):
    with serving(url) as port:
        observe(store, machine(), report(0, gpu(1, 1), gpu(2, 2)))
        status, body = get(port, f"/api/v1/history?uuid={uuid(2)}&limit=5")
        assert (status, [c["gpu"] for c in json.loads(body)["changes"]]) == (200, [uuid(2)])
        status, body = get(port, "/api/v1/inventory?node=%00%ff")
        assert (status, json.loads(body)) == (200, {"version": 1, "inventory": []})
        for query in ("limit=0", "limit=x", "limit=10001", "colour=red", "past=true"):
            assert get(port, f"/api/v1/inventory?{query}")[0] == 400


def test_no_route_and_no_log_line_passes_a_control_character_raw(store, url):
    text = "a\x9b2J\u202eb"
    track(store, {"gpu-1": [finding(summary=text)]}, at(0))
    with serving(url) as port:
        records = get(port, "/api/v1/incidents")[1]
        refusal = get(port, f"/api/v1/incidents?{quote(text)}=1")[1]
    line = logs._Json().format(logging.makeLogRecord({"msg": text, "levelname": "INFO"}))
    assert json.loads(records)["incidents"][0]["summary"] == json.loads(line)["message"] == text
    assert "2J" in refusal
    assert (records + refusal + line).isascii()


def test_timelines_are_served_unless_they_would_not_fit(store, other, url, monkeypatch):
    track(store, {"gpu-1": [finding()]}, at(0))
    (incident,) = (each.id for each in store.open_incidents(dry_run=False))
    pod = InvolvedPod(pod="ml/a\0", uid="\ud800" * 5000, owner=Owner("Job ml/a", 1))
    for process in (store, other):
        addition = Addition(incident, at(0), reasons_of(finding()), [pod])
        process.append_to_timelines([addition], lambda pod: None)
    with serving(url) as port:
        (served,) = msgspec.json.decode(get(port, "/api/v1/incidents")[1], type=Page).incidents
        monkeypatch.setattr("remediator.serve._MOST_TIMELINE_ROWS", 2)
        assert "lower --limit" in get(port, "/api/v1/incidents")[1]
    assert served == store.incidents()[0]
    assert (len(served.timeline), [p.owner for p in served.pod_timeline]) == (2, ["Job ml/a"])


def test_other_peers_get_metrics_and_probes_but_no_records(tmp_path):
    with serving(f"sqlite:///{tmp_path}/absent.db") as port:
        assert "gpuwarden_leader 1.0" in get(port, "/metrics", source="127.0.0.6")[1]
        paths = ("/healthz", "/readyz", "/api/v1/incidents", "/api/v1/secrets")
        assert [get(port, path, source="127.0.0.6")[0] for path in paths] == [200, 503, 403, 404]
        assert get(port, "/api/v1/incidents", Host="rebound.example")[0] == 403
        assert get(port, "/api/v1/incidents")[0] == 503


def test_an_address_that_cannot_be_had_is_one_line():
    with serving(None) as port:
        for listen in (f"127.0.0.1:{port}", "nonsense", "127.0.0.1:99999"):
            with pytest.raises(UserFacingError, match="cannot listen"), serving(None, listen):
                pass
