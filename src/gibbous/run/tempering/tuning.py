"""The part of warm-up that builds a ladder, once the chains have tuned their own updates.

1. From each state that is known, a chain walks for a while. A component is fitted to each walk, and
   those that overlap are merged.
2. Each component is weighed by stepping stones, in ladders that are held to it. So every rung can
   give each mode about its true weight, and no mode is lost part of the way along the leg.
3. A leg to a wide reference is tuned, in rounds that double in length. Annealing down that leg
   gives more states for the first step, until they show no new mode of any weight.

None of this affects what the chains converge to. It sets only how fast they do.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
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
from gibbous.run.tempering.components import (
    APART,
    FAR_APART,
    Component,
    features_of,
    log_shares,
    longest_stay,
    pooled,
    table_row,
)
from gibbous.run.tempering.copies import Copies
from gibbous.run.tempering.ladder import Ladder, Leg, Rung
from gibbous.run.tempering.references import FeatureMoments
from gibbous.run.tempering.schedule import barriers, equalised, first_schedule

_LADDERS = 8  # For which the numbers of scans hold. Fewer ladders are scanned for longer.
_BURN_IN, _STRETCHES = 60, 4  # Of a walk: its first sweeps, and the parts that follow.
_STOPS, _STRIDE = 20, 2  # The draws in a stretch, and their spacing.
_WIDE_ROUNDS, _HELD_ROUNDS, _FREE_ROUNDS = (16, 16, 32, 32, 64, 128), (16, 16, 32), (32, 64, 128)
_STONES = 40  # The looks at a ladder from which a component is weighed.
_WHOLE = np.zeros((1, 1))  # The log weight of a reference's only component.
_PRIOR_DRAWS = 64
_MAX_FOR_A_MODE = 3  # Components.
_ANNEALED, _SWEEPS_AT_A_RUNG, _SWEEPS_AT_THE_END = 16, 3, 30
_FIRST_PENALTY, _PENALTY_GROWTH = 8.0, 1.5
_EVEN_SHARE = 0.2  # Of the reference's weight, which is spread evenly since the estimates may err.


class LadderTuner:
    """Builds and tunes the legs of a ladder, starting from its examples and its chains."""

    def __init__(self, chains: Ensemble, ladder: Ladder) -> None:
        self._chains, self._ladder, self._code = chains, ladder, ladder.code
        self._limits = chains.model.heuristics
        self._components: list[Component] = []
        self._modes_seen = 0
        chains.redraw()
        self._copies = Copies(self._code, chains)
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
        is_complete, fitted = False, self._weigh()
        for _ in range(self._limits.max_rounds_of_annealing):
            known, count = self._modes_seen, len(self._components)
            wide, barrier = self._wide_leg()
            has_room = self._explore(np.hstack([self._cold_states(), self._annealed(wide)]))
            if len(self._components) > count:
                fitted = self._weigh()
            # With no room for more, the small modes that are left out may add up to much.
            is_complete = has_room and all(x.mode < known for x in self._weighty())
            if is_complete or not has_room:
                break
        is_lone = len({x.mode for x in self._weighty()}) == 1
        if self._copies.count > 1 and not is_lone:
            is_complete &= self._add_copies()
            fitted = self._weigh()
        is_cheap = ladder.work([wide]) <= self._limits.max_wide_leg_work
        is_cheap &= barrier <= self._limits.max_wide_barrier
        would_only_renumber = is_lone and self._copies.count > 1
        keeps_wide = not is_complete or (is_cheap and not would_only_renumber)
        self._settle(fitted, wide if keeps_wide else None, barrier)
        ladder.examples = np.stack([x.example for x in self._components], axis=1)
        ladder.findings = {
            "modes": [x.mode for x in self._components],
            "weights": np.exp(log_shares(self._components)).tolist(),
            "are_several": self._may_have_several_modes(),
            "is_complete": is_complete,
        }
        for declared, values in statistics.items():  # They would tell of places of no weight.
            chains.write(declared, values)

    # Moving the chains

    def _cold_states(self) -> Floats:
        self._chains.redraw()
        return self._ladder.cold.states

    def _place(self, states: Floats) -> None:
        self._ladder.cold.states = states
        self._chains.place({})  # It computes the stored nodes.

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

    def _explore(self, states: Floats, are_copies: bool = False) -> bool:
        """Add what walks from some states find, and say whether there was room for all of it."""
        added: list[bool] = []
        for batch in self._batches(states.shape[1]):
            with contextlib.suppress(GibbousError):  # Far out, a model may overflow.
                added += (self._add(x, are_copies) for x in self._walks(states[:, batch]))
        return all(added)

    def _add(self, walk: Component, keeps_copies: bool) -> bool:
        def near(limits: tuple[float, float]) -> Component | None:
            others = (x for x in self._components if not x.is_apart_from(walk, self._code, limits))
            return next(others, None)

        if same := near(APART):
            same.moments = pooled([same, walk], [same.walks, 1])
            same.walks += 1
            return True
        neighbour = near(FAR_APART)
        if not (neighbour or keeps_copies) and self._copies.is_known(
            walk.example, self._components
        ):
            return True
        if neighbour and sum(x.mode == neighbour.mode for x in self._components) >= _MAX_FOR_A_MODE:
            return True
        if len(self._components) == MAX_COMPONENTS - 1:
            return neighbour is not None
        walk.mode = neighbour.mode if neighbour else self._modes_seen
        self._modes_seen += neighbour is None
        self._components.append(walk)
        return True

    def _stride(self, sweeps: int) -> list[Floats]:
        """Sweep the chains, and return their features.

        Their own updates may be tuned for another mode, so untuned ones at β = 1 go in between.
        """
        for _ in range(sweeps):
            self._ladder.cold.call("step", *self._ladder.arguments(Leg(range(1))), 1)
        self._chains.write(DISTURBED, 1.0)
        self._chains.sample(None, sweeps, 1, None)
        self._chains.redraw()
        return features_of(self._chains, self._code)

    @np.errstate(all="ignore")
    def _walks(self, starts: Floats) -> list[Component]:
        self._place(starts)
        for _ in range(2):
            self._ladder.cold.write(ADAPTED, 0.0)
            origins = self._stride(_BURN_IN // 2)
        stretches = [self._stretch(origins) for _ in range(_STRETCHES)]
        walks = (x for x in zip(*stretches, strict=True) if all(y.is_finite for y in x))
        return [longest_stay(x, self._code) for x in walks]

    def _stretch(self, origins: Sequence[Floats]) -> list[Component]:
        """Walk on, and return where each chain has been. Squares are taken about the origins."""
        sums = [np.zeros((2, *x.shape)) for x in origins]
        for _ in range(_STOPS):
            for total, x, origin in zip(sums, self._stride(_STRIDE), origins, strict=True):
                total += np.stack([x - origin, (x - origin) ** 2]) / _STOPS
        moments = [(x + a, (b - a**2).clip(0)) for x, (a, b) in zip(origins, sums, strict=True)]
        return [
            Component(state, [FeatureMoments(a[:, k], b[:, k]) for a, b in moments])
            for k, state in enumerate(self._ladder.cold.states.T)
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
            ladder.set_temperature(rung, wide, beta, _WHOLE)
            rung.write(ADAPTED, 0.0)
            for _ in range(_SWEEPS_AT_A_RUNG if beta in wide.betas else _SWEEPS_AT_THE_END):
                rung.call("step", table, *components, 1)
        return np.asarray(rung.states[:, self._is_possible(rung)])

    def _is_possible(self, rung: Rung) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(rung.read(DENSITIES)[[HARD, HELD]]).all(axis=0))

    def _draw(self, rung: Rung, wide: Leg) -> None:
        self._ladder.set_temperature(rung, wide, 0.0, _WHOLE)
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
            self._ladder.set_schedule(leg, betas, [_WHOLE] * len(betas))
            self._scan([leg], self._scans(scans))
            betas, barrier = self._next_schedule(leg, leg.exchanges)
            if scans > _WIDE_ROUNDS[0] and barrier > self._limits.max_rungs:
                break  # No schedule would give round trips, and this one will do for annealing.
        return leg, barrier

    def _fit_wide_reference(self, leg: Leg) -> None:
        """Keep each prior that is proper and not vague. Parents are judged first."""
        code, ladder = self._code, self._ladder
        together = pooled(weighty := self._weighty(), [1] * len(weighty))
        wide = [x.widened(y) for x, y in zip(code.references, together, strict=True)]
        kept = [x for x in code.drawable if x in self._unfitted or self._is_fair(x)]
        steps = code.model.binding.steps
        order = [x.span for step in steps for x in step.statements]
        rung = ladder.new_rung(_PRIOR_DRAWS)
        while True:
            ladder.table = table_row(code, wide, kept)[None]
            rung.states = weighty[0].example[:, None]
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

        One with mass at a bound may not. Nor may that of a lone switch, or of bits under a
        constraint, since it can make the states that matter too rare to find.
        """
        model = self._code.model
        values = model.facts.support(prior.law)
        is_tied = any(prior.name in model.with_indirect_inputs(x.unknowns) for x in model.softened)
        has_band = model.untempered.boundary_correction(prior) != ZERO
        is_lone = model.store.table(prior).size == 1
        return not has_band and not (values.is_binary and (is_tied or is_lone))

    def _next_schedule(self, leg: Leg, exchanges: Floats) -> tuple[Floats, float]:
        """Return a better schedule and the barrier, and stiffen constraints that are too soft."""
        cold = self._ladder.cold
        if self._code.model.softened and exchanges[0, IMPOSSIBLE] > exchanges[0, POSSIBLE]:
            cold.write(PENALTY, _PENALTY_GROWTH * cold.read(PENALTY))
        parts = barriers((exchanges[:, REJECTED] + 0.5) / (exchanges[:, POSSIBLE] + 1))
        gaps = min(max(math.ceil(2 * parts.sum()), 2), self._limits.max_rungs)
        return equalised(leg.betas, parts, gaps), float(parts.sum())

    # The fitted leg

    def _may_have_several_modes(self) -> bool:
        """Say whether a second mode matters, or might for all that its weight is known."""
        shares = log_shares(self._components)
        best = self._components[int(shares.argmax())]
        return any(
            x.mode != best.mode and share + x.doubt + best.doubt >= math.log(MIN_WEIGHT)
            for x, share in zip(self._components, shares, strict=True)
        )

    def _add_copies(self) -> bool:
        """Add each copy of each mode that matters, and say whether there was room for them all."""
        weighty = self._weighty()
        examples = {x.mode: x.example for x in weighty}
        if len(examples) * self._copies.count >= MAX_COMPONENTS:
            return False
        self._components = weighty
        return self._explore(np.hstack([*map(self._copies.of, examples.values())]), are_copies=True)

    def _weighty(self) -> list[Component]:
        """Return the components whose modes have enough weight to matter to an answer."""
        modes = np.array([x.mode for x in self._components])
        weights = np.bincount(modes, np.exp(log_shares(self._components)))
        return [x for x in self._components if weights[x.mode] >= MIN_WEIGHT]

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
            kept = [x for x in self._components if x.log_weight + x.doubt >= least]
            if len(kept) == len(self._components):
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
            (half_up, half_down, whole_up, whole_down) = (
                special.logsumexp(x, axis=(1, 2)) - math.log(x[0].size)
                for x in (y[..., batch == k] for y in (up / 2, -down / 2, up, -down))
            )
            # The hotter side's own estimate is unbiased, so it is seldom much too high. The colder
            # side's is, if the rungs hardly overlap or if the chain has left for a better mode.
            ratios = np.minimum(half_up - half_down, whole_up + 1)
            self._components[k].doubt = max(-float((ratios + whole_down).sum()), 0.0)
            self._components[k].betas = np.append(leg.betas[::-1], 1.0)
            self._components[k].log_masses = np.cumsum([0.0, *ratios[::-1]])

    def _log_weights(self) -> Callable[[float], Floats]:
        """Return the weights at any β, under which each mode has nearly its posterior share."""
        shares = log_shares(self._components)
        even = math.log(_EVEN_SHARE / len(shares))
        at_zero = np.logaddexp(shares + math.log(1 - _EVEN_SHARE), even)

        def at(beta: float) -> Floats:
            masses = np.array([x.log_mass(beta) for x in self._components])
            return np.asarray(beta * shares + (1 - beta) * at_zero - masses)[:, None]

        return at

    def _spread_chains(self) -> None:
        """Put the chains in the modes in turn, so that R-hat shows it if they cannot cross."""
        examples = [*{x.mode: x.example for x in self._weighty()}.values()]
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
            ladder.set_schedule(wide, wide.betas, [_WHOLE] * len(wide.rungs))
            legs.append((wide, wide_barrier))
        # A round trip takes about 2 (rungs + 1) (1 + Σ r / (1 - r)) scans.
        trip = max(2 * (len(x.rungs) + 1) * (1 + 2 * barrier) for x, barrier in legs)
        self._scan([x for x, _ in legs], min(math.ceil(trip), self._limits.max_ladder_burn_in))
        ladder.use([x for x, _ in legs])
        ladder.forget()
