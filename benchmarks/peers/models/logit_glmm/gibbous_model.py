"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    X = m.data("X", data["X"], dims=("row", "predictor"))
    group = m.data("group", data["group"] - 1, dims="row")
    alpha = m.random("alpha", dist.Normal(mean=0, sd=10))
    beta = m.random("beta", dist.Normal(mean=0, sd=10), dims="predictor")
    sigma = m.random("sigma", dist.HalfCauchy(scale=1))
    u = m.random("u", dist.Normal(mean=0, sd=sigma), dims=m.plate("groups", data["G"]))
    m.random("y", dist.Bernoulli(logit=alpha + X @ beta + u[group]), observed=data["y"])
    return m.build()
