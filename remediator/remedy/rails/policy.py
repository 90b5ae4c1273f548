"""What the config's rules allow for a finding."""

import shlex
from typing import NamedTuple

from remediator.context.node import NodeContext
from remediator.model import orders
from remediator.model.catalog import Code
from remediator.model.objects import Pod
from remediator.model.rail import Block, RailName
from remediator.model.scheduling import has_labels
from remediator.model.traits import Mode
from remediator.model.windows import Window
from remediator.remedy.rail import FindingRef


class EffectivePolicy(NamedTuple):
    mode: Mode
    windows: tuple[Window, ...]
    drain: bool


def effective_policy(
    node: NodeContext, finding: FindingRef, pod: Pod | None = None
) -> EffectivePolicy:
    """Each setting is that of the first matching rule that has it.

    A rule for a cause covers its symptoms. One that names namespaces is about evictions only.
    """
    codes = {finding.code, finding.cause.code} if finding.cause else {finding.code}
    rules = [
        rule
        for rule in node.policy.rules
        if (not rule.findings or codes.intersection(rule.findings))
        and has_labels(node.metadata.labels, rule.node_selector)
        and (not rule.namespaces or (pod and pod.metadata.namespace in rule.namespaces))
    ]
    usual: Mode = next((c.info.default_mode for c in Code if c == finding.code), "auto")
    return EffectivePolicy(
        mode=next((rule.mode for rule in rules if rule.mode), usual),
        windows=next((rule.windows for rule in rules if rule.windows is not None), ()),
        drain=next((rule.drain for rule in rules if rule.drain is not None), False),
    )


def policy_block(node: NodeContext, finding: FindingRef, pod: Pod | None) -> Block | None:
    mode, windows, _ = effective_policy(node, finding, pod)
    policy = f"the repair mode for {finding.code} here is {mode}"
    if mode in ("off", "notify"):
        return Block(RailName.POLICY, policy)
    cause_approved = finding.cause is not None and orders.approved(node.object, finding.cause.id)
    if cause_approved or orders.approved(node.object, finding.id):
        return None
    if mode == "ask":
        return ask(finding.id, Block(RailName.NEEDS_APPROVAL, policy))
    if windows and not any(node.now in window for window in windows):
        times = " or ".join(map(str, windows))
        return ask(
            finding.id,
            Block(RailName.OUTSIDE_WINDOW, f"the step waits for a maintenance window ({times})"),
        )
    return None


def ask(finding_id: str, block: Block) -> Block:
    return Block(
        block.rail, f"{block.reason}. To approve it: remediator approve {shlex.quote(finding_id)}"
    )
