"""The words in which the catalog describes a finding code."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

if TYPE_CHECKING:
    from remediator.model.finding import Finding

Mode = Literal["off", "notify", "ask", "auto"]
MODES: tuple[Mode, ...] = get_args(Mode)  # the narrowest first


class Trait(StrEnum):
    # Where the fault is.
    CARD_FAULT = auto()  # a GPU is broken or gone
    INVENTORY_CHANGE = auto()  # a device id has left the node
    CARD_HEALTH = auto()  # it rates a GPU. Of these codes, the catalog has the worst first
    DRIVER = auto()
    DRIVER_SERVICE = auto()  # the driver works, but not something that it needs beside it
    RUNTIME = auto()
    MIG = auto()
    PLUGIN_START = auto()  # the host keeps a pod of the GPU stack from starting
    ONE_GPU = auto()  # each finding is about a single GPU
    ONE_POD = auto()  # it is about the pods that it names, and says nothing of the others

    # What it does to the node.
    OUTAGE = auto()  # the node offers fewer GPUs than it should
    GPU_UNUSABLE = auto()  # the GPUs that it names can take no work
    NODE_UNUSABLE = auto()  # the kubelet may go on offering GPUs that no container can use
    HIDES_HEALTH = auto()  # while it lasts, we cannot tell how the node's GPUs are
    ONLY_A_RECORD = auto()  # it tells of a change, and what that broke has findings of its own

    # What it means for a cordon.
    CORDONS = auto()
    MUST_SETTLE = auto()  # the cordon stays until the fault has been away for a while
    DELAYS_RELEASE = auto()  # it is no fault, but that while counts from its end too
    NEEDS_REBOOT = auto()

    # How to read an error text that points to it.
    PLUGIN_ONLY = auto()  # in any other pod, the text means nothing
    UNSPECIFIC = auto()  # in a failing pod of the GPU stack, it says no more than that it fails
    DISPROVED_BY_DRIVER = auto()  # an old text is void once the driver answers
    EXPECTED_DURING_INSTALL = auto()
    EXPECTED_IN_MAINTENANCE = auto()

    ENDS_WITHOUT_VERDICT = auto()  # it is over once it is not found, whatever the GPUs' health
    IN_A_TICKET = auto()  # it is part of the evidence for a card's return
    CURED_WITH_ITS_CAUSE = auto()  # as a symptom, it has no fix of its own to show


class Link(Enum):
    """What a symptom and its cause must both name."""

    DEVICE = auto()
    POD = auto()
    VENDOR = auto()
    VENDOR_IF_VAGUE = auto()  # for a suspicion that names no device, and a confirmed cause


Selector = Trait | str  # every code with that trait, or one code


class Cause(NamedTuple):
    codes: Selector
    link: Link


def same(link: Link, *selectors: Selector) -> tuple[Cause, ...]:
    return tuple(Cause(selector, link) for selector in selectors)


class CodeInfo(NamedTuple):
    traits: tuple[Trait, ...] = ()
    caused_by: tuple[Cause, ...] = ()  # the first that the node has is its cause
    replaced_by: tuple[Selector, ...] = ()  # it is dropped where one of these explains it
    workflow: str | None = None  # that repairs it, once it is confirmed
    only_if: "Callable[[Finding], bool] | None" = None  # for some findings of the code
    priority: int = 99  # a step is booked to the finding with the lowest
    default_mode: Mode = "auto"
