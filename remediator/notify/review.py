"""What time alone changes: an incident's status, its end, a storm, and what can be forgotten."""

import logging

from remediator.model.catalog import Code
from remediator.model.remedies import CARD_FAULTS
from remediator.model.step import Action
from remediator.model.text import count
from remediator.notify.cache import OutboxCache
from remediator.notify.incident import Digest, Incident, Problem, State, Status
from remediator.notify.tracking import RELAPSE_SECONDS, is_followed
from remediator.remedy.attention import is_moving

GATHER_SECONDS = 5  # for symptoms to show, and for a storm to be seen as one
HOLD_SECONDS = 60  # for a suspicion to be settled, or a repair to end
MOST_ENDED = 5000
_CALM_SECONDS = 5
_PATIENCE_SECONDS = 20  # between one step and the next, nothing may seem to be under way
_STORM_SIZE = 5
_STORM_SECONDS = 120
_LONGEST_STORM_SECONDS = 1800

log = logging.getLogger(__name__)


def review(cache: OutboxCache, now: float, *, closing: bool, sending: str | None) -> None:
    """When `closing`, nothing waits. `sending` is the key of a message that is on its way."""
    for incident in list(cache.incidents.values()):
        _review_incident(cache, incident, now, closing)
        if incident.key != sending and _ended_before_due(incident):
            cache.remove(incident)
    _gather_storm(cache, now, closing, sending)
    for key, members in cache.members().items():
        _review_digest(cache, cache.digests[key], members, now)


def first_due_at(incident: Incident) -> float:
    return incident.opened_at + (GATHER_SECONDS if incident.confirmed else HOLD_SECONDS)


def forget(cache: OutboxCache, pending: set[str], now: float) -> None:
    members = cache.members()
    for key, digest in list(cache.digests.items()):
        over = digest.ended_at and now - digest.ended_at >= RELAPSE_SECONDS
        if over and key not in pending and not any(is_followed(m, now) for m in members[key]):
            for member in members[key]:
                cache.remove(member)
            cache.remove(digest)
    ended = [incident for incident in cache.incidents.values() if incident.ended_at]
    for number, incident in enumerate(sorted(ended, key=lambda each: -(each.ended_at or 0))):
        untold = (incident.digest or incident.key) in pending
        if number >= MOST_ENDED or not (untold or incident.digest or is_followed(incident, now)):
            cache.remove(incident)
            if untold:
                log.warning(
                    "%s: Slack will not hear of %s: the outbox keeps %s",
                    incident.node or "cluster",
                    incident.roots[0].finding.code,
                    count(MOST_ENDED, "ended incident"),
                )


def _review_incident(cache: OutboxCache, incident: Incident, now: float, closing: bool) -> None:
    quiet = not incident.plan and all(problem.over for problem in incident.problems.values())
    if quiet and incident.ended_at:
        return
    before = (incident.status, incident.needy, incident.ended_at)
    if quiet:
        incident.quiet_at = incident.quiet_at or now
        calm = RELAPSE_SECONDS if incident.flapping else 0 if closing else _CALM_SECONDS
        if now - incident.quiet_at >= calm:
            incident.ended_at = now
    else:
        if incident.ended_at:
            incident.reopenings += 1
            incident.flapping = incident.status is not Status.NOTED
        incident.quiet_at = incident.ended_at = None
    incident.needy = [key for key, p in incident.problems.items() if _is_needy(p, now, closing)]
    incident.status = _status(incident, cache.dry_run)
    if (incident.status, incident.needy, incident.ended_at) != before:
        cache.revise(incident)


def _is_needy(problem: Problem, now: float, closing: bool) -> bool:
    waited = closing or now - problem.in_hand_at >= _PATIENCE_SECONDS
    return problem.state is State.NEEDS_PERSON and waited


def _ending(incident: Incident) -> Status:
    # A cordon cures nothing, and no step cures a card: they only keep pods away.
    cured = Action.RESTART_PLUGIN in incident.done or Action.EVICT_POD in incident.done
    if cured and not any(finding.code in CARD_FAULTS for finding in incident.findings):
        return Status.REPAIRED
    return Status.RESOLVED if incident.done or incident.was_harmful else Status.NOTED


def _status(incident: Incident, dry_run: bool) -> Status:
    if incident.ended_at:
        return _ending(incident)
    if incident.quiet_at:
        return Status.WATCHING
    if incident.needy:
        return Status.NEEDS_PERSON
    states = {problem.state for problem in incident.problems.values()}
    moving = not dry_run and any(map(is_moving, incident.plan))
    if moving or states & {State.REPAIRING, State.NEEDS_PERSON}:
        return Status.REPAIRING
    return Status.UNSURE if State.UNSEEN in states else Status.NOTED


def _ended_before_due(incident: Incident) -> bool:
    if incident.status is not Status.RESOLVED or not _is_unannounced(incident) or incident.lines:
        return False
    swapped = any(finding.code is Code.GPU_UUID_DRIFT for finding in incident.findings)
    return not swapped and (incident.quiet_at or 0) < first_due_at(incident)


def _is_unannounced(incident: Incident) -> bool:
    return incident.told.posted_at is None and incident.digest is None


def _gather_storm(cache: OutboxCache, now: float, closing: bool, sending: str | None) -> None:
    incidents = cache.incidents.values()
    waiting = [each for each in incidents if _is_unannounced(each) and each.key != sending]
    due = [
        each
        for each in waiting
        if closing or (now >= first_due_at(each) and each.status is not Status.WATCHING)
    ]
    if not due:
        return
    digest = next((each for each in cache.digests.values() if _is_gathering(each, now)), None)
    if digest is None:
        lately = sum(now - (each.told.posted_at or 0) < _STORM_SECONDS for each in incidents)
        if lately + max(len(due), sum(each.confirmed for each in waiting)) < _STORM_SIZE:
            return
        digest = Digest(opened_at=now, changed_at=now)
        cache.add(digest)
    digest.changed_at = now
    for incident in due:
        incident.digest = digest.key
        cache.revise(incident)


def _is_gathering(digest: Digest, now: float) -> bool:
    posted_at = digest.told.posted_at
    return posted_at is None or (
        now - digest.changed_at < _STORM_SECONDS and now - posted_at < _LONGEST_STORM_SECONDS
    )


def _review_digest(cache: OutboxCache, digest: Digest, members: list[Incident], now: float) -> None:
    if not members:
        cache.remove(digest)
        return
    statuses = {member.status for member in members}
    digest.status = next(status for status in Status if status in statuses)
    ended = all(member.ended_at for member in members)
    digest.ended_at = (digest.ended_at or now) if ended else None
