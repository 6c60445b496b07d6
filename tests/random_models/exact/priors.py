"""Unknowns under vague priors, written in the ways that users write them.

Each function declares a node whose true value is `near`, and returns a function of the coordinates.
"""

import numpy as np
from scipy import special

from random_models.exact import logs
from random_models.exact.links import link
from random_models.exact.problem import rounded


def _within(is_inside, log_density):
    return np.where(is_inside, log_density, -np.inf)


def _real_law(problem, near, unit, may_be_flat):
    kinds = ["dnorm"] * 5 + ["dunif", "dunif", "dlogis", "ddexp"] + ["dflat"] * 3 * may_be_flat
    kinds += ["dt"] * bool(abs(near) < 20 * unit)  # Further from the data, it is a second mode.
    kind = problem.part("prior", *kinds)
    if kind == "dflat":
        return "dflat()", np.zeros_like
    if kind == "dnorm":
        precision = rounded(problem.pick(1e-6, 1e-6, 1e-4, 1e-3, 1e-3, 1e-2) / unit**2)
        return f"dnorm(0, {precision:g})", lambda v: -precision * v**2 / 2
    if kind == "dunif":
        end = rounded(problem.pick(10, 50, 100, 1000) * unit + 2 * abs(near))
        return f"dunif({-end:g}, {end:g})", lambda v: _within(abs(v) < end, 0)
    if kind == "dt":
        precision, df = rounded(problem.pick(0.16, 0.01) / unit**2), problem.pick(3, 4, 7)
        return (
            f"dt(0, {precision:g}, {df})",
            lambda v: -(df + 1) / 2 * np.log(df + precision * v**2),
        )
    rate = rounded(problem.pick(0.1, 0.01) / unit)
    if kind == "ddexp":
        return f"ddexp(0, {rate:g})", lambda v: -rate * abs(v)
    return f"dlogis(0, {rate:g})", lambda v: rate * v - 2 * logs.softplus(rate * v)


def real(problem, name, near, unit=1, may_be_flat=False):
    law, log_prior = _real_law(problem, near, unit, may_be_flat)
    value = problem.coordinate(near)
    problem.factor(lambda x: log_prior(value(x)))
    problem.check(name, value, f"{name} ~ {law}")
    return value


def _positive_law(problem, near):
    """The text, and the density of the logarithm u."""
    kinds = ["dgamma"] * 5 + ["dunif", "dunif", "dlnorm", "half t", "half normal", "dpar", "dexp"]
    kind = problem.part("prior", *kinds)
    wide = rounded(10 ** np.ceil(np.log10(near)) * problem.pick(10, 100, 1e4))
    if kind == "dgamma":
        shape = problem.pick(0.001, 0.001, 0.001, 0.01, 0.1, 0.5)
        rate = min(shape, 0.01) if near < 1e4 else rounded(1 / wide)
        return f"dgamma({shape}, {rate:g})", lambda u: shape * u - rate * np.exp(u)
    if kind == "dunif":
        return f"dunif(0, {wide:g})", lambda u: _within(u < np.log(wide), u)
    if kind == "dlnorm":
        precision = problem.pick(1e-6, 1e-3, 1e-2)
        return f"dlnorm(0, {precision:g})", lambda u: -precision * u**2 / 2
    if kind == "dexp":
        return f"dexp({1 / wide:g})", lambda u: u - np.exp(u) / wide
    if kind == "dpar":
        shape, least = problem.pick(0.01, 0.5, 1.5), rounded(near / problem.pick(10, 1000))
        return f"dpar({shape}, {least:g})", lambda u: _within(u > np.log(least), -shape * u)
    if kind == "half normal":
        return f"dnorm(0, {wide**-2:g}) T(0, )", lambda u: u - (np.exp(u) / wide) ** 2 / 2
    df = problem.pick(1, 3)
    return (
        f"dt(0, {wide**-2:g}, {df}) T(0, )",
        lambda u: u - (df + 1) / 2 * logs.softplus(2 * (u - np.log(wide)) - np.log(df)),
    )


def _drawn_positive(problem, name, near):
    law, log_prior = _positive_law(problem, near)
    log_value = problem.coordinate(np.log(near))
    problem.write(f"{name} ~ {law}")
    problem.factor(lambda x: log_prior(log_value(x)))
    problem.check_log(name, log_value)
    return log_value


