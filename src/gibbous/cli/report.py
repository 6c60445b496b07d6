"""The verb that writes a report."""

from __future__ import annotations

from pathlib import Path

import click

import gibbous
from gibbous.cli.loading import FILE, names


@click.command()
@click.argument("fit", type=FILE)
@click.option("--out", "-o", type=FILE, help="The page to write. By default, FIT with .html.")
@click.option("--show", metavar="NAMES", help="The arrays to list and plot, with commas between.")
@click.option("--title", help="The heading of the page.")
def report(fit: Path, out: Path | None, show: str | None, title: str | None) -> None:
    """Write a web page about a saved FIT.

    It has the verdict on convergence, the summary, plots, the model and its derivations.
    """
    out = out or fit.parent / f"{fit.stem}.html"
    gibbous.report(fit, out, var_names=names(show), title=title)
    click.echo(f"Wrote {out}.")
