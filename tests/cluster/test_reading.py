"""What reading a cluster shows while it lasts, and what it holds on to."""

import json
import os
import pty
import re
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import count, islice
from types import SimpleNamespace

import pytest

from remediator.cluster.client import Client
from remediator.cluster.listing import collections, list_all
from remediator.model.view import Kind
from tests.lab.processes import spawn
from tests.lab.product import BIN, NAMESPACE, remediator


def in_a_terminal(*command):
    """Standard output, which is a pipe, and what standard error drew."""
    screen, terminal = pty.openpty()
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with spawn(command, **options) as process:
        os.close(terminal)
        drawn = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 4096):
                drawn += chunk
        os.close(screen)
        return process.stdout.read().decode(), drawn.decode()


@pytest.mark.parametrize("command", ["diagnose", "run --once", "run --once --dry-run"])
def test_progress_is_shown_in_a_terminal_alone(cluster, product, command):
    arguments = [*command.split(), f"--kubeconfig={product.kubeconfig}", "-ojson"]

    output, drawn = in_a_terminal(BIN / "remediator", *arguments)
    piped = remediator(*arguments)

    assert "Reading the cluster: " in drawn
    assert "Reading" not in piped.stderr
    assert output == piped.stdout
    assert piped.json["findings"] == []


def test_a_log_line_is_whole_and_apart_from_the_progress_line():
    message = "[bold]cannot[/bold] see" + " Pods" * 40
    program = f"""
import logging
from remediator.cli.terminal import progress
from remediator.telemetry.logs import log_to_stderr
log_to_stderr("json")
with progress(lambda: "Reading") as line:
    line.refresh()
    logging.warning({message!r})
"""

    _, drawn = in_a_terminal(sys.executable, "-c", program)

    (line,) = (line for line in re.split(r"\n|\x1b\[2K", drawn) if "cannot" in line)
    assert json.loads(line)["message"] == message


def test_a_relist_copies_only_what_has_changed(cluster, product):
    cluster.add_node("cpu-2")
    client = Client(str(product.kubeconfig), None)
    nodes = next(each for each in collections(NAMESPACE) if each.kind is Kind.NODE)
    known = {node.name: node for node in list_all(client, nodes)[0].items}
    cluster.api.patch("/api/v1/nodes/cpu-2", {"spec": {"unschedulable": True}})

    unchanged, changed = list_all(client, nodes, known)[0].items

    assert unchanged is known["cpu-1"]
    assert changed.spec.unschedulable


def test_a_gathering_watch_rests_when_caught_up_and_not_in_a_backlog(cluster, product, monkeypatch):
    client, path, rests = Client(str(product.kubeconfig), None), "/api/v1/nodes", []
    turns = [str(number) for number in range(40)]

    def relabel(*values):
        for value in values:
            cluster.api.patch(f"{path}/cpu-1", {"metadata": {"labels": {"turn": value}}})

    def rest(seconds):
        if not rests:
            relabel(*turns[1:])
        rests.append(seconds)
        time.sleep(seconds)  # or a server that lags would count as many rests

    # Every read seems slow, as it does in a busy process.
    clock = SimpleNamespace(monotonic=count().__next__, sleep=rest)
    monkeypatch.setattr("remediator.cluster.client.time", clock)
    version = cluster.api.get(path)["metadata"]["resourceVersion"]
    query = {"watch": "true", "resourceVersion": version, "labelSelector": "turn"}
    relabel(turns[0])

    with closing(client.stream(path, query, seconds=10, gather_seconds=0.5)) as lines:
        seen = [json.loads(line)["object"]["metadata"] for line in islice(lines, len(turns))]

    assert [each["labels"]["turn"] for each in seen] == turns
    assert 1 <= len(rests) < 10  # the last few changes may come late, or together
