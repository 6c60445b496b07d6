"""The CPU time to get a mode's weight to within 0.02, beside PyMC's SMC and dynesty.

    python benchmarks/mode_weights.py [--peer PYTHON] [--cap 20] [TARGET ...]

PYTHON is an interpreter that has pymc and dynesty. Each engine gets each target in a process of its
own, on one thread, with the same unknowns and priors. One budget of each engine doubles
until the seeds 1, 2 and 3 are all within 0.02 of the exact weight. The times are those of one
run at that budget, as the median of the three.

Set-up is the time spent in building and compiling a model, even in mid-run, and sampling is the
rest. An engine that compiles makes a small first run, which is not scored, to fill caches and
finish lazy imports. Then it has `--cap` CPU seconds for a target. If that is too few, the time
given is that of its longest run.

A budget can pass by luck, so a time is good to a factor of two or four at best.
"""

import argparse
import functools
import importlib
import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import time
from typing import ClassVar

import numpy as np
from scipy import stats
from scipy.special import gammaincinv, gammaln, logsumexp, ndtri, softmax

TOLERANCE, SEEDS, SMALL_BUDGET = 0.02, (1, 2, 3), 50
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


# A target has BUGS `text` and `data`, a model for `pymc`, and a `prior` transform and a
# `log_likelihood` for dynesty. The mode is where the first element of the unknown `name`, which is
# also dynesty's first coordinate, is under `cut`.


class Outliers:
    """The location and scale of Cauchy data that fall in two clusters."""

    name, cut, unknowns = "mu", 0.0, 2
    y = np.array([-5.3, -5.1, -5.0, -4.8, -4.6, 4.5, 4.8, 5.0, 5.3, 5.6])
    data: ClassVar = {"y": y}
    text = """mu ~ dnorm(0, 0.01); sigma ~ dunif(0.05, 1)
      for (i in 1:10) { y[i] ~ dt(mu, 1 / sigma^2, 1) }"""

    def pymc(self, pm):
        pm.Cauchy("y", pm.Normal("mu", 0, 10), pm.Uniform("sigma", 0.05, 1), observed=self.y)

    def prior(self, u):
        return np.array([10 * ndtri(u[0]), 0.05 + 0.95 * u[1]])

    def log_likelihood(self, x):
        return -np.log1p(((self.y - x[0]) / x[1]) ** 2).sum() - 10 * np.log(x[1])

    def exact(self):
        """By quadrature in both unknowns."""
        mu, sigma = midpoints(-12, 12, 1200), midpoints(0.05, 1, 200)[:, None]
        terms = sum(stats.cauchy.logpdf(y, mu, sigma) for y in self.y)
        return softmax(logsumexp(terms, axis=0) - mu**2 / 200)[mu < self.cut].sum()


