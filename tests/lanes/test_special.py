"""Special functions against mpmath and SciPy."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from support.lane_targets import (
    HOST_WIDTHS,
    INSTRUCTION_SETS,
    RUNNABLE,
    evaluate,
    host_at,
    target_name,
    ulps,
)

from gibbous.errors import GibbousError
from gibbous.lanes import special
from gibbous.primitives import PRIMITIVES

_rng = np.random.default_rng(2)
INF, NAN = np.inf, np.nan


def between(*ranges):
    return np.concatenate([_rng.uniform(low, high, 100) for low, high in ranges])


def exact_probit(p):
    """One step of Newton's method doubles SciPy's digits."""
    x = mp.mpf(scipy.special.ndtri(float(p)))
    return x - (mp.ncdf(x) - p) / mp.npdf(x)


def exact_log_phi(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


# For each function: an exact version, points to try, and edge cases with their results.
CASES = {
    "lgamma": (
        mp.loggamma,
        np.append(
            between((0, 3), (3, 12), (0.999, 1.001), (1.999, 2.001)), 10 ** between((-320, 300))
        ),
        {0: INF, 1: 0, 2: 0, INF: INF, 1e308: INF, -0.5: NAN, -INF: NAN, NAN: NAN},
    ),
    "phi": (
        mp.ncdf,
        between((-38.5, 9), (-3, 3)),
        {0: 0.5, -INF: 0, INF: 1, -1e300: 0, 1e300: 1, NAN: NAN},
    ),
    "log_phi": (
        exact_log_phi,
        np.append(between((-38, 38), (-3, 3)), -(10 ** between((0, 40)))),
        {-INF: -INF, INF: 0, -1e300: -INF, 1e300: 0, NAN: NAN},
    ),
    "probit": (
        exact_probit,
        np.concatenate(
            [between((0, 1)), 10 ** between((-323, 0), (-5, 0)), 1 - 10 ** between((-15, 0))]
        ),
        {0: -INF, 0.5: 0, 1: INF, -0.1: NAN, 1.1: NAN, INF: NAN, NAN: NAN},
    ),
}


@functools.cache
@mp.workdps(40)
def expected(name):
    exact, points, edges = CASES[name]
    return np.array([*(float(exact(mp.mpf(x))) for x in points), *edges.values()])


@pytest.mark.parametrize("target", RUNNABLE, ids=target_name)
@pytest.mark.parametrize("name", CASES)
def test_within_eight_ulp_and_right_at_the_edges(name, target):
    _, points, edges = CASES[name]
    found = evaluate(getattr(special, name), [*points, *edges], target=target)
    assert ulps(found, expected(name)).max() <= 8


@functools.cache
@mp.workdps(60)
def gamma_tails():
    """Rows of x, shape, log CDF and log survival, across every region and its borders."""
    rows = []
    for shape in [1e-30, 1e-6, 0.01, 0.09, 0.5, 0.999, 1, 2.5, 7.9, 8, 49, 51, 300, 1e4]:
        near = [shape * ratio for ratio in (0.01, 0.69, 0.71, 0.95, 1, 1.05, 1.29, 1.31, 3)]
        for x in [*near, 1e-310, 1e-9, 0.3, 1, 1.01, 30, 2e3, 1e9, 1e300]:
            if x < shape:
                lower = mp.gammainc(shape, 0, x, regularized=True)
                rows.append((x, shape, mp.log(lower), mp.log1p(-lower)))
            else:
                upper = mp.gammainc(shape, x, mp.inf, regularized=True)
                rows.append((x, shape, mp.log1p(-upper), mp.log(upper)))
    return np.array(rows, float).T


@pytest.mark.parametrize("target", INSTRUCTION_SETS, ids=target_name)
def test_incomplete_gamma(target):
    x, shape, *wanted = gamma_tails()
    for emit, logs in zip((special.log_gamma_cdf, special.log_gamma_sf), wanted, strict=True):
        found = evaluate(emit, x, shape, target=target)
        np.testing.assert_allclose(found, logs, rtol=1e-12, atol=1e-300)


@mp.workdps(40)
def log_integral_up_to(log_density, x, scale):
    """For a density that is negligible more than 64 scales below x."""
    x = mp.mpf(x)
    peak = log_density(x)
    cuts = [-64, -16, -4, 0]
    area = mp.quad(lambda t: mp.exp(log_density(x + t * scale) - peak), cuts, maxdegree=4)
    return float(peak + mp.log(area * scale))


@pytest.mark.parametrize("shape", [1e7, 1e15])
@pytest.mark.parametrize("z", [-50, -2, 0.3])
def test_incomplete_gamma_at_huge_shapes(shape, z):
    x = shape + z * shape**0.5
    wanted = log_integral_up_to(
        lambda t: (shape - 1) * mp.log(t) - t - mp.loggamma(shape), x, shape**0.5 / (1 + abs(z))
    )
    assert evaluate(special.log_gamma_cdf, x, shape) == pytest.approx(wanted, rel=1e-12)


def test_incomplete_gamma_at_the_edges():
    x, shape = [-1, 0, INF, NAN, 1, 1, 1, 1], [2, 2, 2, 2, 0, -1, NAN, INF]
    np.testing.assert_equal(evaluate(special.log_gamma_cdf, x, shape), [-INF, -INF, 0] + [NAN] * 5)
    np.testing.assert_equal(evaluate(special.log_gamma_sf, x, shape), [0, 0, -INF] + [NAN] * 5)


@functools.cache
@mp.workdps(60)
def beta_tails():
    rows = []
    for a, b in itertools.product([1e-20, 1e-6, 0.5, 1, 7.5, 40, 600], repeat=2):
        mean = a / (a + b)
        for x in [1e-320, 1e-9, 0.01, 0.5, 0.97, 1 - 1e-12, 0.9 * mean, mean]:
            rows.append((x, a, b, mp.log(mp.betainc(a, b, 0, x, regularized=True))))
    return np.array(rows, float).T


@pytest.mark.parametrize("target", INSTRUCTION_SETS, ids=target_name)
def test_incomplete_beta(target):
    x, a, b, wanted = beta_tails()
    error = np.abs(evaluate(special.log_beta_cdf, x, a, b, target=target) - wanted)
    np.testing.assert_array_less(
        error, 1e-13 * np.maximum(1, -wanted) + np.minimum(2e-14 / b, 1e-5)
    )


@pytest.mark.parametrize(("a", "b"), [(1e6, 3e6), (1e15, 1e15), (500, 1e14), (1e9, 500)])
@pytest.mark.parametrize("z", [-8, 0, 0.5])
def test_incomplete_beta_at_huge_shapes(a, b, z):
    def log_density(t):
        log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
        return (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - log_beta if t > 0 else -mp.inf

    deviation = (a * b / (a + b) ** 3) ** 0.5
    x = a / (a + b) + z * deviation
    wanted = log_integral_up_to(log_density, x, deviation / (1 + abs(z)))
    effect_of_an_ulp = (1 + abs(z)) * np.spacing(x) / deviation
    found = evaluate(special.log_beta_cdf, x, a, b)
    assert found == pytest.approx(wanted, abs=1e-12 + effect_of_an_ulp)


def test_incomplete_beta_at_the_edges():
    x, a = [-1, 0, 1, 2, INF, -INF, NAN, 0.5, 0.5, 0.5], [2] * 7 + [0, NAN, INF]
    wanted = [-INF, -INF, 0, 0, 0, -INF] + [NAN] * 4
    np.testing.assert_equal(evaluate(special.log_beta_cdf, x, a, 3), wanted)


def test_results_do_not_depend_on_neighbours():
    for emit, columns in (
        (special.log_gamma_sf, gamma_tails()[:2]),
        (special.log_beta_cdf, beta_tails()[:3]),
    ):
        alone, together = (evaluate(emit, *columns, target=HOST_WIDTHS[k]) for k in (0, -1))
        np.testing.assert_array_equal(alone, together)


@pytest.mark.parametrize("name", ["tan", "arcsin", "arccos", "arctan"])
def test_functions_of_the_c_library(name):
    x = np.linspace(-1, 1, 21)
    np.testing.assert_allclose(evaluate(getattr(special, name), x), getattr(np, name)(x), 1e-15)


@pytest.mark.parametrize("target", [host_at(1), *INSTRUCTION_SETS[:1]], ids=target_name)
@pytest.mark.parametrize(
    ("name", "leading"),
    [
        ("gammaincinv", [2.5]),
        ("betaincinv", [2.0, 3.0]),
        ("stdtrit", [4.0]),
        ("chndtr", [1.0, 3.0]),
        ("chndtrix", [0.4, 3.0]),
        ("nctdtr", [5.0, 1.0]),
        ("nctdtrit", [5.0, 1.0]),
        ("ive", [1.5]),
    ],
)
def test_functions_of_scipy(name, leading, target):
    x = np.append(np.linspace(0.05, 0.95, 10), NAN)
    found = evaluate(functools.partial(special.scipy_special, name), *leading, x, target=target)
    np.testing.assert_array_equal(found, getattr(scipy.special, name)(*leading, x))


def test_a_missing_scipy_function_is_named():
    with pytest.raises(GibbousError, match="does not export its function ive"):
        evaluate(functools.partial(special.scipy_special, "ive"), 1)


@pytest.mark.parametrize("in_lanes", [True, False])
def test_the_rising_factorial_keeps_its_digits_at_any_size(in_lanes):
    bases = [1e-300, 1e-9, 0.3, 7.9, 8.0, 49.0, 51.0, 1e4, 1e12, 1e17, 1e150, 1e300]
    a, n = np.array(list(itertools.product(bases, [0, 0.5, 1, 7, 300, 1e9]))).T
    with mp.workdps(400):
        exact = [
            float(mp.loggamma(mp.mpf(x) + k) - mp.loggamma(x)) for x, k in zip(a, n, strict=True)
        ]
    with np.errstate(all="ignore"):
        found = (
            evaluate(special.log_rising, a, n) if in_lanes else PRIMITIVES["log_rising"].numpy(a, n)
        )
    np.testing.assert_allclose(found, exact, rtol=1e-13, atol=1e-13)
