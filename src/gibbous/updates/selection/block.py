"""Variable selection in a normal linear model, on sums over the data that are computed once."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gibbous.adapt.chains import Chains, Window
from gibbous.algebra.intervals import Interval
from gibbous.derive.gaussian.quadratic import NotQuadratic
from gibbous.derive.gaussian.switches import Effects
from gibbous.distributions.continuous import NORMAL
from gibbous.distributions.declaration import Space
from gibbous.errors import listing
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.lower.frame import Frame
from gibbous.lower.limits import is_near_limit, unless_lost
from gibbous.lower.state import State
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.statements import Stochastic
from gibbous.updates.gaussian.block import emit_weights
from gibbous.updates.hyperparameters import Hyperparameters
from gibbous.updates.selection.gram import Gram
from gibbous.updates.selection.options import Options
from gibbous.updates.selection.pairs import Pair
from gibbous.updates.selection.scan import Members, Scan, is_ever_on
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Declined, Sweep, Update

_MAX_SWITCHED, _MAX_PLAIN, _MAX_HYPERPARAMETERS = 2000, 100, 8
_LOCAL_PERIOD = 16  # Local passes free a chain from a state too ill-conditioned to eliminate in.
_DRAW_WORK, _ENTRY_WORK = 200.0, 4.0  # Of drawing one member, and of one multiply and add.


class SelectionBlock(Update):
    """A sweep is two passes, in opposite orders. Other normal unknowns among the `candidates`, such
    as an intercept, are integrated out too, and the variances of the data move on the same sums.
    """

    method = "selection block"

    def __init__(self, pairs: Sequence[Pair], candidates: Sequence[Unknown]) -> None:
        switched = [x.unknown for pair in pairs for x in pair.coefficients]
        model, plain = switched[0].model, _plain_members(pairs, candidates)
        effects, factors = _effects(pairs, plain)
        positions = positions_by_array([*plain, *switched])
        of_plain = positions_by_array(plain)
        is_plain = [np.isin(own, of_plain.get(name, ())) for name, own in positions.items()]
        try:
            self._gram = Gram(effects.products, positions, model.store, np.concatenate(is_plain))
        except TooWide:
            raise Declined from None
        self._options = Options(pairs, effects.scales, self._gram)
        own = [*(x for pair in pairs for x in pair.unknowns), *plain]
        hypers = _hyperparameters([x for x in candidates if x not in own], pairs, factors)
        super().__init__(*own)
        indicators = listing(x.switch.indicator for x in pairs)
        self.reason = (
            f"each indicator in {indicators} is drawn with its coefficient integrated out, and with"
            f" it the rest of {listing(reversed(positions))} that the pass has yet to draw"
        )
        self.limit = f"the sums of squares for {listing(positions)} are lost in rounding"
        self._hypers: Hyperparameters | None = None
        self.fallback = copy.copy(self)  # In which the variances keep their own updates.
        if hypers:
            self.unknowns += tuple(hypers)
            self._hypers = Hyperparameters(hypers, factors)
            self.reason += f"; sums of squares, computed once, also move {self._hypers}"

    def _work(self, active: float) -> tuple[int, float]:
        """One sweep in how many eliminates, and the work that the meter has not counted.

        Local passes get up to half of the work, so neither kind can be much better by itself.
        """
        n, row = self._gram.count, self._gram.row_length
        local = 2 * _ENTRY_WORK * 2 * active * row
        more = 2 * _ENTRY_WORK * active * n * (active / 4 * (1 - active / n / 3) + 3)
        period = max(int(more / (local + 2 * _DRAW_WORK * n)), 1)
        return period, 1.25 * local + more / period

    def tune(self, chains: Chains, window: Window) -> float:
        effects = chains.read((self, "effect"))[:-1]
        period, work = self._work(np.count_nonzero(effects) / effects.shape[1])
        chains.write((self, "cycle"), np.array([[0.0], [period]]))
        return work + (self._hypers.tune(chains, window) if self._hypers else 0.0)

    def emit(self, sweep: Sweep) -> None:
        root, code, gram, options = sweep.root, sweep.root.code, self._gram, self._options
        members = Members(code, gram.count, options.count, self)
        options.emit_priors(root, members)
        options.emit_load(root, members)
        weights, is_local = emit_weights(gram, root), self._is_local(code)
        is_safe, is_near = Variable(code.mask(True)), Variable(code.mask(False))
        with code.loop(code.number(2)) as is_reversed:
            scan = Scan(code, gram, members, weights, is_reversed)
            scan.emit(sweep.stream, is_local)
            is_safe.set(is_safe.value & scan.is_safe.value)
            is_near.set(is_near.value | scan.is_near_limit.value)
        options.emit_store(root, members, is_safe.value)
        if self._hypers:  # Sums of squares lose their digits where the fit is nearly perfect.
            is_near.set(is_near.value | is_near_limit(abs(gram.corner(code, weights))))
        self.mark_limit(code, is_near.value | ~is_safe.value, code.mask(True))
        if self._hypers:
            self._emit_squares(code, members.effects, is_safe.value)
            density = root.state.shared(self, lambda inner: self._emit_density(root.state, inner))

            def costly() -> Value:
                code.call(density)
                return code.workspace(1, self)[0]

            always = replace(sweep, is_stale=code.mask(True).any(), is_alone=False)
            self._hypers.emit(always, costly, lambda lanes: None)

    def _is_local(self, code: Function) -> Value:
        cycle = code.workspace(2, (self, "cycle"))
        turn, period = ((cycle + k).first_lane().to_integer() for k in range(2))
        is_untuned = period.equals(0).to_integer()
        period += is_untuned * code.number(self._work(self._gram.count)[0])
        cycle[0] += 1.0
        return (turn % period > 0) | (turn % _LOCAL_PERIOD).equals(1)

    def _squares(self, code: Function) -> tuple[Memory, Value]:
        """The coefficient of each weight in v' M v, and how many there are."""
        count = self._gram.weight_count + len(self._gram.triples)
        return code.workspace(count, (self, "squares")), code.number(count)

    def _emit_squares(self, code: Function, effects: Memory, is_safe: Value) -> None:
        (squares, count), n = self._squares(code), code.number(self._gram.count)
        with code.loop(count) as k:
            squares[k] = is_safe.select(0.0, math.nan)
        effects[n] = 1.0
        with code.meter.repeated(0), code.loop(n + 1) as row, code.when(is_ever_on(effects[row])):
            self._gram.add_squares(code, row, effects, squares)

    def _emit_density(self, state: State, code: Function) -> None:
        """The log density of the form's factors, as the hyperparameters stand."""
        weights = emit_weights(self._gram, Frame.root(state, code))
        (squares, count), total = self._squares(code), Variable(code.real(0))
        with code.loop(count) as k:
            total.add(weights[k] * squares[k])
        rounding = abs(self._gram.corner(code, weights))
        code.workspace(1, self)[0] = unless_lost(-0.5 * total.value, rounding)


