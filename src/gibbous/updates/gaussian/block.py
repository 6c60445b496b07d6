"""An exact draw of all the unknowns that are jointly normal, by one sparse Cholesky factor.

The same factor integrates them out, so their variances move on the marginal density, and the funnel
between a variance and its effects is gone: Knorr-Held and Rue, "On block updating in Markov random
field models for disease mapping" (2002).

Where rounding spoils that factor, as when a scale goes to 0 or a covariate is far from 0, the same
factor is found by Givens rotations, which are slower but lose nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.adapt.chains import Chains, Window
from gibbous.algebra.intervals import Interval
from gibbous.derive.gaussian.precisions import with_finite_precision
from gibbous.derive.gaussian.quadratic import NotQuadratic, products
from gibbous.derive.gaussian.vectors import log_density_by_squares
from gibbous.distributions.declaration import Space
from gibbous.errors import listing
from gibbous.lanes import random
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value, maximum
from gibbous.lower.frame import Frame
from gibbous.lower.givens import GivensMatrix
from gibbous.lower.limits import is_near_limit, unless_lost
from gibbous.lower.sparse import SparseMatrix
from gibbous.lower.state import State
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.model.sparse.elimination import TooWide
from gibbous.updates.gaussian.form import Form
from gibbous.updates.hyperparameters import Hyperparameters
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Sweep, Update, product_of

_MAX_MEMBERS, _MAX_HYPERPARAMETERS = 200_000, 8
# With more rows than this for each member, rotations cost too much to spend on the far proposals of
# a slice step. A chain then takes them up for good when it first comes near needing them.
_CHEAP_ROWS = 8
_HAS_TRIED, _HAS_DRAWN = 1.0, 2.0  # How far a chain has got with rotations.


class GaussianBlock(Update):
    def __init__(self, members: Sequence[Unknown], candidates: Sequence[Unknown]) -> None:
        """Of the `candidates`, a few that its factors mention move with it integrated out."""
        model, names = members[0].model, {x.name for x in members}
        factors = model.readers(names)
        positions = positions_by_array(sorted(members, key=lambda x: x.name))
        finite = [with_finite_precision(x, model) for x in factors]
        terms = [
            y for x in finite for y in products(x, names, model, log_density_by_squares(x, model))
        ]
        self._form = Form(terms, positions, model.store)
        read = set().union(*(x.unknowns for x, _ in self._form.sources))
        read |= model.indirect_inputs(read)
        hypers = [x for x in candidates if x.name in read and x.target.space is Space.REAL]
        hypers.sort(key=lambda x: x.table.size)
        fit = np.cumsum([x.table.size for x in hypers]) <= _MAX_HYPERPARAMETERS
        hypers = hypers[: int(fit.sum())]
        super().__init__(*members, *hypers)
        self._hypers = Hyperparameters(hypers, factors) if hypers else None
        self.limit = f"the precision matrix of {listing(sorted(names))} is lost in rounding"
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

    def tune(self, chains: Chains, window: Window) -> float:
        # Early in warm-up, a chain may have needed rotations only because of where it started.
        is_needed = window.number > 1 and self.is_needed(chains)
        chains.write((self, "has rotated"), _HAS_DRAWN * is_needed)
        return self._hypers.tune(chains, window) if self._hypers else 0.0

    def is_needed(self, chains: Chains) -> bool:
        """Rotations that never give a draw, as for a singular matrix, are of no use."""
        return bool(self._form.squares and (chains.read((self, "has rotated")) == _HAS_DRAWN).any())

    def _matrix(self, code: Function) -> SparseMatrix:
        return SparseMatrix(code, self._form.pattern, self._form.count, self)

    def _found(self, code: Function) -> tuple[Memory, ...]:
        """The log of the integral over the members, its rounding, and that without rotations."""
        return tuple(code.workspace(3, self) + k for k in range(3))

    def _fill(self, code: Function, matrix: SparseMatrix, weights: Memory, count: int) -> None:
        """With the first so many terms."""
        form = self._form
        code.clear(matrix.entries, code.number(len(form.pattern.rows)))
        with code.loop(code.number(count)) as k:
            term = code.table(form.values)[k] * weights[code.table(form.weights)[k]]
            matrix.entries[code.table(form.slots)[k]] += term

    def _emit_marginal(self, state: State, code: Function) -> None:
        """Fill and factorise the matrix, and leave what is `_found`."""
        form, matrix = self._form, self._matrix(code)
        weights = emit_weights(form, Frame.root(state, code))
        log_integral, rounding, plain_rounding = self._found(code)
        self._fill(code, matrix, weights, len(form.slots))
        log_integral[0], rounding[0] = self._integral(matrix)
        plain_rounding[0] = rounding[0]
        if (squares := form.squares) is None:
            return
        is_cheap = code.number(int(len(squares.row_weights) <= _CHEAP_ROWS * (form.count + 10))) > 0
        has_rotated = code.workspace(1, (self, "has rotated"))[0] > 0.0
        lanes = is_near_limit(rounding[0]) & (has_rotated | is_cheap)
        with code.when(lanes.any(), likely=False), code.meter.repeated(0):
            rotated = GivensMatrix(code, form.pattern, self)
            self._fill(code, rotated, weights, form.other_count)
            places, starts = code.table(squares.places), code.table(squares.starts)
            with code.loop(code.number(len(squares.row_weights))) as row:
                with code.loop(starts[row + 1], starts[row]) as k:
                    value = code.table(squares.values)[k] * weights[code.table(squares.weights)[k]]
                    rotated.add_to_row(places[k], value)
                weight = weights[code.table(squares.row_weights)[row]]
                rotated.rotate_row(places[starts[row]], weight, lanes)
            for memory, value in zip(
                (log_integral, rounding), self._integral(rotated), strict=True
            ):
                memory[0] = lanes.select(value, memory[0])
            matrix.copy_factor(rotated, lanes)

    def _integral(self, matrix: SparseMatrix) -> tuple[Value, Value]:
        """Factorise. Returns the log of the integral over the members, and its rounding."""
        value = -0.5 * (matrix.factorise() + matrix.corner)
        rounding = matrix.rounding(with_corner=self._hypers is not None)
        return value, value.is_finite().select(rounding, math.inf)

    def _log_integral(self, code: Function) -> Value:
        log_integral, rounding, _ = self._found(code)
        return unless_lost(log_integral[0], rounding[0])

    def _emit_draw(self, sweep: Sweep, lanes: Value) -> None:
        form, root, code = self._form, sweep.root, sweep.root.code
        _, rounding, plain_rounding = self._found(code)
        has_rotated = code.workspace(1, (self, "has rotated"))
        has_no_resort = (has_rotated[0] > 0.0) | (form.squares is None)
        self.mark_limit(code, is_near_limit(rounding[0]) & has_no_resort, lanes)
        is_finite = self._log_integral(code).is_finite()
        progress = maximum(has_rotated[0], is_finite.select(_HAS_DRAWN, _HAS_TRIED))
        has_rotated[0] = (lanes & is_near_limit(plain_rounding[0])).select(progress, has_rotated[0])
        lanes &= is_finite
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
        with state.program.function() as marginal:
            self._emit_marginal(state, marginal)

        def costly() -> Value:
            code.call(marginal)
            return self._log_integral(code)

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
        x.target.space in (Space.REAL, Space.VECTOR)
        and x.model.facts.support(x.target.law) == Interval()
        and x.name not in x.model.stored
        and _stays_quadratic(x.model, set(), x.name)
    )


def gaussian_blocks(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """Each is grown from the largest arrays down, while its log density stays quadratic."""
    model, sizes = unknowns[0].model, dict[str, int]()
    observed = [piece for role, piece in model.pieces if role is not Role.UNKNOWN]
    sliced = [x.unknown for x in singles if x.is_sliced and not x.unknown.target.space.is_discrete]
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
        if sum(sizes[name] for name in names) > _MAX_MEMBERS:
            continue
        try:
            block = GaussianBlock([x for x in left if x.name in names], others)
        except TooWide:
            continue
        left = [x for x in left if x not in block.unknowns]
        waiting = [name for name in waiting if all(x.name != name for x in block.unknowns)]
        yield block
