"""Restating a model so that some positive unknowns are held as logarithms, or as logits.

`x ~ dgamma(a, b)` becomes a statement for an array named `log(x)`, and whatever read x reads
`exp(log(x))`, which `algebra.stability` keeps in log space. `x` itself is computed, for the fit.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from gibbous.algebra.expressions import Expr, Ref, call, equal
from gibbous.algebra.rewrite import elementwise, transform
from gibbous.distributions.constraints import INTERVAL
from gibbous.distributions.declaration import SMALLEST
from gibbous.distributions.log_scale import LOG, Link, link_of, linked
from gibbous.errors import GibbousError, did_you_mean
from gibbous.model.statements import Deterministic, Specification, Statement, Stochastic, Values
from gibbous.model.store import Store

_GIVEN_SUFFIX = "#given"
_BELOW_ONE = 1 - 2.0**-53
_AT_BOUND = 1e300  # It stands for the infinite logarithm of a datum that lies on a bound.


def link_for(name: str, store: Store) -> Link | None:
    """Return the link under which all of an array can be held, if there is one."""
    statements = store.definitions.get(name, ())
    links = {link_of(s.law) if isinstance(s, Stochastic) else None for s in statements}
    return links.pop() if len(links) == 1 else None


def written_name(name: str) -> str:
    """Return `x` for an array named `log(x)` or `logit(x)`, and any other name as it is."""
    return match[1] if (match := re.fullmatch(r"(?:log|logit)\((.*)\)", name)) else name


class LogScale:
    """The change of variables for some arrays of a model whose data are in a store."""

    def __init__(self, names: Iterable[str], store: Store) -> None:
        self._store, self._links = store, dict[str, Link]()
        for name in names:
            if (link := link_for(name, store)) is None:
                cure = did_you_mean(name, store.definitions)
                cure += "Name arrays from a gamma, Weibull, log-normal, Pareto or beta family."
                raise GibbousError(f"{name} cannot be held on a log scale", cure=cure)
            self._links[name] = link
        self.names = tuple(self._links)

    def name_of(self, name: str) -> str:
        """Return the name of the array that is sampled in the place of one."""
        return f"{self._links[name].name}({name})" if name in self._links else name

    def values(self, given: Values) -> Values:
        """Convert initial values or data to the scales on which they are held."""
        converted = {}
        for name, x in given.items():
            with np.errstate(divide="ignore"):
                if name in self._links:
                    x = np.log(x) if self._links[name] is LOG else np.log(x) - np.log1p(-x)
                    x = np.clip(x, -_AT_BOUND, _AT_BOUND)
            converted[self.name_of(name)] = x
        return converted

    def restated(self, specification: Specification, data: Values) -> tuple[Specification, Values]:
        """Return the statements and the data of the same model, on the new scales."""
        observed = {x: self._store.array(x) for x in self._links if x in self._store.data}
        given = {name + _GIVEN_SUFFIX: 1.0 * ~np.isnan(x) for name, x in observed.items()}
        statements = [y for s in specification.statements for y in self._restated(s, observed)]
        sizes = specification.declarations
        sizes = sizes | {self.name_of(name): size for name, size in sizes.items()}
        restated = replace(specification, statements=tuple(statements), declarations=sizes)
        return restated, {**data, **self.values(observed), **given}

    def _restated(
        self, statement: Statement, observed: Mapping[str, object]
    ) -> Iterator[Statement]:
        s = self._reading(statement)
        if s.name not in self._links:
            yield s
            return
        assert isinstance(s, Stochastic)
        link, held = self._links[s.name], replace(s.element, name=self.name_of(s.name))
        if s.name in observed:
            is_given = Ref(s.name + _GIVEN_SUFFIX, s.element.indices, is_known=True)
            yield s.where(equal(is_given, 1))
            s = s.where(equal(is_given, 0))
        yield replace(s, element=held, law=linked(s.law, link))
        # As for any draw, the recorded value stays strictly within its support.
        upper = 1 / SMALLEST if link is LOG else _BELOW_ONE
        value = call("min", call("max", link.inverse(held), SMALLEST), upper)
        yield Deterministic(s.span, s.domain, s.element, value=value)

    def _reading(self, s: Statement) -> Statement:
        if isinstance(s, Stochastic) and s.law.distribution is INTERVAL:
            value, cuts = s.law.arguments
            if isinstance(value, Ref) and value.name in self._links:
                # The cutpoints move instead, so that they still bound the unknown directly.
                cuts = elementwise(self._links[value.name].forward, self._read(cuts))
                cuts = elementwise(lambda cut: call("max", cut, -_AT_BOUND), cuts)
                held = replace(value.map(self._read), name=self.name_of(value.name))
                return replace(s, law=replace(s.law, arguments=(held, cuts)))
        return s.map_inputs(self._read)

    def _read(self, x: Expr) -> Expr:
        def rule(y: Expr) -> Expr:
            if isinstance(y, Ref) and y.name in self._links:
                return self._links[y.name].inverse(replace(y, name=self.name_of(y.name)))
            return y

        return transform(x, rule)
