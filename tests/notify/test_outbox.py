"""Nothing is lost and little repeated, whatever happens to Slack, the database or the process."""

import json
import logging

import pytest
from msgspec.structs import replace

from remediator.model.step import Outcome
from remediator.notify import Delivery, review
from remediator.store import migrate
from remediator.store.store import Store
from tests.notify.conftest import by_webhook, either_engine, either_way
from tests.notify.harness import DRIFT, OLD_DRIFT, PINNED, REPAIR, STALE, finding
from tests.notify.slack_server import TOKEN, WEBHOOK_PATH, Raw, rate_limited

FAULT, OTHER = finding(), finding(node="gpu-2")


def about(node):
    return lambda method, body: node in json.dumps(body)


def errors(caplog):
    ours = (record for record in caplog.records if record.name.startswith("remediator"))
    return [record.message for record in ours if record.levelno >= logging.WARNING]


@either_way
def test_a_rate_limit_is_waited_out(notifier, slack):
    slack.fail(rate_limited(40))
    notifier.see(FAULT)
    notifier.wait(43)
    assert (len(slack.calls), notifier.delivery.pending, notifier.delivery.failed) == (1, 1, 1)
    slack.recover()
    notifier.wait(5)
    assert len(slack.channel) == 1
    assert notifier.delivery == Delivery(pending=0, sent=1, failed=1, error=None)


@either_way
@either_engine
def test_what_happened_while_slack_was_down_outlasts_a_kill(start, slack, caplog):
    slack.fail(Raw(503, "<html>upstream</html>"))
    first = start()
    first.repair()
    first.see(OTHER, node="gpu-2")
    first.wait(600)
    assert len(slack.calls) < 20
    assert errors(caplog) == ["Slack is failing (HTTP 503); messages wait in the outbox"]
    slack.recover()
    start().wait(30)
    repaired, open_ = slack.channel
    assert "Repaired" in repaired.title
    assert "evicted ml/train-0" in repaired.shown
    assert "Needs a person: gpu-fault on gpu-2" in open_.title


@either_way
@either_engine
def test_a_restart_announces_nothing_again_and_an_idle_run_writes_nothing(start, slack):
    first = start()
    first.see(FAULT, OLD_DRIFT)
    first.wait(30)
    calls, second, saved = len(slack.calls), start(), []
    second.outbox.save = saved.append
    for age in range(3):
        second.see(replace(FAULT, evidence=(f"for {age} hours",)), OLD_DRIFT)
        second.see(node="well")
        second.wait(1000)
    assert (len(slack.channel), len(slack.calls), saved) == (2, calls, [])


@either_engine
def test_the_next_leader_finishes_the_message_with_a_step_that_only_the_journal_has(
    start, slack, url, clock
):
    old = start()
    old.see(DRIFT, STALE, PINNED, plan=REPAIR)
    old.wait(10)
    with Store.open(url) as store:
        cordon, _ = store.record_intents([(s, []) for s in REPAIR[:2]], clock.moment, dry_run=False)
        store.record_outcome(cordon.id, Outcome.DONE, None, clock.moment)
    old.leads = False
    old.see(OTHER, node="gpu-2")
    start().wait(10, old)
    new = start()
    new.see()
    new.wait(20, old)
    (message,) = slack.channel
    assert "Resolved" in message.title
    (reply,) = slack.thread(message)
    assert "cordoned the node" in reply.shown
    assert "tried to restart the device plugin kube-system/plugin (outcome unknown)" in reply.shown
    assert len(new.outbox.load()) == 1


@pytest.mark.parametrize("engine", ["postgres"])
def test_of_two_dry_runs_one_sends_and_the_other_takes_over(start, slack):
    first, second = start(dry_run=True), start(dry_run=True)
    for notifier in (first, second):
        notifier.see(FAULT)
    first.wait(20, second)
    first.outbox.close()
    second.wait(10)
    second.see()
    second.wait(20)
    (message,) = slack.channel
    assert "Resolved" in message.title


@pytest.mark.parametrize("engine", ["postgres"])
@pytest.mark.parametrize("dry_run", [False, True])
def test_with_the_database_down_it_alerts_and_then_catches_up(start, slack, postgres, dry_run):
    first = start(dry_run=dry_run)
    postgres.stop()
    try:
        first.see(FAULT)
        first.wait(20)
        assert len(slack.channel) == 1
    finally:
        postgres.start()
    first.wait(10)
    first.outbox.close()
    second = start(dry_run=dry_run)
    second.see()
    second.wait(20)
    (message,) = slack.channel
    assert "Resolved" in message.title


@pytest.mark.parametrize(
    ("way", "error"),
    [
        ("token", "invalid_auth"),
        ("token", "channel_not_found"),
        ("token", "an_error_of_tomorrow"),
        ("webhook", "channel_is_archived"),
        ("webhook", "action_prohibited"),
    ],
)
def test_a_broken_set_up_is_reported_once_and_loses_nothing(notifier, slack, caplog, error):
    slack.fail(error)
    notifier.see(FAULT)
    notifier.wait(600)
    (line,) = errors(caplog)
    assert error in line
    assert error in notifier.delivery.error
    slack.recover()
    notifier.wait(70)
    assert (len(slack.channel), notifier.delivery.error) == (1, None)


