"""Finding the covariates of a gradient block that lie far from 0, such as years."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gibbous.derive.gaussian.quadratic import predictors
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.tables import Integers
from gibbous.updates.gaussian.shear import Shear, has_shifted_data
from gibbous.updates.gradient.coordinates import Coordinates
from gibbous.updates.selection.gram import Gram
from gibbous.updates.unknown import positions_by_array

_MOST_COEFFICIENTS = 100


def centring_of(members: Sequence[Coordinates], places: Sequence[Integers]) -> Shear | None:
    """Return the shear that centres them, among the `places` of the members' coordinates.

    It is for the smallest arrays whose elements are their own coordinates.
    """
    model = members[0].unknown.model
    if not has_shifted_data(model.store):
        return None
    arrays = positions_by_array([x.unknown for x in members])
    for name in {x.unknown.name for x in members if not x.is_identity}:
        del arrays[name]
    names = sorted(arrays, key=lambda name: len(arrays[name]))
    totals = np.cumsum([len(arrays[name]) for name in names])
    arrays = {x: arrays[x] for x, n in zip(names, totals, strict=True) if n <= _MOST_COEFFICIENTS}
    squares = [x for factor in model.readers(arrays) for x in predictors(factor, arrays)]
    if not squares:
        return None
    pairs = list(zip(members, places, strict=True))
    place = np.concatenate([own for name in arrays for x, own in pairs if x.unknown.name == name])
    try:
        shear = Gram(squares, arrays, model.store, np.ones(len(place), bool)).shear
    except TooWide:
        return None
    return shear and Shear(place[shear.targets], place[shear.sources], shear.factors)
