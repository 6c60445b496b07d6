"""The non-central chi-square and t. Each is a mixture, summed over a fixed grid about its peak."""

from __future__ import annotations

import math
from collections.abc import Callable

from gibbous.algebra.expressions import INFINITY, Expr, Number, call, exp, ifelse, lgamma, log
from gibbous.algebra.rewrite import total
from gibbous.distributions.continuous import LOG_TWO_PI, STUDENT_T, gamma_draw
from gibbous.distributions.declaration import (
    NOT_NEGATIVE,
    POSITIVE,
    Distribution,
    Parameter,
    Space,
    between,
)
from gibbous.lanes import random
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, sqrt


def _poisson_mixture(shift: Expr, peak: Expr, log_part: Callable[[Expr], Expr]) -> Expr:
    """Give the log mean of exp(log_part(j)) for j ~ dpois(shift / 2), given the terms' peak.

    They spread over about √peak counts, so a step of half that loses under 1e-12 of the sum.
    """

    def log_term(j: Expr) -> Expr:
        return j * log(shift / 2) - lgamma(j + 1) + log_part(j)

    peak = call("floor", peak)
    step = call("max", call("floor", peak**0.5 / 2), 1)
    first = call("max", peak - 24 * step, 0)
    terms = total([Number(64)], lambda k: exp(log_term(first + (k - 1) * step) - log_term(peak)))
    return log_term(peak) + log(step * terms) - shift / 2


def _density_peak(x: Expr, df: Expr, shift: Expr) -> Expr:
    return ((df**2 / 4 + shift * x) ** 0.5 - df / 2) / 2


def _chi_square_density(x: Expr, df: Expr, shift: Expr) -> Expr:
    def log_part(j: Expr) -> Expr:
        return (df / 2 + j - 1) * log(x / 2) - lgamma(df / 2 + j)

    peak = call("max", _density_peak(x, df, shift), 0)
    return _poisson_mixture(shift, peak, log_part) - x / 2 - math.log(2)


def _chi_square_tails(x: Expr, df: Expr, shift: Expr) -> tuple[Expr, Expr]:
    def tail(function: str, nearer: str) -> Expr:
        peak = call("max", call(nearer, _density_peak(x, df, shift), shift / 2), 0)
        return _poisson_mixture(shift, peak, lambda j: call(function, x / 2, df / 2 + j))

    return (
        ifelse(x <= 0, -INFINITY, ifelse(x < 1e300, tail("log_gamma_cdf", "min"), 0)),
        ifelse(x <= 0, 0, ifelse(x < 1e300, tail("log_gamma_sf", "max"), -INFINITY)),
    )


def _chi_square_draw(stream: Stream, df: Value, shift: Value) -> Value:
    return gamma_draw(stream, df * 0.5 + random.poisson(stream, shift * 0.5), df.code.real(0.5))


NONCENTRAL_CHI_SQUARE = Distribution(
    ("dnchisqr", "dnchisq"),
    "NoncentralChiSquared",
    (Parameter("df", POSITIVE), Parameter("noncentrality", NOT_NEGATIVE)),
    Space.REAL,
    _chi_square_density,
    _chi_square_draw,
    typical=lambda df, shift: df + shift,
    bounds=between(0, INFINITY),
    conditions=lambda x, df, shift: [(x > 0, "positive")],
    log_tails=_chi_square_tails,
    quantile=lambda p, df, shift: call("chndtrix", p, df, shift),
    meaning="non-central chi-square, with mean df + noncentrality",
)


def _t_density(x: Expr, mean: Expr, precision: Expr, df: Expr) -> Expr:
    """Integrate over the log of the divisor by the trapezoid rule, with an error near 1e-9."""
    square, cross = df + precision * x**2, precision * x * mean
    root = (cross**2 + 4 * square * (df + 1)) ** 0.5
    peak = ifelse(cross > 0, (root + cross) / (2 * square), 2 * (df + 1) / (root - cross))
    step = 0.35 * (square * peak**2 + df + 1) ** -0.5

    def relative(k: Expr) -> Expr:
        u = (k - 100) * step  # To the left the terms fall only as exp((df + 1) u).
        growth = call("expm1", u)
        return exp((df + 1) * (u - growth) - square * (peak * growth) ** 2 / 2)

    at_peak = (df + 1) * log(peak) - df * peak**2 / 2 - precision * (x * peak - mean) ** 2 / 2
    constant = df * log(df / 2) / 2 - lgamma(df / 2) + math.log(2) - LOG_TWO_PI / 2
    return constant + log(precision) / 2 + at_peak + log(step * total([Number(128)], relative))


def _t_tails(x: Expr, mean: Expr, precision: Expr, df: Expr) -> tuple[Expr, Expr]:
    z, shift = x * precision**0.5, mean * precision**0.5
    return log(call("nctdtr", df, shift, z)), log(call("nctdtr", df, -shift, -z))


def _t_draw(stream: Stream, mean: Value, precision: Value, df: Value) -> Value:
    above = mean + random.normal(stream) / sqrt(precision)
    return above / sqrt(gamma_draw(stream, df * 0.5, df * 0.5))


NONCENTRAL_T = Distribution(
    ("dnt",),
    "NoncentralT",
    STUDENT_T.parameters,
    Space.REAL,
    _t_density,
    _t_draw,
    typical=lambda mean, precision, df: mean,
    log_tails=_t_tails,
    quantile=lambda p, mean, tau, df: call("nctdtrit", df, mean * tau**0.5, p) / tau**0.5,
    meaning="dnorm(location, precision) / sqrt(dgamma(df / 2, df / 2))",
)
