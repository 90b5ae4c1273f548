"""The rows of 0.1.0: a digest of five, a repair, a repair under way, and an unsent fault."""

import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from remediator.notify.thread import Message
from remediator.store.outbox import Outbox
from tests.notify import slack_server
from tests.notify.conftest import either_engine

ROWS = (Path(__file__).parent / "released/outbox-0.1.0.jsonl").read_text().splitlines()


def holds(now, then):
    """Fields may have been added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], each) for key, each in then.items())
    if isinstance(then, list) and then and isinstance(then[0], dict):
        return len(now) == len(then) and all(map(holds, now, then))
    return sorted(now) == sorted(then) if isinstance(then, list) else now == then


@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_every_field_is_read(row):
    message = msgspec.json.decode(row, type=Message)

    assert holds(json.loads(msgspec.json.encode(message)), json.loads(row))


@either_engine
def test_the_unsent_is_sent_and_the_rest_keep_their_messages(url, start, slack, clock):
    stored = [json.loads(row) for row in ROWS]
    with closing(Outbox(url, dry_run=False)) as outbox:
        outbox.save({each["key"]: row for each, row in zip(stored, ROWS, strict=True)})
    clock.now = max(each["changed_at"] for each in stored) + 60
    posted = {
        each.get("node"): slack_server.Message({}, each["told"]["ts"])
        for each in stored
        if each["told"]["ts"]
    }
    slack.messages += posted.values()

    notifier = start()
    notifier.wait(10)
    assert slack.calls == ["chat.postMessage"]
    assert "Needs a person: gpu-fault on gpu-3" in slack.channel[-1].title
    assert len(notifier.outbox.load()) == len(ROWS)

    for node in ("gpu-2", *(f"node-{number}" for number in range(5))):
        notifier.see(node=node)
    notifier.wait(60)
    assert len(slack.channel) == len(posted) + 1
    assert "Resolved: gpu-fault on gpu-2" in posted["gpu-2"].title
    assert "cordoned the node" in posted["gpu-2"].shown
    assert "Resolved" in posted[None].title
