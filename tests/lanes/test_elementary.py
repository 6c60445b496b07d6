"""Elementary functions against mpmath and NumPy, on every instruction set."""

import functools
import re

import mpmath as mp
import numpy as np
import pytest
from scipy import special
from support.lane_targets import (
    AVX2,
    AVX512,
    INSTRUCTION_SETS,
    NEON,
    RUNNABLE,
    SSE2,
    elementwise_program,
    evaluate,
    target_name,
    ulps,
)

from gibbous.lanes import elementary

_rng = np.random.default_rng(1)
_SIZES = [0, 5e-324, 1e-310, 1e-300, 1e-17, 0.5, 1, 2, 3, 709.7, 709.8, 745, 746, 1e300, np.inf]
EDGES = np.array([*_SIZES, *(-np.array(_SIZES)), np.nan])


def between(*ranges):
    return np.concatenate([_rng.uniform(low, high, 200) for low, high in ranges])


EXPONENTS = np.concatenate([between((-745, 709), (-40, 40), (-2, 2)), 10 ** between((-20, 0))])
ANGLES = np.concatenate([between((-7, 7)), 10 ** between((-9, 9)), np.pi / 2 * 7.0 ** np.arange(9)])
BASES = 10 ** between((-300, 300), (-0.2, 0.2), (-1e-12, 1e-12))
POWERS = _rng.uniform(-745, 709, BASES.size) / np.log(BASES)
# For each function: an exact version, a version with C's edge cases, and points to try.
CASES = {
    "exp": (mp.exp, np.exp, EXPONENTS),
    "expm1": (mp.expm1, np.expm1, EXPONENTS),
    "log": (mp.log, np.log, 10 ** between((-323, 308), (-0.5, 0.5), (-1e-9, 1e-9))),
    "log1p": (mp.log1p, np.log1p, np.append(10 ** between((-20, 20)), between((-1, 2)))),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), lambda x: np.logaddexp(0, x), EXPONENTS),
    "ilogit": (lambda x: 1 / (1 + mp.exp(-x)), lambda x: np.exp(special.log_expit(x)), EXPONENTS),
    "sin": (mp.sin, np.sin, ANGLES),
    "cos": (mp.cos, np.cos, ANGLES),
}


@functools.cache
@mp.workdps(30)
def expected(name):
    exact, with_edges, points = CASES[name]
    with np.errstate(all="ignore"):
        return np.append([float(exact(mp.mpf(x))) for x in points], with_edges(EDGES))


@pytest.mark.parametrize("target", RUNNABLE, ids=target_name)
@pytest.mark.parametrize("name", CASES)
def test_within_four_ulp_and_right_at_the_edges(name, target):
    found = evaluate(getattr(elementary, name), np.append(CASES[name][2], EDGES), target=target)
    assert ulps(found, expected(name)).max() <= 4


@pytest.mark.parametrize("target", INSTRUCTION_SETS, ids=target_name)
def test_exact_values(target):
    assert evaluate(elementary.exp, 0, target=target) == 1
    assert evaluate(elementary.log, 1, target=target) == 0
    assert evaluate(elementary.ilogit, 0, target=target) == 0.5
    for odd in (elementary.expm1, elementary.log1p, elementary.sin):
        assert np.signbit(evaluate(odd, [0.0, -0.0], target=target)).tolist() == [False, True]


@pytest.mark.parametrize("target", RUNNABLE, ids=target_name)
def test_power_agrees_with_c(target):
    edges = np.append(EDGES, [2.0**52 + 1, -(2.0**53), 2.0**51 + 0.5, 2.0**53 - 1])
    x, y = (
        np.append(*pair) for pair in zip((BASES, POWERS), np.meshgrid(edges, edges), strict=True)
    )
    with np.errstate(all="ignore"):
        wanted = np.float_power(x, y)
    found = evaluate(elementary.power, x, y, target=target)
    assert ulps(found, wanted).max() <= 1
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("target", INSTRUCTION_SETS, ids=target_name)
def test_power_is_exact_where_it_can_be(target):
    whole = [(x, y, x**y) for x in range(-999, 1000) for y in range(54) if abs(x**y) <= 2**53]
    roots = [(x * x, 0.5, x) for x in range(999)]
    twos = [(2, y, 2.0**y) for y in range(-1074, 1024)]
    x, y, wanted = np.array(whole + roots + twos, float).T
    assert np.array_equal(evaluate(elementary.power, x, y, target=target), wanted)


@pytest.mark.parametrize("target", [AVX512, AVX2, SSE2, NEON], ids=target_name)
def test_all_of_it_is_vector_code(target):
    def everything(x):
        return sum((getattr(elementary, name)(x) for name in CASES), elementary.power(x, x))

    text = elementwise_program(everything, 1, target).assembly()
    if target is NEON:
        vector, scalar = r"fmla\s+v\d+\.2d", r"\b(fadd|fsub|fmul|fdiv|fmadd|scvtf)\s+d\d"
    else:
        register = {2: "xmm", 4: "ymm", 8: "zmm"}[target.width]
        vector, scalar = rf"mulpd.*{register}", r"(add|sub|mul|div|fmadd\d+)sd\b|cvt"
    assert re.search(vector, text)
    assert not re.search(scalar, text)
    library_calls = re.findall(
        r"(?:\$|:|\s)_?(floor|fma|exp|log|pow|rint|round)(?:@\w+)?\b(?!\()", text
    )
    assert not library_calls
