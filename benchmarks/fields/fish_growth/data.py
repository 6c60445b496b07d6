"""Von Bertalanffy growth of 800 fish in 16 lakes, each with a size and a rate of its own."""

import numpy as np

MONITOR = ["mean", "sd", "t0", "sigma"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(204)
    n, lakes = max(100, round(800 * scale)), max(4, round(16 * scale))
    lake, age = rng.integers(lakes, size=n), rng.integers(1, 12, n)
    largest, rate = np.exp(rng.normal([4, -1.3], [0.15, 0.2], (lakes, 2)))[lake].T
    size = largest * (1 - np.exp(-rate * (age + 0.4))) * rng.lognormal(0, 0.1, n)
    return {"N": n, "J": lakes, "lake": lake + 1, "age": age, "size": size}


def inits(data: dict) -> dict:
    return {"mean": np.array([4.0, -1.0]), "sd": np.full(2, 0.3), "t0": 0.0, "sigma": 0.2}