def _effects(pairs: Sequence[Pair], plain: Sequence[Unknown]) -> tuple[Effects, list[Stochastic]]:
    """And the factors that make them up. Raises `Declined` unless the block would be exact."""
    own = [x for pair in pairs for x in pair.unknowns]
    switched = [x.unknown for pair in pairs for x in pair.coefficients]
    model, members = own[0].model, {x.name for x in (*switched, *plain)}
    names = members | {x.name for x in own}
    for pair in pairs:
        if not np.isnan(model.store.values(pair.switch.coefficient)).all():
            raise Declined
        for x in pair.unknowns:
            law, is_coefficient = x.target.law, x.name == pair.switch.coefficient
            read = {name for y in law.expressions for name in y.unknowns}
            direct = read - {pair.switch.indicator} if is_coefficient else read
            if (direct | model.indirect_inputs(read)) & names:
                raise Declined
            if is_coefficient and (law.distribution is not NORMAL or law.is_bounded):
                raise Declined
    priors = [x.target.statement for x in own]
    factors = [x for x in model.readers(names) if x not in priors]
    try:
        return Effects(factors, [x.switch for x in pairs], members, model), factors
    except NotQuadratic:
        raise Declined from None


def _plain_members(pairs: Sequence[Pair], candidates: Sequence[Unknown]) -> list[Unknown]:
    """Those with no indicator that share a factor with the effects, while it stays quadratic."""
    switched = [x.unknown for pair in pairs for x in pair.coefficients]
    model, names = switched[0].model, {x.name for x in switched}
    plain = [x for x in candidates if x.name in names and x not in switched]
    arrays = {
        name: [x for x in candidates if x.name == name]
        for factor in _effects(pairs, plain)[1]
        for name in sorted(factor.unknowns - names - model.stored)
    }
    for own in sorted(filter(None, arrays.values()), key=_size):
        is_real = all(
            x.target.space in (Space.REAL, Space.VECTOR)
            and model.facts.support(x.target.law) == Interval()
            for x in own
        )
        try:
            if is_real and _size([*plain, *own]) <= _MAX_PLAIN:
                _effects(pairs, [*own, *plain])
                plain = [*own, *plain]
        except Declined:
            continue
    if _size(switched) > _MAX_SWITCHED or _size(plain) > _MAX_PLAIN:
        raise Declined
    return plain


def _hyperparameters(
    candidates: Sequence[Unknown], pairs: Sequence[Pair], factors: Sequence[Stochastic]
) -> list[Unknown]:
    """A few whose own updates would pass over the data."""
    names = {x.switch.coefficient for x in pairs}
    read = {name for x in factors if x.unknowns & names for name in x.unknowns}
    found: list[Unknown] = []
    for x in sorted(candidates, key=lambda x: x.table.size):
        is_fit = x.changed & read and x.target.space is Space.REAL
        found += [x] if is_fit and _size([*found, x]) <= _MAX_HYPERPARAMETERS else []
    return found


def _size(unknowns: Sequence[Unknown]) -> int:
    return sum(len(x.positions) for x in unknowns)
