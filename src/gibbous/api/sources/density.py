"""A model that is a joint density up to a constant."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

from gibbous.algebra.interactions import interactions, largest
from gibbous.api.model import Model, Text, source_of
from gibbous.derive.checks.probing import Probe
from gibbous.errors import GibbousError, listing
from gibbous.model.binding import Binding, bind
from gibbous.model.factors import BoundFactors, Factors
from gibbous.model.facts import Facts
from gibbous.model.statements import Specification
from gibbous.read.data import read_data
from gibbous.read.density.statements import Density, read_density
from gibbous.results.coordinates import states_of
from gibbous.results.origin import Recipe

if TYPE_CHECKING:
    from gibbous.api.graph import Graph


def density_model(
    density: Text, variables: Mapping[str, str], constants: Mapping[str, str] | None, data: object
) -> Model:
    source = source_of(density, lambda text: PurePath(text).suffix not in (".txt", ".tex"))
    values = read_data({} if data is None else data)
    found = read_density(source, variables, {} if constants is None else constants, values)
    specification = Specification((*found.variables, *found.factors))
    if found.lacking and data is None:
        return DensityModel(found, specification, None)
    if found.lacking:
        cause = f"{found.lacking[0].name} has no value in the data"
        raise GibbousError(cause, found.lacking[0].span, "Give it one.")
    model = DensityModel(found, specification, bind(specification, found.observations(values)))
    ranges = {"variables": dict(variables), "constants": constants and dict(constants)}
    model._recipe = Recipe("density", source.text, values, ranges)
    model._check()
    return model


class DensityModel(Model):
    def __init__(
        self, density: Density, specification: Specification, binding: Binding | None
    ) -> None:
        super().__init__(specification, binding, [factor.name for factor in density.factors])
        self._density = density

    @cached_property
    def _factors(self) -> Factors:
        if self._binding:
            return BoundFactors(self._binding)
        facts = Facts(self._specification.statements, None)
        for name, values in self._density.ranges.items():
            facts.declare(name, values)
        return Factors(self._specification.statements, facts)

    @property
    def _bound(self) -> BoundFactors:
        if lacking := self._density.lacking:
            cause = f"there is no value for {listing(ref.name for ref in lacking)}"
            raise GibbousError(cause, lacking[0].span, "Make the model again, with data=.")
        return super()._bound

    @cached_property
    def graph(self) -> Graph:
        """Undirected: two variables are neighbours if a term of the log density has both."""
        from gibbous.api.graph import Graph

        groups = []
        for factor in self._factors.stochastic:
            log_density, conditions = self._factors.density(factor)
            groups += [*interactions(log_density), *(test.unknowns for test in conditions)]
            groups.append(factor.node.unknowns)
        return Graph.from_factors(sorted(x, key=self.unknowns.index) for x in largest(groups))

    def _check(self) -> None:
        probe = Probe(self._bound, self._density.span)
        if not probe.points.count:  # The support may only be small: search as a chain's start does.
            with contextlib.suppress(GibbousError):
                fit = self.sample(4, method="textbook", warmup=0, seed=0, progress=False)
                probe.use(states_of(fit))
        probe.check((x.value, x.domain, x.cause, x.span) for x in self._density.doubts)
