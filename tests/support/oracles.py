"""Statistical checks of draws against a posterior that is known by other means.

Standard errors come from the spread between 64 independent chains, so autocorrelation cannot fool
them. A comparison fails beyond 5.5 standard errors, which for t with 63 degrees of freedom happens
by chance once in 1.3 million. The suite makes under 10,000 comparisons, so a change that alters
every draw raises a false alarm less than once in 100 times. With the code unchanged, seeds fix it.
"""

import itertools

import numpy as np

import gibbous as gb
from gibbous.plan.planner import plan
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.programs import Programs
from gibbous.run.sampler import Sampler
from support.particles import Particles

CHAINS, LIMIT = 64, 5.5
# So that stuck chains or uneven weights cannot buy a pass, a probability's error is under this.
_LARGEST_ERROR = 0.02


def model_of(text, **data):
    return gb.Model.from_bugs(f"model {{ {text}\n}}", data=data)


def samplers(model):
    """One for each different plan."""
    textbook, auto = model.compile("textbook"), plan(model._bound, "auto")
    if str(textbook.plan) == str(auto):
        return [textbook]
    return [textbook, Sampler(StatementKernel(Programs(model._bound, auto)))]


def run(sampler, draws=500, **options):
    """The posterior as a dict of arrays."""
    options = {"warmup": 200, "chains": CHAINS, "seed": 1, "threads": 1} | options
    fit = sampler.sample(draws, progress=False, **options)
    return {name: array.values for name, array in fit["posterior"].data_vars.items()}


def element(posterior, name, indices):
    return posterior[name][(..., *(k - 1 for k in indices))]


def _assert_average(values, expected, label, error=0.0, largest_error=_LARGEST_ERROR):
    averages = values.mean(axis=1)
    error = np.hypot(error, averages.std(ddof=1) / len(averages) ** 0.5)
    found = f"{label} is {averages.mean():.5g} ± {error:.2g}, and should be {expected:.5g}"
    assert error <= largest_error, f"too uncertain: {found}"
    # Rare events are far from normal, so they get the slack of a few draws.
    assert abs(averages.mean() - expected) <= LIMIT * error + largest_error / 100, found


def assert_moments(draws, mean, sd, label="x"):
    scaled = (draws - mean) / sd
    _assert_average(scaled, 0, f"the standardised mean of {label}", largest_error=0.05)
    _assert_average(scaled**2, 1, f"the standardised variance of {label}", largest_error=0.1)


def assert_follows(draws, law, label="x"):
    """`law` has `ppf` and `cdf`, as in SciPy."""
    for point in np.unique(law.ppf([0.02, 0.2, 0.5, 0.8, 0.98])):
        _assert_average(draws <= point, law.cdf(point), f"P({label} <= {point:.4g})")


def assert_agrees(posterior, particles, largest_error=_LARGEST_ERROR):
    """In three quantiles of each scalar, and in how it goes together with the next."""
    weights, halves = particles.weights, []
    squares = weights**2
    picks = np.random.default_rng(0).choice(len(weights), 2000, p=weights)

    def compare(found, expected, label):
        chance = weights @ expected
        error = np.sqrt(max((squares @ expected) * (1 - 2 * chance) + squares.sum() * chance**2, 0))
        _assert_average(found, chance, f"P({label})", error, largest_error)

    assert particles.drawn
    for (name, indices), values in particles.drawn.items():
        draws, label = element(posterior, name, indices), f"{name}{list(indices) or ''}"
        assert np.isfinite(draws).all(), f"{label} is not always finite"
        points = np.quantile(values[picks], [0.1, 0.5, 0.9], method="lower")
        points += 1e-12 * abs(points) + 1e-290  # Shares may be rounded either way, or to 0.
        # A label that is nearly always at its highest has all three quantiles there.
        below = [points[0] - 0.5] * bool((values % 1 == 0).all())
        for point in np.unique([*below, *points]):
            compare(draws <= point, values <= point, f"{label} <= {point:.4g}")
        middle = values[picks].mean().clip(points[0], points[2])
        halves.append((draws <= middle, values <= middle, label))
    for (a, weighted_a, first), (b, weighted_b, second) in itertools.pairwise(halves):
        compare(a == b, weighted_a == weighted_b, f"{first} and {second} are on the same side")


def assert_posterior(text, data, **options):
    """Each plan for a model gives what likelihood weighting does."""
    particles = Particles(text, data)
    for sampler in samplers(model_of(text, **data)):
        assert_agrees(run(sampler, **options), particles)
