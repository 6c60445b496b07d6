"""Choosing the checks that a model allows, and the verdict on them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbous.errors import GibbousError, listing
from gibbous.explain.document import DocumentPart, Items, Paragraph, Printable
from gibbous.model.tables import Floats
from gibbous.run.sampler import Sampler
from gibbous.verify import balance, calibration, invariance
from gibbous.verify.calibration import Cases, Ranks
from gibbous.verify.checks import Check
from gibbous.verify.joint import Joint

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHAINS = 32
_STARTS, _DRAWS = 4096, 2500  # Of the exact test, and in each chain of the test of balance.
_REJECTION_WORK, _BALANCE_WORK = 1e9, 5e10  # About a quarter of a second, and about ten.


@dataclass(frozen=True, repr=False)
class Verification(Printable):
    """The outcome of `verify`, which is true if no check found a fault, and prints as evidence."""

    checks: Sequence[Check]
    false_alarm: float  # The chance that a correct sampler fails any of them.
    sweep: str  # That warm-up kept: "blocks" or "textbook".
    seed: int
    ranks: Ranks = field(default_factory=dict)

    @property
    def failed(self) -> list[Check]:
        """Return the checks that failed. They share the false-alarm rate equally."""
        made = [(x, x.p_value) for x in self.checks if x.p_value is not None]
        return [check for check, p_value in made if p_value < self.false_alarm / len(made)]

    def __bool__(self) -> bool:
        return not self.failed

    def blocks(self) -> Sequence[DocumentPart]:
        sweep = "sweep with its tuned blocks" if self.sweep == "blocks" else "sweep"
        verdict = f"No fault was found in the {sweep}."
        if failed := {x.name for x in self.failed}:
            verdict = f"The {sweep} FAILED {listing(x.name for x in self.failed)}."
        rate = f"A correct sampler fails once in {1 / self.false_alarm:,.0f} seeds or less"
        opening = [Paragraph(f"{verdict} {rate}; this was seed {self.seed}.")]
        if failed and failed <= {balance.NAME, calibration.CALIBRATION}:
            opening.append(Paragraph("Chains that have not converged fail too: try more warm-up."))
        return [*opening, Items(Paragraph(self._wording(check)) for check in self.checks)]

    def _wording(self, check: Check) -> str:
        if check.p_value is None:
            return f"{check.name}: not made, as {check.how}"
        outcome = "FAILED" if check in self.failed else "passed"
        worst = f" At worst, {check.worst}." * (check in self.failed)
        return f"{check.name}: {outcome} (p = {check.p_value:.2g}), on {check.how}.{worst}"

    def plot(self) -> Figure:
        """Draw a histogram of the ranks of each scalar's true values, which should be flat."""
        from gibbous.explain.plots import ranks

        if not any(map(len, self.ranks.values())):
            raise GibbousError("there are no ranks to plot", cure="Print the result to see why.")
        return ranks(self.ranks, calibration.CHAINS)


@dataclass(frozen=True)
class Verifier:
    """A sampler under test, and its joint density. `start` has options for `Sampler.start`."""

    joint: Joint
    sampler: Sampler
    warmup: int
    rng: np.random.Generator
    start: dict[str, Any]

    def at_the_data(self, effort: float) -> tuple[Check, str]:
        """Test the sampler at the real data, and return the check with the sweep that warm-up kept.

        The test is that of invariance if enough exact draws can be had, and else that of balance.
        """
        joint, rng = self.joint, self.rng
        tries = effort * _REJECTION_WORK / joint.work
        exact = invariance.exact_draws(joint, int(effort * _STARTS), tries, rng)
        seed = int(rng.integers(1 << 63))
        with self.sampler.start(chains=_CHAINS, seed=seed, **self.start) as run:
            run.warm_up(self.warmup)
            if exact.shape[1] >= invariance.MIN_STARTS:
                return invariance.invariance(joint, run, exact), run.sweep
            draws, work = int(effort * _DRAWS), effort * _BALANCE_WORK
            return balance.balance(joint, run, draws, work, rng), run.sweep

    def on_simulated_data(
        self,
        simulate: Callable[[int], tuple[Mapping[str, Floats], Sequence[object]]],
        progress: bool,
    ) -> tuple[list[Check], Ranks]:
        """Test the sampler on the data sets that `simulate` makes from a seed.

        Whatever stands in the way is reported as the reason for making no check.
        """
        try:
            cases = Cases(*simulate(int(self.rng.integers(1 << 63))))
            calibration.check_not_vague(cases)
            given = self.joint, self.sampler, cases, self.warmup, self.rng, progress
            return calibration.on_simulated_data(*given, **self.start)
        except GibbousError as error:
            place = f" ({error.span.place})" if error.span else ""
            names = f"{calibration.GEWEKE} and {calibration.CALIBRATION}"
            return [
                Check(names, f"no data could be simulated from the priors{place}: {error.cause}.")
            ], {}
