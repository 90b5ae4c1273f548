"""Creating Events on the real API server."""

import uuid

import pytest

from remediator.cluster.client import Client
from remediator.telemetry.event_sender import Event, EventSender, Subject
from tests.lab.waiting import wait_for


@pytest.fixture
def event():
    longest_name = "-".join(["n"] * 127)
    subject = Subject("Node", "", longest_name, str(uuid.uuid4()))
    return Event(subject, "GPUFault", "\x1b[2J" + "x" * 5000, True, "one finding")


def sender_for(control_plane, account):
    return EventSender(Client(str(control_plane.kubeconfig_for("gpu-warden", account)), None))


def test_what_comes_back_is_said_again_but_not_what_was_so_at_the_start(control_plane, event):
    with sender_for(control_plane, "gpu-remediator") as sender:
        for each in (event, event._replace(maybe_said=True), event, event._replace(identity="end")):
            sender.send(each._replace(reason=each.identity.title().replace(" ", "")))
        selector = f"involvedObject.uid={event.subject.uid}"

        def stored():
            return control_plane.api.list("/api/v1/events", fieldSelector=selector)

        wait_for(lambda: "End" in {each["reason"] for each in stored()}, "the last Event")
    assert sorted(each["reason"] for each in stored()) == ["End", "OneFinding", "OneFinding"]
    message = stored()[0]["message"]
    assert message.startswith("\\x1b[2J") and len(message) == 1024


def test_a_refusal_is_one_line(control_plane, event, caplog):
    with sender_for(control_plane, "gpu-exporter") as sender:
        for _ in range(3):
            sender.send(event)
        wait_for(lambda: sender.results["failed"] == 3, "the refusals")
    (line,) = [line for line in caplog.messages if "Events" in line]
    assert "permission denied" in line


def test_a_sender_that_cannot_keep_up_drops_events(control_plane, event):
    never_started = sender_for(control_plane, "gpu-remediator")
    for _ in range(5500):
        never_started.send(event)
    assert never_started.results == {"sent": 0, "failed": 0, "dropped": 500}
