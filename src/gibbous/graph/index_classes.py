"""The values of an index, sorted into the few classes that a question tells apart."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError, listing
from gibbous.graph.selection import Index, IndexTerm


class Ranges:
    """Consecutive ranges about one letter, or of numbers: `<t`, `t` and `>t`, say."""

    distinct: tuple[str, ...] = ()

    def __init__(self, letter: str, asked: Sequence[Index]) -> None:
        cuts = {index.first.offset for index in asked if index.first}
        cuts |= {index.last.offset + 1 for index in asked if index.last}
        cuts |= {
            term.offset + step for index in asked for term in index.left_out for step in (0, 1)
        }
        bounds = sorted(cuts | {-math.inf if letter else 1, math.inf})
        self._letter = letter
        self._first_index = min((t.first_index for x in asked for t in x.terms), default=1)
        self._firsts, self._lasts = np.array(bounds[:-1]), np.array(bounds[1:]) - 1
        self.labels = [self._label(a, b - 1) for a, b in itertools.pairwise(bounds)]

    def chosen(self, index: Index) -> NDArray[np.bool_]:
        first = index.first.offset if index.first else -math.inf
        inside = self._meeting(first, index.last.offset if index.last else math.inf)
        return inside & ~np.isin(self._firsts, [term.offset for term in index.left_out])

    def holding(self, first: float, last: float) -> NDArray[np.bool_]:
        """The classes that may hold a number between two limits."""
        return self._meeting(first, last) | bool(self._letter)

    def stepping(self, step: int) -> NDArray[np.bool_]:
        """Whether an index of the row's class, plus a step, may be of the column's class."""
        return self._meeting(self._firsts[:, None] + step, self._lasts[:, None] + step)

    def run_label(self, start: int, stop: int) -> str | None:
        """For several classes together, if they run on without limit: `<t`."""
        if stop < len(self.labels) and self._firsts[start] > -math.inf:
            return None
        return self._label(self._firsts[start], self._lasts[stop - 1])

    def _meeting(
        self, first: float | NDArray[np.float64], last: float | NDArray[np.float64]
    ) -> NDArray[np.bool_]:
        return np.asarray((self._firsts <= last) & (first <= self._lasts))

    def _label(self, first: float, last: float) -> str:
        def at(offset: float) -> str:
            return str(IndexTerm(self._letter, int(offset), self._first_index))

        if last == math.inf:
            return "" if first == self._firsts[0] else f">{at(first - 1)}"
        if first == -math.inf:
            return f"<{at(last + 1)}"
        return at(first) if first == last else f"{at(first)}:{at(last + 1 - self._first_index)}"


class Points:
    """Single indices in no known order, which differ from each other, and then all the rest."""

    def __init__(self, terms: Sequence[IndexTerm]) -> None:
        self._terms = terms
        named = tuple(map(str, terms))
        self.distinct = named if len(named) > 1 else ()
        is_bare = len(terms) == 1 and not terms[0].offset
        self.labels = [*named, f"-{named[0]}" if is_bare else f"-({','.join(named)})"]

    def chosen(self, index: Index) -> NDArray[np.bool_]:
        if index.first:
            return np.array([term == index.first for term in self._terms] + [False])
        return np.array([term not in index.left_out for term in self._terms] + [True])

    def holding(self, first: float, last: float) -> NDArray[np.bool_]:
        return np.array([bool(t.letter) or first <= t.offset <= last for t in self._terms] + [True])

    def stepping(self, step: int) -> NDArray[np.bool_]:
        if step == 0:
            return np.eye(len(self.labels), dtype=bool)
        possible = np.ones((len(self.labels),) * 2, bool)
        possible[:-1, :-1] = [
            [a.letter != b.letter or a.plus(step) == b for b in self._terms] for a in self._terms
        ]
        return possible

    def run_label(self, start: int, stop: int) -> str | None:
        return "" if stop - start == len(self.labels) else None


def classes_for(asked: Sequence[Index], has_steps: bool) -> Ranges | Points:
    """`has_steps` says whether the model reads at a lag along this index, so that order matters."""
    terms = list(dict.fromkeys(term for index in asked for term in index.terms))
    letters = list(dict.fromkeys(term.letter for term in terms)) or [""]
    has_ranges = any(index.is_range for index in asked)
    if len(letters) == 1 and (has_steps or has_ranges or not letters[0]):
        return Ranges(letters[0], asked)
    if has_ranges:
        cause = f"a range needs an order, and that of {listing(map(str, terms))} is not known"
        raise GibbousError(cause, cure="Along this index, use one letter or only numbers.")
    return Points(terms)
