"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist, math


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    row, component = m.plate("row", data["N"]), m.plate("component", data["K"])
    w = m.random("w", dist.Dirichlet(concentration=data["conc"]), dims=component)
    mu_raw = m.random("mu_raw", dist.Normal(mean=0, sd=10), dims=component)
    mu = m.deterministic("mu", math.sort(mu_raw))
    tau = m.random("tau", dist.Gamma(shape=1, rate=1), dims=component)
    z = m.random("z", dist.Categorical(weights=w), dims=row)
    m.random("y", dist.Normal(mean=mu[z], precision=tau[z]), observed=data["y"])
    m.deterministic("sigma", tau**-0.5)
    return m.build()
