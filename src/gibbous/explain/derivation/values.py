"""A conditional's expressions as numbers, at a state that the user gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbous.algebra.expressions import Counter, Expr
from gibbous.algebra.rewrite import names_in, refs, substitute
from gibbous.derive.target import TargetNode
from gibbous.errors import GibbousError, did_you_mean, listing
from gibbous.explain.derivation.result import PrintedConditional
from gibbous.model.binding import Values, bind
from gibbous.model.evaluation.joint import flat_state
from gibbous.model.factors import BoundFactors, Factors
from gibbous.model.statements import Deterministic, Specification
from gibbous.model.tables import Arrays, Floats, Table

POINT = Counter("#point")
_AT_ONCE = 128  # Points, each of which may take a pass over all the data.


@dataclass(frozen=True)
class Overlay:
    """Some arrays, which hide any of the same names among others."""

    front: Mapping[str, Floats]
    back: Arrays

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of an array."""
        return self.front[name].shape if name in self.front else self.back.shape(name)

    def values(self, name: str) -> Floats:
        """Return the values of an array, flat."""
        return self.front[name].reshape(-1) if name in self.front else self.back.values(name)


def computed_from(factors: Factors, wanted: set[str]) -> tuple[list[Deterministic], set[str]]:
    """Find the deterministic statements that some arrays need, and the arrays that those read."""
    statements: list[Deterministic] = []
    while more := [
        s for s in factors.statements if isinstance(s, Deterministic) and s.name in wanted
        if s not in statements
    ]:  # fmt: skip
        statements += more
        wanted = wanted | names_in(x for s in more for x in s.expressions)
    drawn = {s.name for s in factors.stochastic}
    return statements, wanted - ({s.name for s in statements} - drawn)


def _needed_for(
    result: PrintedConditional, expressions: Iterable[Expr]
) -> tuple[list[Deterministic], set[str]]:
    read = names_in([*expressions, *result.target.domain.parts])
    return computed_from(result.factors, {name for name in read if "#" not in name})


def check_state(
    result: PrintedConditional,
    state: Values,
    expressions: Iterable[Expr],
    optional: Iterable[str] = (),
) -> None:
    """Check that a state has only the model's names, and all that some expressions need."""
    factors, needed = result.factors, _needed_for(result, expressions)[1].difference(optional)
    if store := factors.facts.store:
        unknown = {s.name for s in factors.stochastic if np.isnan(store.values(s.name)).all()}
        _check_names(state, {*store.data, *store.definitions}, needed & unknown, "")
    else:
        hint = "The model has no data, so give those too."
        _check_names(state, result.tidier.names, needed, hint)


def arrays_at(result: PrintedConditional, state: Values, expressions: Sequence[Expr]) -> Arrays:
    """Gather all the arrays that some expressions read, from a state and the data."""
    check_state(result, state, expressions)
    if not isinstance(factors := result.factors, BoundFactors):
        statements, _ = _needed_for(result, expressions)
        return bind(Specification((), preparations=tuple(statements)), state).store
    store, drawn = factors.store, {s.name for s in factors.stochastic}
    for name in state.keys() - drawn:
        if name in store.data and not np.array_equal(state[name].flat, store.data[name].flat, True):
            cure = "Leave it out, or make the model again with other data."
            raise GibbousError(f"the state changes {name}, which the data fix", cure=cure)
    return factors.binding.at_state(
        {k: flat_state(k, state[k], store) for k in state.keys() & drawn}
    )


def _check_names(state: Values, known: set[str], needed: set[str], hint: str) -> None:
    for name in state.keys() - known:
        cure = did_you_mean(name, known) + "Give values for the model's own names."
        raise GibbousError(f"the state gives {name}, which is not in the model", cure=cure)
    if lacking := sorted(needed - state.keys()):
        cure = f"This conditional depends on {listing(sorted(needed))}. {hint}".strip()
        raise GibbousError(f"the state has no value for {listing(lacking)}", cure=cure)


@dataclass(frozen=True)
class NodeAtState:
    """One node of a target, with a value for everything else."""

    target: TargetNode
    row: Table  # With no axes.

    def __call__(self, x: Expr) -> Floats:
        """Evaluate a number, or all the elements of an array."""
        value = self.row.evaluate(x)
        shape = [int(self.row.evaluate(length)) for length in getattr(x, "shape", ())]
        return np.broadcast_to(value, shape)

    def with_arrays(self, arrays: Arrays) -> NodeAtState:
        """Return the same node, with other values for everything else."""
        return replace(self, row=Table(arrays, (), self.row.counters))

    def along(self, x: Expr, points: Any) -> Floats:
        """Evaluate an expression at each of several values of the target."""
        points = np.asarray(points, float)
        if self.target.axes.loops:
            overlays = (Overlay({self.target.name: point}, self.row.arrays) for point in points)
            return np.array([self.with_arrays(overlay)(x) for overlay in overlays])
        x = substitute(x, {self.target.value(): POINT})
        values = [np.zeros(0)]
        for start in range(0, points.size, _AT_ONCE):
            some = points.reshape(-1)[start : start + _AT_ONCE]
            table = Table(self.row.arrays, some.shape, self.row.counters | {POINT: some})
            values.append(table.flat(table.evaluate(x)))
        return np.concatenate(values).reshape(points.shape)

    def lacking(self, x: Expr) -> list[str]:
        """List the arrays that an expression reads and that have gaps."""
        names = {ref.name for ref in refs(x) if "#" not in ref.name}
        return sorted(name for name in names if np.isnan(self.row.arrays.values(name)).any())


def moved(site: NodeAtState, state: Values, value: Floats) -> Values:
    """Copy a state, with another value for one node."""
    element, arrays = site.target.element, site.row.arrays
    if not element.indices:
        return {**state, element.name: np.reshape(value, ())}
    values = arrays.values(element.name).copy()
    elements = site.row.under(site.target.axes)
    values[elements.flat_positions(element)] = value.reshape(-1)
    return {**state, element.name: values.reshape(arrays.shape(element.name))}
