"""`remediator diagnose`."""

from pathlib import Path

import click

from remediator.cli.config import load_policy
from remediator.cli.findings import show
from remediator.cli.options import cluster_options, config_option, namespace_option, output_option
from remediator.cli.reading import read_cluster, read_snapshot
from remediator.cli.terminal import progress
from remediator.cluster.client import Client
from remediator.cluster.lookups import fetch_all
from remediator.diagnose.case import cases_without_history
from remediator.diagnose.checks import all_lookups, diagnose_cluster, diagnose_node
from remediator.diagnose.fleet import Fleet
from remediator.model.errors import UserFacingError
from remediator.model.finding import Severity


@click.command()
@click.option("--snapshot", metavar="PATH", help="Read saved objects, not a cluster.")
@click.option("--node", metavar="NAME", help="Look at this node only.")
@config_option
@output_option
@namespace_option
@cluster_options
@click.pass_context
def diagnose(
    ctx: click.Context,
    snapshot: str | None,
    node: str | None,
    config: Path | None,
    output: str,
    namespace: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Say what is wrong with the GPUs, and how to fix it. Reads only, and needs no database.

    Exits 0 if nothing is above info, 1 if something is, and 2 if it could not look.
    """
    policy = load_policy(config)
    client = None
    if snapshot:
        view, now, _ = read_snapshot(snapshot)
    else:
        client = Client(kubeconfig, context)
        view = read_cluster(client, namespace)
        now = client.now()
    if node and node not in view.nodes:
        raise UserFacingError(f"there is no node {node}")
    fleet = Fleet(view, policy, now)
    cases = [case for case in cases_without_history(fleet) if node in (None, case.node.name)]
    with progress(lambda: "Diagnosing"):
        if client:
            fetch_all(client, view, lambda: all_lookups(fleet, cases))
        diagnosis = diagnose_cluster(fleet, [diagnose_node(case) for case in cases])
    show(output, diagnosis, None)
    ctx.exit(int(any(finding.severity is not Severity.INFO for finding in diagnosis.findings)))
