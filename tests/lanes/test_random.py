"""Random draws: the generator bit for bit, independence of the lanes, and goodness of fit.

Each check of fit has a false-alarm rate of at most 1e-6. There are under 200, so a correct change
that alters the draws trips this file with probability under 2e-4.
"""

import functools
import inspect

import numpy as np
import pytest
from scipy import special, stats
from support.lane_targets import (
    AVX2,
    HOST_WIDTHS,
    INSTRUCTION_SETS,
    NEON,
    RUNNABLE,
    evaluate,
    host_at,
    target_name,
)

from gibbous.lanes import random
from gibbous.lanes.artifact import aligned_zeros
from gibbous.lanes.program import Program
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.targets import host

FALSE_ALARM = 1e-6
CHAINS = 8
INF, NAN = np.inf, np.nan


def drawing_program(emit, target, is_hot):
    """Each pass draws once, in the lanes whose entry of `active` is positive."""
    program = Program(target)
    with program.function("run") as code:
        code.is_hot = is_hot
        words = code.field(Field("words", FieldRole.GENERATOR, random.STREAM_WORDS, True))
        arity = len(inspect.signature(emit).parameters) - 1
        passes, (parameters, active, draws) = (
            code.arguments[0],
            map(code.memory_at, code.arguments[1:]),
        )
        with code.loop(passes) as k:
            stream = random.Stream(words, code.mask(True)).only(active[k] > 0.0)
            draws[k] = emit(stream, *(parameters[j] for j in range(arity)))
    return program


@functools.cache
def compiled(emit, target, is_hot):
    return drawing_program(emit, target, is_hot).compile()


def seeds():
    return np.array([random.seed_words(s) for s in np.random.SeedSequence(3).spawn(CHAINS)]).T


def draw(emit, *parameters, passes=25_000, target=None, active=1.0, is_hot=True):
    """Draws of shape (passes, CHAINS). A parameter is one number, or one for each chain."""
    target = target or host()
    by_chain = np.array([np.broadcast_to(x, CHAINS) for x in parameters], float).reshape(-1, CHAINS)
    inputs = by_chain, np.broadcast_to(active, (passes, CHAINS)), np.zeros((passes, CHAINS))
    groups = []
    for first in range(0, CHAINS, target.width):
        lanes = slice(first, first + target.width)
        arrays = [aligned_zeros(x[:, lanes].shape) for x in inputs]
        for array, x in zip(arrays, inputs, strict=True):
            array[:] = x[:, lanes]
        run = compiled(emit, target, is_hot).link("run", {"words": seeds()[:, lanes].copy()})
        run(passes, *(array.ctypes.data for array in arrays))
        groups.append(arrays[-1])
    return np.hstack(groups)


def assert_fits(draws, cdf):
    """Pearson's test, on cells that get finer towards both tails.

    The cuts are quantiles of one chain, which is then left out, so they suit counts as well.
    """
    assert np.isfinite(draws).all()
    pilot, sample = draws[:, 0], np.sort(draws[:, 1:], axis=None)
    levels = special.expit(np.linspace(-7, 7, 41))
    cuts = np.unique(np.quantile(pilot, levels, method="lower"))
    cuts = cuts[cdf(cuts) < 1 - 50 / sample.size]
    counts = np.diff([0, *np.searchsorted(sample, cuts, side="right"), sample.size])
    expected = np.diff([0, *cdf(cuts), 1]) * sample.size
    assert stats.chisquare(counts, expected).pvalue > FALSE_ALARM


def reference_words(state):
    """xoshiro256++ as its paper defines it."""

    def rotate(x, k):
        return (x << k | x >> 64 - k) % 2**64

    s = [int(word) for word in state]
    while True:
        yield (rotate((s[0] + s[3]) % 2**64, 23) + s[0]) % 2**64
        shifted = (s[1] << 17) % 2**64
        for changed, source in (2, 0), (3, 1), (1, 2), (0, 3):
            s[changed] ^= s[source]
        s[2] ^= shifted
        s[3] = rotate(s[3], 45)


def raw_word(stream):
    return random.next_word(stream).from_bits()


@pytest.mark.parametrize("target", RUNNABLE, ids=target_name)
def test_the_generator_is_xoshiro(target):
    assert next(reference_words([1, 2, 3, 4])) == 41943041
    words = draw(raw_word, passes=50, target=target).view(np.uint64)
    for found, state in zip(words.T, seeds().T, strict=True):
        reference = reference_words(state)
        assert found.tolist() == [next(reference) for _ in found]


@pytest.mark.parametrize(("last", "wanted"), [(0, 2.0**-53), (2**64 - 1, 1 - 2.0**-53)])
def test_the_extreme_words_give_uniforms_inside_the_interval(last, wanted):
    words = np.array([[0], [0], [0], [last]], np.uint64)
    active, result = np.ones(1), np.zeros(1)
    run = compiled(random.uniform, host_at(1), True).link("run", {"words": words})
    run(1, 0, active.ctypes.data, result.ctypes.data)
    assert result == wanted


