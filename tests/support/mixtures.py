"""A mixture of three normals, with free means and with three ways of ordering them."""

import warnings

import numpy as np
from scipy import stats

import gibbous as gb

GROUPS = [(-4, 1, 90), (0, 0.7, 130), (4, 0.9, 80)]  # Means, standard deviations and sizes.
Y = np.concatenate([stats.norm.ppf((np.arange(n) + 0.5) / n, m, s) for m, s, n in GROUPS])
MIXTURE = """model {
  for (i in 1:N) { z[i] ~ dcat(w[]); y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }
  for (k in 1:K) { tau[k] ~ dgamma(1, 1); sigma[k] <- 1 / sqrt(tau[k]) }
  w[1:K] ~ ddirch(conc[])
  %s
}"""
FREE = "for (k in 1:K) { mu[k] ~ dnorm(0, 0.1) }\n"
ORDERED = {
    "sort": "for (k in 1:K) { m[k] ~ dnorm(0, 0.1) }\n mu[1:K] <- sort(m[])",
    "truncation": "mu[1] ~ dnorm(0, 0.1)\n for (k in 2:K) { mu[k] ~ dnorm(0, 0.1) T(mu[k-1],) }",
    "gaps": """mu[1] ~ dnorm(0, 0.1)
      for (k in 2:K) { gap[k] ~ dnorm(0, 0.1) T(0,); mu[k] <- mu[k-1] + gap[k] }""",
}
DATA = {"N": len(Y), "K": 3, "y": Y, "conc": [1, 1, 1]}


def sample(text, data=DATA, method="textbook", **options):
    options = {"draws": 400, "warmup": 400, "seed": 1, "threads": 1, "progress": False} | options
    return gb.Model.from_bugs(text, data=data).sample(method=method, **options)


def summarised(fit, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return gb.summary(fit, **options), " ".join(str(x.message) for x in caught)