class ChangePoint:
    """One change in the rate of 60 counts, which rise and then fall back."""

    name, cut, unknowns = "k", 30.5, 3
    y = np.tile([2, 4, 3, 1, 5], 12) + np.repeat([0, 6, 0], 20) + (np.arange(60) == 50)
    before = np.cumsum(y)
    data: ClassVar = {"y": y, "p": np.full(59, 1 / 59)}
    text = """k ~ dcat(p[]); early ~ dgamma(2, 0.5); late ~ dgamma(2, 0.5)
      for (i in 1:60) { y[i] ~ dpois(ifelse(i <= k, early, late)) }"""

    def pymc(self, pm):
        k = pm.DiscreteUniform("k", 1, 59)
        early, late = pm.Gamma("early", 2, 0.5), pm.Gamma("late", 2, 0.5)
        pm.Poisson("y", pm.math.switch(np.arange(1, 61) <= k, early, late), observed=self.y)

    def prior(self, u):
        return np.array([1 + 59 * u[0] // 1, *2 * gammaincinv(2, u[1:])])

    def log_likelihood(self, x):
        k, early, late = x
        count = self.before[int(k) - 1]
        rest = self.before[-1] - count
        return count * np.log(early) + rest * np.log(late) - k * early - (60 - k) * late

    def exact(self):
        """By enumeration, with the rates integrated out."""
        k, count = np.arange(1, 60), self.before[:-1]
        sides = (count, k), (self.before[-1] - count, 60 - k)
        terms = sum(gammaln(2 + total) - (2 + total) * np.log(0.5 + n) for total, n in sides)
        return softmax(terms)[k < self.cut].sum()


class Aliasing:
    """The frequency of a sinusoid seen at nearly regular times, which has two aliases."""

    name, cut, unknowns = "f", 0.5, 4
    t = np.arange(30) + np.random.default_rng(1).normal(0, 0.01, 30)
    y = 0.5 + np.sin(2 * np.pi * 0.3 * t + 1) + np.random.default_rng(2).normal(0, 0.5, 30)
    data: ClassVar = {"y": y, "angle": 2 * np.pi * t}
    text = """f ~ dunif(0, 1.5); for (j in 1:3) { b[j] ~ dnorm(0, 1) }
      for (i in 1:30) {
        y[i] ~ dnorm(b[1] + b[2] * sin(f * angle[i]) + b[3] * cos(f * angle[i]), 4)
      }"""

    def pymc(self, pm):
        phase, b = pm.Uniform("f", 0, 1.5) * self.data["angle"], pm.Normal("b", shape=3)
        mean = b[0] + b[1] * pm.math.sin(phase) + b[2] * pm.math.cos(phase)
        pm.Normal("y", mean, 0.5, observed=self.y)

    def prior(self, u):
        x = ndtri(u)
        x[0] = 1.5 * u[0]
        return x

    def log_likelihood(self, x):
        phase = x[0] * self.data["angle"]
        residual = self.y - x[1] - x[2] * np.sin(phase) - x[3] * np.cos(phase)
        return -2 * (residual @ residual)

    def exact(self):
        """By quadrature in the frequency, with the coefficients integrated out."""
        f = midpoints(0, 1.5, 6000)
        phase = np.outer(f, self.data["angle"])
        design = np.stack([np.ones_like(phase), np.sin(phase), np.cos(phase)], axis=1)
        precision, shift = np.eye(3) + 4 * design @ design.mT, 4 * design @ self.y[:, None]
        fitted = (shift.mT @ np.linalg.solve(precision, shift)).ravel()
        return softmax((fitted - np.linalg.slogdet(precision)[1]) / 2)[f < self.cut].sum()


class TwoWidths:
    """A likelihood that is the sum of a narrow normal density and one twice as wide."""

    name, cut, unknowns = "x", 0.0, 10
    data: ClassVar = {"zero": 0}
    text = """for (j in 1:10) { x[j] ~ dnorm(0, 1 / 9) }
      narrow <- log(0.3) - 10 * log(0.25) - 8 * sum((x[] + 2)^2)
      wide <- log(0.7) - 10 * log(0.5) - 2 * sum((x[] - 2)^2)
      zero ~ dloglik(max(narrow, wide) + log(1 + exp(-abs(narrow - wide))))"""

    def terms(self, x):
        narrow = np.log(0.3 / 0.25**10) - 8 * ((x + 2) ** 2).sum()
        return narrow, np.log(0.7 / 0.5**10) - 2 * ((x - 2) ** 2).sum()

    def pymc(self, pm):
        pm.Potential("y", pm.math.logaddexp(*self.terms(pm.Normal("x", 0, 3, shape=10))))

    def prior(self, u):
        return 3 * ndtri(u)

    def log_likelihood(self, x):
        return np.logaddexp(*self.terms(x))

    def exact(self):
        """In closed form."""
        centre, sd = np.array([-2, 2]), np.array([0.25, 0.5])
        weights = softmax(np.log([0.3, 0.7]) + 10 * stats.norm.logpdf(centre, 0, np.hypot(3, sd)))
        precision = 1 / 9 + 1 / sd**2
        return weights @ stats.norm.cdf(self.cut, centre / sd**2 / precision, precision**-0.5)


class FactorSign:
    """A factor times 20 loadings, whose priors slightly favour one sign."""

    name, cut, unknowns = "s", 0.0, 21
    y = np.random.default_rng(3).normal(0, 2, 20)
    data: ClassVar = {"y": y}
    text = """s ~ dnorm(0.25, 1)
      for (j in 1:20) { loading[j] ~ dnorm(0.1, 1); y[j] ~ dnorm(s * loading[j], 4) }"""

    def pymc(self, pm):
        mean = pm.Normal("s", 0.25, 1) * pm.Normal("loading", 0.1, 1, shape=20)
        pm.Normal("y", mean, 0.5, observed=self.y)

    def prior(self, u):
        x = ndtri(u) + 0.1
        x[0] += 0.15
        return x

    def log_likelihood(self, x):
        residual = self.y - x[0] * x[1:]
        return -2 * (residual @ residual)

    def exact(self):
        """By quadrature in the factor, with the loadings integrated out."""
        s = midpoints(-8, 8, 4000)
        terms = stats.norm.logpdf(self.y[:, None], 0.1 * s, np.hypot(s, 0.5)).sum(axis=0)
        return softmax(terms - (s - 0.25) ** 2 / 2)[s < self.cut].sum()


TARGETS = {x.__name__: x() for x in (Outliers, ChangePoint, Aliasing, TwoWidths, FactorSign)}


def cpu_seconds():
    """Of this process and its finished children, such as PyTensor's C++ compiler."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class SetUp:
    """Adds up the time spent in some functions, which may call each other."""

    def __init__(self):
        self.seconds, self.is_running = 0.0, False

    def timed(self, function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            if self.is_running:
                return function(*args, **kwargs)
            start, self.is_running = cpu_seconds(), True
            try:
                return function(*args, **kwargs)
            finally:
                self.seconds += cpu_seconds() - start
                self.is_running = False

        return wrapper

    def watch(self, owner, *names):
        for name in names:
            setattr(owner, name, self.timed(getattr(owner, name)))


# An engine returns a function of a budget and a seed, which estimates the weight.


def with_gibbous(gb, target, set_up):
    from gibbous.run.programs import Programs

    set_up.watch(gb.Model, "compile")
    set_up.watch(Programs, "_emitted", "_compiled")  # Some code is compiled on first use.

    def estimate(ess, seed):
        model = set_up.timed(gb.Model.from_bugs)(f"model {{ {target.text} }}", target.data)
        return share(model.sample(ess=ess, seed=seed, threads=1, progress=False), target)

    return estimate


def with_pymc(pm, target, set_up):
    import pytensor

    set_up.watch(pytensor, "function")
    set_up.watch(pm.smc.kernels.SMC_KERNEL, "__init__", "set_rng")

    def estimate(particles, seed):
        # One large population weighs modes better than several small ones.
        options = {"chains": 1, "cores": 1, "compute_convergence_checks": False}
        with pm.Model():
            set_up.timed(target.pymc)(pm)
            fit = pm.sample_smc(particles, random_seed=seed, progressbar=False, **options)
        return share(fit, target)

    return estimate


def with_dynesty(dynesty, target, _):
    def estimate(live_points, seed):
        problem = target.log_likelihood, target.prior, target.unknowns
        # Bootstrapped bounds can grow huge around small modes, and dynesty then advises this.
        options = {"bootstrap": 0, "rstate": np.random.default_rng(seed)}
        sampler = dynesty.NestedSampler(*problem, live_points, **options)
        sampler.run_nested(print_progress=False)
        results = sampler.results
        return results.importance_weights()[results.samples[:, 0] < target.cut].sum()

    return estimate


def share(fit, target):
    draws = np.atleast_3d(fit["posterior"][target.name].values)
    return (draws[:, :, 0] < target.cut).mean()


# Each engine with its least budget. That of gibbous is its default. The peers start below theirs,
# of 2,000 particles and 500 live points, so that they never pay for more than they need.
ENGINES = {
    "gibbous": (with_gibbous, 400),
    "pymc": (with_pymc, 250),
    "dynesty": (with_dynesty, 125),
}


def climb(engine, target, cap):
    """Double the budget until every seed passes, and print a line of JSON for each step."""

    def report(**fields):
        print(json.dumps(fields), flush=True)

    def give_up(*_):
        seconds, compiling = cpu_seconds() - start, set_up.seconds
        report(
            budget=budget,
            set_up=compiling,
            sampling=0 if set_up.is_running else seconds - compiling,
        )
        os._exit(0)  # An engine might catch an exception.

    (make, budget), exact, set_up, start = ENGINES[engine], target.exact(), SetUp(), cpu_seconds()
    module = importlib.import_module(engine)
    estimate = make(module, target, set_up)
    imported = cpu_seconds()
    if engine != "dynesty":  # It compiles nothing, and with few live points it can take minutes.
        estimate(SMALL_BUDGET, 0)
    report(version=module.__version__, imports=imported - start, first=cpu_seconds() - imported)
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, cap)
    while True:
        for seed in SEEDS:
            set_up.seconds, start = 0.0, cpu_seconds()
            error = float(estimate(budget, seed) - exact)
            sampling = cpu_seconds() - start - set_up.seconds
            report(budget=budget, set_up=set_up.seconds, sampling=sampling, error=error)
            if abs(error) > TOLERANCE:
                break
        else:
            signal.setitimer(signal.ITIMER_PROF, 0)
            return
        budget *= 2


def describe(head, *runs):
    """Return the result of a climb in words, with the errors at each budget."""
    if "error" in runs[-1]:
        last = runs[-len(SEEDS) :]
        set_up, sampling = np.median([(x["set_up"], x["sampling"]) for x in last], axis=0)
        result = f"sampling {sampling:.2f} s, set-up {set_up:.2f} s"
    else:
        finished = [x for x in runs if "error" in x] or runs
        set_up = np.median([x["set_up"] for x in finished])
        result = f"sampling over {max(x['sampling'] for x in runs):.2f} s, set-up {set_up:.2f} s"
    steps = (
        f"{budget}: " + " ".join(f"{x['error']:+.3f}" if "error" in x else "cap" for x in group)
        for budget, group in itertools.groupby(runs, lambda x: x["budget"])
    )
    once = f"imports {head['imports']:.2f} s, first run {head['first']:.2f} s"
    return f"{head['version']}: {result}, {once}\n    {'; '.join(steps)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}")
    parser.add_argument("--peer", help="a Python interpreter that has pymc and dynesty")
    parser.add_argument("--cap", type=float, default=20, help="CPU seconds for an engine's climb")
    parser.add_argument("--as-engine", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_engine:
        return climb(options.as_engine, TARGETS[options.targets[0]], options.cap)
    pythons = {"gibbous": sys.executable, "pymc": options.peer, "dynesty": options.peer}
    for name in options.targets or TARGETS:
        print(f"{name}: {TARGETS[name].unknowns} unknowns, weight {TARGETS[name].exact():.4f}")
        for engine in filter(pythons.get, pythons):
            arguments = [__file__, name, "--as-engine", engine, "--cap", str(options.cap)]
            done = subprocess.run(
                [pythons[engine], *arguments],
                env=os.environ | ONE_THREAD,
                capture_output=True,
                text=True,
                check=False,
            )
            if done.returncode:
                print(f"  {engine} failed:\n{done.stderr[-2000:]}", flush=True)
            else:
                print(
                    f"  {engine} {describe(*map(json.loads, done.stdout.splitlines()))}", flush=True
                )


if __name__ == "__main__":
    main()
