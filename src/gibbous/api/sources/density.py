"""A model that is a joint density up to a constant."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from gibbous.algebra.interactions import interactions, largest
from gibbous.api.sources.statements import StatementSource
from gibbous.derive.checks.probing import Probe
from gibbous.errors import GibbousError, Source, listing
from gibbous.model.binding import bind
from gibbous.model.factors import BoundFactors, Factors
from gibbous.model.facts import Facts
from gibbous.model.statements import Specification
from gibbous.read.data import Data
from gibbous.read.density.statements import read_density
from gibbous.results.coordinates import states_of
from gibbous.results.origin import Recipe
from gibbous.run.sampler import Sampler

if TYPE_CHECKING:
    from gibbous.api.graph import Graph


class DensitySource(StatementSource):
    """A formula, read as a flat statement for each variable and an observed one for each factor."""

    def __init__(
        self,
        text: Source,
        variables: Mapping[str, str],
        constants: Mapping[str, str] | None,
        data: Data | None,
    ) -> None:
        values = Data() if data is None else data
        density = read_density(text, variables, {} if constants is None else constants, values)
        if density.lacking and data is not None:
            cause = f"{density.lacking[0].name} has no value in the data"
            raise GibbousError(cause, density.lacking[0].span, "Give it one.")
        specification = Specification((*density.variables, *density.factors))
        binding = None if density.lacking else bind(specification, density.observations(values))
        super().__init__(specification, binding, values)
        ranges = {"variables": dict(variables), "constants": constants and dict(constants)}
        self._density, self.arguments = density, (text, *ranges.values(), data)
        self.recipe = Recipe("density", text.text, values, ranges)
        if binding:
            self._check()

    @cached_property
    def factors(self) -> Factors:
        if self.binding:
            return BoundFactors(self.binding)
        facts = Facts(self.specification.statements, None)
        for name, values in self._density.ranges.items():
            facts.declare(name, values)
        return Factors(self.specification.statements, facts)

    def _lack_of_data(self) -> GibbousError:
        lacking = self._density.lacking
        cause = f"there is no value for {listing(ref.name for ref in lacking)}"
        return GibbousError(cause, lacking[0].span, "Make the model again, with data=.")

    def graph(self) -> Graph:
        """Return the undirected graph that joins the variables of each term of the log density."""
        from gibbous.api.graph import Graph

        groups = []
        for factor in self.factors.stochastic:
            log_density, conditions = self.factors.density(factor)
            groups += [*interactions(log_density), *(test.unknowns for test in conditions)]
            groups.append(factor.node.unknowns)
        return Graph.from_factors(sorted(x, key=self.unknowns.index) for x in largest(groups))

    def _check(self) -> None:
        """Refuse a formula that is no density, as far as probing it at some points can tell."""
        probe = Probe(self.bound, self._density.span)
        if not probe.points.count:  # The support may only be small: search as a chain's start does.
            with contextlib.suppress(GibbousError):
                sampler = Sampler(self.kernel("textbook", None))
                probe.use(states_of(sampler.sample(4, warmup=0, seed=0, progress=False)))
        probe.check((x.value, x.domain, x.cause, x.span) for x in self._density.doubts)
