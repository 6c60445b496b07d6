"""The part of warm-up that builds a ladder, once the chains have tuned their own updates.

1. From each state that is known, a chain walks for a while. A component is fitted to each walk, and
   those that overlap are merged.
2. A leg to a wide reference is tuned, in rounds that double in length. Annealing down that leg
   gives more states, until they show no new mode of any weight.
3. Each component is weighed by stepping stones, in ladders that are held to it. So every rung can
   give each mode about its true weight, and no mode is lost part of the way along the leg.

None of this affects what the chains converge to. It sets only how fast they do.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from gibbous.adapt.chains import DISTURBED
from gibbous.algebra.expressions import ZERO
from gibbous.errors import GibbousError
from gibbous.lanes.schema import FieldRole
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Floats, Integers
from gibbous.model.tempered import PENALTY
from gibbous.results.diagnostics.round_trips import MIN_WEIGHT
from gibbous.run.ensemble import Ensemble
from gibbous.run.tempering.code import (
    ADAPTED,
    DENSITIES,
    HARD,
    HELD,
    IMPOSSIBLE,
    MAX_COMPONENTS,
    POSSIBLE,
    REJECTED,
)
from gibbous.run.tempering.components import Component, features_of, pooled, table_row
from gibbous.run.tempering.ladder import Ladder, Leg, Rung
from gibbous.run.tempering.references import Moments
from gibbous.run.tempering.schedule import barriers, equalised, first_schedule

_LADDERS = 8  # For which the numbers of scans hold. Fewer ladders are scanned for longer.
_BURN_IN, _STOPS, _STRIDE = 30, 80, 2  # Of a walk: sweeps, the draws after them, and their spacing.
_WIDE_ROUNDS, _HELD_ROUNDS, _FREE_ROUNDS = (16, 16, 32, 32, 64, 128), (16, 16, 32), (32, 64, 128)
_STONES = 40  # The looks at a ladder from which a component is weighed.
_PRIOR_DRAWS = 64
_ANNEALED, _SWEEPS_AT_A_RUNG, _SWEEPS_AT_THE_END = 16, 3, 30
_FIRST_PENALTY, _PENALTY_GROWTH = 8.0, 1.5
_EVEN_SHARE = 0.2  # Of the reference's weight, which is spread evenly since the estimates may err.


class LadderTuner:
    """Builds and tunes the legs of a ladder, starting from its examples and its chains."""

    def __init__(self, chains: Ensemble, ladder: Ladder) -> None:
        self._chains, self._ladder, self._code = chains, ladder, ladder.code
        self._limits = chains.model.heuristics
        self._components: list[Component] = []
        fitted = {x.piece for x in self._code.references}
        self._unfitted = [x for x in self._code.drawable if x not in fitted]

    def run(self) -> None:
        """Leave the ladder ready for sampling, with the chains spread over the modes."""
        chains, ladder = self._chains, self._ladder
        statistics = {
            x: chains.read(x) for x in chains.schema.values() if x.role is FieldRole.STATISTIC
        }
        ladder.cold.write(PENALTY, _FIRST_PENALTY)
        self._explore(np.hstack([self._cold_states(), ladder.examples]))
        if not self._components:
            cause = "tempering cannot fit a reference, since the draws are not finite"
            raise GibbousError(cause, cure="The posterior may be improper. Try firmer priors.")
        wide, barrier = self._wide_leg()
        candidates, fitted, is_complete = self._cold_states(), None, False
        for _ in range(self._limits.max_rounds_of_annealing):
            known = list(self._components)
            has_room = self._explore(np.hstack([candidates, self._annealed(wide)]))
            if fitted is None or self._components != known:
                fitted = self._weigh()
            candidates = candidates[:, :0]
            if is_complete := has_room and all(x in known for x in self._weighty()):
                break
        assert fitted is not None
        is_cheap = ladder.work([wide]) <= self._limits.max_wide_leg_work
        keeps_wide = not is_complete or (is_cheap and barrier <= self._limits.max_wide_barrier)
        self._settle(fitted, wide if keeps_wide else None, barrier)
        ladder.examples = np.stack([x.example for x in self._components], axis=1)
        weights = special.softmax([x.log_weight for x in self._components])
        ladder.findings = {"weights": weights.tolist(), "is_complete": is_complete}
        for declared, values in statistics.items():  # They would tell of places of no weight.
            chains.write(declared, values)

    # Moving the chains

    def _cold_states(self) -> Floats:
        self._chains.redraw()
        return self._ladder.cold.states

    def _place(self, states: Floats) -> None:
        self._ladder.cold.states = states
        self._chains.write(DISTURBED, 1.0)

    def _batches(self, count: int) -> Iterator[Integers]:
        """Yield an item's number for each chain, until all the items have had a chain."""
        for first in range(0, count, self._chains.count):
            yield np.resize(
                np.arange(first, min(first + self._chains.count, count)), self._chains.count
            )

    def _scans(self, count: int) -> int:
        return count * math.ceil(_LADDERS / self._chains.count)

    def _scan(self, legs: Sequence[Leg], count: int) -> None:
        self._ladder.use(legs, adapts=True)
        self._chains.sample(None, count, 1, None)
        self._ladder.use([])

    # Finding modes

    def _explore(self, states: Floats) -> bool:
        """Add what walks from some states find, and say whether there was room for all of it."""
        has_room = True
        for batch in self._batches(states.shape[1]):
            with contextlib.suppress(GibbousError):  # Far out, a model may overflow.
                for walk in self._walks(states[:, batch]):
                    near = (x for x in self._components if not x.is_apart_from(walk, self._code))
                    if same := next(near, None):
                        same.moments = pooled([same, walk], [same.walks, 1])
                        same.walks += 1
                    elif len(self._components) < MAX_COMPONENTS - 1:
                        self._components.append(walk)
                    else:
                        has_room = False
        return has_room

    @np.errstate(all="ignore")
    def _walks(self, starts: Floats) -> list[Component]:
        chains, period = self._chains, self._chains.interleaving_period
        self._place(starts)
        # Blocks that were tuned in another mode may not move at all in this one.
        chains.interleaving_period = int(any(x.can_stick for x in chains.kept.updates)) or period
        try:
            chains.sample(None, _BURN_IN, 1, None)
            chains.redraw()
            origins = features_of(chains, self._code)
            sums = [np.zeros((2, *x.shape)) for x in origins]
            for _ in range(_STOPS):
                chains.sample(None, 1, _STRIDE, None)
                chains.redraw()
                for total, x, origin in zip(
                    sums, features_of(chains, self._code), origins, strict=True
                ):
                    total += np.stack([x - origin, (x - origin) ** 2]) / _STOPS
        finally:
            chains.interleaving_period = period
        moments = [(x + a, (b - a**2).clip(0)) for x, (a, b) in zip(origins, sums, strict=True)]
        return [
            Component(state, [Moments(a[:, k], b[:, k]) for a, b in moments])
            for k, state in enumerate(self._ladder.cold.states.T)
            if all(np.isfinite(b[:, k]).all() for _, b in moments)
        ]

    def _annealed(self, wide: Leg) -> Floats:
        """Take some fresh states down the wide leg, and return those that end as possible ones."""
        ladder, (table, *components) = self._ladder, self._ladder.arguments(wide)
        rung = ladder.new_rung(_ANNEALED)
        # These stay in the lanes whose fresh states are impossible.
        hottest = wide.rungs[-2].states[:, np.arange(_ANNEALED) % self._chains.count]
        rung.states = hottest
        self._draw(rung, wide)
        rung.states = np.where(self._is_possible(rung), rung.states, hottest)
        for beta in (*wide.betas[-2::-1], 1 - 1e-9):
            ladder.set_temperature(rung, wide, beta, np.zeros((1, 1)))
            rung.write(ADAPTED, 0.0)
            for _ in range(_SWEEPS_AT_A_RUNG if beta in wide.betas else _SWEEPS_AT_THE_END):
                rung.call("step", table, *components, 1)
        return np.asarray(rung.states[:, self._is_possible(rung)])

    def _is_possible(self, rung: Rung) -> Floats:
        return np.asarray(np.isfinite(rung.read(DENSITIES)[[HARD, HELD]]).all(axis=0))

    def _draw(self, rung: Rung, wide: Leg) -> None:
        self._ladder.set_temperature(rung, wide, 0.0, np.zeros((1, 1)))
        for group, draw in enumerate(rung.functions["draw"]):
            draw(*self._ladder.arguments(wide), rung.address(group))

    # The wide leg

    def _wide_leg(self) -> tuple[Leg, float]:
        """Return a tuned leg to the wide reference, and its barrier."""
        leg, barrier = Leg(range(1)), 0.0
        self._fit_wide_reference(leg)
        self._spread_chains()
        betas = first_schedule(-12, 3, 11)
        for scans in _WIDE_ROUNDS:
            self._ladder.set_schedule(leg, betas, np.zeros((len(betas), 1, 1)))
            self._scan([leg], self._scans(scans))
            betas, barrier = self._next_schedule(leg, leg.exchanges)
        return leg, barrier

    def _fit_wide_reference(self, leg: Leg) -> None:
        """Keep each prior that is proper and not vague. Parents are judged first."""
        code, ladder = self._code, self._ladder
        together = pooled(self._components, [1] * len(self._components))
        wide = [x.widened(y) for x, y in zip(code.references, together, strict=True)]
        kept = [x for x in code.drawable if x in self._unfitted or self._is_fair(x)]
        steps = code.model.binding.steps
        order = [x.span for step in steps for x in step.statements]
        rung = ladder.new_rung(_PRIOR_DRAWS)
        while True:
            ladder.table = table_row(code, wide, kept)[None]
            rung.states = self._components[0].example[:, None]
            self._draw(rung, leg)
            with np.errstate(all="ignore"):
                ends = (np.quantile(x, [0.16, 0.84], axis=1) for x in features_of(rung, code))
                vague = [
                    x.piece
                    for x, (low, high), moments in zip(code.references, ends, wide, strict=True)
                    if x.piece in kept and x.is_vague((high - low) ** 2 / 4, moments)
                ]
            if not vague:
                return
            kept.remove(min(vague, key=lambda x: order.index(x.span)))

    def _is_fair(self, prior: Stochastic) -> bool:
        """Say whether a prior may be a reference, if its draws are not too wide.

        One with mass at a bound may not. Nor may that of bits under a constraint, since it can make
        one of the few possible states too rare to find.
        """
        model = self._code.model
        values = model.facts.support(prior.law)
        is_tied = any(prior.name in model.with_indirect_inputs(x.unknowns) for x in model.softened)
        has_band = model.untempered.boundary_correction(prior) != ZERO
        return not has_band and not (is_tied and values.is_binary)

    def _next_schedule(self, leg: Leg, exchanges: Floats) -> tuple[Floats, float]:
        """Return a better schedule and the barrier, and stiffen constraints that are too soft."""
        cold = self._ladder.cold
        if self._code.model.softened and exchanges[0, IMPOSSIBLE] > exchanges[0, POSSIBLE]:
            cold.write(PENALTY, _PENALTY_GROWTH * cold.read(PENALTY))
        parts = barriers((exchanges[:, REJECTED] + 0.5) / (exchanges[:, POSSIBLE] + 1))
        gaps = min(max(math.ceil(2 * parts.sum()), 2), self._limits.max_rungs)
        return equalised(leg.betas, parts, gaps), float(parts.sum())

    # The fitted leg

    def _weighty(self) -> list[Component]:
        """Return the components that have enough weight to matter to an answer."""
        weights = special.softmax([x.log_weight for x in self._components])
        return [x for x, w in zip(self._components, weights, strict=True) if w >= MIN_WEIGHT]

    def _weigh(self) -> Floats:
        """Weigh the components, drop those of no weight, and return a schedule for the rest."""
        betas = first_schedule(-3, 3, 3)
        for _ in range(2):  # Those that are dropped may have spoilt the schedule for the rest.
            leg = self._fitted_leg()
            for scans in _HELD_ROUNDS:
                exchanges = sum(self._held(leg, betas, x, scans) for x in self._all_batches())
                betas, _ = self._next_schedule(leg, np.asarray(exchanges))
            for batch in self._all_batches():
                self._held(leg, betas, batch, _HELD_ROUNDS[-1])
                self._step_across(leg, batch)
            least = max(x.log_weight for x in self._components) - self._limits.max_log_odds_of_modes
            if len(kept := [x for x in self._components if x.log_weight >= least]) == len(
                self._components
            ):
                break
            self._components = kept
        return betas

    def _all_batches(self) -> Iterator[Integers]:
        return self._batches(len(self._components))

    def _fitted_leg(self) -> Leg:
        rows = [table_row(self._code, x.moments, self._unfitted) for x in self._components]
        self._ladder.table = np.array([self._ladder.table[0], *rows])
        return Leg(range(1, 1 + len(rows)))

    def _held(self, leg: Leg, betas: Floats, batch: Integers, scans: int) -> Floats:
        """Scan ladders that are each held to one component, and return their `EXCHANGES`."""
        self._place(np.stack([self._components[k].example for k in batch], axis=1))
        weights = np.where(np.arange(len(self._components))[:, None] == batch, 0.0, -np.inf)
        leg.rungs = []
        self._ladder.set_schedule(leg, betas, [weights] * len(betas))
        self._scan([leg], scans // 2)
        leg.forget()
        self._scan([leg], scans)
        return leg.exchanges

    def _step_across(self, leg: Leg, batch: Integers) -> None:
        """Estimate each ratio of masses by the geometric bridge (Meng and Wong, 1996)."""
        self._ladder.use([leg], adapts=True)
        looks = []
        for _ in range(_STONES):
            self._chains.sample(None, 2, 1, None)
            looks.append(self._ladder.log_ratios(leg))
        self._ladder.use([])
        up, down = np.array(looks).clip(-1e30, 1e30).transpose(1, 2, 0, 3)
        for k in np.unique(batch):
            ratios = special.logsumexp(up[..., batch == k] / 2, axis=(1, 2))
            ratios -= special.logsumexp(-down[..., batch == k] / 2, axis=(1, 2))
            self._components[k].betas = np.append(leg.betas[::-1], 1.0)
            self._components[k].log_masses = np.cumsum([0.0, *ratios[::-1]])

    def _log_weights(self) -> Callable[[float], Floats]:
        """Return the weights at any β, under which each mode has nearly its posterior share."""
        shares = special.log_softmax([x.log_weight for x in self._components])
        even = math.log(_EVEN_SHARE / len(shares))
        at_zero = np.logaddexp(shares + math.log(1 - _EVEN_SHARE), even)

        def at(beta: float) -> Floats:
            masses = np.array([x.log_mass(beta) for x in self._components])
            return np.asarray(beta * shares + (1 - beta) * at_zero - masses)[:, None]

        return at

    def _spread_chains(self) -> None:
        """Put the chains in the modes in turn, so that R-hat shows it if they cannot cross."""
        is_weighed = all(x.log_masses is not None for x in self._components)
        examples = [x.example for x in (self._weighty() if is_weighed else self._components)]
        self._place(np.stack(examples, axis=1)[:, np.arange(self._chains.count) % len(examples)])

    def _settle(self, betas: Floats, wide: Leg | None, wide_barrier: float) -> None:
        """Tune the fitted leg with every mode in reach, and then burn in the whole ladder."""
        ladder, leg, weights = self._ladder, self._fitted_leg(), self._log_weights()
        self._spread_chains()
        for scans in _FREE_ROUNDS:
            ladder.set_schedule(leg, betas, [*map(weights, betas)])
            self._scan([leg], self._scans(scans))
            betas, barrier = self._next_schedule(leg, leg.exchanges)
        ladder.set_schedule(leg, betas, [*map(weights, betas)])
        legs = [(leg, barrier)]
        if wide:
            ladder.set_schedule(wide, wide.betas, np.zeros((len(wide.rungs), 1, 1)))
            legs.append((wide, wide_barrier))
        # A round trip takes about 2 (rungs + 1) (1 + Σ r / (1 - r)) scans.
        trip = max(2 * (len(x.rungs) + 1) * (1 + 2 * barrier) for x, barrier in legs)
        self._scan([x for x, _ in legs], min(math.ceil(trip), self._limits.max_ladder_burn_in))
        for x, _ in legs:
            x.forget()
        ladder.use([x for x, _ in legs])
