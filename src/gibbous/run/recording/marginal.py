"""The likelihood of each unit, such as a site or an animal, with its latent states summed out.

Given its own state, a unit says almost nothing about the model, and leaving it out is unstable.
A *unit* is a set of states that factors connect, with all the observations of those factors.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import add, operands
from gibbous.algebra.rewrite import refs
from gibbous.algebra.sums import spread
from gibbous.derive.discrete.labels import Labels as States
from gibbous.derive.discrete.labels import tabulated
from gibbous.derive.discrete.potentials import Untabulated
from gibbous.derive.target import TargetNode
from gibbous.errors import GibbousError
from gibbous.lanes.values import Memory, Value
from gibbous.lower.frame import Frame
from gibbous.model.axes import Labels, Place
from gibbous.model.binding import Role
from gibbous.model.observations import Observations
from gibbous.model.reads import occurrences
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Integers
from gibbous.results.coordinates import laid_out
from gibbous.run.recording.recorder import Output
from gibbous.updates.joint import sum_out
from gibbous.updates.marginals.series import CountSeries
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


def marginal_likelihood(
    observations: Observations, terms: Sequence[Stochastic], labels: dict[Place, Labels]
) -> tuple[dict[str, Output], list[Stochastic]]:
    """An output for each group of summed arrays, and the terms that are left as they were."""
    found, left = {}, list(terms)
    for group in (*_counts(observations, terms), *_finite(observations, terms)):
        if all(term in left for term in group.terms):
            left = [term for term in left if term not in group.terms]
            found[group.name] = group.output(labels)
    if not found:
        cause = "this model has no latent states that can be summed out of its likelihood"
        raise GibbousError(cause, cure="Use log_likelihood=True.")
    taken = {term.name for term in left}
    return {name + "_marginal" * (name in taken): x for name, x in found.items()}, left


class _Group:
    """Some latent arrays. It raises `Declined` if an unknown of another array depends on them."""

    def __init__(
        self, names: Sequence[str], observations: Observations, terms: Sequence[Stochastic]
    ) -> None:
        self._model = model = observations.model
        self._names = names
        covered = [x for pieces in observations.censored_terms.values() for x in pieces]
        covered += observations.exact_terms
        priors = [x for x in model.readers(names) if x not in covered]
        self.terms = [x for x in terms if any(y.name in names for y in refs(x.node, *x.inputs))]
        is_hidden = any(model.indirect_inputs(x.unknowns) & {*names} for x in model.readers(names))
        if is_hidden or any(x.name not in names for x in priors):
            raise Declined
        self._factors = [*priors, *self.terms]
        self.name = "_".join(dict.fromkeys(x.name for x in self.terms if x.name not in names))
        self.name = self.name or names[0]
        self._connect()

    def _connect(self) -> None:
        """Number the units, and find that of each element and of each row of each factor."""
        from scipy.sparse import coo_array, csgraph

        store, names = self._model.store, self._names
        sizes = [len(store.values(x)) for x in names] + [store.table(x).size for x in self._factors]
        starts, edges = np.cumsum([0, *sizes]), []
        for factor, start in zip(self._factors, starts[len(names) :], strict=False):
            found = (
                y
                for x in (factor.node, *factor.inputs)
                for y in occurrences(x, store.table(factor))
            )
            for read in (x.read() for x in found if x.ref.name in names):
                rows, positions = read.pairs(np.ones(sizes[k := names.index(read.name)], bool))
                edges.append(np.stack([start + rows, starts[k] + positions]))
        pairs = np.hstack(edges)
        graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (starts[-1], starts[-1]))
        parts = csgraph.connected_components(graph, directed=False)[1]
        used = np.unique(parts[starts[len(names)] :])
        self.count, self._first = len(used), np.unique(parts, return_index=True)[1][used]
        units = np.split(used.searchsorted(parts), starts[1:-1])
        self._of_elements = dict(zip(names, units, strict=False))
        self._of_rows = dict(zip(self._factors, units[len(names) :], strict=True))

    def output(self, labels: dict[Place, Labels]) -> Output:
        """A unit is labelled by its first state, where each has one in the same array."""
        store, name = self._model.store, self._names[0]
        shape, axes = (self.count,), {0: ("unit", tuple(range(1, self.count + 1)))}
        order = np.arange(self.count)
        if self._first.max() < len(store.values(name)):
            order = self._first.argsort()
            shape, axes = laid_out(name, self._first[order], store.shape(name), labels)  # type: ignore[assignment]

        def emit(root: Frame) -> Memory:
            code = root.code
            sums, result = code.workspace(self.count), code.workspace(self.count)
            code.clear(sums, code.number(self.count))
            self._add_up(root, sums)
            with code.loop(code.number(self.count)) as k:
                result[k] = sums[code.table(order)[k]]
            return result

        reads = frozenset().union(*(y.unknowns for x in self._factors for y in x.inputs))
        return Output(shape, reads - {*self._names}, emit, axes, self._names)

    def _add_up(self, root: Frame, sums: Memory) -> None:
        raise NotImplementedError

    def _add(self, frame: Frame, sums: Memory, factor: Stochastic, value: Value) -> None:
        units = self._of_rows[factor].reshape(self._model.store.table(factor).shape)
        sums[frame.row.integer(units)] += value


class _Counts(_Group):
    """The factors at the least count, times the series of ratios that the sweep also sums."""

    def __init__(
        self, unknown: Unknown, observations: Observations, terms: Sequence[Stochastic]
    ) -> None:
        self._series, self._prior = CountSeries(unknown), unknown.target.statement
        super().__init__([unknown.name], observations, terms)
        if self._prior not in self._factors:
            raise Declined

    def _add_up(self, root: Frame, sums: Memory) -> None:
        code, name = root.code, self._prior.name
        size = len(self._model.store.values(name))
        counts, saved = root.state.array(code, name), code.workspace(size)
        code.copy(counts, saved, code.number(size))
        self._series.prepare(root)
        for factor in self._factors:
            log_density = self._model.stable(self._model.density(factor)[0])
            for frame in root.inner().each(factor.domain, [log_density]):
                self._add(frame, sums, factor, frame.real(log_density))
        for frame in root.inner().each(self._prior.domain):
            self._add(frame, sums, self._prior, self._series.log_total(frame))
        code.copy(saved, counts, code.number(size))


class _Finite(_Group):
    """By variable elimination, whose tables leave out what the data alone settle."""

    def __init__(
        self, names: Sequence[str], observations: Observations, terms: Sequence[Stochastic]
    ) -> None:
        super().__init__(names, observations, terms)
        try:
            self._states = States(self._model, names, self._factors)
            self._states.elimination  # noqa: B018
        except (Untabulated, TooWide):
            raise Declined from None

    def _units_of_totals(self) -> Integers:
        states, plan = self._states, self._states.elimination
        alone = [self._of_rows[x.factor][(states.scopes(x) < 0).all(0)] for x in states.potentials]
        units = np.concatenate([self._of_elements[x][own] for x, own in states.positions.items()])
        return np.concatenate([*alone, units[plan.variables[np.diff(plan.neighbours) == 0]]])

    def _add_up(self, root: Frame, sums: Memory) -> None:
        code, units = root.code, self._units_of_totals()
        for factor in self._factors:
            parts = operands("add", spread(self._model.density(factor)[0]))
            constant = add(*(x for x in parts if not x.unknowns))
            for frame in root.inner().each(factor.domain):
                self._add(frame, sums, factor, frame.real(constant))
        tables, totals = sum_out(root, self._states)[0].tables, self._states.elimination.totals
        with code.loop(code.number(len(units))) as k:
            sums[code.table(units)[k]] += tables[code.table(totals)[k]]


def _counts(observations: Observations, terms: Sequence[Stochastic]) -> Iterator[_Group]:
    model = observations.model
    finite = tabulated(model).values
    for role, piece in model.pieces:
        if role is Role.UNKNOWN and piece.name not in {*finite, *observations.hidden}:
            with contextlib.suppress(Declined):
                yield _Counts(Unknown(TargetNode.of(piece), model), observations, terms)


def _finite(observations: Observations, terms: Sequence[Stochastic]) -> Iterator[_Group]:
    """The smallest arrays stay as parameters, if they would join all the units into one."""
    model, options = observations.model, []
    names = [name for name in tabulated(model).values if name not in observations.hidden]
    names = _closed(sorted(names, key=lambda name: -len(model.store.values(name))), observations)
    for count in range(len(names), 0, -1):
        with contextlib.suppress(Declined):
            options.append(_Finite(names[:count], observations, terms))
            if options[-1].count > 1:
                yield options[-1]
                return
    yield from options[:1]


def _closed(names: Collection[str], observations: Observations) -> list[str]:
    """Those on which no other kind of unknown depends."""
    model, kept = observations.model, list(names)
    latent = [
        x for role, x in model.pieces if role is Role.UNKNOWN and x.name not in observations.hidden
    ]
    while read := {y for x in latent if x.name not in kept for y in x.unknowns} & {*kept}:
        kept = [name for name in kept if name not in read]
    return kept
