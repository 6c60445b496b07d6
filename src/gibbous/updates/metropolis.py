"""The Metropolis-Hastings step, which every update that proposes and then accepts is built on.

A proposal x' from q(x' | x) is accepted with probability

    min(1, p(x') q(x | x') / (p(x) q(x' | x))).

Hastings, "Monte Carlo sampling methods using Markov chains and their applications" (1970).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from gibbous.lanes import random
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Operand, Value
from gibbous.lower.blanket import Blanket
from gibbous.lower.frame import Frame
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Sweep, Update


def accepts(stream: Stream, log_ratio: Value) -> Value:
    """Return the lanes that accept, each with probability min(1, exp(log_ratio)).

    A ratio that is not finite is rejected. It means that one of the two states is impossible or
    cannot be computed, so the reverse move is rejected too, and detailed balance holds.
    """
    return (log_ratio > -random.exponential(stream)) & log_ratio.is_finite()


def metropolis_step(
    stream: Stream,
    cells: Callable[[], Iterable[tuple[Memory, Memory]]],
    propose: Callable[[], Operand],
    refresh: Callable[[], None],
    log_density: Callable[[], Value],
    current: Value | None = None,
) -> tuple[Value, Value]:
    """Emit one step: save, propose, refresh, accept, and restore the lanes that reject.

    - `cells()` yields each cell of the state that may change, with a place to save it in.
    - `propose()` writes into those cells. It returns log q(x | x') - log q(x' | x), plus the log
      Jacobian of any deterministic map.
    - `refresh()` brings the stored nodes up to date with the cells.
    - `log_density()` evaluates the target at the state. `current` saves the first evaluation.

    Returns the lanes that accepted, and the log density of the state in which each lane is left.
    """
    before = log_density() if current is None else current
    for cell, saved in cells():
        saved[0] = cell[0]
    log_correction = propose()
    refresh()
    after = log_density()
    accepted = accepts(stream, after - before + log_correction)
    with accepted.code.when(~accepted.all()):
        for cell, saved in cells():
            cell[0] = accepted.select(cell[0], saved[0])
        refresh()
    return accepted, accepted.select(after, before)


class MetropolisMove(Update):
    """An update that is given by a proposal for all the elements of some unknowns at once.

    The target is the joint density of the model, of which only their Markov blanket is evaluated.
    """

    def __init__(self, unknowns: Sequence[Unknown]) -> None:
        super().__init__(*unknowns)
        self.positions = positions_by_array(unknowns)
        self.blanket = Blanket.of_all(self.unknown.model, self.positions.items())

    def propose(self, sweep: Sweep) -> Operand:
        """Write a proposal into the state, and return its log correction: 0 if it is symmetric."""
        raise NotImplementedError

    def emit(self, sweep: Sweep) -> None:
        root, blanket = sweep.root, self.blanket
        saved = {name: root.code.scratch(len(x)) for name, x in self.positions.items()}
        metropolis_step(
            sweep.stream,
            cells=lambda: self._cells(root, saved),
            propose=lambda: self.propose(sweep),
            refresh=lambda: blanket.refresh(root),
            log_density=lambda: blanket.log_density(root),
        )

    def _cells(self, root: Frame, saved: dict[str, Memory]) -> Iterator[tuple[Memory, Memory]]:
        code = root.code
        for name, positions in self.positions.items():
            with code.loop(code.number(len(positions))) as k:
                yield root.state.array(code, name) + code.table(positions)[k], saved[name] + k
