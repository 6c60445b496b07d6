"""Laying out a value for each of some elements of an array."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from gibbous.model.axes import Labels, Place
from gibbous.results.coordinates import axis_name


def laid_out(
    name: str, positions: NDArray[np.integer], whole: tuple[int, ...], labels: dict[Place, Labels]
) -> tuple[tuple[int, ...], dict[int, Labels]]:
    """The shape and the labels of some elements: the array's own where they fill its axes.

    Otherwise they go along one axis, since ArviZ cannot skip a gap.
    """
    indices = np.unravel_index(positions, whole) if whole else ()
    axes = [
        k for k, index in enumerate(indices) if index.any() or len(positions) == math.prod(whole)
    ]
    own = [labels.get((name, k), (None, range(1, whole[k] + 1))) for k in axes]
    if len(positions) == math.prod(shape := tuple(whole[k] for k in axes)):
        named = ((x or axis_name(name, k), tuple(y)) for k, (x, y) in zip(axes, own, strict=True))
        return shape, dict(enumerate(named))
    ticks = ([x[i] for i in indices[k].tolist()] for k, (_, x) in zip(axes, own, strict=True))
    joined = (x[0] if len(x) == 1 else ",".join(map(str, x)) for x in zip(*ticks, strict=True))
    return (len(positions),), {0: (f"{name}_observed", tuple(joined))}
