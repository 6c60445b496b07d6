"""The verb that tests a model's sampler."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from gibbous.cli.loading import FILE, METHOD, ORDER, Given, takes_a_model
from gibbous.writing import check_writable

_FAILED = 4


@click.command()
@takes_a_model
@METHOD(default="auto")
@ORDER
@click.option("--updates", type=FILE, help="A file of conditionals that replace derived ones.")
@click.option(
    "--sweep", "own", type=FILE, help="A file of conditionals to test as the whole sweep."
)
@click.option("--datasets", default=100, help="How many to simulate and fit. May be 0.")
@click.option("--warmup", default=1000, help="Sweeps before each test.")
@click.option("--effort", default=1.0, help="Multiply the draws at the real data by this.")
@click.option("--false-alarm", default=0.001, help="The chance that a correct sampler fails.")
@click.option("--out", "-o", type=FILE, help="Draw the rank plots: a .png, .svg or .pdf file.")
@click.option("--seed", type=int, help="By default, a random one.")
@click.option("--threads", type=int, help="By default, the usable cores.")
@click.option("--progress/--no-progress", default=True, help="Show a bar.")
def verify(source: Given, out: Path | None, own: Path | None, **options: Any) -> None:
    """Test that the sampler leaves the posterior as it is, and is calibrated.

    The exit status is 4 if a check fails.
    """

    if out:
        if out.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise click.UsageError("--out must name a .png, .svg or .pdf file.")
        check_writable(out, inputs=[source.path, *source.data])
    click.echo(result := source.model().verify(conditionals=own, **options))
    if out and any(map(len, result.ranks.values())):
        result.plot().savefig(out)
    elif out:
        click.echo(f"Warning: there are no ranks, so {out} was not written.", err=True)
    sys.exit(0 if result else _FAILED)
