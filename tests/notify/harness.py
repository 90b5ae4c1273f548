"""The notifier on a clock that a test moves, with the real SDK and a real database."""

from concurrent.futures import Future
from datetime import UTC, datetime
from itertools import count

from remediator.model.catalog import Code, Severity
from remediator.model.finding import Confidence, Finding, finding_id
from remediator.model.incidents import IncidentTracker
from remediator.model.step import ActionName, Attempt, Outcome, Step
from remediator.notifier import ClusterChecked
from remediator.notify.grouping import NodeSummary
from remediator.notify.pipeline import Pipeline
from remediator.notify.settings import slack_settings
from remediator.notify.slack import SlackError
from remediator.store.outbox import Outbox

NODE = "gpu-1"
_attempt_ids = count(1)


class Clock:
    def __init__(self):
        self.now = datetime(2026, 1, 5, 3, 12, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now

    @property
    def moment(self):
        return datetime.fromtimestamp(self.now, UTC)


def finding(code=Code.GPU_FAULT, node=NODE, subject="", cause=None, **fields):
    usual = {
        "severity": Severity.CRITICAL,
        "confidence": Confidence.CONFIRMED,
        "summary": f"summary of {code}{subject}",
        "evidence": (f"evidence of {code}{subject}",),
        "fix": f"fix for {code}{subject}",
    }
    identity = finding_id(code, node or "", subject)
    return Finding(
        id=identity, code=code, node=node, caused_by=cause and cause.id, **usual | fields
    )


def step(action, of, pod=None, held=None, reason="the reason"):
    return Step(
        action=action,
        node=of.node,
        node_uid=f"uid of {of.node}",
        pod=pod,
        pod_uid=pod and f"uid of {pod}",
        finding=of.code,
        finding_id=of.id,
        blocked_by=held,
        blocked_reason=held and reason,
    )


DRIFT = finding(Code.GPU_UUID_DRIFT, severity=Severity.WARNING)
OLD_DRIFT = finding(Code.GPU_UUID_DRIFT, severity=Severity.INFO)
STALE = finding(Code.PLUGIN_STALE_INVENTORY, cause=DRIFT)
PINNED = finding(Code.POD_PINNED_TO_VANISHED_GPU, cause=DRIFT, pods=("ml/train-0",))
REPAIR = [
    step(ActionName.CORDON, STALE),
    step(ActionName.RESTART_PLUGIN, STALE, "kube-system/plugin"),
    step(ActionName.UNCORDON, STALE),
    step(ActionName.EVICT_POD, PINNED, "ml/train-0"),
]


def cluster_checked(*findings):
    return ClusterChecked(IncidentTracker().update(None, findings, Clock().moment))


def _call_here(call):
    answer = Future()
    try:
        answer.set_result(call())
    except SlackError as error:
        answer.set_exception(error)
    return answer


class SteppedNotifier:
    """One process. To leave it and make another is to kill it: nothing is saved on the way out."""

    def __init__(self, url, clock, dry_run=False):
        self.leads = True
        self.outbox = Outbox(url, dry_run=dry_run)
        self.pipeline = Pipeline(
            slack_settings(), self.outbox, _call_here, lambda: self.leads, clock()
        )
        self._clock = clock

    @property
    def delivery(self):
        return self.pipeline.sender.delivery

    def tell(self, *news):
        self.pipeline.turn(news, self._clock())

    def summary(self, *findings, plan=(), node=NODE, conclusive=True, uid=None):
        uid = uid or f"uid of {node}"
        return NodeSummary(node, uid, list(findings), list(plan), conclusive, self._clock.moment)

    def see(self, *findings, **options):
        self.tell(self.summary(*findings, **options))

    def did(self, step, outcome=Outcome.DONE, detail=None):
        at = self._clock.moment
        self.tell(Attempt(id=next(_attempt_ids), step=step, at=at, outcome=outcome, detail=detail))

    def wait(self, seconds, *others):
        """The first minute in short turns, the rest in longer ones."""
        turns = [0.5] * min(2 * seconds, 120) + [(seconds - 60) / 60] * 60 * (seconds > 60)
        for turn in turns:
            self._clock.now += turn
            for notifier in (self, *others):
                notifier.tell()

    def repair(self, pause=4):
        """A drift, as the loop reports its repair."""
        for number, next_step in enumerate(REPAIR):
            findings = (DRIFT, STALE, PINNED) if number < 2 else (DRIFT, PINNED)
            self.see(*findings, plan=REPAIR[number:])
            self.did(next_step)
            self.wait(pause)
        self.see(OLD_DRIFT)
