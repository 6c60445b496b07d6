"""Running chains for longer and longer, until an estimate from their draws is good enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbous.evidence.bridge import Estimate, OutOfReach, Untrusted
from gibbous.heuristics import Heuristics
from gibbous.model.tables import Floats
from gibbous.results.diagnostics.convergence import ESS, assess
from gibbous.results.diagnostics.verdict import LABEL_SWITCHING
from gibbous.run.job import IS_QUIET
from gibbous.run.sampler import Sampler

if TYPE_CHECKING:
    import xarray as xr

_MAX_MISSES = 2  # Proposals that do not overlap the posterior, before a longer run is given up.
_MAX_ERROR = 0.3  # With more, the estimate is too far from normal for its error to describe it.


@dataclass(frozen=True)
class Request:
    """The options of `Model.log_evidence`."""

    seed: int
    error: float
    effort: float
    threads: int | None
    progress: bool

    def generator(self) -> np.random.Generator:
        """Return random numbers that are independent of the chains'."""
        return np.random.default_rng(self.seed_of_lanes + 1)

    @property
    def seed_of_lanes(self) -> int:
        """A seed for compiled code, other than that of the chains."""
        return int(np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0] >> 1)


class ConvergedRun:
    """A run that has converged, with the draws of some arrays. If it cannot, it is `Untrusted`."""

    def __init__(self, sampler: Sampler, names: Sequence[str], request: Request) -> None:
        self._sampler, self._names, self._request = sampler, names, request
        self._run(sampler.sample, monitor=names, seed=request.seed, effort=request.effort)

    def _run(self, method: Callable[..., xr.DataTree], *arguments: Any, **options: Any) -> None:
        token, request = IS_QUIET.set(True), self._request
        try:
            fit = method(*arguments, threads=request.threads, progress=request.progress, **options)
        finally:
            IS_QUIET.reset(token)
        if fit.attrs.get("interrupted"):
            raise KeyboardInterrupt
        self.fit: xr.DataTree = fit

    def arrays(self) -> dict[str, Floats]:
        """Return each array's draws along one axis, which goes through the chains fastest."""
        if not self._has_converged():
            raise Untrusted(
                f"the chains cannot be relied on. {self.fit.attrs['verdict']}".rstrip(".")
            )
        by_draw = {x: np.asarray(self.fit["posterior"][x]).swapaxes(0, 1) for x in self._names}
        return {name: x.reshape(-1, *x.shape[2:]) for name, x in by_draw.items()}

    def _has_converged(self) -> bool:
        """Say so even if the chains number a mixture's components differently, which is no harm."""
        if self.fit.attrs.get("likely_cause") != LABEL_SWITCHING:
            return bool(self.fit.attrs["converged"])
        assessment = assess(self.fit, ESS, is_thorough=False)
        return (assessment.relabelled or assessment).has_converged

    @property
    def shape(self) -> tuple[int, int]:
        """The number of draws in a chain, and of chains."""
        sizes = self.fit["posterior"].sizes
        return sizes["draw"], sizes["chain"]

    def lengthened(
        self, estimate: Callable[[], Estimate], size: int, limits: Heuristics
    ) -> Estimate:
        """Double the run until an estimate from so many of its numbers has the error asked for."""
        wanted, doublings, misses = self._request.error, limits.max_bridge_doublings, 0
        for left in range(max(doublings + round(math.log2(self._request.effort)), 0), -1, -1):
            result, numbers = estimate(), size * math.prod(self.shape)
            misses += math.isinf(result.error)
            if misses == _MAX_MISSES:
                break
            if result.error <= wanted or not left or 2 * numbers > limits.max_bridge_numbers:
                break
            self._run(self._sampler.resume, self.fit, self.shape[0])
        return checked(result, self._request, f"no proposal fits in {size:,} dimensions")


def checked(result: Estimate, request: Request, fault: str) -> Estimate:
    """Return the last estimate of a run, unless its error is too large to mean anything."""
    if not result.error <= max(_MAX_ERROR, request.error):
        raise OutOfReach(fault)
    return result
