"""Distributions of one real number."""

from __future__ import annotations

import math

from gibbous.algebra.expressions import INFINITY, Expr, call, exp, ifelse, lgamma, log
from gibbous.distributions.boundaries import NEAR_ONE, NEAR_ZERO, Boundary, correct_at_boundary
from gibbous.distributions.declaration import (
    POSITIVE,
    SMALLEST,
    Distribution,
    Parameter,
    Space,
    between,
)
from gibbous.lanes import elementary, random
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, maximum, minimum, sqrt

LOG_TWO_PI = math.log(2 * math.pi)
_BELOW_ONE = 1 - 2.0**-53
# With more degrees of freedom, rounding would move the tails of a t further than they do.
_NEARLY_NORMAL = 1e9


def tails_from_survival(log_survival: Expr) -> tuple[Expr, Expr]:
    """Return log P(X <= x) and log P(X > x), given the second."""
    return log(1 - exp(log_survival)), log_survival


def gamma_tails(x: Expr, shape: Expr) -> tuple[Expr, Expr]:
    """Return log P(X <= x) and log P(X > x) for a gamma with rate 1."""
    x = call("max", x, 0)
    return call("log_gamma_cdf", x, shape), call("log_gamma_sf", x, shape)


def beta_tails(x: Expr, a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Return log P(X <= x) and log P(X > x) for a beta."""
    below, above = (call("min", call("max", side, 0), 1) for side in (x, 1 - x))
    return call("log_beta_cdf", below, a, b), call("log_beta_cdf", above, b, a)


def _normal_density(x: Expr, mean: Expr, precision: Expr) -> Expr:
    return log(precision) / 2 - precision * (x - mean) ** 2 / 2 - LOG_TWO_PI / 2


def _normal_draw(stream: Stream, mean: Value, precision: Value) -> Value:
    return mean + random.normal(stream) * (1 / sqrt(precision))


def normal_tails(x: Expr, mean: Expr, precision: Expr) -> tuple[Expr, Expr]:
    """Return log P(X <= x) and log P(X > x) for a normal."""
    z = (x - mean) * precision**0.5
    return call("log_phi", z), call("log_phi", -z)


NORMAL = Distribution(
    ("dnorm",),
    "Normal",
    (Parameter("mean"), Parameter("precision", POSITIVE)),
    Space.REAL,
    _normal_density,
    _normal_draw,
    typical=lambda mean, precision: mean,
    log_tails=normal_tails,
    quantile=lambda p, mean, precision: mean + call("probit", p) / precision**0.5,
    numpy_draw=lambda mean, precision: ("rng.normal({}, {})", mean, 1 / precision**0.5),
    meaning="normal, with variance 1 / precision",
)

LOG_NORMAL = Distribution(
    ("dlnorm",),
    "LogNormal",
    (Parameter("log_mean"), Parameter("precision", POSITIVE)),
    Space.REAL,
    lambda x, mean, precision: _normal_density(log(x), mean, precision) - log(x),
    lambda *given: maximum(elementary.exp(_normal_draw(*given)), SMALLEST),
    typical=lambda mean, precision: exp(mean),
    bounds=between(0, INFINITY),
    conditions=lambda x, mean, precision: [(x > 0, "positive")],
    log_tails=lambda x, *given: normal_tails(log(call("max", x, 0)), *given),
    quantile=lambda p, mean, precision: exp(mean + call("probit", p) / precision**0.5),
    numpy_draw=lambda mean, precision: ("rng.lognormal({}, {})", mean, 1 / precision**0.5),
    meaning="log x is dnorm(log_mean, precision)",
)


def _t_density(x: Expr, location: Expr, precision: Expr, df: Expr) -> Expr:
    constant = lgamma((df + 1) / 2) - lgamma(df / 2) + log(precision / (df * math.pi)) / 2
    return constant - (df + 1) / 2 * call("log1p", precision * (x - location) ** 2 / df)


def _t_draw(stream: Stream, location: Value, precision: Value, df: Value) -> Value:
    half = minimum(df, 1 / SMALLEST) * 0.5
    return _normal_draw(stream, location, precision * gamma_draw(stream, half, half))


def _t_tails(x: Expr, location: Expr, precision: Expr, df: Expr) -> tuple[Expr, Expr]:
    df = call("min", df, _NEARLY_NORMAL)
    share = df / (df + precision * (x - location) ** 2)
    near, far = tails_from_survival(call("log_beta_cdf", share, df / 2, 0.5) - math.log(2))
    return ifelse(x < location, far, near), ifelse(x < location, near, far)


STUDENT_T = Distribution(
    ("dt",),
    "StudentT",
    (Parameter("location"), Parameter("precision", POSITIVE), Parameter("df", POSITIVE)),
    Space.REAL,
    _t_density,
    _t_draw,
    typical=lambda location, precision, df: location,
    log_tails=_t_tails,
    quantile=lambda p, location, precision, df: location + call("stdtrit", df, p) / precision**0.5,
    numpy_draw=lambda location, precision, df: (
        "{:sum} + rng.standard_t({}) * {:power}",
        location,
        df,
        1 / precision**0.5,
    ),
    meaning="location + t / sqrt(precision), where t has df degrees of freedom",
)


def gamma_draw(stream: Stream, shape: Value, rate: Value) -> Value:
    """Emit a gamma draw, which is never less than `SMALLEST`."""
    return maximum(random.gamma(stream, shape) * (1 / rate), SMALLEST)


def corrected_gamma_draw(stream: Stream, shape: Value, rate: Value) -> Value:
    """Emit a gamma draw with the boundary correction at 0."""
    return maximum(
        correct_at_boundary(stream, random.gamma(stream, shape) * (1 / rate), shape), SMALLEST
    )


GAMMA = Distribution(
    ("dgamma",),
    "Gamma",
    (Parameter("shape", POSITIVE), Parameter("rate", POSITIVE)),
    Space.REAL,
    lambda x, shape, rate: shape * log(rate) - lgamma(shape) + (shape - 1) * log(x) - rate * x,
    corrected_gamma_draw,
    typical=lambda shape, rate: shape / rate,
    boundaries=lambda x, shape, rate: [Boundary(x, shape, NEAR_ZERO)],
    bounds=between(0, INFINITY),
    log_tails=lambda x, shape, rate: gamma_tails(x * rate, shape),
    quantile=lambda p, shape, rate: call("gammaincinv", shape, p) / rate,
    numpy_draw=lambda shape, rate: ("rng.gamma({}, {})", shape, 1 / rate),
    corrected_numpy_draw=lambda shape, rate: ("draw_gamma(rng, {}, {})", shape, rate),
    meaning="gamma, with mean shape / rate",
)

EXPONENTIAL = Distribution(
    ("dexp",),
    "Exponential",
    (Parameter("rate", POSITIVE),),
    Space.REAL,
    lambda x, rate: log(rate) - rate * x,
    lambda stream, rate: random.exponential(stream) / rate,
    typical=lambda rate: call("min", 1 / rate, rate**-0.1),  # A small rate is meant to be vague.
    bounds=between(0, INFINITY),
    log_tails=lambda x, rate: tails_from_survival(-rate * call("max", x, 0)),
    quantile=lambda p, rate: -call("log1p", -p) / rate,
    numpy_draw=lambda rate: ("rng.exponential({})", 1 / rate),
    meaning="exponential, with mean 1 / rate",
)


def beta_draw(stream: Stream, a: Value, b: Value) -> Value:
    """Emit a beta draw as a ratio of gammas, in logarithms so that neither can underflow."""
    log_odds = random.log_gamma(stream, a) - random.log_gamma(stream, b)
    drawn = correct_at_boundary(
        stream, correct_at_boundary(stream, elementary.ilogit(log_odds), a), b, bound=1.0
    )
    return minimum(maximum(drawn, SMALLEST), _BELOW_ONE)


def log_beta_function(a: Expr, b: Expr) -> Expr:
    """Return log B(a, b)."""
    return lgamma(a) + lgamma(b) - lgamma(a + b)


BETA = Distribution(
    ("dbeta",),
    "Beta",
    (Parameter("a", POSITIVE), Parameter("b", POSITIVE)),
    Space.REAL,
    lambda x, a, b: (a - 1) * log(x) + (b - 1) * log(1 - x) - log_beta_function(a, b),
    beta_draw,
    typical=lambda a, b: a / (a + b),
    boundaries=lambda x, a, b: [Boundary(x, a, NEAR_ZERO), Boundary(1 - x, b, NEAR_ONE)],
    bounds=between(0, 1),
    log_tails=beta_tails,
    quantile=lambda p, a, b: call("betaincinv", a, b, p),
    numpy_draw=lambda a, b: ("rng.beta({}, {})", a, b),
    corrected_numpy_draw=lambda a, b: ("draw_beta(rng, {}, {})", a, b),
    meaning="in proportion to x^(a - 1) (1 - x)^(b - 1)",
)


def _uniform_tails(x: Expr, lower: Expr, upper: Expr) -> tuple[Expr, Expr]:
    x = call("min", call("max", x, lower), upper)
    return log((x - lower) / (upper - lower)), log((upper - x) / (upper - lower))


UNIFORM = Distribution(
    ("dunif",),
    "Uniform",
    (Parameter("lower"), Parameter("upper")),
    Space.REAL,
    lambda x, lower, upper: -log(upper - lower),
    lambda stream, lower, upper: lower + (upper - lower) * random.uniform(stream),
    typical=lambda lower, upper: (lower + upper) / 2,
    bounds=lambda lower, upper: (lower, upper),
    conditions=lambda x, lower, upper: [(lower < upper, "given a lower limit below the upper")],
    log_tails=_uniform_tails,
    quantile=lambda p, lower, upper: lower + p * (upper - lower),
    numpy_draw=lambda lower, upper: ("rng.uniform({}, {})", lower, upper),
    meaning="uniform",
)

WEIBULL = Distribution(
    ("dweib", "dweibull"),
    "Weibull",
    (Parameter("shape", POSITIVE), Parameter("rate", POSITIVE)),
    Space.REAL,
    lambda x, shape, rate: log(shape) + log(rate) + (shape - 1) * log(x) - rate * x**shape,
    lambda stream, shape, rate: maximum(
        elementary.power(random.exponential(stream) / rate, 1 / shape), SMALLEST
    ),
    typical=lambda shape, rate: rate ** (-1 / shape),
    bounds=between(0, INFINITY),
    log_tails=lambda x, shape, rate: tails_from_survival(-rate * call("max", x, 0) ** shape),
    quantile=lambda p, shape, rate: (-call("log1p", -p) / rate) ** (1 / shape),
    numpy_draw=lambda shape, rate: ("rng.weibull({}) * {:power}", shape, rate ** (-1 / shape)),
    meaning="P(X > x) is exp(-rate x^shape)",
)

PARETO = Distribution(
    ("dpar",),
    "Pareto",
    (Parameter("shape", POSITIVE), Parameter("minimum", POSITIVE)),
    Space.REAL,
    lambda x, shape, least: log(shape) + shape * log(least) - (shape + 1) * log(x),
    lambda stream, shape, least: least * elementary.exp(random.exponential(stream) / shape),
    typical=lambda shape, least: least * (1 + 1 / shape),
    bounds=lambda shape, least: (least, INFINITY),
    log_tails=lambda x, shape, least: tails_from_survival(
        shape * log(least / call("max", x, least))
    ),
    quantile=lambda p, shape, least: least * (1 - p) ** (-1 / shape),
    numpy_draw=lambda shape, least: ("({:product} * (1 + rng.pareto({})))", least, shape),
    meaning="P(X > x) is (minimum / x)^shape",
)

FLAT = Distribution(
    ("dflat",),
    "Flat",
    (),
    Space.REAL,
    lambda x: 0,
    None,
    typical=lambda: 0,
    meaning="improper: the same density everywhere, or within any bounds",
)
