"""The places in a model at which a mixture shows: a label, or a sum over components."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence

from gibbous.algebra.expressions import (
    ONE,
    ZERO,
    Call,
    Counter,
    Expr,
    Number,
    Reduce,
    Ref,
    add,
    operands,
)
from gibbous.algebra.rewrite import fraction, refs, shape_of, transform, walk
from gibbous.algebra.sums import spread
from gibbous.distributions.declaration import Space
from gibbous.model.factors import BoundFactors
from gibbous.model.mixtures.components import Components
from gibbous.model.mixtures.matching import Correspondence, matched, parameters_of, private
from gibbous.model.statements import Deterministic, Stochastic


class Seeds:
    """Finds the beginnings of the mixtures in a model, each from one label or one sum."""

    def __init__(self, model: BoundFactors) -> None:
        self._model, self._factors = model, model.stochastic
        self.labels = {x.name: values for x in self._factors if (values := self._values(x))}
        self._matches = functools.cache(self._label_matches)

    def __iter__(self) -> Iterator[Components]:
        yield from self._from_subscripts()
        for name in self.labels:
            values = self._alike_values(name)
            if any(match for factor, match in self._matches(name, values) if factor.name != name):
                yield self.of_label(name, values)
        for factor in self._factors:
            yield from self._from_indicators(factor)
            # The sum under such a law only normalises its probabilities.
            is_choice = factor.law.distribution.space is not Space.REAL and any(
                map(shape_of, factor.law.arguments)
            )
            if factor.unknowns - {factor.name} and not is_choice:
                yield from self._from_sums(self._model.density(factor)[0])

    def note(self, mixture: Components, match: Correspondence) -> None:
        """Add what a match says to a mixture."""
        store, facts = self._model.store, self._model.facts
        for row in match.moved:
            names, shape = [ref.name for ref in row], store.shape(row[0].name)
            if len({(store.shape(x.name), facts.interval(x).is_integer) for x in row}) > 1:
                continue
            mixture.add_partners(names)
            for axis in range(len(shape)):
                indices = (ref.indices[axis] for ref in row)
                run = [int(x.value) - 1 for x in indices if isinstance(x, Number)]
                for name in names if len(set(run)) == len(row) else ():
                    mixture.add_run(name, axis, run, shape)
        for ref in (*match.shares, *match.signs):
            mixture.add_reflection(ref.name, ref in match.shares)

    def match(self, views: Sequence[Expr]) -> Correspondence:
        """Match the parameters of some formulae, of which there is one for each component."""
        return matched(views, self.labels, self._model.facts)

    # Labels

    def of_label(self, name: str, values: tuple[int, ...]) -> Components:
        """Return what must move with a label, if some of its values change places."""
        mixture = Components(len(values), {})
        mixture.add_label(name, values)
        for _, match in self._matches(name, values):
            self.note(mixture, match)
        return mixture

    def _values(self, factor: Stochastic) -> tuple[int, ...]:
        """Return the values of an unknown, if it is a number that has only a few."""
        if factor.element.is_known or factor.axes.loops:
            return ()
        support = self._model.facts.support(factor.law)
        limit = self._model.heuristics.max_swapped_components
        if not (support.is_integer and 0 < support.upper - support.lower < limit):
            return ()
        values = range(int(support.lower), int(support.upper) + 1)
        tests = (factor.law.conditions(Number(float(k))) for k in values)
        pairs = zip(values, tests, strict=True)
        return tuple(k for k, each in pairs if all(x.test != ZERO for x in each))

    def _views(self, name: str, values: Sequence[int]) -> Iterator[tuple[Stochastic, list[Expr]]]:
        """Yield each factor's terms in a label, with all its elements at each value in turn."""
        for factor in self._factors:
            if name in factor.unknowns and factor.unknowns - self.labels.keys():
                terms = operands("add", spread(self._model.density(factor)[0]))
                whole = add(*(x for x in terms if name in x.unknowns))
                yield factor, [_with_value(whole, name, k) for k in values]

    def _label_matches(
        self, name: str, values: tuple[int, ...]
    ) -> list[tuple[Stochastic, Correspondence]]:
        return [(factor, self.match(views)) for factor, views in self._views(name, values)]

    def _alike_values(self, name: str) -> tuple[int, ...]:
        """Return the largest set of a label's values that have equally many parameters each."""
        values = self.labels[name]
        if len(values) == 2:
            return values
        sizes = [0] * len(values)
        for _, views in self._views(name, values):
            own = private([parameters_of(view, self.labels) for view in views])
            sizes = [size + len(each) for size, each in zip(sizes, own, strict=True)]
        commonest = max(sizes, key=lambda size: (sizes.count(size), size))
        alike = tuple(k for k, size in zip(values, sizes, strict=True) if size == commonest)
        return alike if len(alike) > 1 else values

    def _from_subscripts(self) -> Iterator[Components]:
        """Start from a subscript that is unknown, however many values it has."""
        for statement in self._model.statements:
            for ref in unknown_refs(statement.inputs):
                shape = self._model.store.shape(ref.name)
                for index, count in zip(ref.indices, shape, strict=True):
                    if (label := shifted(index)) and count > 1:
                        yield Components(count, {label[0]: 1 - label[1]})

    def _from_indicators(self, factor: Stochastic) -> Iterator[Components]:
        """Start from a label that is a vector of zeros with a one, as `dmulti(w[], 1)` gives."""
        law = factor.law
        is_unknown = not factor.element.is_known
        if is_unknown and law.distribution.space is Space.COUNTS and ONE in law.arguments:
            yield from self._along(factor.axes.indices[0], factor.element)

    # Sums

    def _from_sums(self, log_density: Expr) -> Iterator[Components]:
        """Start from the densities of components that are added up, or whose largest is taken.

        Terms such as those of a + b are exchangeable too, but matching them up would be no service.
        """
        found = list[Expr]()
        for x in walk(log_density) if log_density.functions & {"log", "max"} else ():
            if isinstance(x, Call) and x.function in ("log", "max") and x.unknowns:
                found += self._sums_in(x.arguments[0], set()) if x.function == "log" else [x]
        for whole in dict.fromkeys(found):
            if not isinstance(whole, Reduce):
                yield from self._from_terms(list(filter(self._meets_data, _terms(whole))))
            elif len(whole.domain.loops) == 1 and self._meets_data(whole.body):
                for seed in self._along(whole.domain.indices[0], whole.body):
                    if not _is_picked_by_data(seed, log_density):
                        yield seed

    def _sums_in(self, x: Expr, seen: set[str]) -> Iterator[Expr]:
        """Yield the sums that are factors of an expression, or of the stored nodes in it."""
        for factor in fraction(x)[0]:
            match factor:
                case Call("add", _) | Reduce(_, _, "add"):
                    yield factor
                case Reduce(_, body, "multiply") | Call("pow", (body, _)):
                    yield from self._sums_in(body, seen)
                case Ref(name, _, False) if name in self._model.stored and name not in seen:
                    for statement in self._model.statements:
                        if statement.name == name and isinstance(statement, Deterministic):
                            value = self._model.expand(statement).value
                            yield from self._sums_in(value, seen | {name})

    def _meets_data(self, term: Expr) -> bool:
        """Say whether data and unknowns may meet in a term, other than as factors of it."""
        if not term.unknowns.isdisjoint(self._model.stored):
            return True
        return any(
            not isinstance(x, Ref) and x.unknowns and any(y.is_known and y.indices for y in refs(x))
            for x in operands("multiply", term)
        )

    def _from_terms(self, terms: Sequence[Expr]) -> Iterator[Components]:
        alike = collections.defaultdict(list)
        for term in terms:
            data = frozenset(ref.name for ref in refs(term) if ref.is_known)
            alike[data, len(parameters_of(term, self.labels))].append(term)
        for views in alike.values():
            if 1 < len(views) <= self._model.heuristics.max_swapped_components:
                # Another sum may list the same components in another order.
                views.sort(key=lambda view: sorted(map(repr, parameters_of(view, self.labels))))
                if (match := self.match(views)).moved:
                    self.note(mixture := Components(len(views), {}), match)
                    yield mixture

    def _along(self, counter: Counter, body: Expr) -> Iterator[Components]:
        """Start from the first unknown array that a counter runs along."""
        for ref in unknown_refs([body]):
            if counter in ref.indices:
                count = self._model.store.shape(ref.name)[axis := ref.indices.index(counter)]
                yield from [Components(count, {}, {ref.name: [axis]})] * (count > 1)
                return


