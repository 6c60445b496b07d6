"""A user's statement in place of one update of a derived plan."""

import pytest
from support.oracles import assert_moments, model_of, run

import gibbous as gb

PUMPS = """beta ~ dgamma(0.1, 1)
for (i in 1:n) {
  theta[i] ~ dgamma(k, beta)
  X[i] ~ dpois(theta[i])
  again[i] ~ dpois(theta[i])
}"""
DATA = {"n": 10, "k": 1.8, "X": [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]}


@pytest.fixture(scope="module")
def pumps():
    return model_of(PUMPS, **DATA)


@pytest.mark.parametrize(
    ("update", "rows"),
    [
        ("beta ~ dgamma(0.1 + n * k, 1 + sum(theta))", 2),
        ("for (j in 1:n) { theta[j] ~ dgamma(k + X[j], 1 + beta) }", 2),
        ("theta[10] ~ dgamma(23.8, 1 + beta)", 3),
    ],
)
def test_a_right_update_is_used(pumps, update, rows):
    sampler = pumps.compile("textbook", updates=update)
    assert len(sampler.plan.choices) == rows
    assert "you wrote it" in str(sampler.plan)
    draws = run(sampler, monitor=["beta", "theta"])
    assert_moments(draws["beta"], 0.240827593849, 0.0633663216256)
    assert_moments(draws["theta"][..., 9], 19.2295881369, 4.06141800521)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ("beta ~ dgamma(n * k, 1 + sum(theta))", "not the full conditional of beta. Moving beta"),
        ("beta ~ dgamma(0.1 + n * k, 1 + sum(theta)) T(, 0.4)", "not the full conditional"),
        ("for (i in 1:n) { theta[i] ~ dgamma(k + X[i] + (i == 6), 1 + beta) }", "not the full"),
        ("beta ~ dgamma(2, 1 / beta)", "depends on beta itself"),
        ("beta ~ dpois(1)", "discrete"),
        ("X[1] ~ dpois(1)", "no update of X"),
        ("theta[11] ~ dgamma(1, 1)", r"there is no theta\[11\]"),
        ("beta ~ dgamma(18.1, 1 + sum(again))", "reads again"),
        ("s <- sum(theta)\nbeta ~ dgamma(18.1, 1 + s)", "must be a ~ statement"),
    ],
)
def test_a_wrong_update_is_refused(pumps, update, message):
    with pytest.raises(gb.GibbousError, match=message):
        pumps.compile("textbook", updates=update)


def test_a_forgotten_truncation_is_refused():
    model = gb.Model.from_density("exp(-x * y)", {"x": "(0, 5)", "y": "(0, 5)"})
    assert "you wrote it" in str(model.compile(updates="x ~ dexp(y) T(, 5)").plan)
    with pytest.raises(gb.GibbousError, match="by a factor of 0,"):
        model.compile(updates="x ~ dexp(y)")


def test_an_update_beside_a_block_leaves_the_posterior_alone():
    model = gb.Model.from_density("exp(-(x^2 - 1.6*x*y + y^2) / 0.72)", {"x": "real", "y": "real"})
    draws = run(model.compile("auto", updates="x ~ dnorm(0.8 * y, 1 / 0.36)"))
    assert_moments(draws["x"], 0, 1)
    assert_moments(draws["y"] - 0.8 * draws["x"], 0, 0.6)
