"""Sweeps a second on the bimodal density: gibbous against a plain NumPy loop, on one core.

Run `python benchmarks/bimodal.py`. Times are CPU times, and each is the best of five.
"""

import math
import time

import numpy as np

import gibbous as gb

DENSITY = "exp(-(x^2*y^2 + x^2 + y^2 - 8*x - 8*y)/2)"


def numpy_loop(sweeps):
    rng, draws, x, y = np.random.default_rng(1), np.empty((sweeps, 2)), 0.0, 0.0
    for t in range(sweeps):
        x = rng.normal(4 / (1 + y * y), 1 / math.sqrt(1 + y * y))
        y = rng.normal(4 / (1 + x * x), 1 / math.sqrt(1 + x * x))
        draws[t] = x, y
    return draws


def rate(sweeps, work):
    times = []
    for _ in range(5):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return sweeps / min(times)


def main():
    sampler = gb.Model.from_density(DENSITY, {"x": "real", "y": "real"}).compile("textbook")
    options = {"warmup": 0, "seed": 1, "threads": 1, "progress": False}
    plain = rate(200_000, lambda: numpy_loop(200_000))
    print(f"NumPy loop         {plain / 1e6:6.2f} million sweeps a second")
    for chains in (1, 8):
        found = rate(chains * 10**6, lambda n=chains: sampler.sample(10**6, chains=n, **options))
        print(f"gibbous, chains={chains}  {found / 1e6:6.2f} million, {found / plain:.0f} times")


if __name__ == "__main__":
    main()
