"""Clues in a machine's own text: its kernel log or journal, nvidia-smi, or NVIDIA's bug report."""

import re
from collections.abc import Iterator
from functools import lru_cache

from exporter.report import nvidia_log
from exporter.report.actions import Recovery
from exporter.report.log_event import Event
from exporter.report.xids import OFF_THE_BUS
from remediator.cluster.snapshot.text import nvidia_smi
from remediator.context.errors.signatures import SIGNATURES
from remediator.model.catalog import Code, codes_with
from remediator.model.saved_text import Clue
from remediator.model.text import excerpt
from remediator.model.traits import Trait

# What a machine can say of itself. The other signatures are about a pod.
_OF_A_HOST = codes_with(Trait.CARD_FAULT, Trait.DRIVER, Trait.DRIVER_SERVICE)
_SIGNATURES = tuple(each for each in SIGNATURES if each.code in _OF_A_HOST)
_WORTH_READING = re.compile(r"NVRM|NVIDIA|nvidia|NVML|GPU|nouveau|ERR!|Linux version \d")
_OF_THE_DRIVER = re.compile(r"NVRM: |nvidia-nvswitch\d")
_NEW_BOOT = re.compile(r"(?:^|\] |kernel: )Linux version \d")
# The time in front of a line. Without it, a line that is repeated is parsed only once.
_TIME = re.compile(r"^(?:(?!NV|nvidia|GPU|\|).){0,80}?\d\d[:.]\d[\d:.+Z-]*\]? ")
_SYSLOG_HOST = re.compile(r"\d\d:\d\d:\d\d\S* ([\w.-]+) [\w./-]+(?:\[\d+\])?: ")
_UNAME = re.compile(r"^uname: Linux (\S+)", re.M)
_SLOT = re.compile(r"(?:[0-9a-f]{4})?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)", re.IGNORECASE)
# The lines of the kernel that none of a pod's errors is like.
_KERNEL_ONLY = {
    re.compile(r"NVRM: API mismatch"): Clue(Code.DRIVER_VERSION_MISMATCH, ""),
    re.compile(r"^ *\|.*ERR!"): Clue(Code.GPU_FAULT, "nvidia-smi cannot read it", needs="reboot"),
}
_LONGEST_LINE = 1000


def clues_in(text: str, file: str, host: str | None = None) -> list[Clue]:
    """Each once, with its last line. `host` is the machine, if the file's name tells it."""
    uname = _UNAME.search(text)
    named = host or (uname[1] if uname else None)
    gpus = list(nvidia_smi.gpu_sections(text))
    found: dict[Clue, Clue] = {}

    def note(clue: Clue, line: str) -> None:
        before = found.get(clue)
        found[clue] = clue._replace(line=line, times=before.times + 1 if before else 1)

    for line in _lines_worth_reading(text):
        clue = _clue_in(_TIME.sub("", line, count=1))
        if clue or _NEW_BOOT.search(line):
            in_line = _SYSLOG_HOST.search(line[:120])
            host = named or (in_line[1] if in_line else None)
            if clue:
                note(clue._replace(host=host), line)
            elif not uname:  # a bug report strings several logs together
                found |= {
                    k: v._replace(rebooted_since=True) for k, v in found.items() if k.host == host
                }
    for slot, fields in gpus:
        for clue in nvidia_smi.clues_in(slot, fields):
            note(clue._replace(host=named, line=""), clue.line)
    # A bug report has old installers' logs too, which a driver that answers disproves.
    over = codes_with(Trait.DRIVER) if gpus else ()
    placed = {(clue.host, clue.code) for clue in found if clue.slot}
    return [
        clue._replace(file=file, line=excerpt(clue.line, 300))
        for clue in found.values()
        if clue.code not in over and (clue.slot or (clue.host, clue.code) not in placed)
    ]


def _lines_worth_reading(text: str) -> Iterator[str]:
    position = 0
    while hit := _WORTH_READING.search(text, position):
        start = max(position, text.rfind("\n", position, hit.start()) + 1)
        end = text.find("\n", hit.end())
        position = len(text) if end < 0 else end
        yield text[start : min(position, start + _LONGEST_LINE)].rstrip()


@lru_cache(maxsize=8192)
def _clue_in(line: str) -> Clue | None:
    said = _OF_THE_DRIVER.search(line)
    if said and (event := nvidia_log.parse(line[said.start() :])):
        return None if event.kind == nvidia_log.NAMED else _from_event(event)
    for pattern, clue in _KERNEL_ONLY.items():
        if pattern.search(line):
            return clue
    signature = next((each for each in _SIGNATURES if each.pattern.search(line)), None)
    if signature is None:
        return None
    if signature.code not in codes_with(Trait.CARD_FAULT):
        return Clue(signature.code, "", advice=signature.advice)
    slot, needs = _SLOT.search(line), "reboot" if signature.code is Code.GPU_MISSING else "reset"
    return Clue(signature.code, "", slot[1].lower() if slot else None, needs)


def _from_event(event: Event) -> Clue:
    xid = nvidia_log.xid_of(event)
    names = {nvidia_log.XID: f"Xid {event.number}: ", nvidia_log.SXID: f"SXid {event.number}: "}
    if event.kind == nvidia_log.FELL_OFF or (event.kind, event.number) == (
        nvidia_log.XID,
        OFF_THE_BUS,
    ):
        code = Code.GPU_MISSING
    elif xid.action.is_fault:
        code = Code.GPU_FAULT
    else:
        code = Code.HARMLESS_XID if xid.action is Recovery.NONE else Code.GPU_DEGRADED
    return Clue(code, names.get(event.kind, "") + xid.meaning, event.address, xid.action.needs)
