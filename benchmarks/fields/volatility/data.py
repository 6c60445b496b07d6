"""Stochastic volatility: 500 daily returns whose log variance is autoregressive."""

import numpy as np

MONITOR = ["level", "phi", "sd"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(206)
    h = np.zeros(max(100, round(500 * scale)))
    for t in range(1, h.size):
        h[t] = 0.95 * h[t - 1] + rng.normal(0, 0.25)
    return {"N": h.size, "y": rng.normal(0, np.exp((h - 1) / 2))}


def inits(data: dict) -> dict:
    return {"level": 0.0, "half": 0.9, "sd": 0.3}
