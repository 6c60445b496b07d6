"""Data such as Julian dates, whose spread is tiny beside their size, have the same posterior."""

import numpy as np
import pytest
from support.oracles import model_of

LABELLED = "for (i in 1:N) { z[i] ~ dcat(c(1, 1)); y[i] ~ dnorm(m[z[i]], t) }"
MODELS = {
    "a slice": "m ~ dt(origin, 0.01, 4); for (i in 1:N) { y[i] ~ dnorm(m, t) }",
    "sorted means": f"for (k in 1:2) {{ a[k] ~ dnorm(origin, 0.01) }}; m <- sort(a); {LABELLED}",
    "gaps": f"m[1] ~ dnorm(origin, 0.01); d ~ dexp(0.2); m[2] <- m[1] + d; {LABELLED}",
}
Y = np.random.default_rng(0).normal(size=100) + 6 * (np.arange(100) % 2)


@pytest.mark.parametrize("name", MODELS)
def test_a_shift_of_the_data_only_shifts_the_means(name):
    def means(origin):
        model = model_of(f"t ~ dgamma(1, 1); {MODELS[name]}", N=100, origin=origin, y=Y + origin)
        fit = model.compile("textbook").sample(500, warmup=200, seed=1, monitor="m")
        return fit["posterior"]["m"].values - origin

    near, far = means(0), means(1e8)
    spread = near.std(axis=(0, 1))
    assert far.mean(axis=(0, 1)) == pytest.approx(near.mean(axis=(0, 1)), abs=0.2 * spread.min())
    assert far.std(axis=(0, 1)) == pytest.approx(spread, rel=0.15)  # Both are over 6 errors.
