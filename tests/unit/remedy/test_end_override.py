"""A person's uncordon stands for one fault, and is forgotten once the node has been well."""

import pytest

from tests.unit.builders import MINUTE, dry_run
from tests.unit.remedy.scenes import FAILED, Decision, cluster, earlier, marked, stale

RECORD = {"mark": {"findingID": "0123456789ab"}}
UNCORDONED = marked(by=None, **RECORD)


def after(minutes, objects):
    return Decision(objects, before=[earlier(minutes * MINUTE, objects)])


def test_it_ends_once_the_node_has_been_well_for_the_settling_time():
    assert after(9, cluster(node=UNCORDONED)).steps == []
    assert after(11, cluster(node=UNCORDONED)).steps == [("end-override", None)]


@pytest.mark.parametrize(
    "objects",
    [
        cluster(FAILED, node=UNCORDONED),
        stale(node=UNCORDONED),
        cluster(node=UNCORDONED, sources={"nvml": "unknown:Timeout"}),
        cluster(node=UNCORDONED, offered=[]),
        cluster(node=marked(by="kubectl", **RECORD)),
        cluster(node=marked(by=None, annotations={"gpuwarden.io/paused": "true"}, **RECORD)),
    ],
    ids=["faulty", "stale plugin", "cannot tell", "no offer", "cordoned by a person", "paused"],
)
def test_it_stands_on_a_node_that_is(objects):
    result = dry_run(objects, config={"timing": {"settleSeconds": 0}})

    assert "end-override" not in dict(result.steps)
