"""The evidence for a model that is made of statements: exactly if possible, or else by a bridge."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gibbous.errors import GibbousError, listing
from gibbous.evidence.bridge import Estimate, LostIntegral, bridge_sampling
from gibbous.evidence.integrand import Integrand
from gibbous.evidence.lengthening import ConvergedRun, Request
from gibbous.evidence.numbering import Numbering
from gibbous.evidence.proposal import log_sum
from gibbous.evidence.reduction import Reduction
from gibbous.model.binding import Binding
from gibbous.model.tables import Floats
from gibbous.results.diagnostics.switching import exchangeable_in

_BATCH = 1 << 14  # Of the states that are added up.
_LOOKS = 256  # The draws at which the rounding of a conjugate integral is measured.
_MAX_ROUNDING = 1e-3  # In a log density.


def exact(binding: Binding, request: Request) -> tuple[Estimate, str] | None:
    """Take out all that algebra can, and add up the rest state by state, if they are few."""
    limits = binding.store.heuristics
    for reduction in _reductions(binding):
        if (states := reduction.states) > limits.max_evidence_states:
            continue
        integrand = Integrand(reduction, request.seed_of_lanes)
        if reduction.left and states * integrand.work / 8 > limits.max_evidence_work:
            continue
        value = _enumerated(integrand, int(states))
        if value == -math.inf and not reduction.is_random:
            cure = "Look for an observation that the model rules out: `gibbous check` names it."
            raise GibbousError("the data have the probability 0 under this model", cure=cure)
        again = _enumerated(integrand, int(states)) if reduction.is_random else value
        if abs(value - again) < _MAX_ROUNDING:
            added = f"{states:,} states of {listing(integrand.names)} added up" * bool(
                reduction.left
            )
            steps = ", and ".join(filter(None, [reduction.description, added]))
            return Estimate(value, 0.0), f"It is exact, with {steps or 'nothing unknown'}."
    return None


def _reductions(binding: Binding) -> Iterator[Reduction]:
    """Yield the usual reduction, and one that keeps the labels so as to integrate all the rest."""
    yield (usual := Reduction(binding))
    if any(x.is_latent_data for x in usual.marginals):
        yield Reduction(binding, sums=False)


def _enumerated(integrand: Integrand, states: int) -> float:
    """Return the log of the sum over all states. It is NaN if some term cannot be computed."""
    counts, sums = (integrand.upper - integrand.lower + 1).astype(np.int64), []
    strides = np.cumprod([1, *counts])[:-1]
    for start in range(0, states, _BATCH):
        numbers = np.arange(start, min(start + _BATCH, states))[:, None]
        sums.append(integrand.evaluate(integrand.lower + numbers // strides % counts)[0])
    with np.errstate(invalid="ignore"):
        return float(log_sum(np.concatenate(sums)))


def bridged(reduction: Reduction, chains: ConvergedRun, request: Request) -> tuple[Estimate, str]:
    """Estimate the integral over what a reduction leaves, from chains that record all of that."""
    integrand, generator = Integrand(reduction, request.seed_of_lanes), request.generator()
    limits, values = reduction.model.heuristics, integrand.values_in(chains.arrays())
    if reduction.is_random:
        _check_rounding(integrand, values[generator.choice(len(values), _LOOKS)])
    symmetries = [x for x in exchangeable_in(chains.fit.attrs) if {*x.names} & {*integrand.names}]
    numberings = [Numbering(x, symmetries, integrand, values, generator) for x in symmetries]

    def log_density(points: Floats) -> Floats:
        total, values = integrand.evaluate(points)
        with np.errstate(invalid="ignore"):
            return sum((x.log_weight(values) for x in numberings), total)

    def estimate() -> Estimate:
        values = integrand.values_in(chains.arrays())
        for numbering in numberings:
            values = numbering.sorted(values)
        points = integrand.points(values).reshape(*chains.shape, -1)
        most = limits.max_bridge_components
        return bridge_sampling(log_density, points, integrand.is_discrete, most, generator)

    result = chains.lengthened(estimate, integrand.size, limits)
    words = f"It is by bridge sampling over {listing(integrand.names)}"
    words += f", with {reduction.description}" * bool(reduction.marginals) + "."
    if numberings:
        count = math.prod(math.factorial(x.count) for x in numberings)
        words += f" It counts all {count:,} numberings of the components."
    return result, words


def _check_rounding(integrand: Integrand, values: Floats) -> None:
    """Evaluate twice, with other draws of what is integrated out, which should not matter."""
    first, second = (integrand.evaluate(x)[0] for x in [integrand.points(values)] * 2)
    with np.errstate(invalid="ignore"):
        if not abs(first - second).mean() < _MAX_ROUNDING:
            raise LostIntegral("a conjugate integral is lost in rounding")
