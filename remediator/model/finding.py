"""What diagnosis gives: findings, and what could not be checked."""

import hashlib
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from remediator.model.catalog import Code, Severity

_MOST_PODS = 20  # named in one finding


class Confidence(StrEnum):
    CONFIRMED = "confirmed"
    SUSPECTED = "suspected"


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    code: Code
    severity: Severity
    confidence: Confidence
    node: str | None
    pods: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    summary: str
    evidence: tuple[str, ...]
    fix: str
    caused_by: str | None = None  # the id of another finding
    vendor: str | None = None
    pod_count: int | None = None  # set where `pods` may have been cut short
    group: str | None = None  # findings of several nodes that share one fix, such as a DaemonSet's
    from_tenant: bool = False  # it rests on what a tenant could have written, and holds nothing

    @property
    def confirmed(self) -> bool:
        return self.confidence is Confidence.CONFIRMED

    def cut(self) -> "Finding":
        """As it is shown and sent. Only an incident's timeline keeps every pod."""
        if len(self.pods) <= _MOST_PODS:
            return self
        return replace(self, pods=self.pods[:_MOST_PODS], pod_count=len(self.pods))


class Unchecked(Struct, frozen=True):
    what: str
    reason: str


def finding_id(code: Code, *subject: str) -> str:
    """Hashes the code and the subject, never text, so that rewording keeps an incident open."""
    return hashlib.sha256("\0".join((code, *subject)).encode()).hexdigest()[:12]


def worst_first(finding: Finding) -> tuple[int, bool, str, str, tuple[str, ...], str]:
    rank = list(Severity).index(finding.severity)
    return rank, not finding.confirmed, finding.node or "", finding.code, finding.pods, finding.id