def positive(problem, name, near, ways=("itself", "itself", "log", "reciprocal")):
    """The logarithm of a positive number, whose prior may be on a function of it."""
    way = problem.part("prior on", *ways)
    if way == "itself":
        return _drawn_positive(problem, name, near)
    if way == "log":
        log_value = real(problem, f"l{name}", np.log(near))
        problem.write(problem.pick(f"{name} <- exp(l{name})", f"log({name}) <- l{name}"))
        return log_value
    if way == "log sd":
        other, power = real(problem, f"ls.{name}", -np.log(near) / 2), -2
        forms = [f"exp(-2 * ls.{name})", f"pow(exp(ls.{name}), -2)"]
    elif way == "sd":
        other, power = _drawn_positive(problem, f"sd.{name}", near**-0.5), -2
        forms = [f"pow(sd.{name}, -2)", f"1 / (sd.{name} * sd.{name})", f"1 / pow(sd.{name}, 2)"]
    else:
        other, power = _drawn_positive(problem, f"inv.{name}", 1 / near), -1
        forms = [f"1 / inv.{name}"]
    problem.write(f"{name} <- {problem.pick(*forms)}")
    return lambda x: power * other(x)


def precision(problem, name, sd):
    """The logarithm of a precision. The standard deviation is often reported."""
    ways = "itself", "itself", "sd", "sd", "log sd", "log", "reciprocal"
    log_value = positive(problem, name, sd**-2.0, ways)
    if problem.chance(0.3):
        line = f"sigma.{name} <- 1 / sqrt({name})"
        problem.check(f"sigma.{name}", lambda x: np.exp(-log_value(x) / 2), line)
    return log_value


def probability(problem, name, near):
    """The logarithms of a probability and of its complement."""
    if problem.chance(0.4):
        chosen = link(problem)
        eta = real(problem, f"eta.{name}", special.logit(near) / 2)
        problem.write(chosen.line(name, f"eta.{name}"))
        problem.check(name, lambda x: np.exp(chosen.tails(eta(x))[0]))
        return lambda x: chosen.tails(eta(x))
    a, b = problem.pick((1, 1), (1, 1), (0.5, 0.5), (0.01, 0.01), (0.001, 0.001), (1, 0.05))
    is_uniform = (a, b) == (1, 1) and problem.chance(0.5)
    problem.parts.append("prior: dunif" if is_uniform else "prior: dbeta")
    log_odds = problem.coordinate(special.logit(near))

    def tails(x):
        return special.log_expit(log_odds(x)), special.log_expit(-log_odds(x))

    problem.factor(lambda x: logs.binomial(a, a + b, *tails(x)))
    law = "dunif(0, 1)" if is_uniform else f"dbeta({a}, {b})"
    problem.check(name, lambda x: special.expit(log_odds(x)), f"{name} ~ {law}")
    if problem.chance(0.3):
        form = problem.pick(f"logit({name})", f"log({name} / (1 - {name}))")
        problem.check(f"logit.{name}", log_odds, f"logit.{name} <- {form}")
    return tails


def predictor(problem, z, intercept, slope, unit=1, may_be_flat=False):
    """A line in the covariate z, as the user has it: in any units, and perhaps far from 0.

    Returns its text, and its value as a function of x and z. An intercept of None is left out.
    """
    scale = problem.pick(1, 1, 1, 1, 1e-6, 1e3, 1e8)
    shift = 0 if intercept is None else problem.pick(0, 0, 0, 50, 2000, 1e6)
    problem.parts += ["shifted covariate"] * (shift > 0) + ["covariate's units"] * (scale != 1)
    problem.data["x"] = (z + shift) * scale
    b = real(problem, "b", slope / scale, unit / scale, may_be_flat)
    if intercept is None:
        return "b * x[i]", lambda x, z: b(x) * scale * z
    real(problem, "a", intercept - slope * shift, unit * problem.pick(1, shift or 1), may_be_flat)
    middle = problem.straighten(lambda x: -b(x) * scale * shift)
    if shift:
        problem.check("middle", middle, f"middle <- a + b * {shift * scale:g}")
    return "a + b * x[i]", lambda x, z: middle(x) + b(x) * scale * z
