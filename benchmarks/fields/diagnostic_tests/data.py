"""Four imperfect tests of 2,000 people in two populations, with no gold standard."""

import numpy as np

MONITOR = ["prevalence", "sensitivity", "specificity"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(207)
    n = max(200, round(2_000 * scale))
    group = rng.integers(2, size=n)
    ill = rng.random(n) < np.array([0.1, 0.35])[group]
    chance = np.where(ill[:, None], [0.85, 0.7, 0.6, 0.9], [0.1, 0.05, 0.15, 0.25])
    return {"N": n, "K": 4, "group": group + 1, "result": rng.binomial(1, chance)}


def inits(data: dict) -> dict:
    return {"sensitivity": np.full(4, 0.8), "specificity": np.full(4, 0.8)}
