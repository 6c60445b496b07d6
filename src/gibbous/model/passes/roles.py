"""The role of each stochastic node: observed, unknown, or merely predicted."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np

from gibbous.algebra.expressions import Expr, Ref, equal
from gibbous.model.schedule import Step
from gibbous.model.statements import Statement, Stochastic
from gibbous.model.store import Store


class Role(enum.IntEnum):
    """The part that a stochastic node plays in sampling."""

    OBSERVED = 0
    PARTLY_OBSERVED = 1  # A vector with some elements missing.
    UNKNOWN = 2
    PREDICTED = 3  # Nothing observed depends on it, so it is drawn forward, outside the sweep.


ROLE_SUFFIX = "#role"


def has_role(statement: Statement, role: Role) -> Expr:
    """Return the test that a row of a statement has a role."""
    first = statement.first_element
    return equal(Ref(first.name + ROLE_SUFFIX, first.indices, is_known=True), int(role))


def _is_evidence(statement: Statement) -> bool:
    """Say whether a statement counts as observed even with no value, as a censored one does."""
    law = statement.law if isinstance(statement, Stochastic) else None
    if law and law.distribution.is_always_swept:
        return True
    return law is not None and law.is_censored and law.distribution.draw is not None


def assign_roles(
    steps: Sequence[Step], store: Store, predicts: bool = True
) -> tuple[set[int], dict[int, list[Role]]]:
    """Walk back from the observations, and store each node's role.

    With the statements numbered through all the steps, returns those that the walk meets, and the
    roles among the rows of each stochastic one. Unless it `predicts`, the walk starts from every
    stochastic node, so that the sweep has them all.
    """
    informative, present = set(), {}
    lacking = {name: np.isnan(store.values(name)) for name in store.definitions}
    is_read = {name: np.zeros_like(elements) for name, elements in lacking.items()}
    first = sum(len(step.statements) for step in steps)
    for step in reversed(steps):
        first -= len(step.statements)
        observed, met = [], []
        for statement, written in zip(step.statements, step.writes, strict=True):
            lacks, is_drawn = lacking[statement.name], isinstance(statement, Stochastic)
            observed.append(written.rows_reading(~lacks) & is_drawn)
            is_needed = written.rows_reading(is_read[statement.name] & lacks)
            is_swept = _is_evidence(statement) or (is_drawn and not predicts)
            met.append(observed[-1] | is_needed | is_swept)
        met = step.split(step.spread(np.concatenate(met), backwards=True))
        for k, (statement, rows) in enumerate(zip(step.statements, met, strict=True)):
            name, written = statement.name, step.writes[k]
            if rows.any():
                informative.add(first + k)
            for read in step.reads[k]:
                is_read[read.name][read.read_by(rows)] = True
            if isinstance(statement, Stochastic):
                unseen = np.int8(Role.PREDICTED) - rows
                roles = np.where(observed[k], written.rows_reading(lacking[name]), unseen)
                present[first + k] = [role for role in Role if (roles == role.value).any()]
                if name + ROLE_SUFFIX not in store.arrays:
                    store.add(name + ROLE_SUFFIX, np.full(store.shape(name), np.nan))
                table = store.values(name + ROLE_SUFFIX)
                for role in present[first + k]:
                    table[written.read_by(roles == role.value)] = role
    return informative, present