def _terms(x: Expr) -> list[Expr]:
    """Return the terms of a sum, or the arguments of maxima that are nested."""
    assert isinstance(x, Call)
    nested = (_terms(y) if operands(x.function, y) != (y,) else [y] for y in x.arguments)
    return [term for each in nested for term in each]


def _is_picked_by_data(seed: Components, log_density: Expr) -> bool:
    """Say whether the data name a component, as the outcome of a multinomial logit does."""
    indices = (x.indices[k] for x in refs(log_density) for k in seed.axes.get(x.name, ()))
    return any(not index.unknowns and any(refs(index)) for index in indices)


def _with_value(x: Expr, name: str, value: int) -> Expr:
    return transform(
        x, lambda y: Number(float(value)) if isinstance(y, Ref) and y.name == name else y
    )


def unknown_refs(expressions: Sequence[Expr]) -> Iterator[Ref]:
    """Yield the references in some expressions that the data do not fix."""
    return (ref for ref in refs(*expressions) if not ref.is_known)


def shifted(x: Expr) -> tuple[str, int] | None:
    """Return the array and the number, if x is an unknown plus a whole number."""
    match operands("add", x):
        case [Ref(name, _, False)]:
            return name, 0
        case [Ref(name, _, False), Number(shift)] if shift.is_integer():
            return name, int(shift)
    return None
