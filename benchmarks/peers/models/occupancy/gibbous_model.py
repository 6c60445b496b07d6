"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist, math


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    forest = m.data("forest", data["forest"], dims="site")
    elevation = m.data("elevation", data["elevation"], dims="site")
    wind = m.data("wind", data["wind"], dims=("site", "visit"))
    beta = m.random("beta", dist.Normal(mean=0, variance=5), shape=3)
    alpha = m.random("alpha", dist.Normal(mean=0, variance=5), shape=2)
    z = m.random("z", dist.Bernoulli(logit=beta[0] + beta[1] * forest + beta[2] * elevation))
    p = math.invlogit(alpha[0] + alpha[1] * wind)
    m.random("y", dist.Bernoulli(probability=z[:, None] * p), observed=data["y"])
    return m.build()
