"""What a saved kernel log, nvidia-smi or bug report suggests. It may be old, so is no proof."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from exporter.report.device_ids import NVIDIA
from remediator.context.fleet import Fleet
from remediator.context.node import NodeContext
from remediator.diagnose.detector import ClusterDetector, Detector, FindingsOn
from remediator.model.catalog import Code, Severity, codes_with
from remediator.model.finding import Confidence, Finding, finding_id
from remediator.model.saved_text import Clue
from remediator.model.text import count
from remediator.model.traits import Trait
from remediator.model.view import View

_MOST_CLUES = 6
_WORDS = {
    Code.GPU_MISSING: (
        "{gpu} seems to have fallen off the bus.",
        "Power-cycle the machine. If the GPU does not come back, have the card serviced.",
    ),
    Code.GPU_FAULT: ("{gpu} seems to be faulty.", ""),
    Code.GPU_DEGRADED: (
        "{gpu} may be degraded.",
        "Check the card's cooling, power and links. If the problem continues, have it serviced.",
    ),
    Code.HARMLESS_XID: (
        "{gpu} has logged an Xid that shows no fault of the card.",
        "If a job failed then, look at the job. Suspect the card only if different jobs get this"
        " Xid on it.",
    ),
    Code.DRIVER_VERSION_MISMATCH: (
        "The NVIDIA kernel module and its libraries seem to be of different versions.",
        "Reboot the node, so that it loads the module that is installed.",
    ),
    Code.DRIVER_NOT_LOADED: (
        "The NVIDIA driver seems not to load.",
        "Run `sudo modprobe nvidia` on the node, and read `sudo dmesg` to see why it fails.",
    ),
    Code.FABRIC_MANAGER_DOWN: (
        "The NVLink fabric seems not to be up.",
        "Read `sudo journalctl -u nvidia-fabricmanager` on the node.",
    ),
    Code.VGPU_UNLICENSED: (
        "The vGPU seems to have no licence.",
        "Read `sudo journalctl -u nvidia-gridd` on the node.",
    ),
}
# From a pod's Events alone.
_OF_A_POD = {
    Code.POD_CANNOT_FIT: (
        "The scheduler seems to find no node for a pod.",
        "Compare what it asks for with `kubectl describe nodes`.",
    ),
    Code.POD_STUCK: ("A pod seems not to start.", ""),
}
_CHECK_POD = "For the cause, run `remediator why` on the pod, or give all of `kubectl describe`."
# The strongest first.
_REPAIRS = {
    "service": "Have the card replaced or serviced.",
    "reboot": "Reboot the node once its pods have left.",
    "reset": "Once the GPU's pods have left, reset the GPU or reboot the node.",
}
_CHECK = "First check that this is still so, with `nvidia-smi` and `sudo dmesg` on the node."
_WORST_FIRST = codes_with(Trait.CARD_HEALTH)


def on_node(node: NodeContext) -> Iterator[Finding]:
    if clues := node.view.text.clues:
        yield from _findings((c for c in clues if _node_of(node.view, c) == node.name), node.name)


def on_other_machines(fleet: Fleet, _: FindingsOn) -> Iterator[Finding]:
    """Text that names no machine is never pinned on one."""
    by_machine = defaultdict(list)
    for clue in fleet.view.text.clues:
        if _node_of(fleet.view, clue) is None:
            by_machine[clue.host, "" if clue.host else clue.file].append(clue)
    for (host, _file), clues in by_machine.items():
        yield from _findings(clues, host)


def _node_of(view: View, clue: Clue) -> str | None:
    """A machine often knows itself by the first part of its Node's name."""
    if clue.host is None or clue.host in view.nodes:
        return clue.host
    names = [name for name in view.nodes if name.partition(".")[0] == clue.host.lower()]
    return names[0] if len(names) == 1 else None


def _findings(clues: Iterable[Clue], node: str | None) -> Iterator[Finding]:
    """One for each GPU, under the worst that is said of it, and one for each other cause."""
    groups = defaultdict(list)
    for clue in clues:
        groups[clue.slot if clue.code in _WORST_FIRST else clue.code].append(clue)
    for group in groups.values():
        if group[0].code in _WORST_FIRST:
            group.sort(key=lambda clue: _WORST_FIRST.index(clue.code))
        yield _finding(group, node)


def _finding(clues: list[Clue], node: str | None) -> Finding:
    first = clues[0]
    code, slot = first.code, first.slot if first.code in _WORST_FIRST else None
    summary, fix = (_WORDS | _OF_A_POD)[code]
    needs = {clue.needs for clue in clues}
    fix = next(filter(None, (clue.advice for clue in clues)), fix)
    if code in _OF_A_POD:
        fix = f"{fix} {_CHECK_POD}".lstrip()
    elif code is not Code.HARMLESS_XID:
        repair = next((_REPAIRS[need] for need in _REPAIRS if need in needs), _REPAIRS["reset"])
        fix = f"{_CHECK} {fix or repair}"
    harmless = code is Code.HARMLESS_XID
    evidence = list(map(_evidence, clues[:_MOST_CLUES]))
    if all(clue.rebooted_since for clue in clues if clue.code is code):
        evidence.append("the log shows that the machine has rebooted since")
    device = "NVSwitch" if first.meaning.startswith("SXid") else "GPU"
    return Finding(
        id=finding_id(code, "saved text", node or first.file, slot or ""),
        code=code,
        severity=Severity.INFO if harmless else Severity.WARNING,
        confidence=Confidence.SUSPECTED,
        node=node,
        devices=(slot,) if slot else (),
        summary=summary.format(gpu=f"The {device} in slot {slot}" if slot else "A GPU"),
        evidence=tuple(evidence),
        fix=fix,
        vendor=None if code in _OF_A_POD else NVIDIA,
    )


def _evidence(clue: Clue) -> str:
    times = f" {count(clue.times, 'time')}" if clue.times > 1 else ""
    return "; ".join(filter(None, (clue.meaning, f"{clue.file} says{times}: {clue.line}")))


DETECTORS = [Detector(on_node), ClusterDetector("saved text", on_other_machines)]
