"""No character in JSON output can drive a terminal or hide, and the text is still the same."""

import json
import subprocess
import sys
from pathlib import Path

from remediator.cli.terminal import print_json
from tests.unit import builders as make


def is_plain(output):
    return output.isascii() and output.replace("\n", "").isprintable()


def test_every_character_is_shown_plainly_and_decodes_to_itself(capsys):
    surrogates = range(0xD800, 0xE000)
    text = "".join(chr(code) for code in range(sys.maxunicode + 1) if code not in surrogates)

    print_json({text: [text]})

    output = capsys.readouterr().out
    assert is_plain(output)
    assert json.loads(output) == {text: [text]}


def test_text_from_the_cluster_in_a_diagnosis():
    name = "gpu\x9b2J\u202e\u200b\x7f\U000e0041"

    for run in (make.diagnose, make.dry_run):
        result = run([make.node(name, allocatable=0), make.daemon_set()])

        assert is_plain(result.output)
        assert {finding["node"] for finding in result.findings} == {name}


def test_a_table_in_a_locale_that_lacks_a_character(tmp_path):
    path = make.Snapshot([make.node("gpu-\u00e9", allocatable=0)]).write(tmp_path / "snapshot")
    command = [Path(sys.executable).with_name("remediator"), "diagnose", "--snapshot", path]

    done = subprocess.run(command, env={"PYTHONIOENCODING": "ascii"}, capture_output=True)

    assert done.stderr == b""
    assert b"Node gpu-\\xe9" in done.stdout
