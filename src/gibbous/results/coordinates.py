"""Naming and labelling the axes of the arrays in a fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.model.axes import Labels, Place
from gibbous.results.trees import Contents

BY_DRAW = ("chain", "draw")


def variable_name(name: str) -> str:
    """What an array is called in a group of draws, where / and a few names are taken."""
    return name.replace("/", "∕") + "_" * (name in (*BY_DRAW, ".", ".."))


def axis_name(name: str, axis: int) -> str:
    """Of an axis to which the data give none."""
    return f"{name}_dim_{axis}"


def labelled(
    arrays: Mapping[str, NDArray[Any]],
    labels: Mapping[Place, Labels],
    leading: tuple[str, ...] = (),
    *,
    is_numbered: bool = True,
) -> Contents:
    """The `leading` axes are numbered from 0. Others have the data's labels, or count from 1."""
    variables: dict[str, Any] = {}
    coordinates: dict[str, NDArray[Any]] = {}
    for name, values in arrays.items():
        coordinates |= {x: np.arange(n) for x, n in zip(leading, values.shape, strict=False)}
        axes: list[str] = []
        for k, length in enumerate(values.shape[len(leading) :]):
            wanted, ticks = _given(labels.get((name, k)), length)
            is_free = wanted not in (*BY_DRAW, *axes, *arrays) and "/" not in wanted
            if not (wanted and is_free and np.array_equal(coordinates.get(wanted, ticks), ticks)):
                wanted = axis_name(name, k)
            axes.append(wanted)
            if ticks.size or is_numbered:
                coordinates[wanted] = ticks if ticks.size else np.arange(1, length + 1)
        variables[variable_name(name) if leading else name] = (*leading, *axes), values
    return Contents(variables, coordinates)


def _given(labels: Labels | None, length: int) -> tuple[str, NDArray[Any]]:
    """An axis's name and labels. They are empty if there are none, or if some labels repeat."""
    name, given = labels or (None, ())
    ticks = given if all(type(x) is int for x in given) else [*map(str, given)]
    return (name or "", np.array(ticks)) if len(set(ticks)) == length else ("", np.empty(0))
