"""How costs grow with the data, the cores and the chains. Run it on an idle machine.

    python benchmarks/scaling.py sizes [MODEL ...]    set-up, memory and a sweep, at three scales
    python benchmarks/scaling.py threads [MODEL ...]  two threads against one
    python benchmarks/scaling.py chains               one and two chains against eight
    python benchmarks/scaling.py crossed              425,000 rows, until converged
    python benchmarks/scaling.py jags                 the same data in rjags: five sweeps

Times are by the wall clock. Set-up runs from the model's text to started chains, after imports.
"""

import json
import multiprocessing
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gibbous as gb

HERE = Path(__file__).parent
FOLDERS = {x.parent.name: x.parent for x in sorted(HERE.glob("peers/models/*/model.bug"))}
CROSSED = HERE / "large" / "crossed"
RJAGS = """paths <- commandArgs(TRUE); data <- jsonlite::fromJSON(paths[2])
set_up <- system.time(model <- rjags::jags.model(paths[1], data, n.adapt = 0, quiet = TRUE))[3]
sweeps <- system.time(update(model, 5, progress.bar = "none"))[3]
cat("set-up", set_up, "s,", 5 / sweeps, "sweeps a second, ")"""


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def compiled(folder, scale):
    """The sampler, the names to monitor, initial values, and the seconds of set-up."""
    import scipy.sparse  # noqa: F401

    case, make = runpy.run_path(folder / "data.py"), gb.Model.from_bugs
    data = case["make"](scale)
    sampler, seconds = timed(lambda: make(folder / "model.bug", data).compile())
    return sampler, case["MONITOR"], case["inits"](data), seconds + timed(sampler.check)[1]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def sweep_seconds(sampler, monitor, inits, count=None, warmup=100, **options):
    """For all the chains, over about a second. Also returns the draws."""
    with sampler.start(seed=1, inits=inits, **options) as run:
        run.warm_up(warmup)
        count = count or int(np.clip(2 / timed(run.skip, 2)[1], 3, 20_000))
        draws = run.draws(monitor)
        return timed(run.extend, draws, count)[1] / count, draws.arrays()


def one_size(name, scale):
    sampler, monitor, inits, set_up = compiled(FOLDERS[name], scale)
    sweep, _ = sweep_seconds(sampler, monitor, inits, chains=4, threads=1)
    return f"{set_up:.1f} s, {peak_megabytes():,.0f} MB, {sweep * 1e3:.3g} ms"


def sizes(*names):
    for name in names or FOLDERS:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            cells = pool.starmap(one_size, [(name, scale) for scale in (1, 10, 100)], chunksize=1)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def threads(*names):
    for name in names or ("irt", "logit_glmm", "mixture", "poisson_glmm"):
        sampler, monitor, inits, _ = compiled(FOLDERS[name], 1)
        for chains in (8, 4):
            (one, first), (two, second) = (
                sweep_seconds(sampler, monitor, inits, 3000, chains=chains, threads=count)
                for count in (1, 2)
            )
            are_equal = all(np.array_equal(first[x], second[x]) for x in first)
            print(f"{name}, {chains} chains: {one / two:.2f} times, equal draws: {are_equal}")


def chains():
    sampler, monitor, inits, _ = compiled(FOLDERS["logit_glmm"], 10)
    for count, cores in ((8, 1), (2, 1), (1, 1), (1, 2)):
        seconds, _ = sweep_seconds(sampler, monitor, inits, 1000, 1000, chains=count, threads=cores)
        print(f"{count} chains, {cores} threads: {count / seconds:,.0f} sweeps a second in all")


def crossed():
    sampler, monitor, _, set_up = compiled(CROSSED, 1)
    fit, seconds = timed(sampler.sample, seed=1, monitor=monitor, progress=False)
    print(gb.summary(fit).to_string(), gb.diagnose(fit), sep="\n")
    print(f"set-up {set_up:.1f} s, sampling {seconds:.0f} s, peak {peak_megabytes():,.0f} MB")


def jags():
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        data = runpy.run_path(CROSSED / "data.py")["make"](1)
        json.dump(data, file, default=np.ndarray.tolist)
        file.flush()
        subprocess.run(["Rscript", "-e", RJAGS, CROSSED / "model.bug", file.name], check=True)
    print(f"peak {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000:,.0f} MB")


if __name__ == "__main__":
    {x.__name__: x for x in (sizes, threads, chains, crossed, jags)}[sys.argv[1]](*sys.argv[2:])
