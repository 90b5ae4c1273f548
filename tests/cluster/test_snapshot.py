"""A snapshot gives the same diagnosis as the live cluster."""

import re

from tests.cluster.expected import FULL_REPAIR, PINNED, STALE
from tests.lab.product import remediator


def test_a_snapshot_gives_the_live_diagnosis_and_plan(product, pinned, tmp_path):
    folder = tmp_path / "snapshot"
    live, live_plan = product.diagnose(), product.dry_run()

    saved = remediator("snapshot", folder, f"--kubeconfig={product.kubeconfig}")

    assert saved.status == 0, saved.stderr
    replayed = remediator("diagnose", "--snapshot", folder, "-o", "json")
    assert (live.status, live.codes) == (1, {STALE, PINNED})
    assert (replayed.status, without_restarts(replayed)) == (1, without_restarts(live))
    replayed_plan = remediator(
        "run", "--snapshot", folder, "--config", product.config, "-o", "json"
    )
    assert live_plan.actions == FULL_REPAIR
    assert replayed_plan.json["plan"] == live_plan.json["plan"]
    assert product.writes() == []


def without_restarts(result):
    """The pod goes on failing between one command and the next."""
    return re.sub(r"after \d+ restarts?", "", result.stdout)
