"""Following the components of a mixture through a model, from a seed to all that they touch."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from gibbous.algebra.expressions import Binder, Call, Counter, Expr, Number, Ref
from gibbous.algebra.rewrite import at, counters_of, refs, shape_of, walk
from gibbous.model.factors import BoundFactors
from gibbous.model.mixtures.components import Components
from gibbous.model.mixtures.seeds import Seeds, shifted, unknown_refs
from gibbous.model.statements import Deterministic, Statement, Stochastic

_CATEGORY, _PART = Counter("#category"), Counter("#part")


def components_of(model: BoundFactors) -> list[Components]:
    """Find the renumberings that may leave the likelihood as it is, whatever the priors are."""
    seeds = Seeds(model)
    found, mixtures = list(seeds), list[Components]()
    for seed in found:
        if not any(_overlap(x, seed) or x.labels.keys() & seed.labels.keys() for x in mixtures):
            mixtures.append(_Growth(seed, model, seeds).grown(found))
    return [x for x in mixtures if x.ordered or _has_own_parameters(x, model)]


def _has_own_parameters(mixture: Components, model: BoundFactors) -> bool:
    """Say whether the components have unknowns of their own, other than their weights."""
    drawn = {x.name for x in model.stochastic} & {*mixture.parameters}
    others = (x for x in model.stochastic if x.name not in mixture.names)
    return any(drawn & model.with_indirect_inputs(x.unknowns) for x in others)


def sorted_vectors(model: BoundFactors) -> list[Components]:
    """Find the unknown vectors that are sorted, whose order before sorting may mean nothing."""
    inputs = (x for statement in model.statements for each in statement.inputs for x in walk(each))
    sorts = [x.arguments[0] for x in inputs if isinstance(x, Call) and x.function == "sort"]
    names = {ref.name for ref in unknown_refs(sorts)} & {x.name for x in model.stochastic}
    shapes = {name: model.store.shape(name) for name in sorted(names)}
    return [
        Components(shape[0], {}, {name: [0]}, ordered=[name])
        for name, shape in shapes.items()
        if len(shape) == 1 and shape[0] > 1
    ]


def _overlap(a: Components, b: Components) -> bool:
    """Say whether two renumberings do the same thing to some array, and so must be one."""

    def moves(x: Components) -> set[object]:
        runs = ((y, k, *run) for y, axes in x.axes.items() for k in axes for run in x.runs_of(y))
        labels = ((name, *x.values_of(name)) for name in x.labels)
        # A reflection that comes with a move is not the same as one alone.
        alone = (y for y in (*x.shares, *x.signs) if y not in x.axes and x.group_of(y) == [y])
        return {*runs, *labels, *alone, *map(tuple, x.partners)}

    return a.count == b.count and not moves(a).isdisjoint(moves(b))


class _Growth:
    """Adds to a mixture whatever must be renumbered with it."""

    def __init__(self, seed: Components, model: BoundFactors, seeds: Seeds) -> None:
        self._mixture, self._model, self._seeds = Components(seed.count, {}), model, seeds
        self._match = functools.cache(seeds.match)
        self._merge(seed)

    def grown(self, others: Sequence[Components]) -> Components:
        mixture, before = self._mixture, None
        while before != (before := repr(mixture)):
            for statement in self._model.statements:
                self._follow_counters(statement)
            for name in [x for x in mixture.labels if x in self._seeds.labels]:
                self._merge(self._seeds.of_label(name, tuple(mixture.values_of(name))))
            for other in others:
                if _overlap(mixture, other):
                    self._merge(other)
            self._follow_definitions()
        # Weights that add up to 1 may be exchanged or reflected, and to do both would do nothing.
        for name in {x.name for x in self._model.statements if _is_complement(x)}:
            if name in mixture.shares and len(mixture.axes.get(name, ())) == 1:
                del mixture.axes[name]
                mixture.slots.pop(name, None)
            elif name in mixture.shares and name in mixture.axes:
                mixture.shares.remove(name)
        return mixture

    def _merge(self, other: Components) -> None:
        mixture = self._mixture
        for name in other.labels:
            mixture.add_label(name, other.values_of(name))
        for name, axes in other.axes.items():
            for axis, run in ((k, run) for k in axes for run in other.runs_of(name)):
                mixture.add_run(name, axis, run, self._model.store.shape(name))
        for group in other.partners:
            mixture.add_partners(group)
        for name in (*other.shares, *other.signs):
            mixture.add_reflection(name, name in other.shares)

    def _follow_counters(self, statement: Statement) -> None:
        """Follow the components through the subscripts of one statement."""
        mixture, store = self._mixture, self._model.store
        inputs, whole = statement.inputs_by_element, [list(range(mixture.count))]
        if statement.name in mixture.labels:
            inputs = [at(x, _CATEGORY) if len(shape_of(x)) == 1 else x for x in statement.inputs]
            if not isinstance(statement, Stochastic) and (source := shifted(statement.inputs[0])):
                values = mixture.values_of(statement.name)
                mixture.add_label(source[0], [value - source[1] for value in values])
        inputs = _parts(statement) or inputs
        if _is_ordering(mixture, statement, inputs) and not _is_complement(statement):
            mixture.ordered += [statement.name] * (statement.name not in mixture.ordered)
            return
        places = [
            (ref.name, axis, (index, store.shape(ref.name)[axis]))
            for ref in unknown_refs([statement.element, *inputs])
            for axis, index in enumerate(ref.indices)
        ]

        def is_label(x: Expr) -> bool:
            return (label := shifted(x)) is not None and label[0] in mixture.labels

        # Each subscript that runs over the components, with the length of its axis.
        picks = {x: whole for *_, x in places if is_label(x[0]) and x[1] == mixture.count}
        picks[_CATEGORY, mixture.count] = whole
        for x in (y for each in inputs for y in walk(each)):
            if isinstance(x, Call) and x.function == "equal" and any(map(is_label, x.arguments)):
                picks |= {(y, mixture.count): whole for y in x.arguments if isinstance(y, Counter)}
        for name, axis, pick in places:
            if axis in mixture.axes.get(name, ()):
                runs = mixture.runs_of(name)
                if isinstance(pick[0], Counter):
                    picks[pick] = runs
                elif (label := shifted(pick[0])) and len(runs) == 1 and runs[0] == sorted(runs[0]):
                    mixture.add_label(label[0], [place + 1 - label[1] for place in runs[0]])
        for name, axis, pick in places:
            for run in picks.get(pick, ()):
                mixture.add_run(name, axis, run, store.shape(name))

    def _follow_definitions(self) -> None:
        """Match the right sides of components that each have a statement of their own."""
        mixture = self._mixture
        for statements in list(self._definitions()):
            if any(map(_is_complement, statements)):
                continue
            elements = [x.element for x in statements]
            if any(ref in elements for x in statements for ref in refs(*x.inputs)):
                names = dict.fromkeys(x.name for x in statements if x.name not in mixture.ordered)
                mixture.ordered += names
            elif statements[0].name not in mixture.ordered:
                rights = [self._model.expand(x).inputs for x in statements]
                if statements[0].name in mixture.shares and len(rights[0]) == 1:
                    rights[0] = (1 - rights[0][0],)
                # A beta's two shapes change places as its value is reflected.
                elif statements[0].name in mixture.shares:
                    rights[0] = (*rights[0][1::-1], *rights[0][2:])
                for views in zip(*rights, strict=False):
                    self._seeds.note(mixture, self._match(views))

    def _definitions(self) -> Iterator[Sequence[Statement]]:
        """Yield sets of statements, with one for each component, that should say the same."""
        mixture, statements = self._mixture, self._model.statements
        by_name = {x: [s for s in statements if s.name == x] for x in mixture.parameters}
        for group in mixture.partners:
            yield from zip(*(by_name[name] for name in group), strict=False)
        for name, axes in mixture.axes.items():
            for run in mixture.runs_of(name):
                yield from _orbits(by_name[name], axes, run)
        for name in mixture.shares:
            if name not in mixture.axes and mixture.group_of(name) == [name]:
                yield from ((x, x) for x in by_name[name])


def _orbits(
    statements: Sequence[Statement], axes: Sequence[int], run: Sequence[int]
) -> Iterator[list[Statement]]:
    """Yield the statements that a rotation takes one to another, as P[1, 2] to P[2, 1]."""
    places: list[Expr] = [Number(place + 1.0) for place in run]
    by_indices = {x.element.indices: x for x in statements}
    for indices in by_indices:
        if [indices[k] for k in axes if indices[k] in places][:1] == places[:1]:
            turns = (
                dict(zip(places, places[n:] + places[:n], strict=True)) for n in range(len(run))
            )
            orbit = [
                tuple(turn.get(x, x) if k in axes else x for k, x in enumerate(indices))
                for turn in turns
            ]
            if all(x in by_indices for x in orbit):
                yield [by_indices[x] for x in orbit]


def _is_complement(statement: Statement) -> bool:
    """Say whether it defines one of two weights from the other: `w[2] <- 1 - w[1]`."""
    if not isinstance(statement, Deterministic) or statement.axes.loops:
        return False
    other = 1 - statement.value
    return isinstance(other, Ref) and other.name == statement.name


def _parts(statement: Statement) -> list[Expr]:
    """Return one component's parameters, for a law such as `dnormmix` that sums out its label."""
    if not isinstance(statement, Stochastic) or statement.axes.loops:
        return []
    arguments = statement.law.arguments
    is_mixture = len(arguments) > 1 and all(len(shape_of(x)) == 1 for x in arguments)
    return [at(x, _PART) for x in arguments] if is_mixture else []


def _is_ordering(mixture: Components, statement: Statement, inputs: Sequence[Expr]) -> bool:
    """Say whether it defines a component by sorting, by a running sum, or from another one."""
    element, axes = statement.element, mixture.axes.get(statement.name, [])
    counters = counters_of(element.indices[axis] for axis in axes)
    for x in (y for each in inputs for y in walk(each)) if axes else ():
        match x:
            case Call("sort", (_, place)) if place in (element.indices[axis] for axis in axes):
                return True
            case Binder(domain) if counters_of(domain.parts) & counters:
                return True
            case Ref(element.name, indices) if indices != element.indices:
                # One that differs along another axis too is a step in time, as in a Markov filter.
                if all(k in axes or index == element.indices[k] for k, index in enumerate(indices)):
                    return True
    return False
