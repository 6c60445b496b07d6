"""A run whose draws are several times a cap on its memory, through a Zarr store. For Linux.

    python benchmarks/larger_than_memory.py --cap 600 --times 4

The process caps its own data segment, in MB, and fits the pumps model with enough pumps to make
the draws so many times that. Without a store the run is refused. With one, it finishes and is
summarised, and each rate's mean is checked against the conditional mean given beta.
"""

import argparse
import math
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
CHAINS, SHAPE = 8, 1.8


@contextmanager
def measured(what):
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"{what:28} {time.process_time() - start:6.1f} s of CPU   peak so far {peak:4.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"cap": 600, "times": 4, "draws": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--folder", help="Where to put the store for the time being.")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (given.cap * 10**6,) * 2)

    import numpy as np

    import gibbous as gb

    count = math.ceil(given.times * given.cap * 1e6 / (8 * CHAINS * given.draws))
    rng = np.random.default_rng(1)
    x = rng.poisson(rng.gamma(SHAPE, 4, count))
    data = {"n": count, "x": x, "k": SHAPE, "m": 0.1, "alpha": 1}
    options = {"chains": CHAINS, "warmup": 100, "seed": 1, "threads": 1, "progress": False}
    print(f"{count:,} rates: {8e-6 * CHAINS * given.draws * count:,.0f} MB of draws")
    with measured("compiling"):
        sampler = gb.Model.from_bugs(EXAMPLES / "pumps.bug", data).compile()
    try:
        sampler.sample(given.draws, **options)
    except gb.GibbousError as error:
        print(f"in memory: {error.cause}")
    with measured("monitoring only beta"):
        sampler.sample(given.draws, monitor="beta", **options)
    with tempfile.TemporaryDirectory(dir=given.folder) as folder:
        with measured("sampling to a store"):
            fit = sampler.sample(given.draws, store=Path(folder, "fit.zarr"), **options)
        with measured("its summary"):
            table = gb.summary(fit, "theta")
        expected = (SHAPE + x) * np.mean(1 / (1 + fit["posterior"]["beta"].values))
        size = sum(file.stat().st_size for file in Path(folder).rglob("*")) / 1e6
    with measured("moments in place of draws"):
        reduced = gb.summary(sampler.sample(given.draws, moments="theta", **options), "theta")
    errors = (table["mean"] - expected) / table["mcse_mean"]
    print(f"the store took {size:,.0f} MB")
    print(f"the means' errors, in units of their MCSE, have an sd of {errors.std():.2f}")
    gap = abs(reduced[["mean", "sd"]] / table[["mean", "sd"]] - 1).max(axis=None)
    print(f"moments differ from the draws' by at most {gap:.0e}, relatively")


if __name__ == "__main__":
    main()
