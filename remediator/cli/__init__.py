"""The `remediator` command. Subcommands load on use, so that `--help` stays quick."""

import importlib
import io
import sys

import click

from remediator.model.errors import UserFacingError
from remediator.model.text import printable

# name: (module, one line of help)
_COMMANDS = {
    "diagnose": ("diagnose", "Say what is wrong with the GPUs, and how to fix it."),
    "run": ("run", "Repair what can safely be repaired; --dry-run only shows the plan."),
    "snapshot": ("snapshot", "Save what diagnosis reads, to a folder."),
    "approve": ("orders", "Let the steps of one finding go ahead."),
    "pause": ("orders", "Stop all writes to a node, or to the cluster."),
    "resume": ("orders", "End a pause, and reset the breaker."),
    "release": ("orders", "Lift our cordon now."),
    "inventory": ("records", "Show which GPU is in which slot."),
    "history": ("records", "Show what changed, by node or by UUID."),
    "incidents": ("records", "Show findings over time, and what was done about each."),
    "notify": ("notify", "Check the set-up of Slack: notify test."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in _COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gpu-warden")
@click.option("--kubeconfig", metavar="FILE", help="As in kubectl; also after the command.")
@click.option("--context", metavar="NAME", help="As in kubectl; also after the command.")
@click.pass_context
def remediator(ctx: click.Context, /, **cluster: str | None) -> None:
    """Find out why Kubernetes cannot use a GPU, and repair what is safe to repair."""
    given = {name: value for name, value in cluster.items() if value is not None}
    ctx.default_map = dict.fromkeys(_COMMANDS, given)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        remediator()
    except UserFacingError as error:
        click.echo(f"remediator: {printable(str(error))}", err=True)
        sys.exit(2)
