"""Quantile functions, and the two distribution functions that are computed along with them."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbous.lanes import counting, special
from gibbous.primitives.gamma import lgamma
from gibbous.primitives.record import DIFFERENCE, Primitive, from_scipy, piecewise_constant

_URN = "marked, unmarked, drawn, odds"


def _by_bisection(family: str) -> Callable[..., Any]:
    """Return the quantile function of a family of counts, with SciPy's name and parameters.

    SciPy's search may never end where counts are too large for a double, so this one bisects.
    """

    def quantile(p: Any, *parameters: Any) -> Any:
        cdf = getattr(importlib.import_module("scipy.stats"), family).cdf
        is_valid = (p >= 0) & (p <= 1) & ~np.isnan(cdf(0, *parameters))
        low, high = np.full(is_valid.shape, -1.0), np.ones(is_valid.shape)
        while (is_short := is_valid & (cdf(high, *parameters) < p)).any():
            low, high = np.where(is_short, high, low), np.where(is_short, 16 * high, high)
        while (is_open := (low < (k := np.floor(low / 2 + high / 2))) & (k < high)).any():
            reaches = cdf(k, *parameters) >= p
            low, high = np.where(is_open & ~reaches, k, low), np.where(is_open & reaches, k, high)
        return np.where(is_valid & (cdf(high, *parameters) >= p), high, np.nan)

    return quantile


def _urn_sums(marked: float, unmarked: float, drawn: float, odds: float) -> tuple[Any, Any]:
    """List each count k, and the log running sum of C(marked, k) C(unmarked, drawn - k) oddsᵏ."""
    first, last = max(0, drawn - unmarked), min(marked, drawn)
    if not (last - first < 1e8 and first <= last and odds > 0):
        return np.array([-math.inf]), np.array([math.nan])
    k = np.arange(first, last + 1)
    below = sum(lgamma(n + 1) for n in (k, marked - k, drawn - k, unmarked - drawn + k))
    terms = lgamma(marked + 1) + lgamma(unmarked + 1) - below + k * math.log(odds)
    return k, np.logaddexp.accumulate(terms)


@functools.partial(np.vectorize, otypes=[float])
def _log_urn_sum(x: float, *urn: float) -> Any:
    counts, sums = _urn_sums(*urn)
    return np.append(-math.inf, sums)[counts.searchsorted(x, "right")]


@functools.partial(np.vectorize, otypes=[float])
def _urn_quantile(p: float, *urn: float) -> Any:
    counts, sums = _urn_sums(*urn)
    return counts[np.count_nonzero(sums < sums[-1] + np.log(p))] if p <= 1 else math.nan


def _of_counts(name: str, parameters: str, numpy: Callable[..., Any]) -> Primitive:
    """Declare the function that gives the least count whose CDF reaches p."""
    lanes, arguments = getattr(counting, name), f"p, {parameters}"
    return Primitive(name, arguments, numpy, lanes, piecewise_constant, lower=0, is_integer=True)


def _of_scipy(name: str, arguments: str) -> Primitive:
    """Declare a function of `scipy.special`, whose compiled code serves the lanes too."""
    return Primitive(
        name,
        arguments,
        from_scipy(name),
        functools.partial(special.scipy_special, name),
        lambda f, y, *x: (DIFFERENCE,) * len(x),
        is_slow=True,
    )


RECORDS = (
    # The unnormalised log CDF of Fisher's noncentral hypergeometric distribution.
    Primitive(
        "log_urn_sum",
        f"x, {_URN}",
        _log_urn_sum,
        counting.log_urn_sum,
        lambda f, y, *x: (0, 0, 0, 0, DIFFERENCE),
    ),
    _of_counts("urn_quantile", _URN, _urn_quantile),
    _of_counts("poisson_quantile", "mean", _by_bisection("poisson")),
    _of_counts("binomial_quantile", "size, probability", _by_bisection("binom")),
    _of_counts("negative_binomial_quantile", "size, probability", _by_bisection("nbinom")),
    _of_scipy("gammaincinv", "shape, p"),
    _of_scipy("betaincinv", "a, b, p"),
    _of_scipy("stdtrit", "df, p"),
    _of_scipy("chndtrix", "p, df, noncentrality"),
    _of_scipy("nctdtr", "df, noncentrality, x"),
    _of_scipy("nctdtrit", "df, noncentrality, p"),
)
