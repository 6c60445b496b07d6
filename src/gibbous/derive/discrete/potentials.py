"""One factor as a table over the values of the finite unknowns, or *labels*, that it mentions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Set
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import (
    IDENTITIES,
    Array,
    Counter,
    Domain,
    Expr,
    Loop,
    Number,
    Reduce,
    Ref,
    combine,
    ifelse,
    reduce,
)
from gibbous.algebra.rewrite import map_children, refs, substitute
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.model.store import Store
from gibbous.model.tables import Table

_MAX_COMPARED_ENTRIES = 64  # Rows of a larger table are compared by its formula.


class Untabulated(Exception):
    """A factor reads an array in a way that no small table can hold."""


@dataclass(frozen=True, eq=False)
class Potential:
    """A factor's log density at each value of the labels in a row, less any constant.

    The table of one row of the factor has an entry for each of `bodies` in each row of `domain`.
    """

    factor: Stochastic
    mentions: tuple[Ref, ...]
    steps: tuple[int, ...]  # The stride of each mention in the table.
    domain: Domain  # Under the factor's: a loop for each mention that is not written out.
    bodies: tuple[Expr, ...]
    size: int  # The entries for each row of the factor.

    @property
    def uses(self) -> list[Expr]:
        """The expressions that a row of the factor computes."""
        return [reduce("add", self.domain, body) for body in self.bodies]

    def entries_at(self, state: Store) -> NDArray[np.float64]:
        """Evaluate the table of each row of the factor, at some values of the other unknowns."""
        table = state.table(self.factor).under(self.domain)
        columns = [table.flat(table.evaluate(body)) for body in self.bodies]
        return np.stack(columns, axis=-1).reshape(-1, self.size)

    @property
    def compared(self) -> list[Expr]:
        """Return what duplicate rows share: a small table's entries, or a large one's formula."""
        if (
            self.size <= _MAX_COMPARED_ENTRIES
        ):  # Not `uses`, for unlike tables may have the same sum.
            return [Array(self.domain, x) if self.domain.loops else x for x in self.bodies]
        unknowns: dict[Expr, Expr] = {x: Ref(x.name) for x in self.domain.counters}
        return [substitute(body, unknowns) for body in self.bodies]


def potential_of(factor: Stochastic, values: Mapping[str, range], model: BoundFactors) -> Potential:
    """Tabulate a factor over the arrays that have some `values`, or raise `Untabulated`."""
    table = model.store.table(factor)
    if values.keys() & model.indirect_inputs(factor.unknowns):
        raise Untabulated
    density = model.varying_density(factor, is_stable=False)
    body = _unrolled(density, values.keys(), table, model.heuristics.max_tabulated_terms)
    mentions = dict.fromkeys(x for x in refs(body) if x.name in values and not x.is_known)
    if any(x.counters - factor.domain.counters for x in mentions):
        raise Untabulated
    if any(index.unknowns for x in mentions for index in x.indices):
        raise Untabulated
    binary = [x for x in mentions if values[x.name] == range(2)]
    written = binary[: model.heuristics.max_unrolled_labels]
    looped = [x for x in mentions if x not in written]
    shape = [len(values[x.name]) for x in (*looped, *written)]
    if math.prod(shape) * table.size > model.heuristics.max_table_entries:
        raise Untabulated
    ends = ([Number(float(values[x.name][end])) for end in (0, -1)] for x in looped)
    loops = [Loop(Counter(f"#label{k}"), *limits) for k, limits in enumerate(ends)]
    body = substitute(body, {x: loop.counter for x, loop in zip(looped, loops, strict=True)})
    choices = itertools.product((Number(0.0), Number(1.0)), repeat=len(written))
    cases = (substitute(body, dict(zip(written, x, strict=True))) for x in choices)
    bodies = tuple(map(model.stable, cases))  # After the labels have values, so that more cancels.
    steps = tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))
    return Potential(
        factor, (*looped, *written), steps, Domain(tuple(loops)), bodies, math.prod(shape)
    )


def _unrolled(x: Expr, labels: Set[str], table: Table, max_terms: int) -> Expr:
    """Write out each short sum over the labels, term by term."""
    if labels.isdisjoint(x.unknowns):
        return x
    inside = (y for y in refs(x) if y.name in labels and not y.is_known)
    if not isinstance(x, Reduce) or all(y.counters <= x.counters for y in inside):
        return map_children(x, lambda child: _unrolled(child, labels, table, max_terms))
    loop, *others = x.domain.loops
    if (loop.first.counters | loop.last.counters) - table.counters.keys():
        raise Untabulated
    longest = table.evaluate(loop.last - loop.first + 1).max()
    if not longest <= max_terms:
        raise Untabulated
    rest = reduce(x.function, Domain(tuple(others), x.domain.conditions), x.body)
    identity, terms = IDENTITIES[x.function], []
    for k in range(int(longest)):
        term = _unrolled(substitute(rest, {loop.counter: loop.first + k}), labels, table, max_terms)
        is_inside = loop.first + k <= loop.last
        terms.append(term if table.evaluate(is_inside).all() else ifelse(is_inside, term, identity))
    return combine(x.function, terms)
