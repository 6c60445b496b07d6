"""Cases in 144 districts on a grid, with a smooth and an unstructured effect for each."""

import numpy as np

MONITOR = ["alpha", "beta", "sd_smooth", "sd_rough"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(205)
    side = max(5, round(12 * scale**0.5))
    grid = np.arange(side * side).reshape(side, side) + 1
    first = np.append(grid[:-1], grid[:, :-1])
    second = np.append(grid[1:], grid[:, 1:])
    row, column = np.divmod(np.arange(side * side), side)
    deprivation, expected = rng.normal(size=row.size), rng.uniform(5, 60, row.size)
    smooth = 0.3 * np.sin(row / 2.5) + 0.25 * np.cos(column / 2)
    risk = np.exp(0.2 * deprivation + smooth + rng.normal(0, 0.12, row.size))
    pairs = {"E": first.size, "from": first, "to": second, "zero": 0 * first, "nought": 0}
    counts = {"expected": expected, "cases": rng.poisson(expected * risk)}
    return {"N": row.size, "deprivation": deprivation, **pairs, **counts}


def inits(data: dict) -> dict:
    return {"alpha": 0.0, "beta": 0.0, "sd_smooth": 0.3, "sd_rough": 0.3}
