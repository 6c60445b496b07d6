"""Zero-inflated Poisson counts of parasites on 1,000 hosts."""

import numpy as np

MONITOR = ["beta", "gamma"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(208)
    n = max(100, round(1_000 * scale))
    wet, mass = rng.normal(size=(2, n))
    exposed = rng.random(n) < 1 / (1 + np.exp(-0.4 - wet))
    return {"N": n, "wet": wet, "mass": mass, "count": rng.poisson(exposed * np.exp(0.5 * mass))}


def inits(data: dict) -> dict:
    return {"exposed": np.ones(data["N"], dtype=int), "beta": np.zeros(2), "gamma": np.zeros(2)}
