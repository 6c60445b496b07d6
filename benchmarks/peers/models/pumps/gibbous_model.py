"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    pump = m.plate("pump", data["N"])
    beta = m.random("beta", dist.Gamma(shape=0.1, rate=1))
    theta = m.random("theta", dist.Gamma(shape=1.8, rate=beta), dims=pump)
    m.random("x", dist.Poisson(rate=theta), observed=data["x"])
    return m.build()
