"""Crossed effects whose Hessian fills in, so that the gradient block's metric is thinned."""

import numpy as np
import pytest
from support.blocks import arrays, planned, sample
from support.oracles import assert_moments, model_of

from gibbous.adapt.metric import HubRegression
from gibbous.model.sparse import sparsity

ROWS, LEVELS = 6000, 200
TEXT = """
for (i in 1:n) { y[i] ~ dnorm(mu + slope * x[i] + a[first[i]] + b[second[i]], 1) }
for (j in 1:levels) { a[j] ~ dnorm(0, 1); b[j] ~ dnorm(0, 1) }
mu ~ dnorm(0, 0.01); slope ~ dnorm(0, 0.01)
"""


@pytest.fixture(scope="module")
def design():
    """The data, and the posterior's precision and mean, in the order a, b, mu, slope."""
    rng = np.random.default_rng(3)
    first, second = rng.integers(LEVELS, size=(2, ROWS))
    x = rng.normal(size=LEVELS)[first] + 1  # It vies with a, and with mu.
    levels = np.eye(LEVELS)
    matrix = np.column_stack([levels[first], levels[second], np.ones(ROWS), x])
    y = matrix @ rng.normal(size=2 * LEVELS + 2) + rng.normal(size=ROWS)
    precision = matrix.T @ matrix + np.diag([1.0] * 2 * LEVELS + [0.01] * 2)
    data = {"n": ROWS, "levels": LEVELS, "first": first + 1, "second": second + 1, "x": x, "y": y}
    return data, precision, np.linalg.solve(precision, matrix.T @ y)


def test_the_metric_gives_the_hubs_their_true_covariance_with_everything(design):
    _, precision, _ = design
    size, hubs = len(precision), np.array([2 * LEVELS, 2 * LEVELS + 1])
    is_kept = np.eye(size, dtype=bool)
    is_kept[hubs] = True
    thin = sparsity.sparsity(size, *np.nonzero(is_kept))
    order = np.argsort(thin.place)
    whole = precision[order][:, order]
    regression = HubRegression(thin, thin.place[hubs])
    hessian, guess = whole[thin.rows, thin.columns, None], np.zeros((len(hubs), size, 1))
    entries, _ = regression.metric(hessian, whole.__matmul__, guess)
    metric = np.zeros_like(whole)
    metric[thin.rows, thin.columns] = metric[thin.columns, thin.rows] = entries[:, 0]
    found, expected = (np.linalg.inv(x)[thin.place[hubs]] for x in (metric, whole))
    np.testing.assert_allclose(found, expected, atol=0.1 * expected.max())
    assert np.linalg.eigvalsh(metric)[0] > 0


def test_the_posterior_is_right_and_the_ridge_mixes(design, blocks_alone, use_heuristics):
    use_heuristics(max_cheap_products=0, max_metric_colours=20)
    data, precision, mean = design
    sampler = planned(model_of(TEXT, **data), "gradient block")
    draws = arrays(sample(sampler, 150, warmup=150, chains=32))
    sd = np.diag(np.linalg.inv(precision)) ** 0.5
    found = {0: draws["a"][..., 0], LEVELS: draws["b"][..., 0], -2: draws["mu"], -1: draws["slope"]}
    for k, values in found.items():
        assert_moments(values, mean[k], sd[k])
    # Single updates would leave it at about 0.98.
    assert np.corrcoef(draws["mu"][:, 1:].ravel(), draws["mu"][:, :-1].ravel())[0, 1] < 0.6
