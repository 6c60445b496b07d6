"""The log density of a gradient block's coordinates, and its gradient, in one pass."""

from __future__ import annotations

from collections.abc import Sequence

from gibbous.algebra.expressions import (
    INFINITY,
    add,
    all_of,
    ifelse,
    operands,
)
from gibbous.algebra.sums import spread
from gibbous.lanes.program import Function
from gibbous.lanes.values import Variable
from gibbous.lower.frame import Frame
from gibbous.lower.limits import unless_lost
from gibbous.lower.state import State
from gibbous.lower.steps import compute, run_step
from gibbous.lower.tape import Tape, adjoints
from gibbous.model.binding import Role
from gibbous.model.schedule import schedule
from gibbous.model.statements import Statement
from gibbous.updates.gaussian.shear import Shear
from gibbous.updates.hmc.coordinates import FREE, Coordinates
from gibbous.updates.hmc.terms import Term, clear_adjoints
from gibbous.updates.marginals.marginal import Marginal

HEIGHT = "gradient block's height"
ROUNDING = "gradient block's rounding"  # That of the marginal, at the latest point.


class Target:
    def __init__(
        self,
        members: Sequence[Coordinates],
        marginal: Marginal,
        shear: Shear | None = None,
    ) -> None:
        model = members[0].unknown.model
        self._model, self._marginal, self._shear = model, marginal, shear
        self.active = {FREE}.union(*(x.unknown.changed for x in members))
        stored = (s for step in model.stored_steps for s in step.statements)
        self._stored = [marginal.needed(s) for s in stored if s.name in self.active]
        self._statements: list[Statement] = [*(x.statement for x in members), *self._stored]
        pieces = model.binding.pieces.items()
        self._predicted = {x.name for x, split in pieces if Role.PREDICTED in split}
        self._steps = schedule(self._statements, model.store)
        summed = list(marginal.replaced)
        summed += [x.unknown.target.statement for x in members if x.is_standardised]
        self._terms = [
            Term(x.unknown.target.domain, x.log_jacobian, x.log_jacobian) for x in members
        ]
        for _, factor in model.pieces:
            if factor.unknowns & self.active and factor not in summed:
                whole, conditions = model.swept_density(factor)
                smooth = add(
                    *(x for x in operands("add", spread(whole)) if x.unknowns & self.active)
                )
                tests = all_of(x for x in conditions if x.unknowns & self.active)
                self._terms.append(Term(factor.domain, smooth, ifelse(tests, smooth, -INFINITY)))

    def emit_refresh(self, root: Frame) -> None:
        """Of the stored nodes alone."""
        for step in self._steps:
            run_step(root, step, self._stored, compute)

    def emit(self, state: State, code: Function) -> None:
        """The function fills in the state and the adjoints, and `HEIGHT` if its argument is 1."""
        if not self._shear:
            return self._emit_unsheared(state, code)
        free, size = state.array(code, FREE), len(self._model.store.values(FREE))
        code.copy(free, saved := code.workspace(size), code.number(size))
        self._shear.emit(code, free)
        self._emit_unsheared(state, code)
        self._shear.transposed.emit(code, adjoints(Frame.root(state, code), FREE))
        code.copy(saved, free, code.number(size))

    def _emit_unsheared(self, state: State, code: Function) -> None:
        root, height = Frame.root(state, code), Variable(code.real(0))
        for step in self._steps:
            run_step(root, step, self._statements, compute)
        clear_adjoints(root, [FREE])  # The others are cleared as they are passed back.
        self._marginal.prepare(root)
        tape = Tape(root.inner(), self.active)
        for term in self._terms:
            if term.whole.unknowns:
                height.add(term.emit(tape))
        log_marginal, rounding = self._marginal.log_density(tape)
        height.add(log_marginal)
        tape.flush()
        for step in reversed(self._steps):
            run_step(root, step, self._statements, self._pass_back, backwards=True)
        self._marginal.restore(root)
        code.workspace(1, ROUNDING)[0] = rounding
        code.workspace(1, HEIGHT)[0] = unless_lost(height.value, rounding)

    def _pass_back(self, frame: Frame, statement: Statement) -> None:
        """A node that no factor reads is left out if it may be NaN, which no 0 would cancel."""
        if self._predicted.isdisjoint(
            self._model.with_indirect_inputs(statement.inputs[0].unknowns)
        ):
            return self._pass_node_back(frame, statement)
        is_read = Variable(frame.code.mask(False))
        for entry in frame.each(statement.axes):
            adjoint = adjoints(frame, statement.name)[entry.position(statement.element)]
            is_read.set(is_read.value | ~adjoint.equals(0.0))
        with frame.code.when(is_read.value.any(), likely=True):
            self._pass_node_back(frame.inner(), statement)

    def _pass_node_back(self, frame: Frame, statement: Statement) -> None:
        value = self._model.computed(statement)
        tape = Tape(frame, self.active)
        for entry in tape.each(statement.axes, [value]):
            adjoint = adjoints(frame, statement.name) + entry.frame.position(statement.element)
            entry.push(value, adjoint[0])
            adjoint[0] = 0.0
        tape.flush()