# Each lane takes a different path through its method.
MIXED = {
    "uniform": [],
    "normal": [],
    "exponential": [],
    "gamma": [[0.01, 0.7, 1, NAN, 2.5, 40, 1e12, -1]],
    "log_gamma": [[1e-6, 0.7, 1, NAN, 2.5, 40, 1e12, 0]],
    "poisson": [[0, 0.3, 9.9, 10, NAN, 77.7, 1e15, 3]],
    "binomial": [[0, 0.3, 0.9, 0.5, NAN, 1, 1e-14, 0.7], [5, 9, 500, 20, 3, 7, 1e15, 1e15]],
    "truncated_normal": [[-INF, 0, 1, 40, 2, -1e-3, -INF, 5], [INF, INF, 2, 41, 1, 1e-3, -30, 5]],
}


@pytest.mark.parametrize("name", MIXED)
def test_a_chain_depends_on_neither_width_nor_neighbours(name):
    emit, passes = getattr(random, name), 3000
    alone = draw(emit, *MIXED[name], passes=passes, target=host_at(1))
    active = np.random.default_rng(4).random((passes, CHAINS)) < 0.7
    # SSE2 is left out: it cannot fuse a multiply with an add, so its last bits differ.
    for target in HOST_WIDTHS[1:] + [t for t in INSTRUCTION_SETS if t is AVX2]:
        together = draw(emit, *MIXED[name], passes=passes, target=target, active=active)
        for chain in range(CHAINS):
            made = together[active[:, chain], chain]
            np.testing.assert_array_equal(made, alone[: made.size, chain], err_msg=target.name)


@pytest.mark.parametrize("name", ["uniform", "normal", "exponential", "gamma"])
def test_calls_give_the_same_draws_as_code_in_place(name):
    called, in_place = (
        draw(getattr(random, name), *MIXED[name], is_hot=hot) for hot in (False, True)
    )
    np.testing.assert_array_equal(called, in_place)


@pytest.mark.parametrize("target", INSTRUCTION_SETS, ids=target_name)
@pytest.mark.parametrize(
    ("name", "parameters", "oracle"),
    [
        ("uniform", (), stats.uniform),
        ("normal", (), stats.norm),
        ("exponential", (), stats.expon),
        ("gamma", (1.3,), stats.gamma(1.3)),
        ("log_gamma", (0.4,), stats.loggamma(0.4)),
        ("poisson", (14.2,), stats.poisson(14.2)),
        ("binomial", (0.6, 50), stats.binom(50, 0.6)),
        ("truncated_normal", (-1, 2), stats.truncnorm(-1, 2)),
    ],
)
def test_fit_on_each_instruction_set(name, parameters, oracle, target):
    assert_fits(draw(getattr(random, name), *parameters, target=target), oracle.cdf)


@pytest.mark.parametrize("shape", [0.02, 0.5, 0.999, 1, 2.8, 30, 1e4, 1e15])
def test_gamma(shape):
    oracle = stats.gamma(shape) if shape < 1e9 else stats.norm(shape, shape**0.5)
    assert_fits(draw(random.gamma, shape, passes=250_000), oracle.cdf)


@pytest.mark.parametrize("shape", [0.9, 1.1])
def test_the_mean_of_many_gammas(shape):
    draws = draw(random.gamma, shape, passes=1_000_000)
    assert abs(draws.mean() - shape) < stats.norm.isf(FALSE_ALARM / 2) * (shape / draws.size) ** 0.5


def test_the_gamma_squeeze_accepts_nothing_that_the_full_test_rejects():
    d, x = map(np.ravel, np.meshgrid(np.geomspace(2 / 3, 1e3, 50), np.linspace(-8.2, 8.2, 400)))
    root = 1 + x / np.sqrt(9 * d)
    cube = np.maximum(root, 1e-100) ** 3
    rejected = np.exp(x * x / 2 + d * (1 - cube + np.log(cube))) + 1e-11
    assert not evaluate(random._is_under_squeeze, np.minimum(rejected, 1), d, x, root).any()


@pytest.mark.parametrize("shape", [1e-6, 1e-3, 1, 7])
def test_log_gamma(shape):
    assert_fits(draw(random.log_gamma, shape), stats.loggamma(shape).cdf)


@pytest.mark.parametrize("mean", [0.01, 1, 9.99, 10, 11.5, 60, 12345.6, 1e15])
def test_poisson(mean):
    draws = draw(random.poisson, mean, passes=100_000)
    assert (draws % 1 == 0).all()
    assert_fits(draws, (stats.poisson(mean) if mean < 1e9 else stats.norm(mean, mean**0.5)).cdf)


