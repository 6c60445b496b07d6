"""A test of detailed balance on a run's draws, for any model with a joint density.

One Metropolis step from a draw of the posterior is as likely as its reverse. So the steps that are
accepted go up as often as down, in an unknown and in the density. They use the density alone, and
are never fed back. They are local too, so slow mixing and missed modes raise no alarm.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gibbous.model.tables import Floats
from gibbous.run.run import Run
from gibbous.verify.checks import Check, sign_test
from gibbous.verify.joint import Joint

NAME = "balance"
_MOVES = 24  # About so many, unless there are more arrays.
_PILOT = 8  # Draws of each chain, which only give the steps.
_ROUNDING = 1e-14
_SCALES = 0.25 ** np.arange(6)
_MAX_BLOCK = 1 << 21  # Numbers.


@dataclass(frozen=True)
class _Move:
    """A kind of step. It moves the node that holds one of some rows, or else the whole state."""

    label: str
    rows: range
    moves_all: bool = False


class _Stepper:
    """Differential-evolution Metropolis steps (ter Braak, 2006), from a fixed set of pilot draws.

    A step is a multiple of the difference of two pilot draws. So it is symmetric, and keeps a fixed
    sum fixed and a symmetric matrix symmetric.
    """

    def __init__(self, joint: Joint, pilot: Floats, rng: np.random.Generator) -> None:
        self._joint, self._pilot, self._rng = joint, pilot, rng
        self._nodes = np.concatenate([x.nodes for x in joint.unknowns])
        self._is_discrete = np.concatenate([x.is_discrete for x in joint.unknowns])[:, None]
        self._pilot_log_density = joint.log_densities(pilot).sum(axis=0)

    def best_scale(self, move: _Move) -> float:
        """Return the multiple with which a move gets furthest."""
        jumps = (self.changes(move, x, self._pilot, self._pilot_log_density)[0] for x in _SCALES)
        return float(_SCALES[np.argmax([abs(x).sum() for x in jumps])])

    def changes(self, move: _Move, scale: float, states: Floats, log_density: Floats) -> Floats:
        """Step once from each state, and return the changes in a row and in the log density."""
        rng, count = self._rng, states.shape[1]
        chosen = rng.integers(move.rows.start, move.rows.stop, count)
        array = next(x for x in self._joint.rows if move.rows.start in x)
        rows = slice(0, None) if move.moves_all else slice(array.start, array.stop)
        first, second = rng.integers(self._pilot.shape[1], size=(2, count))
        steps = scale * (self._pilot[rows, first] - self._pilot[rows, second])
        steps *= abs(steps) > _ROUNDING * abs(self._pilot[rows, first])  # Or it is only jitter.
        steps = np.where(self._is_discrete[rows], np.round(steps), steps)
        at_chosen = chosen - rows.start, np.arange(count)
        if not move.moves_all:
            steps *= self._nodes[rows, None] == self._nodes[chosen]
            is_still = self._is_discrete[chosen, 0] & ~steps.any(axis=0)  # It may be stuck.
            steps[at_chosen] += is_still * rng.choice([-1, 1], count)
        moved = states.copy()
        moved[rows] += steps
        with np.errstate(invalid="ignore"):
            log_ratio = self._joint.log_densities(moved).sum(axis=0) - log_density
        is_accepted = log_ratio > -rng.standard_exponential(count)
        shift = moved[rows][at_chosen] - states[rows][at_chosen]
        return np.where(is_accepted, [shift, log_ratio], 0.0)


def balance(joint: Joint, run: Run, max_draws: int, work: float, rng: np.random.Generator) -> Check:
    """Test a run that is warmed up, with as many draws of each chain as the work allows."""
    moves = list(_moves(joint))
    work_per_draw = run.chains * (run.sweep_work / 4 + len(moves) * (joint.work + 10 * joint.size))
    count = int(min(max_draws, max(work / work_per_draw, max_draws / 10, 1)))
    stepper = _Stepper(joint, _next_states(joint, run, _PILOT), rng)
    scales = [stepper.best_scale(move) for move in moves]
    rises, falls = np.zeros((2, len(moves), 2, run.chains), int)
    length = max(_MAX_BLOCK // (run.chains * joint.size), 1)
    for done in range(0, count, length):
        states = _next_states(joint, run, min(length, count - done))
        log_density = joint.log_densities(states).sum(axis=0)
        for k, (move, scale) in enumerate(zip(moves, scales, strict=True)):
            changes = stepper.changes(move, scale, states, log_density).reshape(2, run.chains, -1)
            rises[k] += (changes > 0).sum(axis=-1)
            falls[k] += (changes < 0).sum(axis=-1)
    up, down = rises.sum(axis=-1), falls.sum(axis=-1)
    wordings = [
        f"steps in {move.label} raised {what} {up[k, j]:,} times, and lowered it {down[k, j]:,}"
        for k, move in enumerate(moves)
        for j, what in enumerate(("a value", "the density"))
    ]
    how = f"Metropolis steps on the joint density, from {count * run.chains:,} draws"
    p_values = np.maximum(sign_test(up, down), _t_test(rises - falls))
    return Check.of(NAME, how, p_values, wordings)


def _moves(joint: Joint) -> Iterator[_Move]:
    per_array = max(_MOVES // len(joint.unknowns), 1)
    for array, rows in zip(joint.unknowns, joint.rows, strict=True):
        length = math.ceil(len(rows) / per_array)
        for first in range(0, len(rows), length):
            last = min(first + length, len(rows)) - 1
            label = " to ".join(dict.fromkeys(map(array.label, (first, last))))
            yield _Move(label, rows[first : last + 1])
    if joint.size > 1:
        yield _Move("all the unknowns at once", joint.rows[0][:1], moves_all=True)


def _next_states(joint: Joint, run: Run, count: int) -> Floats:
    """Return so many more states of each chain, one chain after another."""
    run.extend(draws := run.draws(joint.names), count)
    return joint.states(draws.arrays())


def _t_test(totals: NDArray[np.integer]) -> Floats:
    """Test for a mean of zero between chains, on the last axis, so autocorrelation is no harm."""
    from scipy.special import stdtr

    chains = totals.shape[-1]
    error = np.maximum(totals.std(axis=-1, ddof=1), 1e-9) / math.sqrt(chains)
    p_values: Floats = 2 * stdtr(chains - 1, -abs(totals.mean(axis=-1)) / error)
    return p_values
