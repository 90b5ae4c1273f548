"""Arrange findings for reading: each cause above its symptoms, and repeats shown only once."""

from collections import defaultdict
from typing import NamedTuple

from remediator.model.finding import Finding
from remediator.model.text import count

_MOST_REPEATS = 3


class Entry(NamedTuple):
    finding: Finding
    symptoms: list["Entry"]
    nodes: list[str]  # all that have the like of it


def outline(findings: list[Finding]) -> dict[str, list[Entry]]:
    """By heading. `findings` are worst first, and a cause ranks with its worst symptom."""
    entries = {each.id: Entry(each, [], [each.node] if each.node else []) for each in findings}
    roots: dict[str, Entry] = {}
    for entry in entries.values():
        if cause := entries.get(entry.finding.caused_by or ""):
            cause.symptoms.append(entry)
        while cause:
            entry, cause = cause, entries.get(cause.finding.caused_by or "")
        roots.setdefault(entry.finding.id, entry)
    alike = defaultdict(list)
    for root in roots.values():
        alike[_likeness(root)].append(root)
    sections = defaultdict(list)
    for root in roots.values():
        finding, same = root.finding, alike[_likeness(root)]
        folds = finding.group or (len(same) > _MOST_REPEATS and same[0].nodes != same[-1].nodes)
        if not folds:
            sections[f"Node {finding.node}" if finding.node else "Cluster"].append(root)
        elif root is same[0]:
            folded = _folded(same)
            nodes = count(len(folded.nodes), "node")
            sections[f"{finding.group}, on {nodes}" if finding.group else nodes].append(folded)
    return sections


def _likeness(entry: Entry) -> tuple[str, ...]:
    finding = entry.finding
    if finding.group:
        return finding.code, finding.group
    symptoms = (each.finding.summary for each in entry.symptoms if each.finding.node)
    return finding.code, finding.severity, finding.confidence, finding.summary, *symptoms


def _folded(same: list[Entry]) -> Entry:
    of_cluster = [each for entry in same[1:] for each in entry.symptoms if not each.finding.node]
    nodes = sorted({node for entry in same for node in entry.nodes})
    return Entry(same[0].finding, same[0].symptoms + of_cluster, nodes)
