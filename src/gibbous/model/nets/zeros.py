"""What the zeros of some tables imply: impossible values, a possible state, and ties."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.model.nets.potentials import PotentialTable
from gibbous.model.tables import Integers

_FIRST_PATIENCE, _MAX_DEAD_ENDS = 32, 20_000  # Dead ends before a restart, and in all.


class Impossible(Exception):
    """Every state has probability zero."""


class NotFound(Exception):
    """The search for a possible state was given up."""


class Zeros:
    """The zeros of some tables, as a constraint satisfaction problem.

    Each table with a zero is a constraint. Making them arc consistent leaves `values` for each
    variable, or raises `Impossible`.
    """

    def __init__(self, counts: Sequence[int], potentials: Iterable[PotentialTable]) -> None:
        allowed = ((PotentialTable(x.scope, x.table > -math.inf), x) for x in potentials)
        # Each with the table of logarithms that it comes from.
        self._constraints = {x.essential(): logs for x, logs in allowed if not x.table.all()}
        self._on: dict[int, list[PotentialTable]] = defaultdict(list)
        for constraint in self._constraints:
            for variable in constraint.scope:
                self._on[variable].append(constraint)
        self.values: list[Integers] = [np.arange(count) for count in counts]
        self._sizes, self._blame = np.array(counts), np.zeros(len(counts))
        self._trail: list[tuple[int, Integers]] = []  # The values that each narrowing replaced.
        if not self._propagate(self._constraints):
            raise Impossible
        self._trail.clear()

    def _set(self, variable: int, values: Integers) -> None:
        self._trail.append((variable, self.values[variable]))
        self.values[variable], self._sizes[variable] = values, len(values)

    def _undo(self, mark: int) -> None:
        while len(self._trail) > mark:
            variable, values = self._trail.pop()
            self.values[variable], self._sizes[variable] = values, len(values)

    def _narrow(self, variable: int, values: Integers) -> bool:
        self._set(variable, values)
        return self._propagate(self._on[variable])

    def _propagate(self, constraints: Iterable[PotentialTable]) -> bool:
        """Remove each value that some constraint leaves no support. False if none is left."""
        waiting = dict.fromkeys(constraints)
        while waiting:
            batch, waiting = waiting, {}
            for constraint in batch:
                allowed = constraint.within(self.values).table
                if not allowed.any():
                    self._blame[list(constraint.scope)] += 1
                    return False
                for axis, variable in enumerate(() if allowed.all() else constraint.scope):
                    kept = allowed.any(tuple(k for k in range(allowed.ndim) if k != axis))
                    if not kept.all():
                        self._set(variable, self.values[variable][kept])
                        waiting |= dict.fromkeys(self._on[variable])
                waiting.pop(constraint, None)
        return True

    def possible_state(
        self, generator: np.random.Generator, given: Iterable[tuple[int, int]] = ()
    ) -> Integers:
        """Find a random possible state, by backtracking with propagation and ever longer restarts.

        See Boussemart, Hemery, Lecoutre and Sais, "Boosting systematic search by weighting
        constraints" (2004).
        """
        self._blame[:] = [len(self._on[v]) for v in range(len(self.values))]
        try:
            for variable, value in given:
                if value not in self.values[variable] or not self._narrow(
                    variable, np.array([value])
                ):
                    raise Impossible
            patience = _FIRST_PATIENCE
            while not self._search(generator, patience):
                if (patience := 2 * patience) > _MAX_DEAD_ENDS / 2:
                    raise NotFound
            picks = generator.integers(self._sizes)
            return np.array([values[k] for values, k in zip(self.values, picks, strict=True)])
        finally:
            self._undo(0)

    def _search(self, generator: np.random.Generator, patience: int) -> bool:
        start, choices = len(self._trail), list[tuple[int, int, int]]()
        while (urgency := self._blame / self._sizes * (self._sizes > 1)).any():
            variable = int(urgency.argmax())
            value = generator.choice(self.values[variable], 1)
            choices.append((len(self._trail), variable, int(value[0])))
            is_consistent = self._narrow(variable, value)
            while not is_consistent:
                if not choices:
                    raise Impossible
                if (patience := patience - 1) < 0:
                    self._undo(start)
                    return False
                mark, variable, failed = choices.pop()
                self._undo(mark)
                values = self.values[variable]
                is_consistent = self._narrow(variable, values[values != failed])
        return True

    def tied_groups(self, min_probability: float = 0) -> list[list[int]]:
        """Return groups whose joint draws, with single draws of the rest, reach every state.

        A value is *safe* if its variable can move to it from any possible state. Once it is there,
        values of others may be safe in turn. Moves can be reversed, so only the constraints that
        outlast this can keep states apart. The moves around any one variable must together have
        more than `min_probability`, as far as the tables with zeros tell.
        """
        import networkx as nx

        least = math.log(min_probability) if min_probability else -math.inf
        spent = np.zeros(len(self.values))  # Each variable's log probability of moves around it.
        waiting = dict.fromkeys(v for x in self._constraints for v in x.scope)
        while waiting:
            batch, waiting = waiting, {}
            # Children first: one move of a child often clears its whole table.
            for variable in (v for v in sorted(batch, reverse=True) if self._sizes[v] > 1):
                around = [v for x in self._on[variable] for v in x.scope if self._sizes[v] > 1]
                scores, mark = self._log_probabilities(variable), len(self._trail)
                if scores.max() + spent[around].min() > least:
                    spent[around] += scores.max()
                    self._narrow(variable, self.values[variable][[scores.argmax()]])
                    changed = (x for v, _ in self._trail[mark:] for x in self._on[v])
                    waiting |= dict.fromkeys(v for x in changed for v in x.scope)
        scopes = [x.within(self.values).essential().scope for x in self._constraints]
        self._undo(0)
        ties = nx.Graph(pair for scope in scopes for pair in itertools.pairwise(scope))
        return sorted(map(sorted, nx.connected_components(ties)))

    @np.errstate(invalid="ignore")
    def _log_probabilities(self, variable: int) -> NDArray[np.float64]:
        """Score a move to each value from the worst state. The score is finite if it is safe."""
        scores = np.zeros(len(self.values[variable]))
        for constraint in self._on[variable]:
            logs = self._constraints[constraint].within(self.values)
            rows = logs.table.swapaxes(0, logs.scope.index(variable)).reshape(len(scores), -1)
            rows = np.where(np.isnan(rows), -math.inf, rows)
            if rows.min() == -math.inf:
                scores += np.nanmin(rows - np.logaddexp.reduce(rows), axis=1, initial=0)
            if scores.max() == -math.inf:
                break
        return scores
