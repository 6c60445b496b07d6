"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    tau_level = m.random("tau_level", dist.Gamma(shape=0.01, rate=0.01))
    tau_obs = m.random("tau_obs", dist.Gamma(shape=0.01, rate=0.01))
    level = m.array("level", dims=m.plate("time", data["N"]))
    level[0] = dist.Normal(mean=0, sd=10)
    level[1:] = dist.Normal(mean=level[:-1], precision=tau_level)
    m.random("y", dist.Normal(mean=level, precision=tau_obs), observed=data["y"])
    m.deterministic("sigma_level", tau_level**-0.5)
    m.deterministic("sigma_obs", tau_obs**-0.5)
    m.deterministic("current", level[-1])
    return m.build()
