"""Judge random models at length. `--help` lists the commands."""

import faulthandler
import gc
import json
import sys

import click
import pytest
from random_models import working
from random_models.cases import cases, ragged_cases
from random_models.exact import search as exact_search
from random_models.search import case_of, judged, shrunk, summary
from random_models.trial import ORACLES
from support import checked_passes, guard_pages

_LONGEST_SECONDS = 300  # For one model. Then it has hung, and the process ends with its stack.
ORACLE = click.Choice([*ORACLES, *working.ORACLES[1:]])
RAGGED = click.option(
    "--working",
    "is_working",
    is_flag=True,
    help="Use ragged models, and by default the oracles of the working.",
)


def _judged(case, oracles):
    return judged(case, oracles, working.WorkingTrial)  # It has the other oracles too.


@click.group()
def main():
    pass


@main.command()
@click.argument("first", type=int)
@click.argument("stop", type=int, required=False)
@click.option("--log", type=click.File("a"), help="Add a line of JSON for each model, for `count`.")
@click.option("--oracle", "oracles", type=ORACLE, multiple=True)
@RAGGED
def run(first, stop, log, oracles, is_working):
    """Judge the models of some seeds, or of one, going on past any that fail."""
    faulthandler.enable()
    guard_pages.install(pytest.MonkeyPatch())
    gc.set_threshold(100_000)  # Compiling makes so many objects that collecting is a fifth of it.
    checked_passes.install(pytest.MonkeyPatch())
    records, oracles = [], oracles or (working.ORACLES if is_working else ORACLES)
    for seed in range(first, stop or first + 1):
        faulthandler.dump_traceback_later(_LONGEST_SECONDS, exit=True)
        if case := case_of(seed, ragged_cases if is_working else cases):
            records.append(record := {"seed": seed, **_judged(case, oracles)})
            if log:
                print(json.dumps(record), file=log, flush=True)
            for oracle, error in list(record["failed"].items())[:1]:
                print(f"seed {seed} fails {oracle!r}\n{case}\n{error}", flush=True)
    print(summary(records))
    sys.exit(any(x["failed"] for x in records))


@main.command()
@click.argument("logs", type=click.File(), nargs=-1, required=True)
def count(logs):
    """Count up the logs of several runs."""
    print(summary(json.loads(line) for log in logs for line in log))


@main.command()
@click.argument("seed", type=int)
@click.argument("oracle", type=ORACLE)
@RAGGED
def shrink(seed, oracle, is_working):
    """Print the simplest model that Hypothesis finds to fail the same oracle."""
    models = ragged_cases if is_working else cases
    case = shrunk(seed, lambda case: bool(_judged(case, [oracle])["failed"]), models)
    print(f"{case}\n{_judged(case, [oracle])['failed'][oracle]}" if case else "It does not fail.")


@main.group()
def exact():
    """Compare runs with posteriors that are found by quadrature."""


@exact.command("run")
@click.argument("first", type=int)
@click.argument("stop", type=int, required=False)
@click.option("--log", type=click.File("a"), help="Add a line of JSON for each model, for `count`.")
def run_exact(first, stop, log):
    """Judge the models of some seeds and print those that fail, or judge and print one."""
    records = []
    for record in exact_search.judged_apart(range(first, stop or first + 1)):
        records.append(record)
        if log:
            print(json.dumps(record), file=log, flush=True)
        if not stop or record["outcome"] in exact_search.FAILURES:
            print(
                "seed {seed}, {family}: {outcome}\n{model}\n{details}\n".format(**record),
                flush=True,
            )
    print(exact_search.summary(records))
    sys.exit(any(x["outcome"] in exact_search.FAILURES for x in records))


@exact.command("count")
@click.argument("logs", type=click.File(), nargs=-1, required=True)
def count_exact(logs):
    """Count up the logs of several runs."""
    print(exact_search.summary(json.loads(line) for log in logs for line in log))


if __name__ == "__main__":
    main()
