"""The state folder as commit 1d7afc4 wrote it, on the stand-in host below."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from exporter.health.state import StateFolder
from tests.exporter.probing import Probes
from tests.standins.host import Mig, make_gpu, make_uuid
from tests.standins.models import MODELS

SAMPLE = Path(__file__).with_name("released_state")


def within(stored, loaded):
    """Whether all that was stored is still there. Fields may have been added."""
    if isinstance(stored, dict):
        return all(key in loaded and within(value, loaded[key]) for key, value in stored.items())
    return stored == loaded


@pytest.mark.parametrize(
    ("name", "load"),
    [("faults.json", StateFolder.load), ("cleared.json", StateFolder.load_clearances)],
)
def test_every_field_is_read(name, load):
    loaded = json.loads(msgspec.json.encode(load(StateFolder(SAMPLE, writing=False))))
    assert within(json.loads((SAMPLE / name).read_text()), loaded)


def test_an_upgrade_keeps_the_verdicts_and_the_counts(host):
    instance = Mig(make_uuid(1, "MIG"), gpu_instance=5)
    details = [{}, {"mig": (instance,)}, MODELS["H100"], {"lost": True}, {}, {}]
    host.set_gpus(make_gpu(n, **each) for n, each in enumerate(details))
    host.set_readings(host.gpus[0].uuid, recovery_action=1)
    host.set_readings(host.gpus[2].uuid, remap_pending=1)
    host.set_boot_id("5b0c1f0e-6a53-4c0b-9d7e-2f6f3f1c8a11")
    probes = Probes(host, activity=False)
    shutil.copytree(SAMPLE, probes.state_dir)
    probes.restart()

    assert probes.verdicts() == [
        "failed recovery-action xid-154 xid-95",
        "failed xid-48 xid-31",
        "degraded remap-pending sxid-20034",
        "failed lost xid-79",
        "healthy",  # cleared
        "unknown xid-119?",
    ]
    assert probes.last.report.gpus[1].reasons[0].partition == instance.uuid
    assert list(probes.counts().values()) == [1] * 8
