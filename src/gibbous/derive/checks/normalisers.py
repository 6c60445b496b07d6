"""Noticing a field whose normalising constant depends on an unknown, and has been left out."""

from __future__ import annotations

from gibbous.algebra.expressions import Call, Expr
from gibbous.algebra.rewrite import refs, walk
from gibbous.errors import warn
from gibbous.model.factors import Factors


def warn_of_missing_normalisers(model: Factors) -> None:
    """Warn of a factor that ties labels together by a real unknown, with no normaliser.

    A normalising constant would need a logarithm of that unknown, or a factor that has no labels.
    """
    discrete = {s.name for s in model.stochastic if s.law.distribution.space.is_discrete}
    factors = {s: s.law.arguments[0] for s in model.stochastic if s.is_factor_only}
    constants = (x for x in factors.values() if _has_logarithm(x) or not _labels(x, discrete))
    excused = discrete.union(*(x.unknowns for x in constants))
    for factor, x in factors.items():
        labels = _labels(x, discrete)
        fields = [name for name in labels if labels.count(name) > 1]
        for unknown in sorted(x.unknowns - excused)[: bool(fields)]:
            warn(
                f"{factor.span.place}: {factor.name} ties the elements of {fields[0]} together by "
                f"the unknown {unknown}, but nothing divides by its sum over all values of "
                f"{fields[0]}. So the draws of {unknown} will not be its posterior. "
                f"Fix {unknown}, or subtract the log of that sum in another factor."
            )


def _labels(x: Expr, discrete: set[str]) -> list[str]:
    """Return the name of a discrete array for each different mention of it."""
    return [ref.name for ref in dict.fromkeys(refs(x)) if ref.name in discrete]


def _has_logarithm(x: Expr) -> bool:
    calls = (y for y in walk(x) if isinstance(y, Call) and y.unknowns)
    return any(y.function in ("log", "log1p", "softplus") for y in calls)
