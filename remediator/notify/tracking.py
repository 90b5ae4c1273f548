"""Follows findings and steps, and sorts them into incidents."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding
from remediator.model.step import Action, Attempt, Outcome, Step
from remediator.notify.cache import OutboxCache
from remediator.notify.incident import Incident, Problem, State, Status
from remediator.notify.wording import attempt_line
from remediator.remedy.attention import Attention, attention

# For this long, a finding that comes back or spreads on its node is still the same incident.
RELAPSE_SECONDS = 900
_MOST_PAST_PROBLEMS = 30
_MOST_LINES = 50
_MOST_STEPS = 50
_MOST_EVIDENCE = 8
_LONGEST_TEXT = 1000
_CLOCK_JITTER = timedelta(seconds=5)
_STATES = {
    Attention.NONE: State.HARMFUL,
    Attention.REPAIRING: State.REPAIRING,
    Attention.NEEDS_PERSON: State.NEEDS_PERSON,
}


class Sighting(NamedTuple):
    node: str | None  # None for the cluster as a whole
    node_uid: str
    findings: list[Finding]
    plan: list[Step]
    conclusive: bool  # that a finding which is not here is over
    at: datetime


def is_followed(incident: Incident, now: float) -> bool:
    """An ended one is too, while it may relapse or has an `info` finding that would look new."""
    if incident.ended_at is None:
        return True
    return incident.status is not Status.NODE_GONE and (
        now - incident.ended_at < RELAPSE_SECONDS
        or any(problem.state is State.HARMLESS for problem in incident.problems.values())
    )


class Tracker:
    def __init__(self, cache: OutboxCache, clean: Callable[[str], str]) -> None:
        self._cache = cache
        self._clean = clean

    def see(self, sighting: Sighting, now: float) -> None:
        for incident in self._followed(sighting.node, now):
            if incident.node_uid != sighting.node_uid:
                self._close_for_good(incident, now)
        for family in _families([*sighting.findings, *self._unseen_findings(sighting, now)]):
            self._place(family, sighting, now)
        for incident in self._followed(sighting.node, now):
            self._update(incident, sighting, now)

    def node_gone(self, node: str, now: float) -> None:
        for incident in self._followed(node, now):
            self._close_for_good(incident, now)

    def attempted(self, attempt: Attempt, now: float) -> None:
        """Takes each attempt once, so that the journal can be gone through again after a crash."""
        step = attempt.step
        incident = _incident_with(self._followed(step.node, now), [step.finding_id])
        if incident is None or attempt.id <= incident.last_attempt:
            return
        if attempt.at < incident.since - _CLOCK_JITTER or attempt.outcome is Outcome.OVERTAKEN:
            return
        incident.last_attempt = attempt.id
        incident.log = [*incident.log, self._text(attempt_line(attempt))][-_MOST_LINES:]
        incident.lines += 1
        if attempt.outcome is Outcome.DONE:
            incident.done[step.action] = incident.done.get(step.action, 0) + 1
            incident.plan = [s for s in incident.plan if _target(s) != _target(step)]
        self._cache.revise(incident)

    def _followed(self, node: str | None, now: float) -> list[Incident]:
        return [each for each in self._cache.on_node.get(node, ()) if is_followed(each, now)]

    def _close_for_good(self, incident: Incident, now: float) -> None:
        for problem in incident.problems.values():
            if problem.state is not State.GONE:
                problem.state = State.GONE
                self._cache.unsaved.add(incident.key)
        if incident.ended_at is None:
            incident.status, incident.ended_at = Status.NODE_GONE, now
            incident.plan, incident.needy = [], []
            self._cache.revise(incident)

    def _unseen_findings(self, sighting: Sighting, now: float) -> list[Finding]:
        """Stand-ins for findings that steps name and we never saw, as after losing a database."""
        known = {finding.id for finding in sighting.findings}
        known.update(*(incident.problems for incident in self._followed(sighting.node, now)))
        steps = {step.finding_id: step for step in sighting.plan if step.finding_id not in known}
        return [
            Finding(
                id=step.finding_id,
                code=Code.NODE_AWAITING_RELEASE,
                severity=Severity.INFO,
                confidence=Confidence.CONFIRMED,
                node=step.node,
                summary=f"An earlier repair, for {step.finding}, is being finished.",
                evidence=(),
                fix="",
            )
            for step in steps.values()
        ]

    def _place(self, family: list[Finding], sighting: Sighting, now: float) -> None:
        """Give each new finding its incident. `_update` then gives it its state."""
        followed = self._followed(sighting.node, now)
        new = [finding for finding in family if not _incident_with(followed, [finding.id])]
        if not new:
            return
        incident = _incident_with(followed, [finding.id for finding in family])
        if incident is None:
            if not _is_worth_telling(family, sighting.plan):
                return
            related = _related_incident(followed, family, sighting.plan, now)
            incident = related or self._open(sighting, now)
        in_hand_at = now if incident.status is Status.REPAIRING else 0
        for finding in new:
            kept = self._kept(finding)
            incident.problems[kept.id] = Problem(
                finding=kept, state=State.GONE, in_hand_at=in_hand_at
            )

    def _open(self, sighting: Sighting, now: float) -> Incident:
        incident = Incident(
            opened_at=now,
            changed_at=now,
            node=sighting.node,
            node_uid=sighting.node_uid,
            since=sighting.at,
        )
        self._cache.add(incident)
        return incident

    def _update(self, incident: Incident, sighting: Sighting, now: float) -> None:
        found = {finding.id: finding for finding in sighting.findings}
        revised = False
        for key, problem in incident.problems.items():
            before, state = problem.state, self._state(problem, found.get(key), sighting)
            if (before is State.GONE) != (state is State.GONE):
                incident.changed_at = now
            if (before, state) == (State.REPAIRING, State.NEEDS_PERSON):
                problem.in_hand_at = now
            problem.state = state
            reworded = key in found and self._reword(incident, problem, found[key])
            revised |= reworded or state is not before
        steps = [step for step in sighting.plan if step.finding_id in incident.problems]
        plan = [self._kept_step(step) for step in steps[:_MOST_STEPS]]
        if list(map(_without_wording, plan)) != list(map(_without_wording, incident.plan)):
            incident.plan, revised = plan, True
        if revised:
            _forget_old_problems(incident)
            self._cache.revise(incident)

    def _state(self, problem: Problem, finding: Finding | None, sighting: Sighting) -> State:
        if finding is None:
            if sighting.conclusive or problem.finding.code is Code.REPORT_STALE:
                return State.GONE
            return problem.state if problem.over else State.UNSEEN
        if finding.severity is Severity.INFO:
            return State.HARMLESS
        return _STATES[attention(finding, sighting.plan, dry_run=self._cache.dry_run)]

    def _reword(self, incident: Incident, problem: Problem, finding: Finding) -> bool:
        """True if its text was replaced. A new age or count, or our own repair, is no reason."""
        old = problem.finding
        if problem.over and old.severity is not Severity.INFO:
            return False
        grew = (finding.confirmed and not old.confirmed) or old.severity is Severity.INFO
        if incident.done and not (grew or finding.id in incident.needy):
            return False
        new = replace(self._kept(finding), caused_by=finding.caused_by or old.caused_by)
        if replace(new, summary=old.summary, evidence=old.evidence) == old:
            return False
        problem.finding = new
        return True

    def _kept(self, finding: Finding) -> Finding:
        return replace(
            finding,
            summary=self._text(finding.summary),
            evidence=tuple(map(self._text, finding.evidence[:_MOST_EVIDENCE])),
            fix=self._text(finding.fix),
            devices=tuple(map(self._text, finding.devices)),
        )

    def _kept_step(self, step: Step) -> Step:
        reason = step.blocked_reason and self._text(step.blocked_reason)
        return replace(step, blocked_reason=reason, finding=self._text(step.finding))

    def _text(self, text: str) -> str:
        text = self._clean(text)
        return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def _families(findings: list[Finding]) -> list[list[Finding]]:
    """Each cause with all of its symptoms."""
    causes = {finding.id: finding.caused_by for finding in findings}
    families = defaultdict(list)
    for finding in findings:
        line = [finding.id]
        while (cause := causes[line[-1]]) and cause in causes and cause not in line:
            line.append(cause)
        families[line[-1]].append(finding)
    return list(families.values())


def _incident_with(incidents: list[Incident], ids: list[str]) -> Incident | None:
    newest_first = reversed(incidents)
    return next((each for each in newest_first if not each.problems.keys().isdisjoint(ids)), None)


def _is_worth_telling(family: list[Finding], plan: list[Step]) -> bool:
    acted_on = {step.finding_id for step in plan}
    return any(
        finding.severity is not Severity.INFO
        or finding.code is Code.GPU_UUID_DRIFT
        or finding.id in acted_on
        for finding in family
    )


def _related_incident(
    incidents: list[Incident], family: list[Finding], plan: list[Step], now: float
) -> Incident | None:
    codes = {finding.code for finding in family}
    for incident in reversed(incidents):
        if Code.NODE_AWAITING_RELEASE in codes and _holds_cordon(incident, plan):
            return incident
        lately = now - incident.changed_at < RELAPSE_SECONDS
        if lately and not codes.isdisjoint(finding.code for finding in incident.findings):
            return incident
    return None


def _holds_cordon(incident: Incident, plan: list[Step]) -> bool:
    return incident.done.get(Action.CORDON, 0) > incident.done.get(Action.UNCORDON, 0) or any(
        step.action is Action.UNCORDON and step.finding_id in incident.problems for step in plan
    )


def _forget_old_problems(incident: Incident) -> None:
    """The first stay: they tell how it began, and the uncordon names one of them."""
    planned = {step.finding_id for step in incident.plan}
    gone = [key for key, p in incident.problems.items() if p.state is State.GONE]
    for key in gone[_MOST_PAST_PROBLEMS:]:
        if key not in planned:
            del incident.problems[key]
    incident.needy = [key for key in incident.needy if key in incident.problems]


def _target(step: Step) -> tuple[Action, str | None]:
    return step.action, step.pod_uid


def _without_wording(step: Step) -> tuple[Action, str | None, str | None, bool]:
    return *_target(step), step.blocked_by, step.blocked_reason is None
