"""The stand-in's structures, constants and prototypes, and the binding's, against nvml.h."""

import ctypes
import re
import subprocess
from pathlib import Path

import pynvml
import pytest

from tests.lab import programs
from tests.standins.host import SOURCE

HEADER = programs.Bundle("nvml-header", ("cuda-nvml-dev=13.2",), ())
OURS = SOURCE.with_name("nvml_types.h")
EXPORTER = Path(__file__).parents[2] / "exporter/vendors/nvidia/nvml"


@pytest.fixture(scope="module")
def nvidias():
    try:
        (header,) = programs.install(HEADER).glob("targets/*/include/nvml.h")
    except programs.Unavailable as why:
        pytest.skip(str(why))
    return header


def evaluate(header, expressions, folder):
    """Each C expression's value under this header."""
    lines = "".join(f'printf("%lld\\n", (long long)({each}));\n' for each in expressions)
    source = f'#include <stddef.h>\n#include <stdio.h>\n#include "{header}"\nint main() {{{lines}}}'
    subprocess.run(["cc", "-xc", "-", "-o", folder / "a"], input=source, text=True, check=True)
    output = subprocess.run([folder / "a"], capture_output=True, check=True).stdout
    return dict(zip(expressions, map(int, output.split()), strict=True))


def test_the_stand_ins_layouts_and_constants(nvidias, tmp_path):
    text = OURS.read_text()
    expressions = re.findall(r"#define (\w+)", text)
    for body, name in re.findall(r"(?s)typedef (?:struct|union) \{(.*?)\} (\w+);", text):
        expressions.append(f"sizeof({name})")
        for member in re.findall(r"\b([a-z]\w*)(?:\[\w+\])?[,;]", body):
            expressions += [f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"]
    assert "offsetof(nvmlFieldValue_t, nvmlReturn)" in expressions
    assert evaluate(OURS, expressions, tmp_path) == evaluate(nvidias, expressions, tmp_path)


def test_the_stand_ins_functions_are_nvidias(nvidias):
    flags = ["-fsyntax-only", "-Werror", "-Wmissing-prototypes", "-Wno-deprecated-declarations"]
    flags.append("-DNVML_NO_UNVERSIONED_FUNC_DEFS")  # which declares the older versions too
    result = subprocess.run(
        ["cc", *flags, f'-DNVIDIAS_HEADER="{nvidias}"', SOURCE],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_the_constants_and_structures_that_the_exporter_takes_from_the_binding(nvidias, tmp_path):
    code = "".join(path.read_text() for path in EXPORTER.glob("*.py"))
    names = set(re.findall(r"nv(?:ml)?\.(NVML_\w+|nvmlClocks\w+Reason\w+|nvmlMemory_v2)", code))
    names -= {"NVML_NVLINK_MAX_LINKS"}  # a bound, which grows with each generation
    expected = {name: getattr(pynvml, name) for name in names}
    for name in ("nvmlGpuFabricInfo_t", "nvmlGpuFabricInfo_v3_t", "nvmlEccSramErrorStatus_v1_t"):
        expected[f"sizeof({name})"] = ctypes.sizeof(getattr(pynvml, f"c_{name}"))
    assert len(expected) > 50
    assert evaluate(nvidias, list(expected), tmp_path) == expected
