"""A draw from a full conditional that the user has written."""

from __future__ import annotations

import numpy as np

from gibbous.algebra.rewrite import refs
from gibbous.derive.target import TargetNode
from gibbous.errors import GibbousError, located
from gibbous.lanes.values import Value
from gibbous.lower.subscripts import check_subscripts
from gibbous.model.binding import ROLE_SUFFIX, Role, has_role
from gibbous.model.factors import BoundFactors
from gibbous.model.passes import checks, early
from gibbous.model.reads import mark_known, occurrences, writes
from gibbous.model.statements import Stochastic
from gibbous.updates.draws import draw_node, validity
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update


class GivenDraw(Update):
    """A Gibbs update that draws from the law of a statement, and has no state of its own.

    The statement is bound to the data, with deterministic nodes written out.
    """

    def __init__(self, statement: Stochastic, model: BoundFactors) -> None:
        super().__init__(Unknown(TargetNode.of(statement), model))
        self.statement, law = statement, statement.law
        self.method = f"exact draw, {'truncated ' * law.is_bounded}{law.distribution.family}"
        self.reason = f"you wrote it, on line {statement.span.line}"

    @property
    def meets_data(self) -> bool:
        return True  # So it runs in every sweep, as written.

    def emit(self, sweep: Sweep) -> None:
        statement, unknown, law = self.statement, self.unknown, self.statement.law
        is_valid = validity(law, unknown.model.facts, (statement.domain,))
        cause = f"{{}} cannot be drawn: a parameter of its {law.distribution.name} is out of range"
        cure = "Check this conditional, and whether the values that it reads are running away."
        check_subscripts(sweep.root.inner(), statement)
        for frame in unknown.each(sweep.root, [*law.expressions, is_valid]):
            is_fine = frame.test(is_valid)
            is_fine &= draw_node(frame, sweep.stream, law, statement, Value.is_finite)
            frame.state.fail_if(~is_fine, frame.row, statement, cause, cure)
            unknown.refresh(frame)


def bound_to(statement: Stochastic, model: BoundFactors) -> Stochastic:
    """Check a statement from outside a model, and bind it to the nodes that the sweep samples."""
    store, name = model.store, statement.name
    pieces = [x for role, x in model.pieces if role is Role.UNKNOWN and x.name == name]
    if not pieces:
        cure = "Print the plan to see what the sweep updates."
        raise GibbousError(f"the sweep has no update of {name} to replace", statement.span, cure)
    if pieces[0].law.distribution.space.is_discrete != statement.law.distribution.space.is_discrete:
        cause = f"one of {name} and {statement.law.distribution.name} is discrete, but not both"
        raise GibbousError(cause, statement.span, "Choose a distribution on the same values.")
    with located(statement.span):
        statement = early.with_fixed_structure(statement, store.data)
        for ref in refs(*statement.expressions):
            checks.check_rank(ref, store)
        table = store.table(statement)
        statement = statement.map_inputs(
            lambda x: mark_known(x, table, lambda name: ~np.isnan(store.values(name)))
        )
        checks.check_requirements(statement, store)
        for x in (statement.node, *statement.inputs):
            for occurrence in occurrences(x, table):
                checks.check_indices(occurrence, store)
    roles = store.values(name + ROLE_SUFFIX)[writes(statement.node, table).positions]
    if (roles != Role.UNKNOWN).any():
        statement = statement.where(has_role(statement, Role.UNKNOWN))
    expanded: Stochastic = model.expand(statement)
    current = {s.name for s in model.statements if model.is_kept_current(s)}
    for stale in sorted(expanded.unknowns - current - {x.name for _, x in model.pieces}):
        cause = f"this reads {stale}, which the sweep does not keep up to date"
        raise GibbousError(cause, statement.span, "Write it in terms of the unknowns and the data.")
    return expanded
