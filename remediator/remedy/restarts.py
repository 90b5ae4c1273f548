"""When a node's device plugin may be restarted, and how long a restart is given to work."""

from exporter.report.device_ids import NVIDIA, inventory_doubt
from remediator.context.dra import DRA_DRIVER
from remediator.context.health import unfit
from remediator.context.node import NodeCase
from remediator.model.finding import Code, Finding
from remediator.model.gpunode import published_at
from remediator.model.objects import Pod
from remediator.model.orders import EVICT, opts_out
from remediator.model.owners import daemon_set_of
from remediator.model.rail import Block, Rail
from remediator.model.scheduling import why_not_placed
from remediator.model.step import Action, Attempt, Outcome
from remediator.model.text import count
from remediator.model.view import Kind
from remediator.remedy.attempts import node_attempts_block, retry_block
from remediator.remedy.evictions import termination_block
from remediator.remedy.journal import Journal, taking_effect


def plugin_to_restart(case: NodeCase, finding: Finding) -> Pod | None:
    plugins = case.stack.serving(_vendor(case, finding))
    return plugins[0] if len(plugins) == 1 else None


def _vendor(case: NodeCase, finding: Finding) -> str:
    """That of the plugin pod that the finding names; only NVIDIA's ids can go stale."""
    vendors = sorted({gpu.vendor for gpu in case.report.gpus}) if case.report else []
    for vendor in vendors:
        if any(pod.key in finding.pods for pod in case.stack.serving(vendor)):
            return vendor
    return vendors[0] if len(vendors) == 1 else NVIDIA


def awaited_restart(case: NodeCase, reasons: list[Finding], journal: Journal) -> Block | None:
    """A restart has worked once the old pod is gone and the kubelet's ids match the driver's."""
    restarts = taking_effect(journal.on_node(case, Action.RESTART_PLUGIN))
    if not restarts:
        return None
    last = restarts[-1]
    patience = case.policy.timing.verify_seconds * len(_tries(restarts, last.step.finding_id))
    if case.seconds_since(last.at) >= patience:
        return None
    old = next((pod for pod in case.pods if pod.metadata.uid == last.step.pod_uid), None)
    if old and not old.terminating and last.outcome is not Outcome.DONE:
        return None  # the eviction never arrived
    persists = any(finding.id == last.step.finding_id for finding in reasons)
    if old is None and not persists and (case.devices.ids_match or case.devices.dead_offers):
        return None
    return Block(Rail.VERIFYING, "waiting for the restarted plugin to offer the node's GPUs")


def restart_block(case: NodeCase, finding: Finding, journal: Journal) -> Block | None:
    plugin = plugin_to_restart(case, finding)
    return (
        _unfit_gpu(case, _vendor(case, finding))
        or _hangs(case, plugin)
        or _attempts_spent(case, finding, journal)
        or _would_not_return(case, finding, plugin)
        or _newer_than_report(case, plugin)
        or retry_block(case, journal, Action.RESTART_PLUGIN, plugin)
    )


def _unfit_gpu(case: NodeCase, vendor: str) -> Block | None:
    """A restarted plugin forgets every fault, and fails whole on one GPU that it cannot read."""
    report = case.report
    if report is None:
        return Block(Rail.GPU_NOT_HEALTHY, "the node has no fresh report")
    troubles = (unfit(gpu) for gpu in report.gpus if gpu.vendor == vendor)
    why = inventory_doubt(report, vendor) or next(filter(None, troubles), None)
    withholds = case.stack.unhealthy_devices(vendor) and not case.stack.offers_none(vendor)
    if why is None and withholds and not report.is_ok("kmsg"):
        why = "the plugin has marked a device unhealthy, and the kernel log cannot be read"
    return Block(Rail.GPU_NOT_HEALTHY, why) if why else None


def _hangs(case: NodeCase, plugin: Pod | None) -> Block | None:
    block = termination_block(case, plugin) if plugin else None
    return block if block and block.rail is Rail.STUCK_TERMINATING else None


def _tries(restarts: list[Attempt], finding_id: str) -> list[Attempt]:
    return [attempt for attempt in restarts if attempt.step.finding_id == finding_id]


def _attempts_spent(case: NodeCase, finding: Finding, journal: Journal) -> Block | None:
    tried = len(_tries(taking_effect(journal.on_node(case, Action.RESTART_PLUGIN)), finding.id))
    limit = case.policy.limits.plugin_restarts
    if tried >= (min(limit, 1) if finding.code is Code.POD_DEVICE_UNRESOLVABLE else limit):
        reason = f"it is still there after {count(tried, 'restart')} (limits.pluginRestarts)"
        return Block(Rail.RESTART_ATTEMPTS, reason)
    return node_attempts_block(case, journal, Action.RESTART_PLUGIN)


def _would_not_return(case: NodeCase, finding: Finding, plugin: Pod | None) -> Block | None:
    if {device.resource for device in case.devices.dead_offers} == {DRA_DRIVER}:
        reason = "the stale list is the DRA driver's; restart its kubelet plugin by hand"
    elif plugin is None:
        found = len(case.stack.serving(_vendor(case, finding)))
        reason = f"the node has {count(found, 'device plugin pod')}; restart the plugin by hand"
    elif opts_out(plugin):
        reason = f'its pod has the annotation {EVICT}: "false"; restart the plugin by hand'
    elif (daemon_set := daemon_set_of(case.view, plugin)) is None:
        unread = case.view.unread.get(Kind.DAEMON_SET)
        reason = f"cannot see its DaemonSet: {unread}" if unread else "no DaemonSet owns its pod"
    elif why := why_not_placed(daemon_set, case.node):
        reason = f"DaemonSet {daemon_set.metadata.key} would not place it again: {why}"
    else:
        return None
    return Block(Rail.PLUGIN_NOT_RESTARTABLE, reason)


def _newer_than_report(case: NodeCase, plugin: Pod | None) -> Block | None:
    """Someone else may have restarted it already."""
    if plugin is None:
        return None
    created = plugin.metadata.creation_timestamp
    published = published_at(case.view.gpu_nodes[case.node.name], live=case.view.live)
    if plugin.terminating or (created and published and created > published):
        return Block(Rail.VERIFYING, "the plugin is being restarted already")
    return None
