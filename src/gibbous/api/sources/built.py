"""A model that a `Builder` has made, and how its plates follow new data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gibbous.api.model import Model
from gibbous.model.binding import bind
from gibbous.model.dimensions import Dimension
from gibbous.model.statements import Specification
from gibbous.read.data import Data, read_data
from gibbous.read.data.arrays import merged
from gibbous.read.data.objects import read_object
from gibbous.results.digests import digest_statements
from gibbous.results.origin import Recipe


class BuiltModel(Model):
    _first_code = 0

    def __init__(self, specification: Specification, data: Data) -> None:
        super().__init__(specification, bind(specification, data))
        self._recipe = Recipe(digests=functools.cache(lambda: digest_statements(specification)))

    def __reduce__(self) -> Any:
        return BuiltModel, (self._specification, self._arrays)

    def _read(self, given: object) -> Data:
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            return merged((entry, "the data") for entry in read_object(given, first=0))
        data = read_data(given)
        data.update({name: data[name] - 1 for name in data.categories})
        return data

    def _remake(self, data: Data) -> Model:
        return BuiltModel(self._specification_for(data), data)

    def _specification_for(self, data: Data) -> Specification:
        """A plate takes the labels of new arrays along it, and grows with new categories."""
        dimensions, changed = self._specification.dimensions, dict[Dimension | None, Dimension]()
        for plate in {x for axes in dimensions.values() for x in axes}:
            for levels in data.categories.values():
                if plate and plate.labels and tuple(plate.labels) == levels[: len(plate.labels)]:
                    changed[plate] = replace(plate, size=len(levels), labels=levels)
        for name in data.keys() & dimensions.keys():
            for plate, size in zip(dimensions[name], data[name].shape, strict=False):
                if plate:
                    changed[plate] = replace(changed.get(plate, plate), size=size)
        for (name, k), (_, labels) in data.axis_labels.items():
            for plate in dimensions.get(name, ())[k : k + 1]:
                if plate:
                    changed[plate] = replace(changed[plate], labels=labels)
        found = {name: tuple(changed.get(x, x) for x in axes) for name, axes in dimensions.items()}
        return replace(self._specification, dimensions=found)
