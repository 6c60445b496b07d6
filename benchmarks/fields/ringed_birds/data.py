"""Cormack-Jolly-Seber survival of 900 birds over 8 years, with a random effect of year."""

import numpy as np

MONITOR = ["mean", "sd", "p"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(209)
    n, years = max(100, round(900 * scale)), 8
    first, sex = rng.integers(years - 1, size=n), rng.integers(2, size=n)
    after = np.arange(years) > first[:, None]
    survives = rng.random((n, years)) < 1 / (1 + np.exp(-rng.normal(0.7, 0.5, years)))
    alive = np.cumprod(survives | ~after, axis=1)
    seen = after * alive * (rng.random((n, years)) < np.array([0.35, 0.5])[sex, None])
    return {"N": n, "T": years, "first": first + 1, "sex": sex + 1, "seen": seen}


def inits(data: dict) -> dict:
    return {"alive": np.where(np.arange(data["T"]) >= data["first"][:, None], 1, np.nan)}
