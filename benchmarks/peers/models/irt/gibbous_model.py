"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    person, item = m.plate("person", data["N"]), m.plate("item", data["J"])
    theta = m.random("theta", dist.Normal(mean=0, sd=1), dims=person)
    a = m.random("a", dist.LogNormal(log_mean=0, log_sd=0.5), dims=item)
    b = m.random("b", dist.Normal(mean=0, sd=2), dims=item)
    m.random("y", dist.Bernoulli(logit=a * (theta[:, None] - b)), observed=data["y"])
    return m.build()
