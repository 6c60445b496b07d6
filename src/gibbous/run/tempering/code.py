"""The machine code of a ladder, in which each rung is a group of chains and each lane a ladder.

A rung at the inverse temperature β holds the density

    π(x)^β Σₖ wₖ qₖ(x)^(1 - β),

where π is the posterior and the qₖ are the components of a reference. A sweep first draws k given
x, and then x given k, whose conditionals are those of `model/tempered.py`. An exchange sums k out.
The rung at β = 1 is the user's chain, and that at β = 0 is a fresh draw each time that it is used.

A component is a row of one table, which all the rungs read: its log normalising constant, a flag
for each piece that keeps its own prior as its reference, and the parameters of the other pieces.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbous.algebra.expressions import ZERO, Domain, Expr
from gibbous.derive.target import TargetNode
from gibbous.lanes import elementary, random
from gibbous.lanes.artifact import MAX_ARGUMENTS
from gibbous.lanes.choices import exponentiate, or_impossible, pick
from gibbous.lanes.program import Function, Program
from gibbous.lanes.schema import Field, FieldRole, Fields
from gibbous.lanes.targets import Target
from gibbous.lanes.values import Memory, Value, Variable, minimum
from gibbous.lower import blanket
from gibbous.lower.expressions import root_frame
from gibbous.lower.frame import Frame
from gibbous.lower.rows import Row
from gibbous.lower.state import State
from gibbous.lower.steps import compute, run_step
from gibbous.model.binding import Role, has_role
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Defines, Statement, Stochastic
from gibbous.model.tempered import PENALTY, TemperedFactors, connected_pieces
from gibbous.plan.planner import plan
from gibbous.run.sweep import emit_sweep
from gibbous.run.tempering.references import PARAMETERS, has_mass_at_a_bound, reference_for
from gibbous.updates.draws import draw_node
from gibbous.updates.unknown import Unknown

MAX_COMPONENTS = 33  # The wide one, which is the first, and one for each mode.

RUNG = Fields("rung")
BETA = RUNG.tuning("inverse_temperature")
LOG_WEIGHTS = RUNG.tuning("log_weights", MAX_COMPONENTS)
ADAPTED = RUNG.tuning("adapted_sweeps")
# Log densities of the position, up to constants. `HELD` is that of the pieces which have no
# reference, and so are never tempered. `HARD` is that of the rest, and `SOFT` the same with
# constraints softened. Those of the components follow.
HARD, SOFT, HELD, REFERENCES = range(4)
DENSITIES = RUNG.cache("log_densities", REFERENCES + MAX_COMPONENTS)
# 1 more than the component that a state was drawn from, and 0 once it has reached β = 1.
ORIGIN = RUNG.position("origin")
# Of the exchanges with the next colder rung: those that offered it an impossible state, the others,
# the sum of the probabilities with which those were rejected, and those that were made.
IMPOSSIBLE, POSSIBLE, REJECTED, MADE = range(4)
EXCHANGES = RUNG.statistic("exchanges", 4)
ARRIVALS = RUNG.statistic("arrivals", MAX_COMPONENTS)  # The fresh states that it gave to β = 1.


class _Forgiving(State):
    """Code that does not stop at a failure. The rung undoes such a sweep, in that lane alone."""

    def fail_if(self, lanes: Value, row: Row, statement: Defines, cause: str, cure: str) -> None:
        pass


class _Rung(NamedTuple):
    """The memory of one rung."""

    beta: Memory
    log_weights: Memory
    densities: Memory
    origin: Memory
    arrays: Sequence[Memory]


class LadderCode:
    """The compiled rungs of the parts of a model that hold some arrays, or of all of it.

    | Function | Does |
    | --- | --- |
    | `weigh(table, first, stop)` | Computes `DENSITIES`, for a range of components. |
    | `step(table, first, stop, adapts)` | Sweeps a hot rung. |
    | `draw(table, first, stop, colder)` | Draws from the reference. |
    | `exchange(colder, first, stop)` | Offers its state for that of the next colder rung. |
    | `scan(calls, number)` | Makes one of two lists of such calls, by the number's parity. |

    `colder` is the address of the addresses of that rung's `shared` fields.
    """

    def __init__(self, model: BoundFactors, names: Collection[str], target: Target) -> None:
        pieces = connected_pieces(model, names)
        drawn = [
            Unknown(TargetNode.of(x), model) for role, x in pieces if role is not Role.OBSERVED
        ]
        self.references = [x for x in map(reference_for, drawn) if x]
        kernels: dict[Stochastic, Expr] = {x.piece: x.log_kernel for x in self.references}
        corrected = [
            x.target.statement
            for x in drawn
            if model.boundary_correction(x.target.statement) != ZERO and has_mass_at_a_bound(x)
        ]
        self.model = TemperedFactors(model, pieces, kernels, corrected)
        self.numbers = {piece: k for k, (_, piece) in enumerate(pieces)}
        # The pieces whose priors can be drawn from, and those with no reference at all.
        self.drawable = [x for role, x in pieces if role is Role.UNKNOWN and _can_draw(x)]
        self.held = [
            x
            for role, x in pieces
            if role is not Role.OBSERVED and x not in kernels and x not in self.drawable
        ]
        read = model.with_indirect_inputs(set().union(*(x.unknowns for _, x in pieces)))
        fields = (model.field(name) for name in sorted(read))
        self.arrays = [x for x in fields if x.role is not FieldRole.SCRATCH]
        self.shared = [BETA, LOG_WEIGHTS, DENSITIES, ORIGIN, *self.arrays]
        self._parameters = self._declare_parameters()
        self.row_size = 1 + len(pieces) + self._parameters.size
        self.plan = plan(self.model, "textbook", skipped=("draw across zeros",))
        self._state = _Forgiving(self.model, Program(target))
        self._untempered = _Forgiving(model, self._state.program)
        self._emit()
        self.artifact = self._state.program.compile()

    def _declare_parameters(self) -> Field:
        """Lay the parameters of the references end to end, and give each element its place."""
        store, size = self.model.store, 0
        places = {x.place.name: np.ones(store.shape(x.name)) for x in self.references}
        for x in self.references:
            count = len(x.positions)
            places[x.place.name].reshape(-1)[x.positions] += size + x.width * np.arange(count)
            size += x.width * count
        for name, values in places.items():
            store.add(name, values)
        self.model.expose(field := Field(PARAMETERS, FieldRole.SCRATCH, max(size, 1)))
        return field

    def _emit(self) -> None:
        program = self._state.program
        sweep = emit_sweep(self._state, self.plan)
        with program.function("weigh") as weigh:
            self._emit_weigh(weigh)
        with program.function() as choose:
            self._emit_choice(choose)
        with program.function("step") as step:
            self._emit_step(step, choose, sweep, weigh)
        with program.function("draw") as draw:
            self._emit_draw(draw, choose, weigh)
        with program.function("exchange") as exchange:
            self._emit_exchange(exchange)
        with program.function("scan") as scan:
            _emit_scan(scan)
        self.rung_work = step.meter.work + exchange.meter.work / 2

    def _own(self, code: Function) -> _Rung:
        beta, weights, densities, origin = map(code.field, self.shared[:4])
        arrays = [self._state.array(code, x.name) for x in self.arrays]
        return _Rung(beta, weights, densities, origin, arrays)

    def _colder(self, code: Function, address: Value) -> _Rung:
        addresses = code.integers_at(address)
        beta, weights, densities, origin, *arrays = (
            code.memory_at(addresses[k]) for k in range(len(self.shared))
        )
        return _Rung(beta, weights, densities, origin, arrays)

    def _cells(self, code: Function, *sides: Sequence[Memory]) -> Iterator[list[Memory]]:
        """Emit loops over the arrays of some rungs, and over their log densities if given too."""
        for field, *memories in zip([*self.arrays, DENSITIES], *sides, strict=False):
            with code.loop(code.number(field.size)) as k:
                yield [x + k for x in memories]

    def _component(self, code: Function, k: Value) -> Memory:
        table = replace(code.memory_at(code.arguments[0]), is_varying=False)
        return table + k * code.number(self.row_size)

    def _load(self, code: Function, component: Memory, lanes: Value | None = None) -> None:
        """Give the references the parameters of a component."""
        parameters = self._state.array(code, PARAMETERS)
        with code.loop(code.number(self._parameters.size)) as k:
            value = component[k + 1 + len(self.numbers)]
            parameters[k] = value if lanes is None else lanes.select(value, parameters[k])

    def _is_kept(self, component: Memory, piece: Stochastic) -> Value:
        return component[1 + self.numbers[piece]] > 0.0

    def _emit_weigh(self, code: Function) -> None:
        own, sums, by_piece = self._own(code), blanket.totals(code), {}
        hard = soft = held = code.real(0)
        for _, piece in self.model.pieces:
            sums[0] = sums[1] = 0.0
            rows = code.number(self.model.store.table(piece).size)
            code.call(blanket.accumulator(self._untempered, piece), 0, rows)
            by_piece[piece] = value = (sums[1] > 0.0).select(-math.inf, sums[0])
            if piece in self.held:
                held += value
                continue
            is_softened = piece in self.model.softened
            hard += value
            soft += sums[0] - code.field(PENALTY)[0] * sums[1] if is_softened else value
        own.densities[HARD], own.densities[SOFT], own.densities[HELD] = hard, soft, held
        before = code.meter.work
        with code.loop(code.arguments[2], code.arguments[1]) as k:
            self._load(code, component := self._component(code, k))
            total = Variable(component[0].varying())
            for piece in self.drawable:
                total.add(self._is_kept(component, piece).select(by_piece[piece], 0.0))
            for reference in self.references:
                piece, kernel = reference.piece, reference.log_kernel
                with code.when(~self._is_kept(component, piece)):
                    for frame in root_frame(self._state, code).each(piece.domain, [kernel]):
                        total.add(frame.real(kernel))
            own.densities[REFERENCES + k] = or_impossible(total.value)
        self.component_work = code.meter.work - before

    def _emit_choice(self, code: Function) -> None:
        """Define `(table, first, stop, is_fresh)`, which draws a component and loads it."""
        own, (_, first, stop, is_fresh) = self._own(code), code.arguments
        weights = code.scratch(MAX_COMPONENTS)
        with code.loop(stop, first) as k:
            fit = (1.0 - own.beta[0]) * own.densities[REFERENCES + k]
            weights[k - first] = own.log_weights[k] + (is_fresh > 0).select(0.0, fit)
        _, total = exponentiate(weights, stop - first)
        chosen = pick(self._state.stream(code), stop - first, weights.__getitem__, total) + first
        own.origin[0] = (is_fresh > 0).select(chosen + 1.0, own.origin[0])
        with code.loop(stop, first) as k, code.when((lanes := chosen.equals(k)).any()):
            self._load(code, self._component(code, k), lanes)

    def _emit_step(
        self, code: Function, choose: Function, sweep: Function, weigh: Function
    ) -> None:
        own, (table, first, stop, adapts) = self._own(code), code.arguments
        state = [*own.arrays, own.densities]
        saved = [code.scratch(x.size) for x in (*self.arrays, DENSITIES)]
        for cell, copy in self._cells(code, state, saved):
            copy[0] = cell[0]
        code.call(choose, table, first, stop, 0)
        code.field(ADAPTED)[0] += adapts
        code.call(sweep, code.field(ADAPTED).first_lane().to_integer() * adapts)
        code.call(weigh, table, first, stop)
        is_fine = _log_density(own, own.densities, first, stop).is_finite()
        with code.when(~is_fine.all(), likely=False):
            for cell, copy in self._cells(code, state, saved):
                cell[0] = is_fine.select(cell[0], copy[0])

    def _emit_draw(self, code: Function, choose: Function, weigh: Function) -> None:
        table, first, stop, address = code.arguments
        model, stream = self.model, self._state.stream(code)
        if self.held:  # So the exchange is a Metropolis-Hastings step for the other pieces.
            colder = self._colder(code, address)
            for cell, other in self._cells(code, self._own(code).arrays, colder.arrays):
                cell[0] = other[0]
        code.call(choose, table, first, stop, 1)
        component = self._component(code, first)  # All those of a leg keep the same priors.
        for reference in self.references:
            with code.when(~self._is_kept(component, reference.piece)):
                for frame in root_frame(self._state, code).each(reference.piece.domain):
                    code.is_hot = False
                    reference.emit_draw(frame, stream)
        priors = {
            statement: piece
            for statement, split in model.binding.pieces.items()
            if Role.UNKNOWN in split
            and (piece := model.expand(split[Role.UNKNOWN])) in self.drawable
        }
        names = {x.name for x in self.arrays}
        stored = [x for x in model.statements if x.name in names and model.is_kept_current(x)]

        def forward(frame: Frame, statement: Statement) -> None:
            if not isinstance(expanded := model.expand(statement), Stochastic):
                return compute(frame, expanded)
            with code.when(self._is_kept(component, priors[statement])):  # type: ignore[index]
                for inner in frame.inner().each(Domain((), (has_role(statement, Role.UNKNOWN),))):
                    code.is_hot = False
                    draw_node(inner, stream, expanded.law, statement, Value.is_finite)

        for step in model.binding.steps:
            run_step(root_frame(self._state, code), step, [*priors, *stored], forward)
        code.call(weigh, table, first, stop)

    def _emit_exchange(self, code: Function) -> None:
        """Accept with probability min(1, πₐ(y) π_b(x) / (πₐ(x) π_b(y)))."""
        address, first, stop, _ = code.arguments
        own, colder = self._own(code), self._colder(code, address)
        (stays, taken), (offered, left) = (
            [_log_density(rung, x.densities, first, stop) for x in (own, colder)]
            for rung in (own, colder)
        )
        log_ratio = or_impossible((taken - stays) + (offered - left))
        is_possible, counts = offered.is_finite(), code.field(EXCHANGES)
        counts[IMPOSSIBLE] += (~is_possible).to_real()
        counts[POSSIBLE] += is_possible.to_real()
        counts[REJECTED] += is_possible.select(1.0 - elementary.exp(minimum(log_ratio, 0.0)), 0.0)
        accepted = is_possible & (log_ratio > -random.exponential(self._state.stream(code)))
        counts[MADE] += accepted.to_real()
        with code.when(accepted.any()):
            sides = ([*x.arrays, x.densities] for x in (own, colder))
            for a, b in self._cells(code, *sides):
                x, y = a[0], b[0]
                a[0], b[0] = accepted.select(y, x), accepted.select(x, y)
            origin, other, is_cold = own.origin[0], colder.origin[0], colder.beta[0].equals(1.0)
            own.origin[0] = accepted.select(other, origin)
            colder.origin[0] = is_cold.select(0.0, accepted.select(origin, other))
            with code.loop(stop, first) as k:
                code.field(ARRIVALS)[k] += (accepted & is_cold & origin.equals(k + 1)).to_real()


def _can_draw(piece: Stochastic) -> bool:
    return piece.law.distribution.draw is not None and not piece.law.is_censored


def _log_density(rung: _Rung, densities: Memory, first: Value, stop: Value) -> Value:
    """Return the log density, under a rung, of the state that has some `DENSITIES`."""
    code, beta = first.code, rung.beta[0]
    assert isinstance(code, Function)
    terms = code.scratch(MAX_COMPONENTS)
    with code.loop(stop, first) as k:
        terms[k - first] = rung.log_weights[k] + (1.0 - beta) * densities[REFERENCES + k]
    largest, total = exponentiate(terms, stop - first)
    tempered = beta.equals(0.0).select(0.0, densities[HELD] + beta * densities[SOFT])
    cold = densities[HELD] + densities[HARD]
    return beta.equals(1.0).select(cold, tempered + largest + elementary.log(total))


def _emit_scan(code: Function) -> None:
    """Read the addresses of two lists, each of a count and then of handles with their arguments."""
    calls = code.integers_at(code.integers_at(code.arguments[0])[code.arguments[1] % 2])
    with code.loop(calls[0]) as k:
        call = calls + (1 + k * (1 + MAX_ARGUMENTS))
        code.call_linked(call[0], *(call[1 + j] for j in range(MAX_ARGUMENTS)))
