"""Summing over trees of counts by the forward algorithm, and drawing the counts again.

This is the sum-product algorithm. Each node passes its parent the message

    m(n) = Σ_k P(k | n) w(k),

where w is the product of its weights vectors and its children's messages. Weights are normalised at
each node, as in Rabiner, "A tutorial on hidden Markov models" (1989).

Every count runs from 0 up to a `width` that is known only when the code runs. A vector has that
many entries, and a matrix has a row of them for each value of the parent.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gibbous.distributions.discrete import categorical_draw
from gibbous.lanes.arrays import Block
from gibbous.lanes.elementary import exp, log
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.schema import Fields
from gibbous.lanes.values import Memory, Value, Variable, clamp, maximum
from gibbous.model.tables import Integers

# Below this, terms that have underflowed might have mattered, and the sum is given up.
_MIN_TOTAL = 1e-150


class Trees(NamedTuple):
    """The shape of some trees of counts.

    Node 0 is always 0. A root has no matrix, and its prior is among its vectors.
    """

    order: Integers  # Parents first.
    parents: Integers
    links: Integers  # For each node, its matrix or -1.
    attached: Integers  # Two rows: a node, and a vector of its log weights.
    vectors: int
    matrices: int  # Those that are given. Others follow them, one for each column of:
    convolved: Integers  # Two rows: the matrices of the terms of a sum.


class TreeSum:
    """Fill in `vectors` with logarithms and `matrices` with probabilities, and call `sum_out`."""

    def __init__(
        self, code: Function, trees: Trees, width: Value, capacity: int, fields: Fields
    ) -> None:
        self._fields = fields
        self._code, self._trees, self._width, self._capacity = code, trees, width, capacity
        self.vectors, self.vector_adjoints = self._pair("vectors", "vector_adjoints", trees.vectors)
        self._count = trees.matrices + trees.convolved.shape[1]
        self.matrices, self.matrix_adjoints = self._pair(
            "matrices", "matrix_adjoints", self._count * capacity
        )
        # A node's weights, from all that is below it, and what those say of its parent.
        self._weights, self._messages = self._pair("weights", "messages", len(trees.order))
        self._row = code.scratch(capacity)

    def _pair(self, first: str, second: str, rows: int) -> Iterator[Memory]:
        size = max(rows, 1) * self._capacity
        return (self._code.field(self._fields.scratch(name, size)) for name in (first, second))

    def _clear(self, memory: Memory, rows: Value) -> None:
        self._code.clear(memory, rows * self._width)

    def _start(self, matrix: Value, row: Value) -> Value:
        return (matrix * self._width + row) * self._width

    @contextmanager
    def _convolutions(self) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over the places of one entry of each of two terms, and of their sum's entry."""
        code, (first, second), width = self._code, self._trees.convolved, self._width
        with code.loop(code.number(len(first))) as k, code.loop(width) as n:
            matrices = code.table(first)[k], code.table(second)[k], k + self._trees.matrices
            a, b, both = (self._start(matrix, n) for matrix in matrices)
            with (
                code.loop(width) as s,
                code.when((self.matrices[a + s] > 0.0).any()),
                code.loop(width - s) as r,
            ):
                yield a + s, b + r, both + s + r

    @contextmanager
    def _attached(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the places of each node's weights, and of each of its vectors' entries."""
        code, width = self._code, self._width
        with code.loop(code.number(self._trees.attached.shape[1])) as k:
            node, vector = (code.table(x)[k] * width for x in self._trees.attached)
            with code.loop(width) as m:
                yield node + m, vector + m

    @contextmanager
    def _nodes(self, backwards: bool = False) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over each node, with its parent and its matrix."""
        code, trees = self._code, self._trees
        with code.loop(code.number(len(trees.order))) as k:
            node = code.table(trees.order[::-1] if backwards else trees.order)[k]
            yield node, code.table(trees.parents)[node], code.table(trees.links)[node]

    def _normalise(self, weights: Memory) -> Value:
        """Scale some weights to sum to 1, and return the log of what they summed to."""
        total = Variable(self._code.real(0))
        with self._code.loop(self._width) as m:
            total.add(weights[m])
        share = 1.0 / total.value
        with self._code.loop(self._width) as m:
            weights[m] *= share
        return (total.value > _MIN_TOTAL).select(log(total.value), math.nan)

    def sum_out(self) -> Value:
        """Return the log of the sum over all the counts, or NaN."""
        code, trees, width, matrices = self._code, self._trees, self._width, self.matrices
        sums = matrices + self._start(code.number(trees.matrices), code.integer(0))
        self._clear(sums, width * code.number(trees.convolved.shape[1]))
        with self._convolutions() as (a, b, both):
            matrices[both] += matrices[a] * matrices[b]
        self._clear(self._weights, code.number(len(trees.order)))
        with code.loop(width, 1) as m:
            self._weights[m] = -math.inf
        with self._attached() as (place, entry):
            self._weights[place] += self.vectors[entry]
        whole, code.is_hot = Variable(code.real(0)), True
        with self._nodes() as (node, _, _):
            weights, largest = self._weights + node * width, Variable(code.real(-1e308))
            with code.loop(width) as m:
                largest.set(maximum(largest.value, weights[m]))
            with code.loop(width) as m:
                weights[m] = exp(weights[m] - largest.value)
            whole.add(largest.value + self._normalise(weights))
        with self._nodes(backwards=True) as (node, parent, link), code.when(link >= 0):
            weights, above = (self._weights + x * width for x in (node, parent))
            with code.loop(width) as n:
                row, message = matrices + self._start(link, n), Variable(code.real(0))
                with code.when((above[n] > 0.0).any()), code.loop(width) as m:
                    message.add(row[m] * weights[m])
                self._messages[node * width + n] = message.value
                above[n] *= message.value
            whole.add(self._normalise(above))
        code.is_hot = False
        return whole.value

    def differentiate(self) -> None:
        """Fill in the adjoints, which are the derivatives of the last `sum_out` in its entries."""
        code, width = self._code, self._width
        matrices, adjoints = self.matrices, self.matrix_adjoints
        self._clear(adjoints, width * code.number(self._count))
        self._clear(self.vector_adjoints, code.number(self._trees.vectors))
        with self._nodes() as (node, parent, link), code.when(link >= 0):
            weights, above = (self._weights + x * width for x in (node, parent))
            self._clear(self._row, code.integer(1))
            with code.loop(width) as n, code.when((above[n] > 0.0).any()):
                share = (above[n] > 0.0).select(above[n] / self._messages[node * width + n], 0.0)
                row, slopes = (x + self._start(link, n) for x in (matrices, adjoints))
                with code.loop(width) as m:
                    slopes[m] += share * weights[m]
                    self._row[m] += share * row[m]
            with code.loop(width) as m:
                weights[m] *= self._row[m]  # Now the node's posterior probabilities.
        with self._attached() as (place, entry):
            self.vector_adjoints[entry] += self._weights[place]
        with self._convolutions() as (a, b, both):
            adjoints[a] += adjoints[both] * matrices[b]
            adjoints[b] += adjoints[both] * matrices[a]

    def _index(self, count: Value) -> Value:
        return clamp(count, 0.0, maximum(self._width.to_real() - 1.0, 0.0)).to_integer()

    def _drawn(self, stream: Stream) -> Value:
        return categorical_draw(stream, Block(self._row, self._width, self._capacity)) - 1.0

    def draw(self, stream: Stream) -> Memory:
        """Draw the count at each node, parents first, after `sum_out`."""
        code, width = self._code, self._width
        counts = code.scratch(len(self._trees.order))
        with self._nodes() as (node, parent, link):
            with code.loop(width) as m:
                self._row[m] = self._weights[node * width + m]
            with code.when(link >= 0):
                start = self._start(link, self._index(counts[parent]))
                with code.loop(width) as m:
                    self._row[m] *= self.matrices[start + m]
            counts[node] = self._drawn(stream)
        return counts

    def split(self, stream: Stream, total: Value, parent: Value, a: Value, b: Value) -> Value:
        """Draw the first term of a sum, given its parent's count and the matrices of its terms."""
        first, second = (self._start(x, self._index(parent)) for x in (a, b))
        with self._code.loop(self._width) as s:
            rest = total - s.to_real()
            weight = self.matrices[first + s] * self.matrices[second + self._index(rest)]
            self._row[s] = (rest >= 0.0).select(weight, 0.0)
        return self._drawn(stream)
