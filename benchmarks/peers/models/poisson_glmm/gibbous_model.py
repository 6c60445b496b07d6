"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    x = m.data("x", data["x"], dims="row")
    site = m.data("site", data["site"] - 1, dims="row")
    year = m.data("year", data["year"] - 1, dims="row")
    alpha = m.random("alpha", dist.Normal(mean=0, sd=10))
    beta = m.random("beta", dist.Normal(mean=0, sd=10))
    sd_site = m.random("sd_site", dist.Uniform(lower=0, upper=5))
    sd_year = m.random("sd_year", dist.Uniform(lower=0, upper=5))
    u = m.random("u", dist.Normal(mean=0, sd=sd_site), dims=m.plate("sites", data["S"]))
    v = m.random("v", dist.Normal(mean=0, sd=sd_year), dims=m.plate("years", data["K"]))
    m.random("y", dist.Poisson(log_rate=alpha + beta * x + u[site] + v[year]), observed=data["y"])
    return m.build()
