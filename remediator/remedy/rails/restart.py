"""When a node's device plugin may be restarted, and how long a restart is given to work."""

from exporter.report.device_ids import NVIDIA, inventory_doubt
from remediator.context.dra import DRA_DRIVER
from remediator.context.health import why_unfit
from remediator.context.node import NodeContext
from remediator.model.catalog import Code
from remediator.model.finding import Finding
from remediator.model.gpunode import published_at
from remediator.model.objects import Pod
from remediator.model.orders import EVICT, opts_out
from remediator.model.owners import daemon_set_of
from remediator.model.rail import Block, RailName
from remediator.model.scheduling import why_not_placed
from remediator.model.step import ActionName, Attempt, Outcome
from remediator.model.text import count
from remediator.model.view import Kind
from remediator.remedy.journal import Journal, taking_effect
from remediator.remedy.rail import Proposal, RailContext
from remediator.remedy.rails.eviction import termination_block


def plugin_to_restart(node: NodeContext, finding: Finding) -> Pod | None:
    plugins = node.stack.serving(_vendor(node, finding))
    return plugins[0] if len(plugins) == 1 else None


def _vendor(node: NodeContext, finding: Finding) -> str:
    """That of the plugin pod that the finding names; only NVIDIA's ids can go stale."""
    vendors = sorted({gpu.vendor for gpu in node.report.gpus}) if node.report else []
    for vendor in vendors:
        if any(pod.key in finding.pods for pod in node.stack.serving(vendor)):
            return vendor
    return vendors[0] if len(vendors) == 1 else NVIDIA


def awaited_restart(node: NodeContext, reasons: list[Finding], journal: Journal) -> Block | None:
    """A restart has worked once the old pod is gone and the kubelet's ids match the driver's."""
    restarts = taking_effect(journal.on_node(node, ActionName.RESTART_PLUGIN))
    if not restarts:
        return None
    last = restarts[-1]
    patience = node.policy.timing.verify_seconds * len(_tries(restarts, last.step.finding_id))
    if node.seconds_since(last.at) >= patience:
        return None
    old = next((pod for pod in node.pods if pod.metadata.uid == last.step.pod_uid), None)
    if old and not old.terminating and last.outcome is not Outcome.DONE:
        return None  # the eviction never arrived
    persists = any(finding.id == last.step.finding_id for finding in reasons)
    if old is None and not persists and (node.devices.ids_match or node.devices.dead_offers):
        return None
    return Block(RailName.VERIFYING, "waiting for the restarted plugin to offer the node's GPUs")


def gpu_not_healthy(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    """A restarted plugin forgets every fault, and fails whole on one GPU that it cannot read."""
    report, vendor = node.report, _vendor(node, step.reasons[0])
    if report is None:
        return Block(RailName.GPU_NOT_HEALTHY, "the node has no recent exporter report")
    unfit = (why_unfit(gpu) for gpu in report.gpus if gpu.vendor == vendor)
    why = inventory_doubt(report, vendor) or next(filter(None, unfit), None)
    withholds = node.stack.unhealthy_devices(vendor) and not node.stack.offers_none(vendor)
    if why is None and withholds and not report.is_ok("kmsg"):
        why = "the plugin has marked a device unhealthy, and the kernel log cannot be read"
    return Block(RailName.GPU_NOT_HEALTHY, why) if why else None


def stuck_terminating(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    block = termination_block(node, step.pod) if step.pod else None
    return block if block and block.rail is RailName.STUCK_TERMINATING else None


def _tries(restarts: list[Attempt], finding_id: str) -> list[Attempt]:
    return [attempt for attempt in restarts if attempt.step.finding_id == finding_id]


def restart_attempts(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    finding, journal = step.reasons[0], state.journal
    tried = len(_tries(taking_effect(journal.on_node(node, ActionName.RESTART_PLUGIN)), finding.id))
    limit = node.policy.limits.plugin_restarts
    if tried >= (min(limit, 1) if finding.code is Code.POD_DEVICE_UNRESOLVABLE else limit):
        reason = (
            f"the problem remains after {count(tried, 'restart')} of the plugin"
            " (limits.pluginRestarts)"
        )
        return Block(RailName.RESTART_ATTEMPTS, reason)
    return None


def not_restartable(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    finding, plugin = step.reasons[0], step.pod
    if {device.resource for device in node.devices.dead_offers} == {DRA_DRIVER}:
        reason = (
            "the stale device list comes from the DRA driver; restart its kubelet plugin by hand"
        )
    elif plugin is None:
        found = len(node.stack.serving(_vendor(node, finding)))
        reason = f"the node has {count(found, 'device plugin pod')}; restart the plugin by hand"
    elif opts_out(plugin):
        reason = (
            f'the plugin\'s pod has the annotation {EVICT}: "false"; restart the plugin by hand'
        )
    elif (daemon_set := daemon_set_of(node.view, plugin)) is None:
        unread = node.view.unread.get(Kind.DAEMON_SET)
        reason = (
            f"cannot see the plugin's DaemonSet: {unread}"
            if unread
            else ("no DaemonSet owns the plugin's pod")
        )
    elif why := why_not_placed(daemon_set, node.object):
        reason = f"DaemonSet {daemon_set.metadata.key} would not recreate the plugin's pod: {why}"
    else:
        return None
    return Block(RailName.PLUGIN_NOT_RESTARTABLE, reason)


def already_restarting(node: NodeContext, step: Proposal, state: RailContext) -> Block | None:
    """Someone else may have restarted it since the report was made."""
    if (plugin := step.pod) is None:
        return None
    created = plugin.metadata.creation_timestamp
    published = published_at(node.view.gpu_nodes[node.name], live=node.view.live)
    if plugin.terminating or (created and published and created > published):
        return Block(RailName.VERIFYING, "the plugin is already being restarted")
    return None
