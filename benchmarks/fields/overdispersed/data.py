"""Negative binomial regression: 1,500 insurance policies with 6 correlated covariates."""

import numpy as np

MONITOR = ["alpha", "beta", "size"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(203)
    n = max(100, round(1_500 * scale))
    x, years = 1 + rng.normal(size=(n, 6)) + rng.normal(size=(n, 1)), rng.uniform(0.5, 3, n)
    mu = years * np.exp(0.2 + x @ [0.2, -0.1, 0.15, 0, -0.2, 0.05])
    claims = rng.negative_binomial(1.5, 1.5 / (1.5 + mu))
    return {"N": n, "P": 6, "X": x, "years": years, "claims": claims}


def inits(data: dict) -> dict:
    return {"alpha": 0.0, "size": 1.0}
