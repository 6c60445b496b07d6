"""The graph of a model's arrays, each cut only into the parts that a question tells apart.

For `theta[i]`, every array that shares the index becomes two nodes, `[i]` and `[-i]`. Two nodes
are joined if any of their elements may be. An open path between elements is then an open path
here too, so an independence found here holds for every i and for any data.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Counter, Expr, Loop, Number, Ref, operands
from gibbous.errors import GibbousError
from gibbous.graph.index_classes import Points, Ranges, classes_for
from gibbous.graph.network import CutArray, NetworkBuilder, NodeKind, Nodes, Numbers
from gibbous.graph.relations import Reading, Relation
from gibbous.graph.selection import Index, IndexTerm, Selection
from gibbous.graph.structure import View

Axis: TypeAlias = tuple[str, int]
_WIDEST_MARGIN = 24  # Twice the lag of a yearly season in monthly data.
_MAX_PAIRS = 20_000_000


class PlateGraph:
    def __init__(self, relations: Sequence[Relation], observed: Mapping[str, float]) -> None:
        import networkx as nx

        self.relations, self._observed = relations, observed
        self.ranks = {r.statement.name: len(r.statement.element.indices) for r in relations}
        links = nx.MultiGraph()
        links.add_nodes_from((name, k) for name, rank in self.ranks.items() for k in range(rank))
        for relation in relations:
            for reading in relation.readings:
                for own, read, step in self._shared_axes(relation, reading):
                    ends = (relation.statement.name, own), (reading.ref.name, read)
                    links.add_edge(*ends, lag=abs(step))
        # Axes that share a counter in some statement are one family, and are cut alike.
        self._family: dict[Axis, int] = {
            axis: k for k, axes in enumerate(nx.connected_components(links)) for axis in axes
        }
        self._lags = dict.fromkeys(self._family.values(), 0)
        for axis, _, lag in links.edges(data="lag"):
            self._lags[self._family[axis]] = max(self._lags[self._family[axis]], lag)

    def view(
        self, groups: Sequence[Sequence[Selection]], margin: bool = False, numbers: bool = False
    ) -> View:
        """`numbers` also sets apart the elements that the statements name by number."""
        asked: dict[int, list[Index]] = {family: [] for family in self._lags}
        for selection in (selection for group in groups for selection in group):
            for k, index in enumerate(selection.indices):
                asked[self._family[selection.array, k]].append(index)
        for family, found in asked.items():
            terms = [term for index in found for term in index.terms]
            if margin and len({term.letter for term in terms}) == 1:
                # A child is one lag away, and its other parents may be one more.
                reach = min(2 * self._lags[family], _WIDEST_MARGIN)
                near = (t.plus(step) for t in terms for step in range(-reach, reach + 1))
                found += [Index(t, t) for t in near if t.letter or t.offset > 0]
        for axis, term in self._numbered() if numbers else ():
            found = asked[self._family[axis]]
            if not any(t.letter for index in found for t in index.terms):
                found.append(Index(term, term))
        classes = {k: classes_for(found, self._lags[k] > 0) for k, found in asked.items()}
        axes = {
            name: [classes[self._family[name, k]] for k in range(rank)]
            for name, rank in self.ranks.items()
        }
        builder, arrays = self._build(axes)
        network = builder.network(
            [CutArray(arrays[n], functools.partial(_summary, n, cuts)) for n, cuts in axes.items()]
        )
        chosen = [network.nodes() for _ in groups]
        for nodes, group in zip(chosen, groups, strict=True):
            for selection in group:
                cuts, span = axes[selection.array], arrays[selection.array]
                picks = zip(cuts, selection.indices or [Index()] * len(cuts), strict=True)
                nodes[span.start : span.stop] |= _crossed([c.chosen(x) for c, x in picks]).ravel()
        return View(network, chosen, tuple(c.distinct for c in classes.values() if c.distinct))

    def _build(
        self, axes: Mapping[str, Sequence[Ranges | Points]]
    ) -> tuple[NetworkBuilder, dict[str, range]]:
        shapes = {name: [len(c.labels) for c in cuts] for name, cuts in axes.items()}
        if max(map(math.prod, shapes.values()), default=0) ** 2 > _MAX_PAIRS:
            cure = "Name fewer, or give the model data and ask by number."
            raise GibbousError("the question tells too many elements apart", cure=cure)
        defined = {
            r: _touched(r.statement.element, r.loops, axes[r.statement.name])
            for r in self.relations
        }
        kinds = {name: np.full(shape, NodeKind.COMPUTED) for name, shape in shapes.items()}
        for relation in (r for r in self.relations if r.is_random):
            kinds[relation.statement.name][defined[relation]] = relation.kind
        builder, arrays = NetworkBuilder(), {}
        for name, cuts in axes.items():
            namer = functools.partial(_name, name, [c.labels for c in cuts])
            arrays[name] = builder.add(kinds[name].ravel(), namer, self._observed.get(name, 0))
        for relation in self.relations:
            name = relation.statement.name
            targets = np.array(arrays[name]).reshape(shapes[name])
            if relation.is_joint:
                targets = _through_draws(builder, relation, axes[name], targets, defined[relation])
            for reading in relation.readings:
                ref, read_axes = reading.ref, axes[reading.ref.name]
                read = _touched(ref, relation.loops | dict(reading.inner), read_axes)
                joined = np.logical_and.outer(defined[relation], read)
                for own, other, step in self._shared_axes(relation, reading):
                    shape = [1] * joined.ndim
                    shape[own] = shape[targets.ndim + other] = shapes[name][own]
                    joined &= axes[name][own].stepping(step).reshape(shape)
                children, parents = np.nonzero(joined.reshape(targets.size, -1))
                builder.connect(arrays[ref.name].start + parents, targets.ravel()[children])
        return builder, arrays

    def _shared_axes(self, relation: Relation, reading: Reading) -> Iterator[tuple[int, int, int]]:
        """An axis on the left, an axis read, and how far ahead the second index always is."""
        if len(reading.ref.indices) == self.ranks[reading.ref.name]:
            for own, left in enumerate(relation.statement.element.indices):
                for other, right in enumerate(reading.ref.indices):
                    step = right - left
                    if left.counters and isinstance(step, Number) and abs(step.value) < 1e15:
                        yield own, other, int(step.value)

    def _numbered(self) -> Iterator[tuple[Axis, IndexTerm]]:
        for relation in self.relations:
            for ref in (relation.statement.element, *(x.ref for x in relation.readings)):
                for k, index in enumerate(ref.indices[: self.ranks[ref.name]]):
                    if isinstance(index, Number) and 1 <= index.value < math.inf:
                        yield (
                            (ref.name, k),
                            IndexTerm("", int(index.value), relation.statement.span.first_index),
                        )


def _through_draws(
    builder: NetworkBuilder,
    relation: Relation,
    axes: Sequence[Ranges | Points],
    elements: Numbers,
    defined: NDArray[np.bool_],
) -> Numbers:
    """Where a question cuts a multivariate draw, a node for the whole ties its parts together."""
    statement = relation.statement
    within = [bool(x.counters & statement.axes.counters) for x in statement.element.indices]
    labels = [[""] if inside else c.labels for c, inside in zip(axes, within, strict=True)]
    shape = tuple(map(len, labels))
    if shape == elements.shape:
        return elements
    namer = functools.partial(_name, statement.name, labels)
    added = builder.add(np.full(math.prod(shape), NodeKind.JOINT), namer)
    draws = np.broadcast_to(np.array(added).reshape(shape), elements.shape)
    builder.connect(draws[defined], elements[defined])
    return draws


def _touched(
    ref: Ref, loops: Mapping[Counter, Loop], axes: Sequence[Ranges | Points]
) -> NDArray[np.bool_]:
    """The parts of an array that a reference may point into."""
    limits = [_limits(index, loops) for index in ref.indices]
    if len(limits) != len(axes):  # Binding to data reports this.
        limits = [(-math.inf, math.inf)] * len(axes)
    return _crossed([c.holding(*pair) for c, pair in zip(axes, limits, strict=True)])


def _limits(index: Expr, loops: Mapping[Counter, Loop]) -> tuple[float, float]:
    """The least and the greatest that a sum of numbers and counters can be."""
    least = greatest = 0.0
    for term in operands("add", index):
        loop = loops.get(term) if isinstance(term, Counter) else None
        first, last = (loop.first, loop.last) if loop else (term, term)
        least += first.value if isinstance(first, Number) else -math.inf
        greatest += last.value if isinstance(last, Number) else math.inf
    return least, greatest


def _crossed(choices: Sequence[NDArray[np.bool_]]) -> NDArray[np.bool_]:
    return np.asarray(functools.reduce(np.logical_and.outer, choices, np.array(True)))


def _name(array: str, labels: Sequence[Sequence[str]], position: int) -> str:
    place = np.unravel_index(position, [len(choices) for choices in labels])
    return _written(array, [choices[int(k)] for choices, k in zip(labels, place, strict=True)])


def _summary(array: str, axes: Sequence[Ranges | Points], nodes: Nodes) -> Iterator[str]:
    """Names for some parts of an array, joined where they can be: `x[<t]` for `x[<t-1], x[t-1]`."""

    def blocks(axis: int, chosen: NDArray[np.bool_]) -> Iterator[list[str]]:
        if axis == len(axes):
            yield from [[]] * bool(chosen)
            return
        for _, alike in itertools.groupby(range(len(chosen)), lambda k: chosen[k].tobytes()):
            run = list(alike)
            joined = axes[axis].run_label(run[0], run[-1] + 1)
            for label in [axes[axis].labels[k] for k in run] if joined is None else [joined]:
                yield from ([label, *rest] for rest in blocks(axis + 1, chosen[run[0]]))

    shape = [len(classes.labels) for classes in axes]
    return (_written(array, indices) for indices in blocks(0, nodes.reshape(shape)))


def _written(array: str, indices: Sequence[str]) -> str:
    return f"{array}[{','.join(indices)}]" if any(indices) else array
