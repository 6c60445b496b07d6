"""Weibull survival of 600 patients in 30 centres with gamma frailties, a third censored."""

import numpy as np

MONITOR = ["shape", "beta", "alpha", "kappa"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(202)
    n, centres = max(60, round(600 * scale)), max(5, round(30 * scale))
    centre, arm, age = rng.integers(centres, size=n), rng.integers(2, size=n), rng.normal(size=n)
    rate = rng.gamma(4, 1 / 4, centres)[centre] * np.exp(-2 - 0.5 * arm + 0.3 * age)
    time, limit = (rng.exponential(size=n) / rate) ** (1 / 1.4), rng.uniform(2, 10, n)
    censored = time > limit
    seen = {"time": np.where(censored, np.nan, time), "limit": limit, "censored": censored * 1}
    return {"N": n, "J": centres, "centre": centre + 1, "arm": arm, "age": age, **seen}


def inits(data: dict) -> dict:
    return {
        "time": np.where(data["censored"], data["limit"] + 1, np.nan),
        "shape": 1.0,
        "kappa": 2.0,
    }
