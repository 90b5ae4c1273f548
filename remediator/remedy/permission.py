"""What the config's rules allow for a finding."""

import shlex
from typing import NamedTuple

from remediator.context.node import NodeCase
from remediator.model import orders
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.policy import Mode
from remediator.model.rail import Block, Rail
from remediator.model.remedies import ASKED_BY_DEFAULT
from remediator.model.scheduling import has_labels
from remediator.model.windows import Window


class Motive(NamedTuple):
    """The finding that a step is for. A cordon's mark can name one that is over."""

    code: str
    id: str
    cause: Finding | None = None


class Terms(NamedTuple):
    mode: Mode
    windows: tuple[Window, ...]
    drain: bool


def motive_of(finding: Finding, findings: list[Finding]) -> Motive:
    cause = next((other for other in findings if other.id == finding.caused_by), None)
    return Motive(finding.code, finding.id, cause)


def terms_for(case: NodeCase, motive: Motive, pod: Pod | None = None) -> Terms:
    """Each setting is that of the first matching rule that has it.

    A rule for a cause covers its symptoms. One that names namespaces is about evictions only.
    """
    codes = {motive.code, motive.cause.code} if motive.cause else {motive.code}
    rules = [
        rule
        for rule in case.policy.rules
        if (not rule.findings or codes.intersection(rule.findings))
        and has_labels(case.node.metadata.labels, rule.node_selector)
        and (not rule.namespaces or (pod and pod.metadata.namespace in rule.namespaces))
    ]
    usual: Mode = "ask" if motive.code in ASKED_BY_DEFAULT else "auto"
    return Terms(
        mode=next((rule.mode for rule in rules if rule.mode), usual),
        windows=next((rule.windows for rule in rules if rule.windows is not None), ()),
        drain=next((rule.drain for rule in rules if rule.drain is not None), False),
    )


def policy_block(case: NodeCase, motive: Motive, pod: Pod | None) -> Block | None:
    mode, windows, _ = terms_for(case, motive, pod)
    policy = f"the policy for {motive.code} here is {mode}"
    if mode in ("off", "notify"):
        return Block(Rail.POLICY, policy)
    cause_approved = motive.cause is not None and orders.approved(case.node, motive.cause.id)
    if cause_approved or orders.approved(case.node, motive.id):
        return None
    if mode == "ask":
        return ask(motive.id, Block(Rail.NEEDS_APPROVAL, policy))
    if windows and not any(case.now in window for window in windows):
        times = " or ".join(map(str, windows))
        return ask(motive.id, Block(Rail.OUTSIDE_WINDOW, f"it waits for {times}"))
    return None


def ask(finding_id: str, block: Block) -> Block:
    return Block(
        block.rail, f"{block.reason}. To go ahead: remediator approve {shlex.quote(finding_id)}"
    )
