"""Putting each chain in a possible state: the user's values, prior draws, and then repair."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Expr
from gibbous.errors import GibbousError, GibbousWarning, Problems, did_you_mean, listing
from gibbous.lanes.program import aligned_zeros
from gibbous.model import checks
from gibbous.model.binding import Role, Values, has_role
from gibbous.model.factors import BoundFactors
from gibbous.model.joint import flat_state
from gibbous.model.reads import unknown_reads
from gibbous.model.statements import Stochastic
from gibbous.model.store import Store, first_row
from gibbous.model.tables import Column, Table
from gibbous.run.chains import Compiled, Group
from gibbous.run.repair import FROZEN, RESTING
from gibbous.run.starts import RADIUS, VIOLATIONS

_RADII = (1.0, 1.0, 0.2, 0.01)
_REPAIR_RADII = (1.0, 0.3, 0.1, 0.01)
_PATIENCE = 60  # Passes of repair without a new best, before it starts again.


def checked_inits(given: Mapping[str, NDArray[np.float64]], model: BoundFactors) -> Values:
    """Flat arrays, NaN where the chain is to find its own start."""
    store, problems, flat = model.store, Problems(), {}
    drawn = {statement.name for statement in model.binding.pieces}
    for name, values in given.items():
        if name not in drawn:
            what = "is not a stochastic node, so its initial value is ignored. "
            warnings.warn(f"{name} {what}{did_you_mean(name, drawn)}".strip(), GibbousWarning, 2)
            continue
        with problems.noted():
            flat[name] = flat_state(name, values, store)
    problems.raise_any()
    state = model.binding.at_state(flat) if flat else store
    for statement in model.binding.pieces if flat else ():
        if not statement.unknowns.isdisjoint(flat):
            with problems.noted():
                if cause := _violation(statement, state, only_settled=True):
                    cure = "Change the initial values, or leave them out."
                    raise GibbousError(f"at the initial values, {cause}", statement.span, cure)
    problems.raise_any()
    return flat


def _violation(statement: Stochastic, state: Store, only_settled: bool) -> str | None:
    """Why some row of a statement is impossible in a state, which may lack some values."""
    table, law = state.table(statement), statement.law
    counts = table.evaluate(has_role(statement, Role.PREDICTED)) == 0
    for condition in law.conditions(statement.node, whole_numbers=True):
        if (
            fails := counts
            & (table.evaluate(condition.test) == 0)
            & _is_settled(condition.test, table)
        ).any():
            return checks.violation(statement, condition, first_row(table, fails))
    if only_settled:
        return None
    log_density = table.evaluate(law.log_density(statement.node))
    if not (fails := counts & ~np.isfinite(log_density)).any():
        return None
    row = first_row(table, fails)
    node, value = checks.describe_node(statement, row), checks.show_value(statement.node, row)
    kind = (
        "has infinite density"
        if row.evaluate(law.log_density(statement.node)) > 0
        else "is impossible"
    )
    return f"{node} = {value} {kind} under {checks.describe_law(statement, row)}"


def _is_settled(x: Expr, table: Table) -> Column:
    """The rows in which everything that an expression reads has a value."""
    lacks = np.zeros(table.size, bool)
    for read in unknown_reads((x,), table):
        lacks |= read.rows_reading(np.isnan(table.arrays.values(read.name)))
    return ~lacks.reshape(table.shape)


class Starter:
    """Starts one group. What a chain gets does not depend on the chains beside it."""

    def __init__(
        self, group: Group, inits: Sequence[Values], model: BoundFactors, code: Compiled
    ) -> None:
        self._group, self._model = group, model
        self._inits = [inits[chain] for chain in group.chains]
        self._names = sorted(
            {piece.name for role, piece in model.pieces if role is not Role.OBSERVED}
        )
        self._fill, self._check = group.link(code, "fill"), group.link(code, "check")

    def start(self, repairs: Callable[[], Compiled]) -> None:
        failed = np.ones(len(self._group.chains), bool)
        for radius in _RADII:
            if not (failed := self._draw(failed, radius) > 0).any():
                return
        for name in self._names:
            frozen = self._group.workspaces[FROZEN + name] = aligned_zeros(
                self._group.array(name).shape
            )
            for lane, given in enumerate(self._inits):
                frozen[:, lane] = ~np.isnan(given.get(name, np.nan))
        repair = self._group.link(repairs(), "repair")
        for radius in _REPAIR_RADII:
            if not (failed := self._repaired(self._draw(failed, radius), repair) > 0).any():
                return
        raise self._conflict(int(failed.argmax()))

    def _violations(self) -> NDArray[np.float64]:
        self._check()
        return np.asarray(self._group.workspaces[VIOLATIONS].sum(axis=0))

    def _draw(self, lanes: NDArray[np.bool_], radius: float) -> NDArray[np.float64]:
        for name in self._names:
            array, known = self._group.array(name), self._model.store.values(name)
            array[:, slice(None) if lanes.all() else lanes] = known[:, None]
            for lane in np.flatnonzero(lanes):
                if name in self._inits[lane]:
                    array[:, lane] = np.where(np.isnan(known), self._inits[lane][name], known)
        if RADIUS in self._group.workspaces:
            self._group.workspaces[RADIUS][:] = radius
        self._fill()
        return self._violations()

    def _repaired(
        self, violations: NDArray[np.float64], repair: Callable[[], int]
    ) -> NDArray[np.float64]:
        best, waited = violations, np.zeros(len(violations))
        resting = self._group.workspaces[RESTING]
        while not (is_done := (violations == 0) | (waited >= _PATIENCE)).all():
            resting[0] = is_done
            repair()
            violations = self._violations()
            best, waited = np.minimum(best, violations), np.where(violations < best, 0, waited + 1)
        return violations

    def _conflict(self, lane: int) -> GibbousError:
        model, group = self._model, self._group
        state = model.binding.at_state({name: group.array(name)[:, lane] for name in self._names})
        counts = group.workspaces[VIOLATIONS][:, lane]
        spans = {
            piece.span for (_, piece), count in zip(model.pieces, counts, strict=False) if count
        }
        statements = [statement for statement in model.binding.pieces if statement.span in spans]
        first = statements[0]
        found = _violation(first, state, only_settled=False) or f"{first.name} is impossible"
        parents = model.expand(first).unknowns | model.behind(model.expand(first).unknowns)
        involved = {*spans, *(piece.span for _, piece in model.pieces if piece.name in parents)}
        lines = sorted({span.line for span in involved})
        cure = f"Check the data against line{'s' * (len(lines) > 1)} {listing(map(str, lines))}"
        cure += ", and the initial values." if self._inits[lane] else ", or give initial values."
        cause = (
            f"no possible start was found for chain {group.chains[lane]}. At the last try, {found}"
        )
        return GibbousError(cause, first.span, cure)
