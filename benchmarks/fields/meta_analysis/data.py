"""A random-effects meta-analysis of 40 two-arm trials, on the log odds."""

import numpy as np

MONITOR = ["effect", "sd"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(201)
    trials = max(5, round(40 * scale))
    n, base = rng.integers(30, 400, trials), rng.normal(-1.5, 0.7, trials)
    arms = base, base + rng.normal(-0.35, 0.2, trials)
    control, treated = (rng.binomial(n, 1 / (1 + np.exp(-arm))) for arm in arms)
    return {"N": trials, "n": n, "control": control, "treated": treated}


def inits(data: dict) -> dict:
    return {"effect": 0.0, "sd": 0.5}
