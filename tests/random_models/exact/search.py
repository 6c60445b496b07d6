"""Models by their seeds: judging many, past any that hang, and counting them up."""

import signal
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np

from random_models.exact.comparison import CRASHED, OUTCOMES, WRONG, compared, options_of
from random_models.exact.posterior import problem_of

FAILURES = WRONG, CRASHED
_LONGEST_SECONDS = 30  # Of CPU time for one model, which is 30 times the cap on its work.


def judged(seed, compare=compared):
    start = time.process_time()
    family, problem, exact = problem_of(seed)
    options = options_of(problem, seed)
    outcome, details = compare(problem, exact, seed, **options)
    data = {name: np.asarray(x).tolist() for name, x in problem.data.items()}
    return {
        "seed": seed,
        "family": family,
        "outcome": outcome,
        "details": details,
        "model": f"{problem}\ndata = {data}\ndialect = {problem.dialect}, options = {options}",
        "parts": sorted({*problem.parts, *(f"option: {name}" for name in options)}),
        "seconds": round(time.process_time() - start, 2),
    }


def _judged_in_time(seed):
    signal.setitimer(signal.ITIMER_PROF, _LONGEST_SECONDS)  # The signal ends the process.
    return judged(seed)


def judged_apart(seeds):
    """Records from another process, which is replaced if a model hangs or kills it."""
    seeds = iter(seeds)
    while True:
        try:
            with ProcessPoolExecutor(1) as pool:
                for seed in seeds:
                    yield pool.submit(_judged_in_time, seed).result()
            return
        except BrokenProcessPool:
            details = f"The process died, or ran for over {_LONGEST_SECONDS} CPU seconds."
            yield judged(seed, lambda *_, details=details, **__: (CRASHED, details))


def summary(records):
    """Of what `judged` gave. The last word on a seed counts."""
    records = {record["seed"]: record for record in records}.values()
    counts = Counter((family, x["outcome"]) for x in records for family in (x["family"], "all"))
    seconds = sum(x["seconds"] for x in records)
    lines = [f"{len({x['model'] for x in records}):,} distinct models, in {seconds:,.0f} CPU s", ""]
    lines.append(" " * 22 + "".join(f"{outcome:>15}" for outcome in OUTCOMES))
    for family in [*sorted({x["family"] for x in records}), "all"]:
        lines.append(f"{family:<22}" + "".join(f"{counts[family, x]:>15,}" for x in OUTCOMES))
    for outcome in OUTCOMES[1:]:
        if seeds := sorted(x["seed"] for x in records if x["outcome"] == outcome):
            lines += ["", f"{outcome}: {' '.join(map(str, seeds))}"]
    return "\n".join(lines)
