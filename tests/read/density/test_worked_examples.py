"""Two densities whose answers are known exactly, from 30-digit quadrature and enumeration.

Each estimate must be within 5.5 standard errors, judged from 32 independent chains: a false-alarm
rate of 5e-6 for each, and 1e-4 for the file.
"""

import numpy as np
import pytest
import sympy
from scipy import stats

import gibbous as gb

PLAIN = (
    "choose(n, x) * choose(m, y) * z^(x + y + alpha - 1) * (1 - z)^(n + m - x - y + beta - 1)"
    " * gamma^(m - y) * (1 - gamma)^(n - x) * delta^x * (1 - delta)^y"
)
LATEX = r"""f(x,y,z) \propto \binom{n}{x}\binom{m}{y} z^{x+y+\alpha-1}(1-z)^{n+m-x-y+\beta-1}
\gamma^{m-y}(1-\gamma)^{n-x}\delta^x(1-\delta)^y"""
SUPPORTS = {"x": "0..n", "y": "0..m", "z": "(0, 1)"}
RANGES = {"alpha": "(0, inf)", "beta": "(0, inf)", "gamma": "(0, 1)", "delta": "(0, 1)"}
DATA = {"n": 10, "m": 15, "alpha": 2, "beta": 3, "gamma": 0.3, "delta": 0.6}
BIMODAL = "exp(-(x^2*y^2 + x^2 + y^2 - 8*x - 8*y)/2)"

n, m, x, y, z, alpha, beta, gamma, delta = sympy.symbols("n m x y z alpha beta gamma delta")


def assert_conditional(model, name, family, support, blanket, **parameters):
    conditional = model.conditional(name)
    assert (conditional.family, conditional.support) == (family, support)
    assert conditional.parameters.keys() == parameters.keys()
    for key, found in conditional.parameters.items():
        plain = found.subs({s: sympy.Symbol(s.name) for s in found.free_symbols})
        assert sympy.simplify(plain - parameters[key]) == 0
    assert model.graph.markov_blanket(name) == set(blanket)
    stated = str(conditional.steps[0]).partition(":")[0].rpartition(" is ")[2]
    assert {word.strip(",.") for word in stated.split()} - {"and"} == set(blanket)


def assert_estimates(by_chain, exact):
    assert abs(by_chain.mean() - exact) < 5.5 * stats.sem(by_chain)


def standard_scores(model, moments):
    fit = model.sample(30_000, chains=32, seed=1, method="textbook", progress=False)
    scores = [(fit["posterior"][k].values - mean) / sd for k, (mean, sd) in moments.items()]
    for score in scores:
        assert_estimates(score.mean(axis=1), 0)
        assert_estimates((score**2).mean(axis=1), 1)
    return scores


def lagged(scores, lag):
    return (scores[:, lag:] * scores[:, :-lag]).mean(axis=1)


@pytest.mark.parametrize("text", [PLAIN, LATEX], ids=["plain", "latex"])
@pytest.mark.parametrize("given", [{"constants": RANGES}, {"data": DATA}], ids=["ranges", "data"])
def test_binomial_beta_conditionals(text, given):
    model = gb.Model.from_density(text, SUPPORTS, **given)
    chance = z * delta / (z * delta + (1 - z) * (1 - gamma))
    assert_conditional(model, "x", "Binomial", "integers 0..n", "z", size=n, probability=chance)
    chance = z * (1 - delta) / (z * (1 - delta) + (1 - z) * gamma)
    assert_conditional(model, "y", "Binomial", "integers 0..m", "z", size=m, probability=chance)
    assert_conditional(
        model, "z", "Beta", "0 < z < 1", "xy", a=alpha + x + y, b=beta + n + m - x - y
    )
    assert model.graph.independent("x", "y", given="z")


def test_binomial_beta_moments_and_autocorrelation():
    moments = {
        "x": (4.82389606898, 2.46598861864),
        "y": (8.61861690859, 3.44803351266),
        "z": (0.514750432586, 0.200134213968),
    }
    xs, ys, zs = standard_scores(gb.Model.from_density(PLAIN, SUPPORTS, data=DATA), moments)
    assert_estimates((xs * ys).mean(axis=1), 0.693090560385)
    assert_estimates(lagged(zs, 1), 0.825460400841)
    assert_estimates((zs**2).mean(1) + 2 * sum(lagged(zs, k) for k in range(1, 60)), 10.54032798)


def test_binomial_beta_log_density_is_the_formula_as_written():
    model = gb.Model.from_density(PLAIN, SUPPORTS, data=DATA)
    value = 120 * 1365 * 0.4**8 * 0.6**20 * 0.3**11 * 0.7**7 * 0.6**3 * 0.4**4
    assert model.log_density({"x": 3, "y": 4, "z": 0.4}) == pytest.approx(np.log(value))
    for impossible in ({"x": 11}, {"x": 2.5}, {"z": 1.5}):
        assert model.log_density({"x": 3, "y": 4, "z": 0.4} | impossible) == -np.inf


def test_bimodal_conditionals_and_stationary_points():
    model = gb.Model.from_density(BIMODAL, {"x": "real", "y": "real"})
    for name, other in (("x", y), ("y", x)):
        spread = 1 / (1 + other**2)
        assert_conditional(
            model, name, "Normal", "all reals", other.name, mean=4 * spread, variance=spread
        )
    assert model.log_density({"x": 2 + 3**0.5, "y": 2 - 3**0.5}) == pytest.approx(8.5)
    assert model.log_density(dict.fromkeys("xy", 1.37879670013)) == pytest.approx(7.32224003063)


def test_bimodal_moments_and_autocorrelation():
    model = gb.Model.from_density(BIMODAL, {"x": "real", "y": "real"})
    xs, ys = standard_scores(model, dict.fromkeys("xy", (1.8599657256, 1.66587446522)))
    assert_estimates((xs * ys).mean(axis=1), -0.838838498267)
    assert_estimates((xs > ys).mean(axis=1), 0.5)
    assert_estimates(lagged(xs, 1), 0.832443836671)
