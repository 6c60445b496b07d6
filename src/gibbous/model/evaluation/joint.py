"""The joint density by NumPy, straight from the statements. It is the oracle for every update."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError, did_you_mean, number
from gibbous.model.binding import ROLE_SUFFIX, Role, Values
from gibbous.model.describing import describe_shape
from gibbous.model.factors import BoundFactors
from gibbous.model.store import Store, fits


def flat_state(name: str, values: NDArray[np.float64], store: Store) -> NDArray[np.float64]:
    """Check a user's values for a stochastic array, and flatten them, with NaN off its nodes."""
    span, shape = store.definitions[name][0].span, store.shape(name)
    if not fits(values.shape, shape):
        cause = f"{name} is {describe_shape(shape)}, but is given {describe_shape(values.shape)}"
        raise GibbousError(cause, span, "Give the whole array, with NA where there is no value.")
    flat, known = values.reshape(-1), store.values(name)
    if (clashes := np.flatnonzero(abs(flat - known) > 0)).size:
        k = clashes[0]
        cause = f"{store.element_at(name, k)} is given the value {number(flat[k])}, "
        raise GibbousError(
            f"{cause}but the data fix it at {number(known[k])}", span, "Put NA there."
        )
    return np.where(np.isnan(store.values(name + ROLE_SUFFIX)), np.nan, flat)


def log_density(model: BoundFactors, state: Values) -> float:
    """Return the joint log density at a state, with every constant.

    A predicted node that is given no value is integrated out.
    """
    binding = model.binding
    drawn = {statement.name for statement in binding.pieces}
    for name in state.keys() - drawn:
        cure = did_you_mean(name, drawn) + "Give values for the unknowns only."
        raise GibbousError(f"{name} is not a stochastic node of the model", cure=cure)
    flat = {name: flat_state(name, values, binding.store) for name, values in state.items()}
    for statement, split in binding.pieces.items():
        for role, piece in split.items():
            lacks = np.isnan(binding.store.values(piece.name)) & np.isnan(
                flat.get(piece.name, np.nan)
            )
            positions = binding.store.positions(piece)
            if lacks[positions].any() and (role is not Role.PREDICTED or piece.name in flat):
                missing = binding.store.element_at(piece.name, positions[lacks[positions]][0])
                raise GibbousError(f"{missing} has no value", statement.span, "Give it one.")
    try:
        store = model.at_state(flat)
    except GibbousError:  # A deterministic node is not a number.
        return -math.inf
    total = 0.0
    for split in binding.pieces.values():
        for role, piece in split.items():
            if role is not Role.PREDICTED or piece.name in flat:
                table, density = store.table(piece), model.checked_density(piece)
                total += float(table.flat(table.evaluate(density)).sum())
    return -math.inf if math.isnan(total) else total
