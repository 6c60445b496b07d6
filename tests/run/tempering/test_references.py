"""Each reference draws what its density says. A hot rung's sweep would hide it if one did not."""

import numpy as np
import pytest
from support.oracles import LIMIT, model_of

from gibbous.run.tempering import references
from gibbous.run.tempering.code import DENSITIES, REFERENCES
from gibbous.run.tempering.components import table_row
from gibbous.run.tempering.ladder import Leg
from gibbous.run.tempering.references import FeatureMoments

TEXT = """x ~ dnorm(0, 1) T(0.5, 3); t ~ dgamma(3, 2); p ~ dbeta(2, 3); n ~ dpois(1); k ~ dcat(a[])
    s[1:3] ~ ddirch(a[]); T[1:2, 1:2] ~ dwish(R[, ], 5); v[1:2] ~ dmnorm(R[1, ], R[, ])
    y ~ dnorm(x + t + p + n + k + s[1] + T[1, 1] + v[1], 1)"""
MEANS = {"k": [0.2, 0.3, 0.5], "s": [-1, -1.5, -1], "T": [3, 1, 1, 2], "v": [1, -2]}


def assert_draws_follow_the_densities(text):
    """If x is drawn from q, then r(x) / q(x) has the mean 1, for each r that is a little off q."""
    sampler = model_of(text, a=[1, 2, 3], R=np.eye(2), y=5).compile("textbook", tempering=True)
    ladder = sampler.start(seed=1).state.ladder
    code = ladder.code
    means = [np.array(MEANS.get(x.name, [1]), float) for x in code.references]
    moments = [FeatureMoments(x, np.full_like(x, 0.6)) for x in means]
    rows = [moments]
    for k, (mean, variance) in enumerate(moments):
        shifted = FeatureMoments(mean * np.linspace(1.25, 1, len(mean)), variance)
        for other in shifted, FeatureMoments(mean, 0.7 * variance):
            rows.append([*moments[:k], other, *moments[k + 1 :]])
    ladder.table = np.array([table_row(code, x, ()) for x in rows])
    rung, leg, ratios = ladder.new_rung(200), Leg(range(len(rows))), []
    ladder.set_temperature(rung, leg, 0.0, np.where(np.arange(len(rows)), -np.inf, 0)[:, None])
    for _ in range(200):
        rung.call("draw", *ladder.arguments(leg))
        drawn, *others = rung.read(DENSITIES)[REFERENCES : REFERENCES + len(rows)]
        ratios.append(np.exp(others - drawn))
    ratios = np.hstack(ratios)
    errors = ratios.std(axis=1) / ratios.shape[1] ** 0.5
    assert errors.max() < 0.01 and (abs(ratios.mean(axis=1) - 1) <= LIMIT * errors + 1e-9).all()


def test_every_family_draws_from_its_density():
    assert_draws_follow_the_densities(TEXT)


def test_that_test_catches_a_rate_that_is_a_tenth_out(monkeypatch):
    def law(self):
        return references.Law(references.GAMMA, (self._parameter(0), 1.1 * self._parameter(1)))

    monkeypatch.setattr(references._Gamma, "_law", law)
    with pytest.raises(AssertionError):
        assert_draws_follow_the_densities("t ~ dgamma(3, 2); y ~ dpois(t)")
