"""The memory of one process that compiles and samples many models, in several threads at once.

    python benchmarks/many_models.py --models 1000 --threads 4

No two models have the same code. Every thread also samples from one sampler that they all share,
and must get the draws that it gives alone. Linux only.
"""

import argparse
import ctypes
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

import gibbous as gb

PRIORS = ["dgamma({}, 2)", "dunif(0, {})", "dlnorm(0, {})", "dnorm(1, {}) T(0, )", "dexp({})"]
OUTCOMES = ["dpois({})", "dnorm({}, 1)", "dnorm(0, {})", "dexp({})", "dnegbin(0.5, {})"]
STEPS = 10


def model(k):
    prior, outcome = list(itertools.product(PRIORS, OUTCOMES))[k % 25]
    name, number = f"x{k}", 2 + k / 1000
    text = f"{name} ~ {prior.format(number)}; for (i in 1:3) {{ y[i] ~ {outcome.format(name)} }}"
    return gb.Model.from_bugs(f"model {{ {text} }}", {"y": [1, 2, 1 + k % 7]})


def draws(sampler):
    fit = sampler.sample(50, warmup=100, seed=1, threads=2, progress=False)
    return fit["posterior"].to_dataset().to_dataarray().values


def resident_megabytes():
    """Less what has been freed, and is only kept for later."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=4)
    options = parser.parse_args()
    expected = draws(shared := model(1).compile())

    def task(k):
        assert np.isfinite(draws(model(k).compile())).all()
        assert np.array_equal(draws(shared), expected)

    print("models  resident MB  Python objects")
    with ThreadPoolExecutor(options.threads) as pool:
        for numbers in np.array_split(np.arange(options.models), STEPS):
            list(pool.map(task, numbers.tolist()))
            size = resident_megabytes()
            print(f"{numbers[-1] + 1:6}  {size:11.1f}  {len(gc.get_objects()):14,}", flush=True)


if __name__ == "__main__":
    main()
