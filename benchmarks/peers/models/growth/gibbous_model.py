"""model.bug, in the Python API."""

import gibbous as gb
from gibbous import dist


def build(data: dict) -> gb.Model:
    m = gb.Builder()
    subject = m.plate("subject", data["N"])
    time = m.data("time", data["time"], dims="visit")
    mu_a = m.random("mu_a", dist.Normal(mean=0, sd=100))
    mu_b = m.random("mu_b", dist.Normal(mean=0, sd=100))
    vague = dist.Gamma(shape=0.01, rate=0.01)
    tau, tau_a, tau_b = (m.random(name, vague) for name in ("tau", "tau_a", "tau_b"))
    a = m.random("a", dist.Normal(mean=mu_a, precision=tau_a), dims=subject)
    b = m.random("b", dist.Normal(mean=mu_b, precision=tau_b), dims=subject)
    mean = a[:, None] + b[:, None] * time
    m.random("y", dist.Normal(mean=mean, precision=tau), observed=data["y"])
    m.deterministic("sigma", tau**-0.5)
    m.deterministic("sigma_a", tau_a**-0.5)
    m.deterministic("sigma_b", tau_b**-0.5)
    return m.build()
