"""Small reports, findings and steps."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from hypothesis import strategies as st
from sqlalchemy import Engine, event

from exporter.report.schema import Gpu, Partition, Reason, Report, Source
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding
from remediator.model.history import Machine, Stamp
from remediator.model.incidents import IncidentTracker
from remediator.model.step import ActionName, Step
from remediator.store.database import Database
from remediator.store.observations import Observation

LOST = (Reason(code="lost"),)


def at(minutes):
    return datetime(2025, 1, 5, 3, tzinfo=UTC) + timedelta(minutes=minutes)


def uuid(number, prefix="GPU"):
    return f"{prefix}-{number:08x}-3c55-4f0e-8a41-6b2f9c0d7e13"


def slot(number):
    return f"0000:{number:02x}:00.0"


def machine(node="gpu-1", generation=1):
    return Machine(node=node, node_uid=f"uid-{node}-{generation}", system_uuid=f"sys-{generation}")


def gpu(position, card, mig=None, **fields):
    """The card with that number, or with no UUID if it is None, in the slot with that number."""
    usual = {
        "pci_address": slot(position),
        "pci_id": "10de:20b0",
        "vendor": "nvidia",
        "uuid": None if card is None else uuid(card),
        "model": "A100",
        "driver_version": "550.54.15",
        "partitions": None if mig is None else tuple(Partition(id=uuid(n, "MIG")) for n in mig),
    }
    return Gpu(**usual | fields)


def report(minutes, *gpus, **states):
    states = {"pci": "ok", "nvml": "ok", "amdgpu": "ok", "intel": "ok"} | states
    sources = tuple(Source(name=name, state=state) for name, state in states.items())
    return Report(observed_at=at(minutes), sources=sources, gpus=gpus)


def observe(store, machine, report, stamp=None):
    """Unless there is a `stamp`, the node's clock is right."""
    return store.observe(Observation(machine, report, stamp or Stamp(report.observed_at)))


def finding(key="f1", node="gpu-1", **fields):
    usual = {
        "code": Code.POD_PINNED_TO_VANISHED_GPU,
        "severity": Severity.CRITICAL,
        "confidence": Confidence.CONFIRMED,
        "pods": ("ml/train-0",),
        "summary": "The pod holds a GPU that is gone.",
        "evidence": ("3 restarts",),
        "fix": "Evict it.",
    }
    return Finding(id=key, node=node, **usual | fields)


def restored(store, dry_run=False):
    tracker = IncidentTracker()
    tracker.restore(store.open_incidents(dry_run=dry_run))
    return tracker


def save(store, tracker, dry_run=False):
    unsaved = tracker.unsaved(tracker.unsaved_nodes())
    tracker.mark_saved(unsaved, store.save_incidents(unsaved, dry_run=dry_run))


def track(store, findings, now, *, dry_run=False, **options):
    """As a process that has just started, and finds these on each node."""
    tracker = restored(store, dry_run)
    for node, on_node in findings.items():
        tracker.update(node, on_node, now, **options)
    save(store, tracker, dry_run)


def step(action=ActionName.CORDON, key="f1", **fields):
    usual = {"node": "gpu-1", "node_uid": "uid-1", "finding": Code.POD_PINNED_TO_VANISHED_GPU}
    return Step(action=action, finding_id=key, **usual | fields)


@st.composite
def machine_states(draw):
    """Arguments for `report`: few cards in few slots, so that they meet often."""
    positions = draw(st.lists(st.integers(1, 4), unique=True, max_size=4))
    cards = draw(st.permutations(range(1, 7)))
    gpus = []
    for position, card in zip(positions, cards, strict=False):
        mig = st.none() | st.lists(st.integers(card * 10, card * 10 + 2), unique=True)
        working = gpu(position, card, draw(mig), driver_version=draw(st.sampled_from("12")))
        others = [
            gpu(position, None, kernel_driver="vfio-pci"),
            gpu(position, None, reasons=LOST),
            gpu(position, None, vendor="intel", pci_id="8086:56c0"),
        ]
        gpus.append(draw(st.sampled_from([working] * 6 + others)))
    return gpus, {"nvml": draw(st.sampled_from(["ok"] * 4 + ["unknown"]))}


@contextmanager
def statements():
    """Collects the SQL that any store sends."""
    sent = []

    def note(connection, cursor, statement, *_):
        sent.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield sent
    finally:
        event.remove(Engine, "before_cursor_execute", note)


@contextmanager
def connection_to(url):
    """A write transaction that goes round the store."""
    database = Database(url, read_only=False)
    try:
        with database.writing() as connection:
            yield connection
    finally:
        database.close()
