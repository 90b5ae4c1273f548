"""What the config file can set. The defaults are what runs without one."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from remediator.model.catalog import Code
from remediator.model.remedies import CARD_FAULTS
from remediator.model.traits import Mode
from remediator.model.windows import Window

Count = Annotated[int, Meta(ge=0)]
Share = Annotated[float, Meta(ge=1e-6, le=1)]  # counts are divided by it
Delay = Annotated[float, Meta(ge=0, le=30 * 86400)]
Seconds = Annotated[float, Meta(gt=0, le=30 * 86400)]

_BUILT_IN_CONDITIONS = (
    *("Ready", "MemoryPressure", "DiskPressure", "PIDPressure"),
    "NetworkUnavailable",
)
_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}", re.ASCII)
_LABEL_VALUE = re.compile(f"({_NAME})?", re.ASCII)


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """Base of every part of the config."""


class Limits(Section, frozen=True, kw_only=True):
    cordoned_nodes: Count = 5
    cordoned_share: Share = 0.2
    plugin_restarts: Count = 2
    node_attempts: Count = 5
    workload_attempts: Count = 3
    handed_off_nodes: Count = 1
    rejected_pods_per_minute: Annotated[int, Meta(ge=1, le=6000)] = 60


class Timing(Section, frozen=True, kw_only=True):
    verify_seconds: Seconds = 180
    retry_seconds: Seconds = 30
    plugin_start_seconds: Delay = 120
    mig_settle_seconds: Seconds = 120
    settle_seconds: Delay = 600
    cooldown_seconds: Delay = 60
    new_node_seconds: Delay = 300
    attempt_window_seconds: Seconds = 86400
    long_pause_seconds: Seconds = 86400


class BarePods(Section, frozen=True, kw_only=True):
    match_labels: dict[str, str] = {}


class NamedPlugin(Section, frozen=True, kw_only=True):
    """A device plugin that is not recognised by itself."""

    vendor: Literal["nvidia", "amd", "intel"]
    match_labels: Annotated[dict[str, str], Meta(min_length=1)]


class Breaker(Section, frozen=True, kw_only=True):
    nodes: Annotated[int, Meta(ge=1)] = 20
    share: Share = 0.5
    window_seconds: Seconds = 600


class Rule(Section, frozen=True, kw_only=True):
    """An empty selector matches everything. A setting that is left out is a later rule's."""

    findings: tuple[Code, ...] = ()
    node_selector: dict[str, str] = {}
    namespaces: tuple[str, ...] = ()
    mode: Mode | None = None
    windows: tuple[Window, ...] | None = None
    drain: bool | None = None

    def __post_init__(self) -> None:
        if self.mode is None and self.windows is None and self.drain is None:
            raise ValueError("it sets nothing: give it a mode, windows or drain")
        if self.drain and self.findings and not set(self.findings) & set(CARD_FAULTS):
            raise ValueError(f"only {' and '.join(CARD_FAULTS)} can drain a node")


class HandOff(Section, frozen=True, kw_only=True):
    condition: Annotated[str, Meta(min_length=1)] | None = None
    condition_status: Literal["True", "False"] = "True"
    labels: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.condition in _BUILT_IN_CONDITIONS:
            raise ValueError(f"Kubernetes owns the condition {self.condition}: choose another")
        for key, value in self.labels.items():
            if not (_LABEL_KEY.fullmatch(key) and _LABEL_VALUE.fullmatch(value)):
                raise ValueError(f"`{key}: {value}` is no label; one is example.com/reboot: yes")


class Policy(Section, frozen=True, kw_only=True):
    limits: Limits = field(default_factory=Limits)
    timing: Timing = field(default_factory=Timing)
    plugins: tuple[NamedPlugin, ...] = ()
    breaker: Breaker = field(default_factory=Breaker)
    rules: tuple[Rule, ...] = ()
    hand_off: HandOff = field(default_factory=HandOff)
    trust_unproven_reports: bool = False
    clear_reboot_leftovers: bool = False
    retention_days: Annotated[int, Meta(ge=7, le=36500)] = 400
    bare_pods: BarePods = field(default_factory=BarePods)
