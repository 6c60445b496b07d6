"""The density of what is seen of a node: some elements of a vector, or bounds on a number."""

from __future__ import annotations

from dataclasses import replace

from gibbous.algebra.expressions import (
    INFINITY,
    ZERO,
    Array,
    Expr,
    call,
    equal,
    ifelse,
)
from gibbous.algebra.rewrite import at, elementwise, over, tabulate
from gibbous.distributions.continuous import LOG_TWO_PI
from gibbous.distributions.law import Law
from gibbous.distributions.matrices import MULTIVARIATE_T, NORMAL_BY_COVARIANCE, t_density_at
from gibbous.distributions.multivariate import (
    DIRICHLET,
    MULTINOMIAL,
    MULTIVARIATE_NORMAL,
    inverse,
    log_determinant,
    quadratic_form,
)


def log_probability_within(law: Law, lower: Expr, upper: Expr) -> Expr:
    """Return log P(lower ≤ X ≤ upper), where either bound may be infinite in some rows."""
    divisor: Expr = ZERO
    if law.is_bounded:
        lower, upper = call("max", lower, law.lower), call("min", upper, law.upper)
        divisor = law.log_divisor()

    def mass(least: Expr, most: Expr) -> Expr:
        return replace(law, lower=least, upper=most).log_mass()

    is_open_above = equal(upper, INFINITY)
    below = ifelse(is_open_above, 0, mass(-INFINITY, upper))
    above = ifelse(is_open_above, mass(lower, INFINITY), mass(lower, upper))
    return ifelse(equal(lower, -INFINITY), below, above) - divisor


def log_density_of_part(law: Law, x: Array, is_seen: Array) -> Expr | None:
    """Return the marginal log density of the elements that are seen, if it has a formula."""
    if law.distribution in (MULTIVARIATE_NORMAL, NORMAL_BY_COVARIANCE, MULTIVARIATE_T):
        return _elliptical(law, x, is_seen)
    if law.distribution not in (MULTINOMIAL, DIRICHLET):
        return None

    def lumped(values: Expr) -> Expr:
        """Merge the missing cells into one, which leaves the family the same."""
        rest = over("add", elementwise(lambda v, seen: ifelse(seen, 0, v), values, is_seen))
        last = x.shape[0] + 1

        def cell(k: Expr) -> Expr:
            inside = call("min", k, last - 1)
            return ifelse(k < last, ifelse(at(is_seen, inside), at(values, inside), 0), rest)

        return tabulate([last], cell)

    weights, *size = law.arguments
    return Law(law.distribution, (lumped(weights), *size)).log_density(lumped(x))


def _elliptical(law: Law, x: Array, is_seen: Array) -> Expr:
    """Give the marginal of a normal or a t, with the identity in the covariance's gaps."""
    mean, matrix, *df = law.arguments
    assert isinstance(matrix, Array)
    covariance = matrix if law.distribution is NORMAL_BY_COVARIANCE else inverse(matrix)
    part = tabulate(
        matrix.shape,
        lambda j, k: ifelse(at(is_seen, j) * at(is_seen, k), at(covariance, j, k), equal(j, k)),
    )
    assert isinstance(part, Array)
    filled = elementwise(lambda v, m, seen: ifelse(seen, v, m), x, mean, is_seen)
    distance, n = quadratic_form(filled, mean, inverse(part)), over("add", is_seen)
    if not df:
        return -(log_determinant(part) + n * LOG_TWO_PI + distance) / 2
    return t_density_at(distance, -log_determinant(part), n, df[0])
