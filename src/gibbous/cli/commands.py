"""The command, and the verbs that run no chains: check, explain and graph."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gibbous
from gibbous.cli.jags import jags
from gibbous.cli.loading import FILE, INITS, METHOD, ORDER, Given, takes_a_model
from gibbous.cli.report import report
from gibbous.cli.sampling import resume, sample
from gibbous.cli.verify import verify

if TYPE_CHECKING:
    from gibbous.explain.document import Printable

_latex = click.option("--latex", is_flag=True, help="Print LaTeX.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: click.echo(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except gibbous.GibbousError as error:
                raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(gibbous.__version__, prog_name="gibbous")
def main() -> None:
    """Derive a model's Gibbs sampler, explain it, and run it as vector machine code."""


main.add_command(sample)
main.add_command(resume)
main.add_command(verify)
main.add_command(report)
main.add_command(jags)


@main.command()
@takes_a_model
@INITS
@METHOD(default="auto")
def check(source: Given, inits: Sequence[Path], method: str) -> None:
    """Check a model and its data, and print the plan.

    It finds a start for the chains, but does not sample.
    """
    sampler = source.model().compile(method)
    sampler.check(list(inits) or None)
    click.echo(f"{source.path} and its data are fine.\n\n{sampler.plan}")


@main.command()
@takes_a_model
@click.argument("unknowns", nargs=-1)
@click.option("--check", "answer", metavar="STATEMENT", help="Say if your conditional is right.")
@click.option("--export", "script", type=FILE, help="Write the sweep as a NumPy script.")
@METHOD(default="textbook")
@ORDER
@_latex
def explain(
    source: Given,
    unknowns: Sequence[str],
    answer: str | None,
    script: Path | None,
    method: str,
    order: str | None,
    latex: bool,
) -> None:
    """Derive full conditionals, and show the working.

    With no UNKNOWNS named, it derives them all and then prints the sweep.
    """
    model = source.model(needs_numbers=False)
    if answer is not None:
        _show([verdict := model.check_conditional(answer)], latex)
        sys.exit(0 if verdict else 1)
    if script:
        model.export(script, order)
        return
    if source.conditionals and not unknowns:  # They are given, so there is only the sweep to show.
        return _show([model.pseudocode(order)], latex)
    derivations = [model.conditional(name).derivation() for name in unknowns or model.unknowns]
    _show(
        derivations if unknowns else [*derivations, model.pseudocode(order, method=method)], latex
    )


@main.command()
@takes_a_model
@click.option("--independent", nargs=2, metavar="A B", help="Ask whether A and B are independent.")
@click.option("--given", metavar="NAMES", help="The nodes that the question conditions on.")
@click.option("--algebra", is_flag=True, help="Answer it in algebra too.")
@click.option("--blanket", metavar="NAME", help="Show a Markov blanket.")
@click.option("--out", "-o", type=FILE, help="Draw it: a .svg, .png or .dot file.")
@_latex
def graph(
    source: Given,
    independent: tuple[str, str] | None,
    given: str | None,
    algebra: bool,
    blanket: str | None,
    out: Path | None,
    latex: bool,
) -> None:
    """Answer a question about a model's graph, or draw it.

    With no question, it prints the factorisation. MODEL may also be a graph itself, such as
    "w -> y <- x", or a file that holds one.
    """
    found = source.graph()
    answer: Any = found
    if independent:
        answer = found.independent(*independent, given=given)
        _show([answer, answer.algebra()] if algebra else [answer], latex)
    elif blanket:
        _show([answer := found.markov_blanket(blanket)], latex)
    else:
        _show([found.factorization()], latex)
    if out:
        answer.draw(out)


def _show(documents: Sequence[Printable], latex: bool) -> None:
    click.echo("\n\n\n".join(x.latex() if latex else str(x) for x in documents))
