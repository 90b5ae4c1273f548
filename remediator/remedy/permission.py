"""What the config's rules allow for a finding."""

import shlex
from typing import NamedTuple

from remediator.context.node import NodeContext
from remediator.model import orders
from remediator.model.catalog import Code
from remediator.model.finding import Finding
from remediator.model.objects import Pod
from remediator.model.rail import Block, RailName
from remediator.model.scheduling import has_labels
from remediator.model.traits import Mode
from remediator.model.windows import Window


class FindingRef(NamedTuple):
    """The finding that a step is for. A cordon's mark can name one that is over."""

    code: str
    id: str
    cause: Finding | None = None


class EffectivePolicy(NamedTuple):
    mode: Mode
    windows: tuple[Window, ...]
    drain: bool


def finding_ref(finding: Finding, findings: list[Finding]) -> FindingRef:
    cause = next((other for other in findings if other.id == finding.caused_by), None)
    return FindingRef(finding.code, finding.id, cause)


def effective_policy(
    node: NodeContext, motive: FindingRef, pod: Pod | None = None
) -> EffectivePolicy:
    """Each setting is that of the first matching rule that has it.

    A rule for a cause covers its symptoms. One that names namespaces is about evictions only.
    """
    codes = {motive.code, motive.cause.code} if motive.cause else {motive.code}
    rules = [
        rule
        for rule in node.policy.rules
        if (not rule.findings or codes.intersection(rule.findings))
        and has_labels(node.metadata.labels, rule.node_selector)
        and (not rule.namespaces or (pod and pod.metadata.namespace in rule.namespaces))
    ]
    usual: Mode = next((c.info.default_mode for c in Code if c == motive.code), "auto")
    return EffectivePolicy(
        mode=next((rule.mode for rule in rules if rule.mode), usual),
        windows=next((rule.windows for rule in rules if rule.windows is not None), ()),
        drain=next((rule.drain for rule in rules if rule.drain is not None), False),
    )


def policy_block(node: NodeContext, motive: FindingRef, pod: Pod | None) -> Block | None:
    mode, windows, _ = effective_policy(node, motive, pod)
    policy = f"the policy for {motive.code} here is {mode}"
    if mode in ("off", "notify"):
        return Block(RailName.POLICY, policy)
    cause_approved = motive.cause is not None and orders.approved(node.object, motive.cause.id)
    if cause_approved or orders.approved(node.object, motive.id):
        return None
    if mode == "ask":
        return ask(motive.id, Block(RailName.NEEDS_APPROVAL, policy))
    if windows and not any(node.now in window for window in windows):
        times = " or ".join(map(str, windows))
        return ask(motive.id, Block(RailName.OUTSIDE_WINDOW, f"it waits for {times}"))
    return None


def ask(finding_id: str, block: Block) -> Block:
    return Block(
        block.rail, f"{block.reason}. To go ahead: remediator approve {shlex.quote(finding_id)}"
    )
