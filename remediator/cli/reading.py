"""Read a cluster or a snapshot. A large one takes a while, so a terminal shows progress."""

from contextlib import AbstractContextManager

from remediator.cli.terminal import progress
from remediator.cluster.client import Client
from remediator.cluster.listing import read_once
from remediator.cluster.snapshot import Snapshot, load_snapshot
from remediator.model.text import count
from remediator.model.view import View


def listing_progress(client: Client) -> AbstractContextManager[object]:
    return progress(lambda: f"Reading the cluster: {count(client.objects_listed, 'object')}")


def read_cluster(client: Client, namespace: str) -> View:
    with listing_progress(client):
        return read_once(client, namespace)


def read_snapshot(path: str) -> Snapshot:
    with progress(lambda: "Reading the snapshot"):
        return load_snapshot(path)
