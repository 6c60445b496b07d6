"""The vector code of each primitive function in `gibbous.algebra.functions`.

Tests, sums, products and `ifelse` are not here: `arithmetic` builds those from their parts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from gibbous.algebra.functions import FROM_SCIPY, LEAST_LOG_MASS
from gibbous.distributions.declaration import Block
from gibbous.distributions.multivariate import cholesky_factor, matrix_exponential
from gibbous.lanes import counting, elementary, linalg, special
from gibbous.lanes.values import Value, floor, maximum, minimum, sqrt

PRIMITIVES: dict[str, Callable[..., Value]] = {
    "pow": elementary.power,
    "min": minimum,
    "max": maximum,
    "abs": abs,
    "floor": floor,
    "resolved": lambda x: (x < LEAST_LOG_MASS).select(math.inf, x),
    "exp": elementary.exp,
    "expm1": elementary.expm1,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "softplus": elementary.softplus,
    "ilogit": elementary.ilogit,
    "lgamma": special.lgamma,
    "log_rising": special.log_rising,
    "phi": special.phi,
    "log_phi": special.log_phi,
    "probit": special.probit,
    "sin": elementary.sin,
    "cos": elementary.cos,
    "tan": special.tan,
    "arcsin": special.arcsin,
    "arccos": special.arccos,
    "arctan": special.arctan,
    "log_gamma_cdf": special.log_gamma_cdf,
    "log_gamma_sf": special.log_gamma_sf,
    "log_beta_cdf": special.log_beta_cdf,
    "log_urn_sum": counting.log_urn_sum,
    "urn_quantile": counting.urn_quantile,
    "poisson_quantile": counting.poisson_quantile,
    "binomial_quantile": counting.binomial_quantile,
    "negative_binomial_quantile": counting.negative_binomial_quantile,
    **{name: functools.partial(special.scipy_special, name) for name in FROM_SCIPY},
}

_HIGHEST_BY_MULTIPLYING = 8


def constant_power(base: Value, exponent: float) -> Value:
    """By multiplying and square roots where that is possible. The exponent is positive."""
    if exponent > _HIGHEST_BY_MULTIPLYING or not (2 * exponent).is_integer():
        return elementary.power(base, exponent)  # type: ignore[arg-type]
    if exponent <= 1:
        return base if exponent == 1 else sqrt(base)
    if exponent % 2:
        return base * constant_power(base, exponent - 1)
    return constant_power(base * base, exponent / 2)


def _log_determinant(matrix: Block) -> Value:
    return linalg.log_determinant(cholesky_factor(matrix).memory, matrix.length)


def _filling(fill: Callable[..., None]) -> Callable[[Block], Block]:
    def apply(argument: Block) -> Block:
        result = argument.blank()
        fill(argument.memory, result.memory, argument.length)
        return result

    return apply


ARRAY_PRIMITIVES: dict[str, Callable[[Block], Block | Value]] = {
    "logdet": _log_determinant,
    "inverse": lambda matrix: _filling(linalg.invert)(cholesky_factor(matrix)),
    "mexp": matrix_exponential,
    "log_symmetric_sums": _filling(counting.log_symmetric_sums),
    "sort": _filling(linalg.sort),
    "order": _filling(linalg.order),
    "rank": _filling(linalg.rank),
}
