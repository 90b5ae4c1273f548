"""The notifier's thread, when the database is down from the start or a message cannot be made."""

from remediator.model.catalog import Code
from remediator.notifier import NodeDeleted
from remediator.notify import grouping, notifying, worker
from remediator.notify.settings import slack_settings
from remediator.store.outbox import Outbox
from tests.lab.waiting import wait_for
from tests.notify.harness import cluster_checked, finding

CANNOT_FIT = finding(Code.POD_CANNOT_FIT, None)


def test_slack_is_notified_meanwhile_and_the_message_is_carried_on(
    live_slack, postgres, postgres_url, monkeypatch
):
    monkeypatch.setattr(worker, "_DATABASE_SECONDS", 0)
    outbox = Outbox(postgres_url, dry_run=False)
    postgres.stop()
    try:
        with notifying(slack_settings(), postgres_url, dry_run=False) as notifier:
            notifier.notify(cluster_checked(CANNOT_FIT))
            wait_for(lambda: notifier.delivery.sent, "the message")
            postgres.start()
            wait_for(outbox.load, "the message to be stored")
    finally:
        if not postgres.running:
            postgres.start()
        outbox.close()

    with notifying(slack_settings(), postgres_url, dry_run=False) as notifier:
        notifier.notify(cluster_checked())
        wait_for(lambda: "Needs a person" not in live_slack.channel[0].title, "its end")
    assert len(live_slack.channel) == 1


def test_a_database_that_may_be_another_clusters_is_left_alone(live_slack, url, tmp_path):
    with notifying(slack_settings(), url, dry_run=False, may_store=lambda: False) as notifier:
        notifier.notify(cluster_checked(CANNOT_FIT))
        wait_for(lambda: notifier.delivery.sent, "the message")
    assert list(tmp_path.iterdir()) == []


def test_news_that_raises_keeps_no_other_from_slack(live_slack, url, monkeypatch, caplog):
    monkeypatch.setattr(grouping.Grouper, "node_deleted", lambda *_: 1 / 0)
    with notifying(slack_settings(), url, dry_run=False) as notifier:
        notifier.notify(NodeDeleted("gpu-1"))
        notifier.notify(NodeDeleted("gpu-1"))
        notifier.notify(cluster_checked(CANNOT_FIT))
        wait_for(lambda: live_slack.channel, "the message")
    assert caplog.text.count("ZeroDivisionError") == 1
