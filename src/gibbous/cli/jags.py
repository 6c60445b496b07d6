"""The verb that runs JAGS scripts."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from gibbous.cli.loading import FILE
from gibbous.errors import GibbousError, Source

_INTERRUPTED = 130


@click.command()
@click.argument("script", required=False, type=FILE)
@click.option("--threads", type=int, help="Threads to use. By default, one for each core.")
def jags(script: Path | None, threads: int | None) -> None:
    """Run a JAGS SCRIPT, and write its CODA files.

    With no SCRIPT, it reads one from the standard input.
    """
    from gibbous.jags.session import WELCOME, Session
    from gibbous.read.text import read_source

    if script is None and sys.stdin.isatty():
        raise click.UsageError("Name a script. There is no prompt at which to type commands.")
    click.echo(WELCOME)
    session = Session(click.echo, threads, sys.stderr.isatty())
    try:
        session.carry_out(read_source(script) if script else _piped())
    except GibbousError as error:
        click.echo(f"Error: {error}", err=True)
        session.model_clear()  # Until runjags sees this said, it takes the run to be going on.
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _piped() -> Source:
    from gibbous.read.text import source_in

    return source_in(click.open_file("-", encoding="utf-8-sig", errors="replace"), "the script")
