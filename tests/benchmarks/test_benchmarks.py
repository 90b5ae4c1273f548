"""The benchmarks still run. Their figures are judged by people, at full size."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import programs


def test_every_benchmark_gives_its_figures_at_toy_sizes():
    try:
        programs.find("kube-apiserver")
    except programs.Unavailable as why:
        pytest.skip(f"the control-plane tier cannot run: {why}")

    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "--quick", "--engine=SQLite"],
        cwd=Path(__file__).parents[2],
        env=programs.USER_ENVIRONMENT | {"KUBECONFIG": "/nonexistent"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()[4:]]
    figures = {row[0]: row[2] for row in rows}
    assert len(rows) == 28
    assert figures["idle: lists"] == "0"
    assert figures["idle: new rows in the database"] == "0"
    assert figures["idle: growth of the database"] == "0 bytes"
    assert figures["all nodes replaced 4 times: records left open"] == "0"
