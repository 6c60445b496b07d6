"""Forward draws of a Bayes net, against its tables."""

import numpy as np
import pytest
from support.small_nets import joint, random_net

import gibbous as gb

CHAIN = {
    "a": {"states": ["no", "yes"], "table": [0.5, 0.5]},
    "b": {"states": ["x", "y", "z"], "parents": ["a"], "table": [[0.2, 0.8, 0], [0, 0.4, 0.6]]},
}


def assert_frequencies(counts, chances):
    """Within five standard errors in each cell, so that what is impossible is never drawn."""
    expected = counts.sum() * np.asarray(chances)
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 3 * (expected > 0)).all()


def test_prior_draws_follow_the_joint_table():
    tables, evidence = random_net(np.random.default_rng(3), size=6)
    found = gb.Model.from_network(tables, evidence).sample_prior_predictive(50_000, seed=1)
    assert set(found["prior_predictive"].data_vars) == set(evidence)
    draws = {**found["prior"].data_vars, **found["prior_predictive"].data_vars}
    counts = np.zeros((chances := joint(tables, {})).shape)
    np.add.at(counts, tuple(draws[name].values for name in tables), 1)
    assert_frequencies(counts, chances)


def test_evidence_is_replicated_given_each_draw():
    net = gb.Model.from_network(CHAIN, {"b": "y"})
    fit = net.sample_posterior_predictive(net.sample(2000, seed=1), seed=1)
    a, b = fit["posterior"]["a"].values, fit["posterior_predictive"]["b"].values
    for k, row in enumerate(CHAIN["b"]["table"]):
        assert_frequencies(np.bincount(b[a == k], minlength=3), row)
    with pytest.raises(gb.GibbousError, match="with_data"):
        net.predict(fit, {"b": "x"})
