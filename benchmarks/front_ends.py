"""Each benchmark model in the Python API, beside its BUGS text: plan, posterior and speed.

    python benchmarks/front_ends.py [MODEL ...] [--seconds 1] [--rounds 5]

Runs alternate between the two, on one thread, and are timed by CPU time. `speed` is the ratio of
the best times of equal runs, so that above 1 Python is faster. `z` is the largest difference in a
posterior mean, in Monte Carlo errors.
"""

import argparse
import re
import runpy
import time
from pathlib import Path

import numpy as np

import gibbous as gb

MODELS = Path(__file__).parent / "peers" / "models"
MAX_STORED = 3e6


class Pair:
    def __init__(self, name, scale=1):
        folder = MODELS / name
        own = runpy.run_path(str(folder / "data.py"))
        data, text = own["make"](scale), (folder / "model.bug").read_text()
        self.monitor, self.inits, self.has_labels = (
            own["MONITOR"],
            own["inits"](data),
            "dcat" in text,
        )
        self.bugs = gb.Model.from_bugs(text, data=data)
        self.python = runpy.run_path(str(folder / "gibbous_model.py"))["build"](data)

    def from_zero(self, state):
        return state | {"z": state["z"] - 1} if self.has_labels else state

    def runners(self):
        def runner(sampler, inits):
            options = {"threads": 1, "monitor": self.monitor, "inits": inits, "progress": False}
            return lambda draws, warmup, seed: sampler.sample(
                draws, warmup=warmup, seed=seed, **options
            )

        pairs = (self.bugs, self.inits), (self.python, self.from_zero(self.inits))
        return [runner(model.compile(), inits) for model, inits in pairs]


def outline(plan):
    """Each update's arrays and method. Counters, and the order of writing, may differ."""
    return sorted(
        (sorted(set(re.findall(r"\w+", re.sub(r"\[.*?\]", "", update.label)))), update.method)
        for update in (*plan.updates, *plan.periodic_moves)
    )


def largest_z(first, second):
    a, b = (gb.summary(fit)[["mean", "mcse_mean"]].to_numpy() for fit in (first, second))
    return np.nanmax(abs(a[:, 0] - b[:, 0]) / np.hypot(a[:, 1], b[:, 1]))


def compare(name, seconds, rounds):
    pair = Pair(name)
    runners = pair.runners()
    is_same = outline(pair.bugs.compile().plan) == outline(pair.python.compile().plan)
    for run in runners * 2:  # The first runs also compile the recorder.
        start, pilot = time.process_time(), run(100, 100, 0)
        each = (time.process_time() - start) / 200
    stored = sum(x.size for x in pilot["posterior"].data_vars.values()) / 100
    draws = int(min(max(seconds / each, 200), MAX_STORED / stored))
    times, fits = np.zeros((rounds, 2)), [None, None]
    for k, side in np.ndindex(times.shape):
        start = time.process_time()
        fits[side] = runners[side](draws, min(max(draws // 10, 100), 5000), 1 + side + 2 * k)
        times[k, side] = time.process_time() - start
    bugs, python = times.min(axis=0)
    plans = "same" if is_same else "DIFFERS"
    speeds = f"{draws:7} {bugs:7.3f} {python:8.3f} {bugs / python:6.2f}"
    print(f"{name:13} {plans:8} {speeds} {largest_z(*fits):5.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=sorted(x.name for x in MODELS.iterdir()))
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("model         plan       draws  BUGS s Python s  speed     z")
    for model in options.models:
        compare(model, options.seconds, options.rounds)
