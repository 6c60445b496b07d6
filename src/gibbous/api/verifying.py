"""`Model.verify`: its options, and the order of its checks."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gibbous.api.sources.conditionals import conditionals_source
from gibbous.api.sources.source import JointSource, ModelSource
from gibbous.arguments import check_whole, checked_seed
from gibbous.errors import GibbousError, listing
from gibbous.run.sampler import Sampler
from gibbous.verify.calibration import MIN_CASES
from gibbous.verify.verification import Verification, Verifier

# With less effort there would be too few draws for any sampler to fail.
_RANGES = {"effort": (0.01, 10_000), "false_alarm": (1e-12, 0.5)}


@dataclass(frozen=True)
class Verifying:
    """One call of `Model.verify`, whose options it checks."""

    source: JointSource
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
        for name, (lower, upper) in _RANGES.items():
            value = getattr(self, name)
            if not (isinstance(value, Real) and lower <= float(value) <= upper):
                raise GibbousError(f"{name} is {value!r}, but must be from {lower} to {upper:,}")
        if not self.source.joint.size:
            cause = "there is no sweep to test: no observation depends on an unknown"
            raise GibbousError(cause, cure="Give data for the outcomes, and not the parameters.")

    def written(self, conditionals: Any) -> ModelSource:
        """Read the user's own sweep, which must have a conditional for each unknown."""
        names = self.source.joint.names
        cure = f"Give one for each of {listing(names)}, and no other."
        try:
            given = conditionals_source(conditionals, self.source.data)
        except GibbousError as error:
            if (name := error.cause.partition(" is neither defined")[0]) not in names:
                raise
            raise GibbousError(f"there is no conditional for {name}", error.span, cure) from None
        if set(given.unknowns) != set(names):
            raise GibbousError(f"the conditionals are for {listing(given.unknowns)}", cure=cure)
        return given

    def start_of(self, sampler: Sampler) -> dict[str, Any]:
        """Return a possible state, from which the user's functions can learn the shapes."""
        with sampler.start(chains=1, seed=0) as run:
            return {name: x[0] for name, x in run.values(self.source.joint.names).items()}

    def run(self, sampler: Sampler, seed: int | None, progress: bool, **start: Any) -> Verification:
        """Make the checks. `start` has options for `Sampler.start`."""
        source, rng = self.source, np.random.default_rng(seed := checked_seed(seed))
        verifier = Verifier(source.joint, sampler, int(self.warmup), rng, start)
        first, sweep = verifier.at_the_data(float(self.effort))
        if not self.datasets:
            return Verification([first], self.false_alarm, sweep, seed)
        others, ranks = verifier.on_simulated_data(
            lambda seed: source.prediction.cases(int(self.datasets), seed), progress
        )
        return Verification([first, *others], self.false_alarm, sweep, seed, ranks)
