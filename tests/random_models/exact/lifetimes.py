"""Positive measurements that are censored or truncated, and latent ones with tiny shapes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from random_models.exact import logs, priors
from random_models.exact.links import TAILS


@dataclass(frozen=True)
class _Law:
    """The log density and the two log tails are functions of the coordinates and a time."""

    name: str
    arguments: str
    density: Callable
    tails: Callable

    def __str__(self):
        return f"d{self.name}({self.arguments})"


def _shape(problem, name):
    """The text and the logarithm of a shape that may be known."""
    if problem.chance(0.5):
        return name, priors.positive(problem, name, 1.5, ["itself"])
    value = problem.pick(0.5, 2)
    return value, lambda x: np.log(value)


def _law(problem, unit):
    name = problem.part("law", "exp", "weib", "lnorm", "gamma", "norm")
    if name in ("norm", "lnorm"):
        scale, spread = (np.log, 1) if name == "lnorm" else (np.asarray, unit)
        mean = priors.real(problem, "mu", float(scale(unit)), spread)
        known = None if problem.chance(0.5) else spread**-2.0
        log_tau = (lambda x: np.log(known)) if known else priors.precision(problem, "tau", spread)
        return _Law(
            name,
            f"mu, {known or 'tau'}",
            lambda x, t: logs.normal(scale(t), mean(x), log_tau(x)) - np.log(t) * (name == "lnorm"),
            lambda x, t: TAILS["probit"]((scale(t) - mean(x)) * np.exp(log_tau(x) / 2)),
        )
    shape, log_shape = (1, lambda x: 0) if name == "exp" else _shape(problem, "k")
    log_rate = priors.positive(problem, "rate", 1 / unit, ["itself", "log", "log", "reciprocal"])
    if name == "gamma":
        return _Law(
            name,
            f"{shape}, rate",
            lambda x, t: logs.gamma(np.log(t), log_shape(x), log_rate(x)),
            lambda x, t: logs.gamma_tails(log_shape(x), log_rate(x) + np.log(t)),
        )
    is_scaled = name == "weib" and (unit != 1 or problem.chance(0.5))

    def log_hazard(x, t):
        """Of the cumulative hazard."""
        k = np.exp(log_shape(x))
        return k * np.log(t) + log_rate(x) * (k if is_scaled else 1)

    return _Law(
        name,
        "rate"
        if name == "exp"
        else f"{shape}, " + (f"pow(rate, {shape})" if is_scaled else "rate"),
        lambda x, t: log_shape(x) - np.log(t) + log_hazard(x, t) - np.exp(log_hazard(x, t)),
        lambda x, t: TAILS["cloglog"](log_hazard(x, t)),
    )


def censoring(problem):
    unit, count = problem.pick(1, 1, 1, 1e-6, 1e7), problem.pick(6, 15)
    law = _law(problem, unit)
    events = problem.part("events", 0, 0, 1, 3, count - 1)
    side = problem.part("censored", "above", "above", "below")
    is_above, is_censored = side == "above", np.arange(count) >= events
    limit = unit * (3.0 if is_above else 0.1)
    times = np.where(is_censored, limit, unit * problem.rng.uniform(0.2, 2.9, count).round(2))
    problem.factor(lambda x, t: law.density(x, t), times[:events])
    problem.factor(lambda x: (count - events) * law.tails(x, limit)[int(is_above)])

    form = problem.part("censoring", "dinterval", "dinterval", "C", "I", "dbern", "by hand")
    problem.data |= {"n": count, "t": np.where(is_censored, np.nan, times), "limit": limit}
    cdf = f"p{law.name}(limit, {law.arguments})"
    tail = f"1 - {cdf}" if is_above else cdf
    if form == "dinterval":
        problem.data["c"] = 1 * (is_censored == is_above)
        problem.loop(f"t[i] ~ {law}", "c[i] ~ dinterval(t[i], limit)")
    elif form == "by hand":
        problem.data |= {"t": times, "c": 1 * is_censored}
        density = f"logdensity.{law.name}(t[i], {law.arguments})"
        problem.loop(*problem.by_hand(f"c[i] * log({tail}) + (1 - c[i]) * {density}"))
    else:
        if events:
            problem.loop(f"t[i] ~ {law}", over=f"i in 1:{events}")
        line = f"t[i] ~ {law} {form}({'limit, ' if is_above else ', limit'})"
        if form == "dbern":
            problem.data["c"], line = np.ones(count), f"c[i] ~ dbern({tail})"
        problem.loop(line, over=f"i in {events + 1}:n")
        problem.dialect = "bugs" if form == "I" else None
    if problem.chance(0.4):
        line = f"survival <- 1 - p{law.name}({2 * unit:g}, {law.arguments})"
        problem.check("survival", lambda x: np.exp(law.tails(x, 2 * unit)[1]), line)


def truncation(problem):
    """Data that crowd against a bound let the untruncated law lie far beyond it."""
    unit, count = problem.pick(1, 1, 1e-4, 1e6), problem.pick(4, 12)
    side = problem.part("truncated", "below", "above", "both", "zero counts")
    if side == "zero counts":
        y = 1 + problem.rng.poisson(problem.pick(0, 0.2, 3), count)
        log_mean = priors.positive(problem, "mu", 1)
        problem.data |= {"n": count, "y": y}
        by_hand = "y[i] * log(mu) - mu - logfact(y[i]) - log(1 - exp(-mu))"
        problem.loop(
            *problem.by_hand(by_hand) if problem.chance(0.5) else ["y[i] ~ dpois(mu) T(1, )"]
        )
        problem.factor(lambda x, y: logs.poisson(y, log_mean(x)) - logs.any_event(log_mean(x)), y)
        return
    law, lower, upper = _law(problem, unit), 0.5 * unit, 2.0 * unit
    y = unit * (0.51 + 1.48 * problem.rng.beta(*problem.pick((1, 1), (1, 4), (4, 1)), count)).round(
        3
    )
    problem.data |= {"n": count, "y": y, "lower": lower, "upper": upper}
    bounds = {"below": "lower, ", "above": ", upper", "both": "lower, upper"}[side]
    problem.loop(f"y[i] ~ {law} T({bounds})")

    def likelihood(x):
        ends = law.tails(x, lower), law.tails(x, upper)
        mass = {"below": ends[0][1], "above": ends[1][0], "both": logs.between(*ends)}[side]
        heights = law.density(x, y).sum(axis=-1, keepdims=True) - count * mass
        return np.where(mass > -1e11, heights, -np.inf)  # Further out the two would cancel.

    problem.factor(likelihood)


def tiny_shapes(problem):
    """Latent positives, most of them beyond a double, of which the data say little."""
    name, count = problem.part("latent", "gamma", "weib", "lnorm", "beta"), problem.pick(3, 8)
    if problem.chance(0.5):
        top = problem.pick(0.005, 0.05)
        log_shape = problem.coordinate(np.log(top / 2))
        problem.factor(lambda x: np.where(log_shape(x) < np.log(top), log_shape(x), -np.inf))
        problem.check("k", lambda x: np.exp(log_shape(x)), f"k ~ dunif(0, {top})")
    else:
        log_shape = priors.positive(problem, "k", 0.01, ["itself", "log"])
    cut = problem.pick(0.5, 1e-3, 1e-30)
    law, tails = {
        "gamma": ("dgamma(k, 1)", lambda u: logs.gamma_tails(u, np.log(cut))),
        "weib": ("dweib(k, 1)", lambda u: TAILS["cloglog"](np.exp(u) * np.log(cut))),
        "lnorm": ("dlnorm(0, k * k)", lambda u: TAILS["probit"](np.exp(u) * np.log(cut))),
        "beta": ("dbeta(k, 1)", lambda u: TAILS["cloglog"](u + np.log(-np.log(cut)))[::-1]),
    }[name]
    y = 1 * (np.arange(count) < problem.pick(0, 1, 2))
    problem.data |= {"n": count, "y": y, "limit": cut}
    error = problem.pick(0, 0.1, 0.4)
    noisy = f"y[i] ~ dbern({error} + {1 - 2 * error:g} * step(w[i] - limit))"
    problem.loop(f"w[i] ~ {law}", noisy if error else "y[i] ~ dinterval(w[i], limit)")

    def likelihood(x, y):
        below, above = tails(log_shape(x))
        return np.logaddexp(np.log(error), np.log1p(-2 * error) + np.where(y, above, below))

    problem.factor(likelihood, y)


def survival_regression(problem):
    """The treated arm may have no events, and a gamma frailty may have no variance."""
    count, unit = 12, problem.pick(1, 1, 365)
    z = np.resize([0.0, 1], count)
    times = (problem.rng.exponential(size=count).round(2) + 0.01) * unit
    times[0], limit = unit / 2, 1.5 * unit
    is_censored = (times > limit) | (z == 1) & problem.chance(0.6)
    problem.data |= {"n": count, "t": np.where(is_censored, np.nan, times), "c": 1 * is_censored}
    shape = problem.pick(1, 1, 2)
    text, eta = priors.predictor(problem, z, -shape * np.log(unit), -0.5)
    lines, log_size = [f"log(rate[i]) <- {text}"], None
    if problem.part("frailty", "none", "gamma") == "gamma":
        log_size = priors.positive(problem, "r", 3)
        lines = ["h[i] ~ dgamma(r, r)", f"rate[i] <- h[i] * exp({text})"]
    law = "dexp(rate[i])" if shape == 1 else f"dweib({shape}, rate[i])"
    problem.loop(*lines, f"t[i] ~ {law}", f"c[i] ~ dinterval(t[i], {limit})")

    def likelihood(x, events, t, z):
        """Up to a constant, it is that of a count of 0 or 1 with the cumulative hazard as mean."""
        log_hazard = eta(x, z) + shape * np.log(t)
        if log_size:
            return logs.negative_binomial(events, log_hazard, log_size(x))
        return logs.poisson(events, log_hazard)

    problem.factor(likelihood, ~is_censored, np.where(is_censored, limit, times), z)


def intervals(problem):
    """Each value is known only to lie between two of several cut points. All may share a class."""
    unit, count = problem.pick(1, 1, 1e-5, 1e6), problem.pick(5, 14)
    law, cuts = _law(problem, unit), unit * np.array([0.5, 1, 2, problem.pick(4, 60)])
    classes = problem.rng.choice(
        problem.pick([2], [0, 1], [1, 2, 3], [0, 4], [0, 1, 2, 3, 4]), count
    )
    problem.data |= {"n": count, "y": classes, "cuts": cuts}
    if problem.part("intervals", "dinterval", "dinterval", "dcat") == "dinterval":
        problem.loop(f"t[i] ~ {law}", "y[i] ~ dinterval(t[i], cuts[])")
    else:
        problem.data["y"] = classes + 1
        problem.loop(f"F[j] <- p{law.name}(cuts[j], {law.arguments})", over="j in 1:4")
        problem.write("w[1] <- F[1]", "w[5] <- 1 - F[4]")
        problem.loop("w[j] <- F[j] - F[j - 1]", over="j in 2:4")
        problem.loop("y[i] ~ dcat(w[])")

    def likelihood(x, y):
        lower, upper = (law.tails(x, cuts[(y + k).astype(int).clip(0, 3)]) for k in (-1, 0))
        return np.select([y == 0, y == 4], [upper[0], lower[1]], logs.between(lower, upper))

    problem.factor(likelihood, classes)


def positive_measurements(problem):
    """Observed values that nearly agree, or that span hundreds of orders of magnitude."""
    name, count = problem.part("law", "gamma", "beta", "pareto"), problem.pick(4, 15)
    spread = problem.part("spread", 1e-4, 0.5, 0.5, 40)
    noise = spread * problem.rng.normal(size=count).round(2)
    if name == "beta":
        y = special.expit(np.minimum(noise - 1, 30))
        mean = priors.probability(problem, "m", 0.27)
        log_total = priors.positive(problem, "K", spread**-2)
        problem.loop("y[i] ~ dbeta(m * K, (1 - m) * K)")

        def likelihood(x):
            log_a, log_b = np.array(mean(x)) + log_total(x)
            kernel = np.exp(log_a) * np.log(y) + np.exp(log_b) * np.log1p(-y)
            return kernel - special.betaln(np.exp(log_a), np.exp(log_b))
    else:
        y = problem.pick(1, 1, 1e-7, 1e9) * np.exp(noise)
        log_shape = priors.positive(problem, "k", spread ** (-2 if name == "gamma" else -1))
        near = y.mean() if name == "gamma" else y.min() * 0.9999
        log_scale = priors.positive(problem, "s", near, ["itself", "log"])
        problem.loop("y[i] ~ dgamma(k, k / s)" if name == "gamma" else "y[i] ~ dpar(k, s)")

        def likelihood(x):
            if name == "gamma":
                return logs.gamma(np.log(y), log_shape(x), log_shape(x) - log_scale(x))
            excess = np.log(y) - log_scale(x)
            return np.where(excess > 0, log_shape(x) - np.exp(log_shape(x)) * excess, -np.inf)

    problem.data |= {"n": count, "y": y}
    # The terms of a density with a shape past 1e14 cancel. These data rule such shapes out.
    log_size = log_total if name == "beta" else log_shape
    problem.factor(lambda x: np.where(log_size(x) < 32, likelihood(x), -np.inf))


FAMILIES = (
    *(censoring, censoring, survival_regression, intervals),
    *(truncation, tiny_shapes, positive_measurements),
)
