"""A time at either end of the calendar costs the object that has it, and nothing else."""

import json
import re

import pytest

from tests.unit import builders as make

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
OUT_OF_RANGE = [
    *("0001-01-01T00:00:00+01:00", "0001-01-01T00:00:00Z", "0000-12-31T23:00:00Z"),
    *("9999-12-31T23:59:59-01:00", "9999-12-31T23:59:59Z"),
]
JUST_IN_RANGE = ["1000-01-01T00:00:00+23:59", "8999-12-31T23:59:59-23:59"]


def cluster():
    """With a time in each kind of place, and a second node that has a fault of its own."""
    node = make.node()
    node["metadata"]["managedFields"] = [{"manager": "kubelet", "time": make.ago(5)}]
    plugin = make.daemon_pod(status=make.running(60, restarts=9, last_run=5))
    job = make.owner("Job", status={"conditions": [{"lastTransitionTime": make.ago(9)}]})
    ending = make.pod(owner=job, status=make.crashing())
    ending["metadata"]["deletionTimestamp"] = make.ago(5)
    event = make.event(plugin, "BackOff", "restarting")
    event |= {"eventTime": make.ago(5), "series": {"lastObservedTime": make.ago(5)}}
    reason = {"code": "xid-48", "since": make.ago(99), "needs": "reset"}
    host = {"bootedAt": make.ago(999), "kubeletStartedAt": make.ago(900)}
    report = make.gpu_node(node, [make.gpu(0), make.gpu(1, health="failed", reasons=[reason])])
    report["status"]["host"] = host
    return [node, plugin, job, ending, event, report]


BYSTANDERS = [
    make.daemon_set(),
    make.node("other", 0),
    make.daemon_pod(node="other", status=make.crashing("too many open files")),
]


def with_each_time_set_to(time):
    objects = cluster()
    for at, item in enumerate(objects):
        text = json.dumps(item)
        for found in TIME.finditer(text):
            changed = json.loads(text[: found.start()] + time + text[found.end() :])
            yield item, [*objects[:at], changed, *objects[at + 1 :], *BYSTANDERS]


@pytest.mark.parametrize("time", OUT_OF_RANGE)
def test_the_object_is_named_and_the_others_go_on(time):
    for item, objects in with_each_time_set_to(time):
        result = make.diagnose(objects)

        name = "/".join(filter(None, map(item["metadata"].get, ("namespace", "name"))))
        assert f"{item['kind']} {name}" in [gap["what"] for gap in result["unchecked"]]
        assert result.one("plugin-out-of-watchers")["node"] == "other"


@pytest.mark.parametrize("time", JUST_IN_RANGE)
def test_a_time_in_range_can_be_diagnosed_planned_and_stored(time):
    for _, objects in with_each_time_set_to(time):
        result = make.dry_run(objects)

        assert "out of range" not in result.output
        assert result.one("plugin-out-of-watchers")["node"] == "other"
