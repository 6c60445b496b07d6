"""The primitive functions of expressions: how NumPy computes each, and what range it has.

Everything else that a modelling language offers is written in terms of these. Their vector code is
in `gibbous.lower.primitives`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbous.algebra import special

TINY = math.ulp(0.0)  # As a lower bound, this says "positive".
LEAST_LOG_MASS = -1e12  # Where rounding moves a log density by 0.0001.


@dataclass(frozen=True)
class Function:
    """A function of numbers, applied elementwise. Truth is 1 and falsehood 0."""

    compute: Callable[..., Any]
    lowest: float = -math.inf
    highest: float = math.inf
    is_integer: bool = False
    is_increasing: bool = False  # In every argument.


def _test(compute: Callable[..., Any]) -> Function:
    return Function(lambda *x: np.asarray(compute(*x), dtype=float), 0, 1, is_integer=True)


# These go by SciPy's names and order of arguments, and its code serves the lanes too.
FROM_SCIPY = ("gammaincinv", "betaincinv", "stdtrit", "chndtrix", "nctdtr", "nctdtrit")

FUNCTIONS: dict[str, Function] = {
    "less": _test(np.less),
    "at_most": _test(np.less_equal),
    "equal": _test(np.equal),
    "and": _test(lambda *x: functools.reduce(np.logical_and, x)),
    "or": _test(lambda *x: functools.reduce(np.logical_or, x)),
    "not": _test(np.logical_not),
    "is_integer": _test(lambda x: np.floor(x) == x),
    "ifelse": Function(lambda test, yes, no: np.where(test != 0, yes, no)),
    "pow": Function(lambda base, exponent: np.power(base, exponent, dtype=float)),
    "min": Function(np.minimum, is_increasing=True),
    "max": Function(np.maximum, is_increasing=True),
    "abs": Function(np.abs, 0),
    "floor": Function(np.floor, is_integer=True, is_increasing=True),
    "exp": Function(np.exp, TINY, is_increasing=True),
    "expm1": Function(np.expm1, -1, is_increasing=True),
    "log": Function(np.log, is_increasing=True),
    "log1p": Function(np.log1p, is_increasing=True),
    "softplus": Function(lambda x: np.logaddexp(0, x), TINY, is_increasing=True),
    "ilogit": Function(lambda x: 1 / (1 + np.exp(-x)), TINY, 1, is_increasing=True),
    "lgamma": Function(special.lgamma),
    "log_rising": Function(special.log_rising),
    "phi": Function(special.scipy("ndtr"), TINY, 1),
    "log_phi": Function(special.scipy("log_ndtr"), highest=0),
    "probit": Function(special.scipy("ndtri")),
    "sin": Function(np.sin, -1, 1),
    "cos": Function(np.cos, -1, 1),
    "tan": Function(np.tan),
    "arcsin": Function(np.arcsin, -math.pi / 2, math.pi / 2),
    "arccos": Function(np.arccos, 0, math.pi),
    "arctan": Function(np.arctan, -math.pi / 2, math.pi / 2),
    "log_gamma_cdf": Function(special.log_gamma_cdf, highest=0),
    "log_gamma_sf": Function(special.log_gamma_sf, highest=0),
    "log_beta_cdf": Function(special.log_beta_cdf, highest=0),
    # A log mass to divide by, or infinity if it is too small for that. It is never shown.
    "resolved": Function(lambda x: np.where(x < LEAST_LOG_MASS, math.inf, x)),
    "log_urn_sum": Function(special.log_urn_sum),
    "urn_quantile": Function(special.urn_quantile, 0, is_integer=True),
    "poisson_quantile": Function(special.count_quantile("poisson"), 0, is_integer=True),
    "binomial_quantile": Function(special.count_quantile("binom"), 0, is_integer=True),
    "negative_binomial_quantile": Function(special.count_quantile("nbinom"), 0, is_integer=True),
    **{name: Function(special.scipy(name)) for name in FROM_SCIPY},
}

TESTS = frozenset({"less", "at_most", "equal", "and", "or", "not", "is_integer"})
# Each of these takes an instruction or two.
ARITHMETIC = TESTS | {"add", "multiply", "ifelse", "min", "max", "abs", "floor"}


def _if_positive_definite(compute: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Apply to a stack of matrices, with NaN for each that is not symmetric positive definite."""

    def checked(matrices: Any) -> Any:
        finite = np.where(np.isfinite(matrices).all((-2, -1), keepdims=True), matrices, 0.0)
        roots = np.sqrt(np.abs(np.diagonal(finite, axis1=-2, axis2=-1)))
        scale = roots[..., :, None] * roots[..., None, :]
        symmetric = (np.abs(finite - finite.swapaxes(-2, -1)) <= 1e-7 * scale).all((-2, -1))
        valid = symmetric & (np.linalg.eigvalsh(finite / np.maximum(scale, TINY))[..., 0] > 0)
        result = np.asarray(
            compute(np.where(valid[..., None, None], finite, np.eye(roots.shape[-1])))
        )
        result[~valid] = np.nan
        return result

    return checked


def _order(values: Any) -> Any:
    return np.argsort(values, axis=-1, kind="stable")


# Functions of one whole vector or square matrix, computed for a stack of them at once.
# All but logdet give an array of the same shape.
ARRAY_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "logdet": _if_positive_definite(lambda matrices: np.linalg.slogdet(matrices)[1]),
    "inverse": _if_positive_definite(np.linalg.inv),
    "mexp": special.matrix_exponential,
    "sort": np.sort,
    "log_symmetric_sums": special.log_symmetric_sums,
    "order": lambda values: _order(values) + 1.0,
    "rank": lambda values: _order(_order(values)) + 1.0,
}
