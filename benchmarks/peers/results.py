"""What is measured, and judging it against the other engines."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from engines import PEERS

MAX_RHAT = 1.05
MAX_Z = 5.0

Means = dict[str, tuple[float, float]]  # label -> (posterior mean, its MCSE)


@dataclass
class Result:
    """One engine on one model. Seconds are wall time unless the name says CPU."""

    version: str
    samplers: dict[str, list[str]]
    chains: int
    warmup: int
    draws: int
    setup_seconds: float
    setup_cpu_seconds: float
    warmup_seconds: float
    sampling_seconds: float
    run_cpu_seconds: float
    peak_rss_mb: float | None
    min_ess: float
    slowest: str
    max_rhat: float
    means: Means
    max_z: float | None = None
    flags: list[str] = field(default_factory=list)

    def rates(self, clock: str) -> dict[str, float]:
        """Return set-up time and throughput by the `wall` or the `cpu` clock."""
        setup, run = self.setup_seconds, self.warmup_seconds + self.sampling_seconds
        if clock == "cpu":
            setup, run = self.setup_cpu_seconds, self.run_cpu_seconds
        return {
            "setup_seconds": setup,
            "sweeps_per_second": self.chains * (self.warmup + self.draws) / run,
            "ess_per_second": self.min_ess / run,
            "ess_per_second_with_setup": self.min_ess / (run + setup),
        }


@dataclass
class Entry:
    """Everything known about one model."""

    fingerprint: str
    results: dict[str, Result] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # Why an engine has no result.
    reference: Means = field(default_factory=dict)


def pool(results: list[Result]) -> Means:
    """Combine posterior means, each weighted by its precision."""
    pooled = {}
    for label in results[0].means if results else ():
        mean, mcse = np.array([result.means[label] for result in results]).T
        weight = np.maximum(mcse, 1e-12) ** -2
        pooled[label] = (float(mean @ weight / weight.sum()), float(weight.sum() ** -0.5))
    return pooled


def distance(means: Means, reference: Means) -> float | None:
    """Return the largest gap between two sets of means, in units of their combined MCSE."""
    if not reference:
        return None
    if means.keys() != reference.keys():
        return 1e9
    return max(
        abs(means[label][0] - mean) / max(math.hypot(means[label][1], mcse), 1e-12)
        for label, (mean, mcse) in reference.items()
    )


def judge(entry: Entry) -> None:
    """Pool the peers that converged and agree into the reference, and flag every other result."""
    voters = [r for n, r in entry.results.items() if n in PEERS and r.max_rhat <= MAX_RHAT]

    def gap(result: Result) -> float | None:
        return distance(result.means, pool([other for other in voters if other is not result]))

    while len(voters) > 2:
        worst = max(voters, key=lambda result: gap(result) or 0)
        if (gap(worst) or 0) <= MAX_Z:
            break
        voters.remove(worst)
    for result in entry.results.values():
        result.max_z = gap(result)
        result.flags = ["rhat"] if result.max_rhat > MAX_RHAT else []
        if (result.max_z or 0) > MAX_Z:
            result.flags.append("means")
    entry.reference = pool([result for result in voters if not result.flags])


def ratio(entry: Entry, rivals: list[str], clock: str, key: str) -> tuple[float, str] | None:
    """Return gibbous over the best unflagged rival, and that rival's name."""
    rates = {name: r.rates(clock)[key] for name, r in entry.results.items() if not r.flags}
    present = [name for name in rivals if name in rates]
    if "gibbous" not in rates or not present:
        return None
    best = max(present, key=rates.__getitem__)
    return rates["gibbous"] / rates[best], best