@pytest.mark.parametrize(
    ("p", "n"),
    [
        (0.3, 1),
        (0.5, 19),
        (0.5, 20),
        (0.9, 30),
        (0.89, 100),
        (0.02, 501),
        (0.4, 1e4),
        (3e-15, 1e15),
        (2e-14, 1e15),
        (0.7, 1e15),
    ],
)
def test_binomial(p, n):
    draws = draw(random.binomial, p, n, passes=100_000)
    assert ((draws % 1 == 0) & (draws >= 0) & (draws <= n)).all()
    if n < 1e9:
        oracle = stats.binom(n, p)
    else:
        oracle = stats.poisson(n * p) if p < 1e-9 else stats.norm(n * p, (n * p * (1 - p)) ** 0.5)
    assert_fits(draws, oracle.cdf)


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        (-INF, INF),
        (0, INF),
        (-INF, 1.5),
        (-3, 0.2),
        (8, 8.1),
        (19.9, INF),
        (20.1, INF),
        (-INF, -300),
        (25, 25.05),
        (-0.004, 0.005),
        (0, 0.001),
        (15, 15.009),
    ],
)
def test_truncated_normal(lower, upper):
    draws = draw(random.truncated_normal, lower, upper)
    assert ((draws >= lower) & (draws <= upper)).all()
    assert_fits(draws, stats.truncnorm(lower, upper).cdf)


def assert_hat_is_valid(make_hat, parameters, log_mass):
    """Flaws too small for any test of fit show at the ends of the range of u that gives a count."""
    a, b, centre, bound, squeeze = (
        evaluate(lambda *x, part=part: part(make_hat(*x)), *parameters)[:, None]
        for part in (
            lambda hat: hat.a,
            lambda hat: hat.b,
            lambda hat: hat.mean + hat.shift,
            lambda hat: hat.bound,
            lambda hat: hat.squeeze,
        )
    )
    counts = np.floor(centre + b * np.linspace(-2, 2, 120))
    distance = np.abs([counts - centre, counts + 1 - centre])
    linear = 2 * a + b / 2 + distance
    u = (linear - np.sqrt(linear**2 - 2 * b * distance)) / (2 * b)
    acceptance = np.exp(log_mass(counts)) * (a / (0.5 - u) ** 2 + b) / bound
    assert acceptance.max() <= 1
    assert (acceptance >= squeeze)[u <= 0.43].all()


def test_the_poisson_hat_covers_the_mass():
    mean = np.geomspace(10, 1e3, 4000) * np.repeat([1, 1e3], [3500, 500])
    assert_hat_is_valid(random._poisson_hat, [mean], stats.poisson(mean[:, None]).logpmf)


def test_the_binomial_hat_covers_the_mass():
    sizes = np.geomspace(20, 1e6, 60).round()
    n, p = np.tile(sizes, 50), np.geomspace(10 / sizes, 0.5, 50).ravel()
    log_mass = stats.binom(n[:, None], p[:, None]).logpmf
    at_mode = log_mass(np.floor(n * p + p)[:, None])
    assert_hat_is_valid(random._binomial_hat, [p, n * p], lambda k: log_mass(k) - at_mode)


def test_a_very_narrow_band_keeps_its_digits():
    assert_fits(draw(random.truncated_normal, -1e-200, 3e-200), stats.uniform(-1e-200, 4e-200).cdf)


@pytest.mark.parametrize(
    ("name", "parameters", "wanted"),
    [
        ("gamma", [[0, -1, -0.5, NAN, INF, -INF, 5e-324, 1e300]], [NAN] * 6 + [0, 1e300]),
        ("log_gamma", [[0, -1, -0.5, NAN, INF, -INF, 0, 0]], [NAN] * 8),
        ("poisson", [[-1, NAN, INF, -INF, 0, 5e-324, 1e-30, 1e300]], [NAN] * 4 + [0, 0, 0, 1e300]),
        (
            "binomial",
            [[0, 1, 0.5, 0, 1, 1, 0, 0.9], [9, 9, 0, 0, 0, 1e15, 1e15, 0]],
            [0, 9, 0, 0, 0, 1e15, 0, 0],
        ),
        (
            "binomial",
            [[-0.1, 1.1, NAN, 0.5, 0.5, 0.5, 0.5, 0], [9, 9, 9, -1, 2.5, NAN, INF, INF]],
            [NAN] * 8,
        ),
        (
            "truncated_normal",
            [[2, NAN, 0, INF, -INF, 3, 1e300, -INF], [1, 0, NAN, INF, -INF, 3, INF, -1e300]],
            [NAN] * 5 + [3, 1e300, -1e300],
        ),
    ],
)
def test_degenerate_and_invalid_parameters(name, parameters, wanted):
    draws = draw(getattr(random, name), *parameters, passes=200)
    np.testing.assert_array_equal(draws, np.tile(wanted, (200, 1)))


def test_every_draw_compiles_for_neon():
    def everything(stream, x):
        return sum(getattr(random, name)(stream, *[x] * len(MIXED[name])) for name in MIXED)

    text = drawing_program(everything, NEON, True).assembly()
    assert "fsqrt\tv" in text
    assert "fsqrt\td" not in text
