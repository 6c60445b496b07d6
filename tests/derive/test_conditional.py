"""Full conditionals, against ratios of the joint density, which NumPy takes from the statements."""

import numpy as np
import pytest
from support.oracles import model_of

pytestmark = pytest.mark.quick

DATA = {"y": [1, 0, 3], "x": [0.5, 2, 1], "g": [2, 1, 2]}
# What each y[i] follows, the prior of v, and the family of v's conditional.
CASES = [
    ("dnorm(u + v * x[i], 2)", "dnorm(1, 2)", "Normal"),
    ("dnorm(v + v * u - x[g[i]] * v, u)", "dnorm(1, 2)", "Normal"),
    ("dnorm(ifelse(x[i] > 0.7, v, u), 1)", "dflat()", "Normal"),
    ("dnorm(log(v * x[i]), u)", "dlnorm(0, 1)", "LogNormal"),
    ("dpois(v * u * x[i])", "dgamma(2, 1)", "Gamma"),
    ("dnorm(u, v / x[i])", "dexp(1)", "Gamma"),
    ("dpois(exp(log(v) + u))", "dgamma(2, 1)", "Gamma"),
    ("dnorm(u, 1 / v)", "dunif(0, 3)", "InverseGamma"),
    ("dnorm(u, pow(v, -2))", "dunif(0, 3)", "GeneralizedGamma"),
    ("dbin(1 - v, 4)", "dbeta(2, 3)", "Beta"),
    ("dnegbin(v * v^0, u)", "dunif(0.1, 0.9)", "Beta"),
    ("dunif(-1, 20 * v)", "dgamma(2, 1)", None),
    ("dnorm(v, v)", "dgamma(2, 1)", None),
    ("dnorm(v * v, 1)", "dnorm(0, 1)", None),
    ("dnorm(v, 1) T(-1, )", "dnorm(0, 1)", None),
    ("dpois(v + u)", "dgamma(2, 1)", None),
    ("dpois(v) T(, 5)", "dgamma(2, 1)", None),
    ("dbin(v * u, 4)", "dbeta(2, 3)", None),
]


def model_for(child, prior):
    text = f"u ~ dbeta(2, 2); v ~ {prior}; for (i in 1:3) {{ y[i] ~ {child} }}"
    return model_of(text, **{name: x for name, x in DATA.items() if f"{name}[" in text})


@pytest.mark.parametrize(("child", "prior", "family"), CASES)
def test_a_conditional_is_proportional_to_the_joint_density(child, prior, family):
    model = model_for(child, prior)
    conditional = model.conditional("v")
    assert conditional.family == family
    points, law = [0.2, 0.35, 0.6, 0.85], conditional.at({"u": 0.3})
    gaps = [model.log_density({"u": 0.3, "v": v}) - law.logpdf(v) for v in points]
    assert np.isfinite(gaps).all()
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-8)


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_each_element_of_a_walk_has_its_own_neighbours(k):
    text = """v[1] ~ dnorm(0, 1); for (t in 2:4) { v[t] ~ dnorm(0.7 * v[t-1], t) }
        for (i in 1:3) { y[i] ~ dnorm(v[g[i]] + x[i] * sum(v[i:(i+1)]), 1) }"""
    model, state = model_of(text, **DATA), np.array([0.3, -1, 2, 0.5])
    law, gaps = model.conditional(f"v[{k}]").at({"v": state}), []
    for state[k - 1] in (-1, 0, 2):
        gaps.append(model.log_density({"v": state}) - law.logpdf(state[k - 1]))
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-8)


@pytest.mark.parametrize(
    ("child", "prior", "reason"),
    [
        ("dpois(v + u)", "dgamma(2, 1)", "no family has the term"),
        ("dpois(step(v^2 - u))", "dnorm(0, 1)", "no family has"),
    ],
)
def test_the_plan_says_why_there_is_no_exact_draw(child, prior, reason):
    plan = str(model_for(child, prior).compile("textbook").plan)
    assert reason in next(row for row in plan.splitlines() if row.startswith("v "))


@pytest.mark.parametrize("law", ["dnorm", "dlnorm"])
@pytest.mark.parametrize("precision", ["t * w", "2 * t", "1 / (w * w)", "t + w"])
def test_the_precision_cancels_from_the_mean_of_a_lone_prior(law, precision):
    text = f"t ~ dexp(1); w ~ dexp(1); m ~ dnorm(0, 1); v ~ {law}(m, {precision})"
    assert "Normal(m, " in str(model_of(text).conditional("v"))
