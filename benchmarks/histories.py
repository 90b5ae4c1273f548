"""Hold the remediator's invariants through many random histories.

python -m benchmarks.histories [--histories 1000] [--first-seed 0]
"""

import gc
import platform
import time
from collections import Counter
from contextlib import suppress

import click

from tests.unit.remedy.histories.history import live_through

_MOST_SHOWN = 3


@click.command()
@click.option("--histories", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
def main(histories: int, first_seed: int) -> None:
    """Exits 1 if an invariant broke, and tells the first such histories. Ctrl-C ends it early."""
    gc.set_threshold(50_000)  # a history makes many objects, and few of them last
    steps: Counter[str] = Counter()
    broken: list[int] = []
    done, began = 0, time.process_time()
    with suppress(KeyboardInterrupt):
        for seed in range(first_seed, first_seed + histories):
            try:
                steps += live_through(seed, lean=True).judge.steps
            except AssertionError as violation:  # also an error that the remediator has logged
                broken.append(seed)
                shown = violation.__notes__ if len(broken) <= _MOST_SHOWN else [f"seed {seed}"]
                click.echo("\n".join((str(violation), *shown)))
            done += 1
    seconds = time.process_time() - began
    click.echo(f"histories   {done:,}, from seed {first_seed}")
    click.echo(f"violations  {len(broken):,}")
    click.echo("steps       " + ", ".join(f"{n:,} {action}" for action, n in steps.most_common()))
    click.echo(f"CPU time    {seconds:,.0f} s, on Python {platform.python_version()}")
    raise SystemExit(bool(broken))


if __name__ == "__main__":
    main()