@either_way
@pytest.mark.parametrize(("error", "pending"), [("invalid_blocks", 0), (Raw(500), 1)])
def test_one_bad_message_does_not_block_the_rest(notifier, slack, caplog, error, pending):
    slack.fail(error, when=about("gpu-1"))
    notifier.see(FAULT)
    notifier.see(OTHER, node="gpu-2")
    notifier.wait(20)
    assert ["gpu-2" in message.title for message in slack.channel] == [True]
    assert notifier.delivery.pending == pending
    assert errors(caplog)


@either_way
def test_refused_blocks_are_followed_by_a_short_form(notifier, slack):
    slack.fail("invalid_blocks", when=lambda method, body: body.get("blocks"))
    notifier.see(FAULT)
    notifier.wait(20)
    (message,) = slack.channel
    assert "Needs a person: gpu-fault on gpu-1" in message.shown


@pytest.mark.parametrize("error", ["message_not_found", "edit_window_closed", "channel_not_found"])
def test_news_of_a_message_that_cannot_be_edited_is_posted_afresh(notifier, slack, caplog, error):
    notifier.see(FAULT)
    notifier.wait(20)
    slack.fail(error, when=lambda method, body: method == "chat.update")
    notifier.see()
    notifier.wait(30)
    assert ["Resolved" in message.title for message in slack.channel] == [False, True]
    assert error in errors(caplog)[0]


def test_a_change_from_token_to_webhook_carries_an_incident_over(start, slack, monkeypatch):
    first = start()
    first.see(FAULT)
    first.wait(20)
    for name in slack.environment("token"):
        monkeypatch.delenv(name)
    monkeypatch.setenv(*slack.environment("webhook").popitem())
    second = start()
    second.see()
    second.wait(20)
    assert slack.calls == ["chat.postMessage", "webhook"]


@either_engine
def test_what_was_reported_and_is_over_leaves_no_row(notifier):
    notifier.repair()
    notifier.see()
    notifier.wait(200)
    nodes = [f"node-{number}" for number in range(6)]
    notifier.tell(*(notifier.summary(finding(node=node), node=node) for node in nodes))
    notifier.wait(20)
    assert len(notifier.outbox.load()) == 1 + 6 + 1
    notifier.tell(*(notifier.summary(node=node) for node in nodes))
    notifier.wait(1000)
    assert (notifier.outbox.load(), notifier.pipeline.followed_nodes) == ({}, set())


@by_webhook
def test_the_outbox_is_bounded_when_slack_never_answers(notifier, slack, monkeypatch, caplog):
    monkeypatch.setattr(review, "MOST_ENDED", 6)
    slack.fail("no_service")
    notifier.see(FAULT)
    for node in (f"node-{number}" for number in range(10)):
        notifier.see(finding(node=node), node=node)
        notifier.wait(6)
        notifier.see(node=node)
    notifier.wait(10)
    assert len(notifier.outbox.load()) == 1 + 6 + 1
    assert sum("Slack will not hear" in line for line in errors(caplog)) == 4
    slack.recover()
    notifier.wait(70)
    assert "Needs a person: gpu-fault on 1 node: gpu-1" in slack.channel[0].shown


def test_a_row_that_cannot_be_read_is_dropped_alone(start, slack):
    first = start()
    first.see(FAULT)
    first.outbox.save({"odd": '{"type": "FromALaterRelease"}'})
    second = start()
    second.wait(20)
    assert len(slack.channel) == len(second.outbox.load()) == 1


@either_engine
def test_a_database_from_before_the_outbox_is_upgraded(url, start, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(migrate, "REVISIONS", ("0001",))
        with Store.open(url) as store:
            store.claim("cluster")
    notifier = start()
    notifier.see(FAULT)
    assert len(notifier.outbox.load()) == 1


@either_way
def test_secrets_reach_no_log_error_row_or_message(notifier, slack, way, caplog, tmp_path):
    caplog.set_level(logging.DEBUG, "slack_sdk")
    caplog.set_level(logging.DEBUG, "remediator")
    secret = TOKEN if way == "token" else slack.url + WEBHOOK_PATH
    leaky = finding(summary=secret, evidence=(f"curl {secret} failed",), fix=secret)
    notifier.see(leaky)
    seen = []
    for status in (200, 400, 500):
        slack.fail(Raw(status, f"no route for {secret}"))
        notifier.wait(15)
        seen.append(notifier.delivery.error)
    slack.recover()
    notifier.wait(70)
    assert "curl [redacted] failed" in slack.channel[0].shown
    seen += [caplog.text, json.dumps(slack.channel[0].body)]
    seen += [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert not [text for text in seen if secret[-12:] in text]
