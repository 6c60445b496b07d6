"""Two cases in which compatible conditionals can be shown to have no proper joint density."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from gibbous.algebra.expressions import Expr, all_of
from gibbous.algebra.rewrite import substitute
from gibbous.derive.checks.tails import POINT, divergence
from gibbous.distributions.continuous import NORMAL
from gibbous.errors import GibbousError, listing
from gibbous.model.evaluation.batch import Batch
from gibbous.model.statements import Stochastic

_MAX_NORMALS = 1_000
_SINGULAR = 1e-10  # As an eigenvalue of a precision matrix with a unit diagonal.
_IMPROPER = "these conditionals agree, but their joint density is improper"
_CURE = "The chain would drift for ever. Check the constants, or truncate them with T(, )."


def check_proper(statements: Sequence[Stochastic], states: Batch) -> None:
    """Raise an error if some conditionals, which read no stored node, are plainly improper."""
    scalars = [s for s in statements if not s.element.indices]
    for first, second in itertools.permutations(scalars, 2):
        if first.name in second.unknowns:
            _check_marginal(first, second, states)
    _check_normals(statements, states.take(np.arange(1)))


def _check_marginal(first: Stochastic, other: Stochastic, states: Batch) -> None:
    """Test the tails of p(x), which is in proportion to p(x | y) / p(y | x) at any y."""
    ratio = first.law.log_density(first.node) - other.law.log_density(other.node)
    inside = all_of(x.test for s in (first, other) for x in s.law.conditions(s.node))
    ratio, inside = (substitute(x, {first.element: POINT}) for x in (ratio, inside))
    is_integer = first.law.distribution.space.is_discrete
    if tail := divergence(ratio, inside, first.law.bounds, is_integer, states, is_ratio=True):
        cause = (
            f"{_IMPROPER}: p({first.name} | {other.name}) / p({other.name} | {first.name}), the "
        )
        cause += f"marginal of {first.name}, has infinite mass as {first.name} goes to {tail.place}"
        raise GibbousError(cause, first.span, _CURE)


def _check_normals(statements: Sequence[Stochastic], state: Batch) -> None:
    """Check that nodes that are jointly normal given the rest have a definite precision."""
    normals = [s for s in statements if s.law.distribution is NORMAL and not s.law.is_bounded]
    names, store = {s.name for s in normals}, state.store
    normals = [s for s in normals if names.isdisjoint(s.law.arguments[1].unknowns)]
    tables = [store.table(s) for s in normals]
    count = sum(table.size for table in tables)
    if not 0 < count <= _MAX_NORMALS:
        return
    nudged, rows = state.take(np.zeros(count, int)), itertools.count()
    for s, table in zip(normals, tables, strict=True):
        for position in table.flat_positions(s.element):
            nudged.states[s.name].reshape(count, -1)[next(rows), position] += 1

    def arguments(batch: Batch, k: int) -> np.ndarray:
        parts: list[Expr] = [s.law.arguments[k] for s in normals]
        return np.hstack([batch.evaluate(x, s.domain) for x, s in zip(parts, normals, strict=True)])

    slopes, roots = arguments(nudged, 0) - arguments(state, 0), np.sqrt(arguments(state, 1))
    scaled = np.eye(count) - slopes * roots / roots.T
    if np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled + scaled.T)[0] < 2 * _SINGULAR:
        shown = listing(dict.fromkeys(s.name for s in normals))
        cause = f"{_IMPROPER}: the precision matrix of {shown} is not positive definite"
        raise GibbousError(cause, normals[0].span, _CURE)
