"""An exact draw of all the unknowns that are jointly normal, by one sparse Cholesky factor.

The same factor integrates them out, so their variances move on the marginal density, and the funnel
between a variance and its effects is gone: Knorr-Held and Rue, "On block updating in Markov random
field models for disease mapping" (2002).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.algebra.intervals import Interval
from gibbous.derive.gaussian.quadratic import NotQuadratic, products
from gibbous.distributions.declaration import Space
from gibbous.errors import listing
from gibbous.lanes import random
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value
from gibbous.lower.frame import Frame
from gibbous.lower.sparse import SparseMatrix
from gibbous.lower.state import State
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.model.sparse.elimination import TooWide
from gibbous.updates.gaussian.form import Form
from gibbous.updates.hyperparameters import LARGEST_TERMS, MARGIN, Hyperparameters
from gibbous.updates.tuning import Chains, Tuner
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Sweep, Update, product_of

_MOST_MEMBERS, _MOST_HYPERPARAMETERS = 200_000, 8


class GaussianBlock(Update):
    def __init__(self, members: Sequence[Unknown], candidates: Sequence[Unknown]) -> None:
        """Of the `candidates`, a few that its factors mention move with it integrated out."""
        model, names = members[0].model, {x.name for x in members}
        factors = model.readers(names)
        positions = positions_by_array(sorted(members, key=lambda x: x.name))
        self._form = Form(
            [y for x in factors for y in products(x, names, model)], positions, model.store
        )
        read = set().union(*(x.unknowns for x, _ in self._form.sources))
        read |= model.behind(read)
        hypers = [x for x in candidates if x.name in read and x.subject.space is Space.REAL]
        hypers.sort(key=lambda x: x.table.size)
        fit = np.cumsum([x.table.size for x in hypers]) <= _MOST_HYPERPARAMETERS
        hypers = hypers[: int(fit.sum())]
        super().__init__(*members, *hypers)
        self._hypers = Hyperparameters(hypers, factors) if hypers else None
        self._function = f"marginal {list(model.store.definitions).index(self.name)}"
        self.method = "Gaussian block"
        verb = "are jointly" if len(names) > 1 else "is"
        self.reason = f"{listing(sorted(names))} {verb} normal given the rest"
        if hypers:
            self.reason += f", and integrated out to move {self._hypers}"

    @property
    def marginal(self) -> str:
        if not self._hypers:
            return ""
        names = list(self._form.positions)
        return (
            f"the greatest value over {listing(names)} of "
            f"{product_of(self.unknown.model.readers(names))}, divided by the root of the "
            "determinant of their precision matrix"
        )

    def tuner(self, chains: Chains) -> Tuner:
        return self._hypers.tuner(chains) if self._hypers else super().tuner(chains)

    def is_reliable(self, chains: Chains) -> bool:
        chains.call(self._function, 1)
        return bool(np.isfinite(chains.read(self)).all())

    def _matrix(self, code: Function) -> SparseMatrix:
        return SparseMatrix(code, self._form.pattern, self._form.count, self)

    def _emit_marginal(self, state: State, code: Function) -> None:
        """Fill and factorise the matrix, and leave the log of the integral over the members.

        That is NaN where rounding spoils it, or, if the function's argument is 1, nearly does.
        """
        form, root, matrix = self._form, Frame.root(state, code), self._matrix(code)
        weights = emit_weights(form, root)
        code.clear(matrix.entries, code.number(len(form.pattern.rows)))
        with code.loop(code.number(len(form.slots))) as k:
            term = code.table(form.values)[k] * weights[code.table(form.weights)[k]]
            matrix.entries[code.table(form.slots)[k]] += term
        corner = matrix.entries + code.number(len(form.pattern.rows) - 1)
        margin = (code.arguments[0] > 0).select(MARGIN, 1.0)
        is_precise = abs(corner[0]) * margin < LARGEST_TERMS
        log_determinant = matrix.factorise(margin)
        code.workspace(1, self)[0] = is_precise.select(
            -0.5 * (log_determinant + corner[0]), math.nan
        )

    def _emit_draw(self, sweep: Sweep, lanes: Value) -> None:
        form, root, code = self._form, sweep.root, sweep.root.code
        lanes &= code.workspace(1, self)[0].is_finite()
        drawn, stream = code.workspace(form.count + 1), sweep.stream.only(lanes)
        code.is_hot = form.count > 30
        with code.loop(code.number(form.count)) as k:
            drawn[k] = random.normal(stream)
        code.is_hot = False
        drawn[code.number(form.count)] = 1.0
        self._matrix(code).solve_upper(drawn, drawn)
        first = 0
        for name, positions in form.positions.items():
            own = slice(first, first := first + len(positions))
            array, places = root.state.array(code, name), code.table(form.pattern.place[own])
            with code.loop(code.number(len(positions))) as k:
                cell = array + code.table(positions)[k]
                cell[0] = lanes.select(drawn[places[k]] + code.table(form.centre[own])[k], cell[0])

    def emit(self, sweep: Sweep) -> None:
        state, code = sweep.root.state, sweep.root.code
        with state.program.function(self._function) as marginal:
            self._emit_marginal(state, marginal)

        def costly() -> Value:
            code.call(marginal)
            return code.workspace(1, self)[0]

        if self._hypers:
            self._hypers.emit(sweep, costly, lambda lanes: self._emit_draw(sweep, lanes))
        else:
            costly()
            self._emit_draw(sweep, code.mask(True))


def emit_weights(form: Form, root: Frame) -> Memory:
    code = root.code
    weights, first = code.workspace(form.weight_count + len(form.triples)), 1
    weights[0] = 1.0
    for x, table in form.sources:
        own = weights + code.number(first)
        for frame in root.over(table, [x]):
            own[frame.row.number] = frame.real(x)
        first += table.size
    with code.loop(code.number(len(form.triples))) as k:
        a, b, c = (weights[code.table(column)[k]] for column in form.triples.T)
        (weights + code.number(first))[k] = a * b * c
    return weights


def _stays_quadratic(model: BoundFactors, names: set[str], added: str) -> bool:
    """Whether a log density that is quadratic in some arrays is so with one more."""
    try:
        for factor in model.readers([added]):
            products(factor, names | {added}, model)
    except NotQuadratic:
        return False
    return True


def is_normal_given_the_rest(x: Unknown) -> bool:
    """Whether its array is."""
    return (
        x.subject.space in (Space.REAL, Space.VECTOR)
        and x.model.facts.support(x.subject.law) == Interval()
        and x.name not in x.model.stored
        and _stays_quadratic(x.model, set(), x.name)
    )


def gaussian_blocks(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """Each is grown from the largest arrays down, while its log density stays quadratic."""
    model, sizes = unknowns[0].model, dict[str, int]()
    observed = [piece for role, piece in model.pieces if role is not Role.UNKNOWN]
    sliced = [x.unknown for x in singles if x.is_sliced and not x.unknown.subject.space.is_discrete]
    for x in unknowns:
        sizes[x.name] = sizes.get(x.name, 0) + len(x.positions)
    unfit = {x.name for x in unknowns if not is_normal_given_the_rest(x)}
    by_size = sorted(sizes, key=sizes.__getitem__, reverse=True)
    waiting, left = [name for name in by_size if name not in unfit], list(unknowns)
    while waiting:
        names: set[str] = set()
        for name in waiting:
            names |= {name} if _stays_quadratic(model, names, name) else set()
        waiting = [name for name in waiting if name not in names]
        others, factors = [x for x in left if x.name not in names], set(model.readers(names))
        if factors.isdisjoint(observed) and any(factors.intersection(x.factors) for x in sliced):
            continue  # The mean of non-normal effects moves better with them, in a gradient block.
        if sum(sizes[name] for name in names) > _MOST_MEMBERS:
            continue
        try:
            block = GaussianBlock([x for x in left if x.name in names], others)
        except TooWide:
            continue
        left = [x for x in left if x not in block.unknowns]
        waiting = [name for name in waiting if all(x.name != name for x in block.unknowns)]
        yield block
