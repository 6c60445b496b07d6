"""An N-mixture model: 150 sites, each counted three times with imperfect detection."""

import numpy as np

MONITOR = ["beta", "alpha"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(210)
    sites = max(30, round(150 * scale))
    cover, wind = rng.normal(size=sites), rng.normal(size=(sites, 3))
    present = rng.poisson(np.exp(1.3 + 0.5 * cover))
    y = rng.binomial(present[:, None], 1 / (1 + np.exp(0.4 + 0.6 * wind)))
    return {"S": sites, "J": 3, "cover": cover, "wind": wind, "y": y}


def inits(data: dict) -> dict:
    return {"N": data["y"].max(axis=1) + 1, "beta": np.zeros(2), "alpha": np.zeros(2)}
