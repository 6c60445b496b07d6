"""`Model.verify`: its options, and the order of its checks."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbous.arguments import check_whole, checked_seed
from gibbous.errors import GibbousError, listing
from gibbous.run.sampler import Sampler
from gibbous.verify.calibration import MIN_CASES
from gibbous.verify.verification import Verification, Verifier

if TYPE_CHECKING:
    from gibbous.api.model import Model

# With less effort there would be too few draws for any sampler to fail.
_RANGES = {"effort": (0.01, 10_000), "false_alarm": (1e-12, 0.5)}


@dataclass(frozen=True)
class Verifying:
    model: Model
    datasets: int
    warmup: int
    effort: float
    false_alarm: float

    def __post_init__(self) -> None:
        check_whole(0, datasets=self.datasets, warmup=self.warmup)
        if 0 < self.datasets < MIN_CASES:
            raise GibbousError(
                f"datasets is {self.datasets}, but must be 0, or {MIN_CASES} or more"
            )
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if not (isinstance(value, Real) and least <= float(value) <= most):
                raise GibbousError(f"{name} is {value!r}, but must be from {least} to {most:,}")
        if not self.model._joint.size:
            cause = "there is no sweep to test: no observation depends on an unknown"
            raise GibbousError(cause, cure="Give data for the outcomes, and not the parameters.")

    def written(self, conditionals: Any) -> tuple[Model, object]:
        """The user's own sweep, and initial values, from which functions learn the shapes."""
        model, names = self.model, self.model._joint.names
        cure = f"Give one for each of {listing(names)}, and no other."
        try:
            given = model.from_conditionals(conditionals, model._arrays)
        except GibbousError as error:
            if (name := error.cause.partition(" is neither defined")[0]) not in names:
                raise
            raise GibbousError(f"there is no conditional for {name}", error.span, cure) from None
        if set(given.unknowns) != set(names):
            raise GibbousError(f"the conditionals are for {listing(given.unknowns)}", cure=cure)
        with model.compile("textbook").start(chains=1, seed=0) as run:
            return given, {name: x[0] for name, x in run.values(names).items()}

    def run(self, sampler: Sampler, seed: int | None, progress: bool, **start: Any) -> Verification:
        model, rng = self.model, np.random.default_rng(seed := checked_seed(seed))
        verifier = Verifier(model._joint, sampler, int(self.warmup), rng, start)
        first, sweep = verifier.at_the_data(float(self.effort))
        if not self.datasets:
            return Verification([first], self.false_alarm, sweep, seed)
        others, ranks = verifier.on_simulated_data(
            lambda seed: model._prediction.cases(int(self.datasets), seed), progress
        )
        return Verification([first, *others], self.false_alarm, sweep, seed, ranks)
