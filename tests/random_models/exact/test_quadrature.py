"""The exact side is right: against closed forms, and against mpmath beyond the range of doubles."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from random_models.exact import logs
from random_models.exact.links import TAILS
from random_models.exact.quadrature import Unsuitable, integrate

LEVELS = np.array([0.001, 0.01, 0.5, 0.99])
LOGS = -3000, -50, -3, 0.7, 9, 9.5, 30, 3000


def assert_quantiles(points, values, expected):
    shares = (values.ravel() <= np.array(expected)[:, None]) @ points.weights
    assert (abs(shares - LEVELS) < 0.005 * np.sqrt(LEVELS * (1 - LEVELS))).all(), shares


def moments(points, values):
    mean = points.weights @ values.ravel()
    return mean, np.sqrt(points.weights @ (values.ravel() - mean) ** 2)


def test_a_gamma_with_half_its_mass_below_the_least_double():
    tiny = np.log(0.001)
    points = integrate(lambda x: (logs.gamma(x[0], tiny, tiny) + x[0])[:, 0], [0], 1)
    expected = 1000 * (np.log(LEVELS) + special.gammaln(1.001)) - np.log(0.001)
    assert_quantiles(points, points.coordinates[0], expected)
    assert points.log_evidence == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_regression_with_heavy_tails_in_any_units(unit):
    z, y = np.array([0, 1, 2, 3, 5]), unit * np.array([1, 0.5, 3, 2.5, 6])
    points = integrate(lambda x: logs.normal(y, x[0] + x[1] * z, x[2]).sum(-1), [0, 0, 0], 2)
    fitted = stats.linregress(z, y)
    squares = ((y - fitted.intercept - fitted.slope * z) ** 2).sum()
    assert_quantiles(
        points, points.coordinates[1], stats.t.ppf(LEVELS, 3, fitted.slope, fitted.stderr)
    )
    assert_quantiles(points, points.coordinates[2], np.log(stats.chi2.ppf(LEVELS, 3) / squares))


def test_a_separated_logistic_regression():
    def log_density(x):
        return TAILS["logit"](x[0] * np.array([-1, -2, -1, -2]))[0].sum(-1) - 5e-7 * x[0, :, 0] ** 2

    points = integrate(log_density, [0], 1)
    assert moments(points, points.coordinates[0]) == pytest.approx((-798.793, 602.553), rel=1e-3)


@pytest.mark.parametrize(
    ("log_density", "reason"),
    [
        (lambda u: -logs.softplus(u), "no peak"),
        (lambda u: -np.log1p(abs(u)), "improper"),
        (lambda u: np.logaddexp(-(u**2), -((u - 8) ** 2)), "several modes"),
    ],
)
def test_what_is_not_integrated(log_density, reason):
    with pytest.raises(Unsuitable, match=reason):
        integrate(lambda x: log_density(x[0, :, 0]), [0])


def test_a_ridge_is_refused_until_it_is_straightened():
    """This is the posterior of an N-mixture with one visit."""

    def log_density(a, b):
        counts = logs.poisson(np.array([3, 5, 4, 6, 2]), a + special.log_expit(b))
        return counts.sum(-1) - 0.02 * (a**2 + b**2)[:, 0]

    def straightened(x):
        return x[0] - special.log_expit(x[1]), x[1]

    with pytest.raises(Unsuitable, match="neglects"):
        integrate(lambda x: log_density(*x), [1, 0], 1)
    points = integrate(lambda x: log_density(*straightened(x)), [1, 0], 1)
    a, _ = straightened(points.coordinates)
    assert moments(points, a) == pytest.approx((2.48834, 1.74706), rel=1e-3)


def assert_matches(function, reference, *arguments, digits=1400):
    with np.errstate(all="ignore"), mp.workdps(digits):
        found, expected = function(*map(np.float64, arguments)), reference(*map(mp.mpf, arguments))
        assert np.ravel(found) == pytest.approx(np.ravel(expected).astype(float), 1e-8, 1e-8)


@pytest.mark.parametrize("u", LOGS)
def test_densities_at_any_size(u):
    def log_gamma(x):
        """Stirling's series is good to 1e-60 where mpmath would be slow."""
        if x > 1e20:
            return (x - 0.5) * mp.log(x) - x + mp.log(2 * mp.pi) / 2 + 1 / (12 * x)
        with mp.workdps(50):
            return mp.loggamma(+x)

    def negative_binomial(y, log_mean, log_size):
        r, mu = mp.exp(log_size), mp.exp(log_mean)
        ways = log_gamma(y + r) - log_gamma(r) - log_gamma(y + 1)
        return ways + r * mp.log(r / (r + mu)) + y * mp.log(mu / (r + mu))

    def student(y, mean, log_precision, log_df):
        df, tau = mp.exp(log_df), mp.exp(log_precision)
        constant = log_gamma((df + 1) / 2) - log_gamma(df / 2) + mp.log(tau / df / mp.pi) / 2
        return constant - (df + 1) / 2 * mp.log(1 + tau * (y - mean) ** 2 / df)

    def beta_binomial(y, n, log_a, log_b):
        a, b = mp.exp(log_a), mp.exp(log_b)
        above = log_gamma(a + y) + log_gamma(b + n - y) + log_gamma(a + b)
        return above - log_gamma(a) - log_gamma(b) - log_gamma(a + b + n)

    for y in (0, 7):
        assert_matches(logs.negative_binomial, negative_binomial, y, 1.5, u)
        assert_matches(logs.student, student, y, 1, 0.3, u)
        assert_matches(logs.beta_binomial, beta_binomial, y, 20, u, u + 1)


@pytest.mark.parametrize("log_shape", [-100, -20, -3, 0.7, 5])
@pytest.mark.parametrize("log_z", [-3000, -50, -20, 0, 4])
def test_the_tails_of_a_gamma(log_shape, log_z):
    def tails(log_shape, log_z):
        below = mp.gammainc(mp.exp(log_shape), 0, mp.exp(log_z), regularized=True)
        return mp.log(below), mp.log(1 - below)

    assert_matches(logs.gamma_tails, tails, log_shape, log_z, digits=100)


@pytest.mark.parametrize("eta", [-45, -1, 0.5, 45])
def test_an_interval_far_out_in_either_tail(eta):
    assert_matches(
        lambda eta: logs.between(TAILS["probit"](eta), TAILS["probit"](eta + 0.01)),
        lambda eta: mp.log(mp.ncdf(eta + 0.01) - mp.ncdf(eta)),
        eta,
        digits=500,
    )
