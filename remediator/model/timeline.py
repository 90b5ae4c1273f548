"""What an incident keeps, whatever its finding says later: its reasons and its pods."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from remediator.model.finding import Finding

SUMMARY = 0  # its place; the lines of evidence follow
_LAST_PLACE = 12
_MOST_IN_A_PLACE = 12
_LONGEST_LINE = 1000
# What changes while a reason stays the same. A number that names something, as an Xid's, stays.
_INCIDENTAL = re.compile(
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\S*"
    r"|(?<![\w./-])[a-z][a-z0-9-]*/[a-z0-9][a-z0-9.-]*"  # a pod, which is kept apart
    r"|\bpid=\d+"
    r"|(?<![\w.:-])(?:\d[\d.]*(?:ms|[hms%]))+(?!\w)"
    r"|(?<![\w.:-])(?<!Xid )(?<!error )(?<!code )\d[\d,]*(?:\.\d+)?(?: of \d+)? [A-Za-z]+"
)


class Reason(Struct, frozen=True, kw_only=True):
    """One line of a finding, with how the finding was rated then."""

    severity: str
    confidence: str
    from_tenant: bool
    place: int
    text: str

    @property
    def rating(self) -> tuple[str, str, bool]:
        return self.severity, self.confidence, self.from_tenant


class Owner(NamedTuple):
    name: str  # Kind namespace/name
    depth: int  # how many owners up from the pod: the deepest that we could follow is the top


class InvolvedPod(Struct, frozen=True, kw_only=True):
    """One that held a card of the finding, or that the finding names. It has a name or a UID."""

    pod: str | None
    uid: str | None
    owner: Owner | None = None
    devices: tuple[str, ...] = ()  # none if it is only named
    since: datetime | None = None
    until: datetime | None = None

    @property
    def key(self) -> str:
        return self.uid or self.pod or ""


def reasons_of(finding: Finding, proven: Finding | None = None) -> list[Reason]:
    """`proven` is the same finding without what tenants wrote, if it stands without."""
    if proven is None:
        return _lines(finding)
    ours = _lines(proven)
    texts = {reason.text for reason in ours}
    return ours + [replace(r, from_tenant=True) for r in _lines(finding) if r.text not in texts]


def _lines(finding: Finding) -> list[Reason]:
    return [
        Reason(
            severity=finding.severity,
            confidence=finding.confidence,
            from_tenant=finding.from_tenant,
            place=min(place, _LAST_PLACE),
            text=text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…",
        )
        for place, text in enumerate((finding.summary, *finding.evidence))
    ]


def normalized(reason: Reason) -> str:
    """Without its times, ages and counts."""
    return _INCIDENTAL.sub("#", reason.text)


def to_append(kept: Sequence[Reason], found: Sequence[Reason]) -> tuple[list[Reason], bool]:
    """What is new, and whether some of that had no room.

    Nothing that is kept gives way, and each place of each rating has room of its own. What rests
    on a tenant's text is rated apart, so it can fill only its own room.
    """
    known = {(each.from_tenant, normalized(each)) for each in kept}
    used = Counter((each.rating, each.place) for each in kept)
    last = next((each for each in reversed(kept) if each.place == SUMMARY), None)
    added, is_cut = [], False
    for reason in found:
        key, room = (reason.from_tenant, normalized(reason)), (reason.rating, reason.place)
        rerated = reason.place == SUMMARY and last and last.rating != reason.rating
        if key in known and not rerated:
            continue
        if used[room] >= _MOST_IN_A_PLACE:
            is_cut = True
            continue
        used[room] += 1
        known.add(key)
        added.append(reason)
    return added, is_cut


def merged(kept: InvolvedPod, found: InvolvedPod) -> InvolvedPod:
    """A later look may know less: the pod, or its ReplicaSet, may be gone by then."""
    owners = filter(None, (kept.owner, found.owner))
    return InvolvedPod(
        pod=kept.pod or found.pod,
        uid=kept.uid,
        owner=max(owners, key=lambda owner: owner.depth, default=None),
        devices=tuple(dict.fromkeys(kept.devices + found.devices)),
        since=kept.since or found.since,
        # A report can name a pod before the watch has it, which then looks gone.
        until=found.until and (kept.until or found.until),
    )
