"""`python -m benchmarks`: the remediator's figures, each beside its baseline."""

import os
import tempfile
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks import commands, reaction, startup, steady
from benchmarks.figures import HEADING
from benchmarks.fleet import running_fleet
from benchmarks.history_pages import history_pages
from tests.lab.postgres import Postgres
from tests.lab.programs import Unavailable


class Scale(NamedTuple):
    sizes: tuple[int, ...] = (100, 1000, 5000)
    usual_size: int = 1000
    samples: int = 1000
    idle_seconds: int = 180
    soak_seconds: int = 1200
    snapshot_nodes: int = 1000
    history_rows: int = 5_000_000


_QUICK = Scale((6,), 6, 20, 11, 3, 5, 10_000)
_AT_EVERY_SIZE = {"startup": startup.startup, "latency": reaction.latency}
_AT_THE_USUAL_SIZE = {
    "storm": reaction.storm,
    "idle": steady.idle,
    "churn": steady.churn,
    "soak": steady.soak,
}
_COMMANDS = {"help": commands.help_text, "snapshot": commands.snapshot}
_NAMES = (*_COMMANDS, "history", *_AT_EVERY_SIZE, *_AT_THE_USUAL_SIZE)
_ENGINES = ("SQLite", "Postgres")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_NAMES))
@click.option("--nodes", multiple=True, type=click.IntRange(2), help="Default: 100, 1000, 5000.")
@click.option("--engine", multiple=True, type=click.Choice(_ENGINES, case_sensitive=False))
@click.option("--samples", type=click.IntRange(20), help="For latency. Default: 1000.")
@click.option("--keep", type=Path, metavar="DIR", help="Keep the filled clusters here, for reuse.")
@click.option("--quick", is_flag=True, help="At toy sizes, only to see that all of it runs.")
def main(names, nodes, engine, samples, keep, quick):
    """Run the named benchmarks, or all, and print a Markdown table."""
    names, scale = names or _NAMES, _QUICK if quick else Scale()
    scale = scale._replace(sizes=nodes or scale.sizes, samples=samples or scale.samples)
    if scale.usual_size not in scale.sizes:
        scale = scale._replace(usual_size=max(scale.sizes))
    engines = engine or _ENGINES
    with tempfile.TemporaryDirectory(prefix="gpu-warden-") as scratch:
        try:
            click.echo(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n\n{HEADING}")
            _without_a_cluster(names, scale, Path(scratch), engines)
            for size in scale.sizes:
                _on_a_cluster(names, scale, size, Path(keep or scratch).absolute(), engines)
        except Unavailable as why:
            raise click.ClickException(str(why)) from None


@contextmanager
def _databases(engine):
    """A function that gives the URL of an empty database.

    Each part has its own server, which would otherwise still be vacuuming after the last part.
    """
    if engine == "Postgres":
        with Postgres() as server:
            yield server.new_database
    else:
        with tempfile.TemporaryDirectory(prefix="gpu-warden-") as directory:
            numbers = count()
            yield lambda: f"sqlite:///{directory}/{next(numbers)}.db"


def _without_a_cluster(names, scale, scratch, engines):
    for name in filter(names.__contains__, _COMMANDS):
        _show(_COMMANDS[name](scratch, scale), "")
    for engine in engines if "history" in names else ():
        with _databases(engine) as new_database:
            _show(history_pages(new_database, scale), engine)


def _on_a_cluster(names, scale, size, directory, engines):
    offered = _AT_EVERY_SIZE | (_AT_THE_USUAL_SIZE if size == scale.usual_size else {})
    chosen = [benchmark for name, benchmark in offered.items() if name in names]
    if not chosen:
        return
    with running_fleet(directory, size) as fleet:
        for benchmark, engine in product(chosen, engines):
            fleet.freshen()
            with _databases(engine) as new_database:
                _show(benchmark(fleet, new_database, scale), f"{size:,} nodes, {engine}")


def _show(figures, setting):
    for figure in figures:
        click.echo(figure.row(setting))


main()
