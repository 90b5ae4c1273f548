"""Steps, in words."""

from collections import Counter
from datetime import UTC

from remediator.model.step import Action, Attempt, Outcome, Step
from remediator.model.text import count

# action: (to do, done, counted as)
_WORDS: dict[str, tuple[str, str, str]] = {
    Action.CORDON: ("cordon the node", "cordoned the node", "cordon"),
    Action.RESTART_PLUGIN: (
        "restart the device plugin",
        "restarted the device plugin",
        "plugin restart",
    ),
    Action.UNCORDON: ("uncordon the node", "uncordoned the node", "uncordon"),
    Action.EVICT_POD: ("evict", "evicted", "eviction"),
    Action.HAND_OFF: ("hand the node off", "handed the node off", "hand-off"),
    Action.TAKE_BACK: ("take the node back", "took the node back", "take-back"),
    Action.NOTE_DRAIN: ("note someone's drain", "noted someone's drain", "noted drain"),
}


def _words(action: str) -> tuple[str, str, str]:
    return _WORDS.get(action, (action, action, action))


def _with_pod(verb: str, step: Step) -> str:
    return f"{verb} {step.pod}" if step.pod else verb


def step_line(step: Step) -> str:
    line = _with_pod(_words(step.action)[0], step)
    if step.blocked_by:
        return f"{line}: held by {step.blocked_by}, {step.blocked_reason}"
    return f"{line}, again: {step.blocked_reason}" if step.blocked_reason else line


def attempt_line(attempt: Attempt) -> str:
    step, time = attempt.step, attempt.at.astimezone(UTC).strftime("%H:%M:%S")
    to_do, done, _ = _words(step.action)
    if attempt.outcome is Outcome.DONE:
        return f"{time} {_with_pod(done, step)}"
    outcome = ": ".join(filter(None, (attempt.outcome or "outcome unknown", attempt.detail)))
    return f"{time} tried to {_with_pod(to_do, step)} ({outcome})"


def totals(done: Counter[str]) -> str:
    return ", ".join(count(number, _words(action)[2]) for action, number in done.items())
