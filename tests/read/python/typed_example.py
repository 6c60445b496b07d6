"""What an editor sees of the API. `mypy` checks this file, and each ignore must be needed."""

from typing import assert_type

import numpy as np

import gibbous as gb
from gibbous import dist, math


@dist.custom(lower=0)
def Rayleigh(x: gb.Term, *, variance: gb.Term | float) -> gb.Term:
    return math.log(x / variance) - x**2 / (2 * variance)


def regression() -> gb.Model:
    m = gb.Builder()
    X = m.data("X", np.ones((5, 2)), dims=("row", "predictor"))
    beta = m.random("beta", dist.Normal(mean=[0, 1.5], sd=10), dims="predictor")
    mean = assert_type(1 + 2 * (X @ beta)[::-1] - abs(beta.sum()) / np.ones(5), gb.Term)
    assert_type(math.where((mean == 0) | (mean > 1), mean, 0), gb.Term)
    sd = m.random("sd", Rayleigh(variance=2))
    m.random("y", dist.Normal(mean=mean, sd=sd).truncated(lower=0), observed=np.ones(5))
    walk = m.array("walk", shape=5)
    walk[0] = 0
    walk[1:] = dist.Normal(mean=walk[:-1], sd=1)
    return m.build()


def mistakes(m: gb.Builder, x: gb.Term) -> None:
    dist.Normal(0, 1)  # type: ignore[call-arg]
    dist.Normal(mean=0, sigma=1)  # type: ignore[call-arg]
    dist.Gamma(rate=1)  # type: ignore[call-arg]
    Rayleigh(sd=1)  # type: ignore[call-arg]
    m.random("y", x)  # type: ignore[arg-type]
