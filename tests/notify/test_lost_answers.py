"""A post that may have arrived is not repeated, and one that surely did not is not lost."""

import socket

import pytest

from remediator.notify import slack as calls
from tests.notify.conftest import either_way
from tests.notify.harness import DRIFT, PINNED, REPAIR, STALE, finding
from tests.notify.slack_server import LOSSES, SILENCE, Raw

FAULT = finding()


@pytest.fixture(params=LOSSES)
def loss(request, monkeypatch):
    if request.param == SILENCE:
        monkeypatch.setattr(calls, "_TIMEOUT_SECONDS", 1)
    return request.param


@either_way
def test_each_post_is_made_once_while_every_answer_is_lost(loss, start, slack, caplog):
    slack.trouble = lambda method, body: loss
    first = start()
    first.see(FAULT)
    first.wait(600)
    assert (len(slack.channel), first.delivery.pending, first.delivery.failed) == (1, 0, 1)
    assert "gpu-1: Slack's answer was lost" in caplog.text

    restarted = start()
    restarted.wait(30)
    restarted.see()
    restarted.wait(600)
    assert ["Resolved" in message.title for message in slack.channel] == [False, True]


@either_way
def test_a_digest_is_posted_once(loss, notifier, slack):
    slack.trouble = lambda method, body: loss
    nodes = [f"node-{number}" for number in range(6)]
    notifier.tell(*(notifier.summary(finding(node=node), node=node) for node in nodes))
    notifier.wait(600)
    assert len(slack.messages) == 1


def test_replies_are_made_once_and_the_message_can_still_be_edited(loss, notifier, slack):
    slack.trouble = lambda method, body: loss if "thread_ts" in body else None
    notifier.see(DRIFT, STALE, PINNED, plan=REPAIR)
    notifier.did(REPAIR[0])
    notifier.wait(30)
    notifier.see(DRIFT, STALE, PINNED)
    notifier.wait(600)
    message, _ = slack.channel
    broadcast = [bool(reply.body["reply_broadcast"]) for reply in slack.thread(message)]
    assert broadcast == [False, True]
    assert "Needs a person" in message.title


def test_an_edit_is_made_again(loss, notifier, slack):
    notifier.see(FAULT)
    notifier.wait(20)
    slack.trouble = lambda method, body: loss if len(slack.calls) == 2 else None
    notifier.see()
    notifier.wait(60)
    assert slack.calls == ["chat.postMessage", "chat.update", "chat.update"]


@either_way
@pytest.mark.parametrize("status", [403, 429, 502, 503])
def test_a_refusal_that_is_cut_off_is_still_a_refusal(notifier, slack, status):
    slack.fail(Raw(status, "x", {"Content-Length": 99}))
    notifier.see(FAULT)
    notifier.wait(60)
    slack.recover()
    notifier.wait(70)
    assert len(slack.channel) == 1


@either_way
@pytest.mark.parametrize("listens", [False, True], ids=["refused", "no-handshake"])
def test_a_post_that_never_went_out_waits(start, slack, way, monkeypatch, listens):
    with socket.socket() as deaf, monkeypatch.context() as outage:
        deaf.bind(("127.0.0.1", 0))
        if listens:
            deaf.listen()
        outage.setattr(calls, "_TIMEOUT_SECONDS", 0.1)
        for name, value in slack.environment(way).items():
            outage.setenv(
                name, value.replace(slack.url, f"https://127.0.0.1:{deaf.getsockname()[1]}")
            )
        first = start()
        first.see(FAULT)
        first.wait(30)
    assert first.delivery.pending == 1
    assert "cannot reach Slack" in first.delivery.error

    start().wait(30)
    assert len(slack.channel) == 1
