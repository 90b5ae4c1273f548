"""Two device plugins on one node, as when the GPU Operator is installed over a cloud's own."""

from collections.abc import Iterator

from remediator.context import advice
from remediator.context.node import NodeContext
from remediator.diagnose.detector import Detector
from remediator.model.catalog import Code, Severity
from remediator.model.finding import Finding
from remediator.model.plugins import VENDOR_NAMES
from remediator.model.text import some_of


def duplicated_plugins(node: NodeContext) -> Iterator[Finding]:
    stack = node.stack
    for vendor in stack.gpus if len(stack.components) > 1 else ():
        plugins = [pod for pod in stack.serving(vendor) if not pod.terminating]
        # A rolling update can run two pods of one DaemonSet side by side.
        owners = sorted({(advice.daemon_set_name(pod) or pod.metadata).key for pod in plugins})
        if len(owners) > 1 and not stack.plugin_is_young(vendor):
            yield node.finding(
                Code.PLUGIN_DUPLICATED,
                vendor=vendor,
                confirmed=False,  # they may offer different resources
                severity=Severity.WARNING if vendor in stack.unserved else Severity.INFO,
                pods=[pod.key for pod in plugins],
                summary=f"The node runs {len(owners)} {VENDOR_NAMES[vendor]} device plugins.",
                evidence=[f"they come from {some_of(owners)}", stack.counts(vendor)],
                fix="If they offer the same resource, remove all but one. The kubelet listens only"
                " to the one that registered last, and gpu-warden cannot tell which to restart.",
            )


DETECTORS = [Detector(duplicated_plugins)]
