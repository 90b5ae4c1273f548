"""Card faults that others speak of. Only our own report confirms one, so these lead to no step."""

import re
from collections.abc import Iterator, Sequence

from exporter.report.device_ids import AMD, INTEL, NVIDIA
from remediator.diagnose import advice
from remediator.diagnose.admission import complaints_of_a_lost_gpu
from remediator.diagnose.case import NodeCase
from remediator.diagnose.clues import Clue
from remediator.diagnose.withheld import unhealthy_marks
from remediator.diagnose.xids import HARMLESS_XIDS, LOST_XID, xids_in
from remediator.model.finding import Code, Finding
from remediator.model.handoff import read_signal
from remediator.model.objects import Condition
from remediator.model.plugins import VENDOR_NAMES
from remediator.model.text import count, excerpt

# Node conditions that other health agents set.
_GPU_CONDITION = re.compile(r"G[Pp][Uu]|Nvidia|X[Ii][Dd]|Accelerat|N[Vv][Ll]ink")
_FAULT_WORDS = re.compile(r"error|fail|(?<!de)fault|missing|(un|not)healthy|problem", re.IGNORECASE)
_NO_CARD_FAULT = re.compile(
    r"connect|initiali[sz]e DCGM|DCGMError|Action=NONE|driver|plugin|fabric ?manager", re.IGNORECASE
)


def rumoured_faults(case: NodeCase) -> Iterator[Finding]:
    stack = case.stack
    if stack.driver_answers and not case.clues:
        return
    lost = [] if stack.driver_answers else complaints_of_a_lost_gpu(case)
    faulty: list[str] = []
    for source, text in _statements(case) if case.report is None else ():
        is_lost = LOST_XID in xids_in(text) or "CountMismatch" in text
        (lost if is_lost else faulty).append(f"{source}: {excerpt(text)}")
    for code, evidence in ((Code.GPU_MISSING, lost), (Code.GPU_FAULT, faulty)):
        clues = case.clues_for(code)
        if evidence or clues:
            yield _rumour(case, code, evidence[-3:], clues)
    if case.report is None:
        yield from _marked_by_other_plugins(case)


def _statements(case: NodeCase) -> Iterator[tuple[str, str]]:
    for line in unhealthy_marks(case):
        if xids_in(line) - HARMLESS_XIDS:
            yield "the plugin's log says", line
    for condition in case.node.status.conditions:
        if _GPU_CONDITION.search(condition.type) and _tells_of_a_fault(condition):
            signal = read_signal(case.node)
            if signal is None or signal.condition != condition.type:
                text = ": ".join(filter(None, (condition.reason, condition.message)))
                yield f"the Node's condition {condition.type} is {condition.status}", text


def _tells_of_a_fault(condition: Condition) -> bool:
    text = f"{condition.type} {condition.reason} {condition.message}"
    if condition.type.endswith(("Ready", "Healthy")):
        raised = condition.status == "False"
    else:
        raised = condition.status == "True" and bool(_FAULT_WORDS.search(text))
    xids = xids_in(text)
    harmless = bool(xids) and xids <= HARMLESS_XIDS
    return raised and not harmless and not _NO_CARD_FAULT.search(text)


def _rumour(case: NodeCase, code: Code, evidence: list[str], clues: Sequence[Clue]) -> Finding:
    lost = code is Code.GPU_MISSING
    cure = "power-cycle it" if lost else "reset the GPU or reboot"
    return case.finding(
        code,
        "hearsay",
        vendor=NVIDIA,
        confirmed=False,
        clues=clues,
        summary="A GPU seems to have fallen off the bus." if lost else "A GPU seems to be faulty.",
        evidence=evidence,
        fix="On the node, read `nvidia-smi` and `sudo dmesg | grep NVRM`. If they agree, run"
        f" `{advice.cordon(case.node)}`, let the pods on the other GPUs finish, and {cure}. Do not"
        " restart the device plugin: it would forget the fault, or fail for all GPUs.",
    )


def _marked_by_other_plugins(case: NodeCase) -> Iterator[Finding]:
    stack = case.stack
    for vendor in (AMD, INTEL):
        # With none left, the plugin may just have gone away.
        if (short := stack.unhealthy_devices(vendor)) and stack.allocatable.get(vendor):
            yield case.finding(
                Code.GPU_FAULT,
                "hearsay",
                vendor=vendor,
                confirmed=False,
                summary=f"The {VENDOR_NAMES[vendor]} device plugin has marked"
                f" {count(short, 'device')} unhealthy.",
                evidence=[stack.counts(vendor)],
                fix="Read the plugin's log, and `sudo dmesg` on the node for the driver's errors.",
            )
