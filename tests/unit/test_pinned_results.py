"""Finding ids stand in approvals, cordons and incidents, so a change of code must not move them.

After a change that is meant, or a new recording: python -m tests.unit.test_pinned_results
"""

import json
import tempfile
from pathlib import Path

import pytest

from tests.unit.test_recordings import EXAMPLES, RECORDINGS, SNAPSHOTS, VERDICTS, replay

PINNED = RECORDINGS / "pinned-results.json"
FINDING = ("id", "code", "severity", "confidence", "caused_by")
STEP = ("action", "node", "pod", "finding_id", "blocked_by")
SERIES = {"examples": [EXAMPLES / "before", EXAMPLES / "after"]} | {
    name: [SNAPSHOTS / each for each in (verdict.since, name) if each]
    for name, verdict in sorted(VERDICTS.items())
}


def results_of(name):
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "config.yaml")
        config.write_text("timing: {newNodeSeconds: 0}")
        result = replay(*SERIES[name], options=[f"--config={config}"])
    return {
        part: [" ".join(each[field] or "-" for field in fields) for each in result[part]]
        for part, fields in (("findings", FINDING), ("plan", STEP))
    }


@pytest.mark.parametrize("name", SERIES)
def test_a_recording_keeps_its_finding_ids_and_its_plan(name):
    assert results_of(name) == json.loads(PINNED.read_text())[name]


if __name__ == "__main__":
    PINNED.write_text(json.dumps({name: results_of(name) for name in SERIES}, indent=1) + "\n")
