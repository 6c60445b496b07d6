"""Sizing and timing the run of one engine on one model."""

from __future__ import annotations

import argparse
import math
import warnings
from typing import Any

import numpy as np

from engines import ENGINES, Case, Driver, Engine, EngineError, SkipError, start
from results import MAX_RHAT, Result

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az

MIN_ESS = 100  # Below this an estimate of ESS is too rough, and the run is repeated at length.
MIN_DRAWS = 200
MAX_WARMUP = 5_000
MAX_VALUES = 3_000_000  # Stored numbers per run; this bounds memory and ArviZ's time.
MAX_REPEATS = 9
PILOT_SECONDS = 0.2


def elapsed(run: dict[str, Any], clock: str) -> float:
    """Return the seconds that a run spent on sampling, warm-up left out."""
    wall = run["warmup_seconds"] + run["sampling_seconds"]
    return float(run["sampling_seconds"] * (run["cpu"] / wall if clock == "cpu" and wall else 1))


def pilot(driver: Driver, engine: Engine, options: argparse.Namespace) -> tuple[float, int]:
    """Return the seconds that one draw of every chain takes, and the most draws worth storing."""
    draws = 50 if engine.fixed_warmup else 30
    while True:
        run = driver.run(options.cores, 100 if engine.fixed_warmup else draws, draws, options.seed)
        chains = max(options.chains, run["chains"])
        most = max(MIN_DRAWS, MAX_VALUES // (chains * len(run["labels"])))
        seconds = elapsed(run, options.clock)
        if seconds >= PILOT_SECONDS or draws >= most:
            return max(seconds, 1e-6) / draws * chains / run["chains"], most
        draws = min(most, draws * min(20, math.ceil(1.5 * PILOT_SECONDS / max(seconds, 1e-6))))


def steady_run(
    driver: Driver, warmup: int, draws: int, options: argparse.Namespace
) -> dict[str, Any]:
    """Make a run. One too brief to time well is made several times, for its median time."""
    runs = [driver.run(options.chains, warmup, draws, options.seed)]
    repeats = min(MAX_REPEATS, int(options.seconds / 3 / max(runs[0]["cpu"], 1e-6)))
    runs += [driver.run(options.chains, warmup, draws, options.seed) for _ in range(repeats - 1)]
    return sorted(runs, key=lambda run: elapsed(run, options.clock))[len(runs) // 2]


def summarise(driver: Driver, run: dict[str, Any]) -> Result:
    """Compute the diagnostics, the same way for every engine."""
    values = np.fromfile(driver.draws_file).reshape(run["chains"], run["draws"], -1)
    if not np.isfinite(values).all():
        raise EngineError("draws are not finite")
    ess, rhat, means = {}, [], {}
    for label, draws in zip(run["labels"], np.moveaxis(values, 2, 0), strict=True):
        # ArviZ credits a constant with full ESS, but here a constant means a stuck sampler.
        moved = np.ptp(draws) > 0
        ess[label] = np.asarray(az.ess(draws, method="bulk")).item() if moved else 0.0
        rhat.append(np.asarray(az.rhat(draws)).item() if moved else math.inf)
        means[label] = (float(draws.mean()), np.asarray(az.mcse(draws, method="mean")).item())
    slowest = min(ess, key=ess.__getitem__)
    return Result(
        version=driver.setup["version"],
        samplers=driver.setup["samplers"],
        chains=run["chains"],
        warmup=run["warmup"],
        draws=run["draws"],
        setup_seconds=driver.setup["wall"],
        setup_cpu_seconds=driver.setup["cpu"],
        warmup_seconds=run["warmup_seconds"],
        sampling_seconds=run["sampling_seconds"],
        run_cpu_seconds=run["cpu"],
        peak_rss_mb=driver.peak_rss_mb(),
        min_ess=ess[slowest],
        slowest=slowest,
        max_rhat=float(np.nan_to_num(rhat, nan=99, posinf=99).max()),
        means=means,
    )


def measure(name: str, case: Case, options: argparse.Namespace) -> Result:
    """Size a run by a pilot and make it; repeat it once, longer, if it mixed too little."""
    engine = ENGINES[name]
    if not (case.folder / engine.model_file).exists():
        raise SkipError(f"no {engine.model_file}")
    with start(name, case, options) as driver:
        chosen = [sampler for used in driver.setup["samplers"].values() for sampler in used]
        if name == "jags-glm" and "jags" in options.engines and "glm::" not in "".join(chosen):
            raise SkipError("same samplers as jags")
        cost, most = pilot(driver, engine, options)

        def attempt(wanted: float) -> Result:
            draws = max(MIN_DRAWS, min(most, round(wanted)))
            warmup = engine.min_warmup
            if not engine.fixed_warmup:
                warmup = max(warmup, min(MAX_WARMUP, draws // 10))
            return summarise(driver, steady_run(driver, warmup, draws, options))

        result = attempt(options.seconds / cost)
        mixed = result.min_ess >= MIN_ESS and result.max_rhat <= MAX_RHAT
        if not mixed and options.stretch > 1 and result.draws < most:
            needed = max(2, 2.5 * MIN_ESS / max(result.min_ess, 1))
            result = attempt(result.draws * min(options.stretch, needed))
        return result
