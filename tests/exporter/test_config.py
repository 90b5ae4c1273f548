"""The exporter's config file."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from exporter import config
from exporter.cli import main
from exporter.health.symptoms import RISING
from exporter.report.actions import Recovery
from exporter.report.xids import XIDS
from exporter.vendors.nvidia.symptoms import NVLINK_RISING, NVML_ERRORS
from tests.exporter.probing import verdicts
from tests.exporter.running import report

MANUAL = Path(__file__).parents[2] / "docs/gpu-health.md"


def test_the_manuals_example_works(host, tmp_path):
    (example,) = re.findall(r"(?s)```toml\n(.*?)```", MANUAL.read_text())
    (tmp_path / "config.toml").write_text(example)
    host.log_xid(host.gpus[1].uuid, 74)
    found = report(host, GPU_WARDEN_EXPORTER_CONFIG=str(tmp_path / "config.toml"))
    assert (found.gpus[0].ignored, verdicts(found)[1]) == ("config", "healthy xid-74")


def test_the_manual_has_the_codes_table():
    manual = MANUAL.read_text()
    rows = re.findall(r"(?m)^\| `(\w+)` \| [^|]+ \| ([-\d, ]+) \|$", manual)
    listed = {
        number: action
        for action, spans in rows
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", spans)
        for number in range(int(first), int(last or first) + 1)
    }
    assert listed == {n: x.action for n, x in XIDS.items() if x.action is not Recovery.UNKNOWN}
    codes = (*RISING, *NVLINK_RISING, *(code for code, *_ in NVML_ERRORS.values()))
    assert all(f"`{code}`" in manual for code in codes)


def test_an_empty_file_changes_nothing(tmp_path):
    (tmp_path / "config.toml").touch()
    assert config.load(tmp_path / "config.toml") == config.Config()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read"),
        (b"ignore: [a]", "is not TOML"),
        (b"\xff", "is not TOML"),
        (b"a = " + b"[" * 100_000, "is not TOML"),
        (b"#" * 300_000, "larger than 256 KiB"),
        (b"ignored = []", "unknown field `ignored`"),
        (b'ignore = ["3b:00.0"]', "'3b:00.0', which is not a PCI address"),
        (b'nvmlDirs = ["usr/lib"]', "matching regex '^/' - at `$.nvmlDirs[0]`"),
        (b"fabricStartSeconds = 0", "> 0.0 - at `$.fabricStartSeconds`"),
        (b"fabricStartSeconds = nan", "at `$.fabricStartSeconds`"),
        (b'[xids]\n79 = "ignore"', "the actions are none, watch"),
        (b'[xids]\nxid79 = "none"', "Expected `int`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(host, tmp_path, content, complaint):
    path = tmp_path / "config.toml"
    if content is not None:
        path.write_bytes(content)
    result = CliRunner().invoke(main, ["report", f"--host-root={host.root}", f"--config={path}"])
    assert (result.exit_code, complaint in result.stderr) == (2, True), result.stderr
