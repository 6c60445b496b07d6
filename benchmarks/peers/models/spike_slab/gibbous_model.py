"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    X = m.data("X", data["X"], dims=("row", "predictor"))
    share = m.random("share", dist.Beta(a=1, b=1))
    included = m.random("included", dist.Bernoulli(probability=share), dims="predictor")
    slab = m.random("slab", dist.Normal(mean=0, sd=1), dims="predictor")
    beta = m.deterministic("beta", included * slab)
    alpha = m.random("alpha", dist.Normal(mean=0, sd=10))
    tau = m.random("tau", dist.Gamma(shape=0.01, rate=0.01))
    m.random("y", dist.Normal(mean=alpha + X @ beta, precision=tau), observed=data["y"])
    m.deterministic("sigma", tau**-0.5)
    return m.build()
