"""Quantiles of counts, and the sums that normalise draws from an urn."""

from __future__ import annotations

import math
from collections.abc import Callable

from gibbous.lanes.elementary import log, softplus
from gibbous.lanes.routines import on_reals, routine
from gibbous.lanes.special import lgamma, log_beta_cdf, log_gamma_sf
from gibbous.lanes.values import Memory, Value, Variable, floor, maximum, minimum

_WHOLE_BITS = 53
_LARGEST_URN = 100_000_000


def log_add(a: Value, b: Value) -> Value:
    """Compute log(eᵃ + eᵇ), where either or both may be -inf."""
    larger = maximum(a, b)
    return larger.equals(-math.inf).select(larger, larger + softplus(-abs(a - b)))


def _quantile(p: Value, log_cdf: Callable[[Value], Value]) -> Value:
    """Find the least count whose CDF reaches p, by doubling and then bisection."""
    code, target = p.code, log(p)
    short, enough = Variable(code.real(-1)), Variable(code.real(math.inf))
    waiting = Variable(code.mask(True))
    with code.while_any(waiting, 2 * _WHOLE_BITS):
        middle = floor(0.5 * (short.value + enough.value))
        trial = middle.is_finite().select(middle, 2.0 * short.value + 2.0)
        falls_short = log_cdf(trial) < target
        short.set(trial, where=waiting.value & falls_short)
        enough.set(trial, where=waiting.value & ~falls_short)
        waiting.set(enough.value - short.value > 1.0)
    return enough.value


@on_reals
@routine
def poisson_quantile(p: Value, mean: Value) -> Value:
    """Compute a Poisson quantile, from P(X ≤ k) = Q(k + 1, mean), the upper incomplete gamma."""
    return _quantile(p, lambda k: log_gamma_sf(mean, k + 1.0))


@on_reals
@routine
def binomial_quantile(p: Value, size: Value, probability: Value) -> Value:
    """Compute a binomial quantile, from the CDF as an incomplete beta function."""
    return _quantile(
        p, lambda k: (k < size).select(log_beta_cdf(1.0 - probability, size - k, k + 1.0), 0.0)
    )


@on_reals
@routine
def negative_binomial_quantile(p: Value, size: Value, probability: Value) -> Value:
    """Compute a negative binomial quantile, from the CDF as an incomplete beta function."""
    return _quantile(p, lambda k: log_beta_cdf(probability, size, k + 1.0))


def _log_choose(n: Value, k: Value) -> Value:
    return lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0)


def _add_up_urn(last: Value, enough: Value, *urn: Value) -> tuple[Value, Value]:
    """Add C(marked, k) C(unmarked, drawn - k) oddsᵏ until k is `last` or the log sum is `enough`.

    Returns that log sum and the last k.
    """
    marked, unmarked, drawn, odds = urn
    code = marked.code
    first, last = maximum(drawn - unmarked, 0.0), minimum(minimum(marked, drawn), last)
    term = Variable(
        _log_choose(marked, first) + _log_choose(unmarked, drawn - first) + first * log(odds)
    )
    k, total = Variable(first), Variable((first > last).select(-math.inf, term.value))
    waiting = Variable(last - first < _LARGEST_URN)
    total.set(math.nan, where=~waiting.value)
    with code.while_any(waiting, _LARGEST_URN):
        waiting.set(waiting.value & (k.value + 1.0 <= last) & (total.value < enough))
        more = (marked - k.value) * (drawn - k.value) * odds
        k.set(k.value + 1.0, where=waiting.value)
        term.add(log(more / (k.value * (unmarked - drawn + k.value))))
        total.set(log_add(total.value, term.value), where=waiting.value)
    return total.value, k.value


@on_reals
@routine
def log_urn_sum(x: Value, marked: Value, unmarked: Value, drawn: Value, odds: Value) -> Value:
    """Compute the log of the sum over k ≤ x of C(marked, k) C(unmarked, drawn - k) oddsᵏ."""
    return _add_up_urn(x, x.code.real(math.inf), marked, unmarked, drawn, odds)[0]


@on_reals
@routine
def urn_quantile(p: Value, marked: Value, unmarked: Value, drawn: Value, odds: Value) -> Value:
    """Find the least k at which that sum reaches the share p of its whole."""
    enough = log_urn_sum(drawn, marked, unmarked, drawn, odds) + log(p)
    count = _add_up_urn(drawn, enough, marked, unmarked, drawn, odds)[1]
    return enough.is_nan().select(math.nan, count)


@routine
def log_symmetric_sums(weights: Memory, result: Memory, n: Value) -> None:
    """Write the logarithms of the elementary symmetric polynomials of degrees 1 to n.

    That of degree k is the sum of all products of k different weights.
    """
    code = n.code
    with code.loop(n) as i:
        log_weight, shorter = log(weights[i]), Variable(code.real(0))
        result[i] = -math.inf
        with code.loop(i + 1) as k:
            without = result[k]
            result[k] = log_add(without, shorter.value + log_weight)
            shorter.set(without)
