"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    time, state = m.plate("time", data["N"]), m.plate("state", data["K"])
    P = m.random("P", dist.Dirichlet(concentration=data["conc"]), dims=(state, state))
    mu = m.random("mu", dist.Normal(mean=data["guess"], sd=1), dims=state)
    tau = m.random("tau", dist.Gamma(shape=1, rate=1), dims=state)
    z = m.array("z", dims=time)
    z[0] = dist.Categorical(weights=data["start"])
    z[1:] = dist.Categorical(weights=P[z[:-1]])
    m.random("y", dist.Normal(mean=mu[z], precision=tau[z]), observed=data["y"])
    m.deterministic("sigma", tau**-0.5)
    return m.build()
