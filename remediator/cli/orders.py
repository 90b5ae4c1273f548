"""`approve`, `pause`, `resume` and `release`. Each needs only a kubeconfig."""

from collections.abc import Iterable
from pathlib import Path

import click

from remediator.cli.config import load_policy
from remediator.cli.options import cluster_options, config_option, namespace_option
from remediator.cli.reading import read_cluster
from remediator.cli.releasing import release_all, release_node
from remediator.cluster.client import ApiError, Client
from remediator.cluster.lookups import fetch_all
from remediator.cluster.orders import change_node, leader_in, read_control
from remediator.cluster.patches import write_control
from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.fleet import Fleet
from remediator.context.node import contexts_without_history
from remediator.diagnose.runner import diagnose_node, lookups
from remediator.model import node_patches, orders
from remediator.model.catalog import Code
from remediator.model.errors import UserFacingError
from remediator.model.objects import Node
from remediator.model.text import printable
from remediator.model.view import Kind, View


def _node_name(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    """A script's unset variable must not turn an order for one node into one for all."""
    name = value and value.removeprefix("node/")
    if name is not None and not name.strip():
        raise click.BadParameter("it is empty")
    if name and "/" in name:
        raise click.BadParameter("a node's name has no slash")
    return name


_node_argument = click.argument("node", required=False, callback=_node_name)


def _say(line: str) -> None:
    click.echo(printable(line))


def _diagnose(
    client: Client, view: View, config: Path | None, names: Iterable[str]
) -> list[NodeDiagnosis]:
    fleet, wanted = Fleet(view, load_policy(config), client.now()), set(names)
    contexts = [context for context in contexts_without_history(fleet) if context.name in wanted]
    fetch_all(client, view, lambda: (lookup for context in contexts for lookup in lookups(context)))
    return [diagnose_node(context) for context in contexts]


def _write_control(client: Client, namespace: str, data: node_patches.Changes) -> None:
    try:
        write_control(client, namespace, data)
    except ApiError as error:
        if error.status == 404:
            raise UserFacingError(
                f"there is no namespace {namespace}: give gpu-warden's namespace with --namespace"
            ) from None
        raise


@click.command()
@click.argument("finding_id", metavar="FINDING-ID")
@config_option
@namespace_option
@cluster_options
def approve(
    finding_id: str,
    config: Path | None,
    namespace: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Allow a repair that is waiting for approval.

    FINDING-ID identifies the problem to repair. The plan gives it where it explains why the repair
    is waiting. The approval also lets the repair run outside a maintenance window, and use up a
    Job's last retry. It lasts until the node reboots.
    """
    client = Client(kubeconfig, context)
    view = read_cluster(client, namespace)
    for diagnosis in _diagnose(client, view, config, view.nodes):
        found = {finding.id: finding.code for finding in diagnosis.findings}
        # Only the remediator's database shows that a machine is short of a GPU.
        found[diagnosis.context.id_for(Code.GPU_MISSING)] = Code.GPU_MISSING
        if finding_id in found:
            break
    else:
        raise UserFacingError(
            f"no node has a finding {finding_id} now. To list the current ids: remediator diagnose"
            " -o json"
        )
    node = diagnosis.context.object

    def add_approval(now: Node) -> node_patches.NodePatch:
        # Those of findings that are over, or of earlier boots, are dropped.
        standing = {orders.approval(now, each) for each in found if orders.approved(now, each)}
        value = ",".join(sorted(standing | {orders.approval(node, finding_id)}))
        return node_patches.annotate(now, {orders.APPROVED: value})

    change_node(client, node.name, add_approval)
    _say(f"Approved {found[finding_id]} on {node.name}, until the node reboots.")
    if orders.node_paused(node):
        _say(
            "The repair still waits, because the node is paused. To resume it: remediator resume"
            f" {node.name}"
        )
    if orders.everything_paused(view) or orders.breaker_tripped(view):
        _say(
            "The repair still waits, because all repairs are stopped. To resume them: remediator"
            " resume"
        )


@click.command()
@_node_argument
@click.option(
    "--reason",
    default="",
    help="Say why you are pausing. The reason is shown next to each repair that the pause blocks.",
)
@namespace_option
@cluster_options
def pause(
    node: str | None, reason: str, namespace: str, kubeconfig: str | None, context: str | None
) -> None:
    """Pause repairs on NODE, or in the whole cluster if you name no node.

    Diagnosis and alerts continue, and cordoned nodes stay cordoned. To end the pause, run
    `remediator resume`, with the same NODE if you named one.
    """
    client = Client(kubeconfig, context)

    def note() -> str:
        return f"{client.now():%Y-%m-%dT%H:%M:%SZ} {reason}".strip()

    if node:
        change_node(client, node, lambda now: node_patches.annotate(now, {orders.PAUSED: note()}))
        _say(f"Paused {node}. To resume its repairs: remediator resume {node}")
        return
    leader = leader_in(client, namespace)
    _write_control(client, namespace, {orders.PAUSED_KEY: note()})
    _say("Paused all repairs. To resume them: remediator resume")
    if leader is None:
        _say(
            f"No remediator holds the Lease in {namespace} now. If one starts there, it will obey"
            " this pause."
        )


@click.command()
@_node_argument
@namespace_option
@cluster_options
def resume(node: str | None, namespace: str, kubeconfig: str | None, context: str | None) -> None:
    """Resume repairs on NODE, or in the whole cluster if you name no node.

    Without NODE, this also resets the circuit breaker, which stops repairs when many nodes fail at
    once. A node that was paused by name stays paused until you resume it by name.
    """
    client = Client(kubeconfig, context)
    if node:
        resumed = change_node(client, node, _unpause)
        _say(
            f"Resumed {node}." if resumed else f"{node} was not paused by name, so nothing changed."
        )
        return
    leader_in(client, namespace)  # refuses the wrong namespace
    control = read_control(client, namespace)
    note, cause = orders.everything_paused(control), orders.breaker_tripped(control)
    changes: dict[str, str | None] = {orders.PAUSED_KEY: None} if note else {}
    # Ending a pause must not wave through a mass failure that nobody knows about. With no pause,
    # the reset is what is meant, even if the remediator could not store that the breaker tripped.
    if cause or not note:
        changes |= {orders.BREAKER_KEY: None, orders.BREAKER_RESET_KEY: client.now().isoformat()}
    _write_control(client, namespace, changes)
    if note:
        _say(f"Ended the pause ({note}).")
    if cause:
        _say(f"Reset the breaker ({cause}).")
    if not (note or cause):
        _say("Found no global pause, and the circuit breaker had not tripped.")
    _say("A node that was paused by name stays paused. To resume it: remediator resume NODE")


def _unpause(node: Node) -> node_patches.NodePatch | None:
    return node_patches.annotate(node, {orders.PAUSED: None}) if orders.node_paused(node) else None


@click.command()
@_node_argument
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Prepare for an uninstall. This uncordons every healthy node that gpu-warden"
    " cordoned, and removes gpu-warden's conditions, labels and annotations. The other"
    " nodes stay cordoned unless you add --force. Pause or stop the remediator first.",
)
@click.option(
    "--accept-gpus",
    is_flag=True,
    help="Accept the node's current number of GPUs as correct. Use this after you have"
    " removed a GPU on purpose.",
)
@click.option("--force", is_flag=True, help="Uncordon the node even though it may still be faulty.")
@config_option
@namespace_option
@cluster_options
def release(
    node: str | None,
    everything: bool,
    accept_gpus: bool,
    force: bool,
    config: Path | None,
    namespace: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Uncordon NODE now, if gpu-warden cordoned it.

    This also withdraws any request to another tool to reboot or replace the node. It refuses a node
    that is still faulty unless you pass --force, and it never removes a cordon that someone else
    set.
    """
    if bool(node) == everything or (everything and accept_gpus):
        raise click.UsageError("name one NODE, or pass --all without --accept-gpus")
    client = Client(kubeconfig, context)
    leader = leader_in(client, namespace) if everything else None
    view = read_cluster(client, namespace)
    if leader and not orders.everything_paused(view):
        raise UserFacingError(
            f"a remediator ({leader}) is running, and would cordon faulty nodes again. Stop it"
            " first, or run: remediator pause"
        )
    for (kind, name), why in view.malformed.items():
        if kind is Kind.NODE and node in (None, name):
            raise UserFacingError(f"cannot read the node {name}: {why}")
    if node is None:
        lines = release_all(client, _diagnose(client, view, config, view.nodes), force=force)
    elif node in view.nodes:
        (diagnosis,) = _diagnose(client, view, config, [node])
        lines = release_node(client, diagnosis, accept_gpus=accept_gpus, force=force)
    else:
        raise UserFacingError(f"there is no node {node}")
    for line in lines:
        _say(line)
