"""Real measurements in any units: regressions, heavy tails, and funnels of random effects."""

import numpy as np
from scipy import special

from random_models.exact import logs, priors


def _unit(problem):
    return problem.part("unit", 1, 1, 1, 1e-8, 1e-3, 1e6, 1e12)


def linear_regression(problem):
    unit, count = _unit(problem), problem.pick(5, 12, 40)
    z = problem.rng.normal(size=count).round(2)
    z[-1] = problem.pick(z[-1], z[-1], 30)
    noise, level = problem.pick(1, 1, 1e-4), problem.pick(0, 3, 100)
    y = unit * (level + 2 * z + noise * problem.rng.normal(size=count).round(2))
    y[0] += unit * problem.pick(0, 0, 1000)
    problem.data |= {"n": count, "y": y}
    text, mean = priors.predictor(problem, z, level * unit, 2 * unit, unit, may_be_flat=True)
    log_tau = priors.precision(problem, "tau", unit * noise)
    if problem.chance(0.2):
        density = "0.5 * log(tau) - 0.5 * tau * pow(y[i] - mu[i], 2)"
        problem.loop(
            f"mu[i] <- {text}", *problem.by_hand(f"{density} + {np.log(unit * noise):.0f}")
        )
    else:
        problem.loop(f"mu[i] <- {text}", "y[i] ~ dnorm(mu[i], tau)")
    problem.factor(lambda x, y, z: logs.normal(y, mean(x, z), log_tau(x)), y, z)
    if problem.chance(0.5):
        problem.check(
            "ynew",
            lambda x: problem.rng.normal(mean(x, z[0]), np.exp(-log_tau(x) / 2)),
            "ynew ~ dnorm(mu[1], tau)",
        )


def student_t(problem):
    unit, count = _unit(problem), problem.pick(8, 20)
    y = unit * (1 + problem.rng.normal(size=count).round(3))
    y[0] += unit * problem.part("outlier", 0, 0, 8, 1e6)
    problem.data |= {"n": count, "y": y}
    log_df = priors.positive(problem, "nu", 4)
    mean = priors.real(problem, "mu", unit, unit)
    if problem.chance(0.5):
        log_tau = priors.precision(problem, "tau", unit)
    else:
        problem.data["tau"], log_tau = unit**-2.0, lambda x: -2 * np.log(unit)
    form = problem.part("t", "dt", "dt", "weights", "by hand")
    if form == "dt":
        problem.loop("y[i] ~ dt(mu, tau, nu)")
    elif form == "weights":
        problem.loop("w[i] ~ dgamma(nu / 2, nu / 2)", "y[i] ~ dnorm(mu, tau * w[i])")
    else:
        constant = (
            f"loggam((nu + 1) / 2) - loggam(nu / 2) + 0.5 * log(tau / nu) + {np.log(unit):.0f}"
        )
        kernel = "(nu + 1) / 2 * log(1 + tau * pow(y[i] - mu, 2) / nu)"
        problem.loop(*problem.by_hand(f"{constant} - {kernel}"))
    problem.factor(lambda x, y: logs.student(y, mean(x), log_tau(x), log_df(x)), y)

    def predicted(x):
        log_half = log_df(x) - np.log(2)
        log_weight = logs.draw_log_gamma(problem.rng, log_half) - log_half
        return problem.rng.normal(mean(x), np.exp(-(log_tau(x) + log_weight) / 2))

    if problem.chance(0.3):
        problem.check("ynew", predicted, "ynew ~ dt(mu, tau, nu)")


def contamination(problem):
    """A known wide component takes the outliers, if there are any."""
    count, wide = problem.pick(15, 30), problem.pick(5, 100)
    y = problem.rng.normal(size=count).round(1)
    y[0] += wide * problem.part("outlier", 0, 1, 50)
    problem.data |= {"n": count, "y": y, "taus": [1, wide**-2.0]}
    mean, share = priors.real(problem, "mu", 0), priors.probability(problem, "eps", 0.1)
    form = problem.part("mixture", "labels", "dnormmix", "by hand")
    if form == "labels":
        problem.loop("z[i] ~ dbern(eps)", "y[i] ~ dnorm(mu, taus[z[i] + 1])")
    elif form == "dnormmix":
        problem.loop("y[i] ~ dnormmix(c(mu, mu), taus, c(1 - eps, eps))")
    else:
        parts = [f"sqrt(taus[{k}]) * exp(-0.5 * taus[{k}] * pow(y[i] - mu, 2))" for k in (1, 2)]
        problem.loop(*problem.by_hand(likelihood=f"(1 - eps) * {parts[0]} + eps * {parts[1]}"))

    def likelihood(x, y):
        far, near = share(x)
        far = far + logs.normal(y, mean(x), -2 * np.log(wide))
        return np.logaddexp(near + logs.normal(y, mean(x), 0), far)

    problem.factor(likelihood, y)


def _effects(problem):
    """The lines that draw th[j] around mu with precision tau."""
    return {
        "centred": ["th[j] ~ dnorm(mu, tau)"],
        "deviations": ["u[j] ~ dnorm(0, tau)", "th[j] <- mu + u[j]"],
        "standardised": ["u[j] ~ dnorm(0, 1)", "th[j] <- mu + u[j] / sqrt(tau)"],
    }[problem.part("effects", "centred", "centred", "deviations", "standardised")]


def normal_funnel(problem):
    """Group means with known errors, or groups of observations with an unknown one."""
    unit, groups, rng = _unit(problem), problem.pick(3, 8, 20), problem.rng
    level = unit * problem.pick(1, 1, 1e5)
    effects = level + unit * problem.pick(0, 0, 0.7, 3) * rng.normal(size=groups).round(2)
    mean = priors.real(problem, "mu", level, level, may_be_flat=True)
    log_tau = priors.precision(problem, "tau", unit)
    if problem.chance(0.6):
        errors = unit * rng.uniform(0.7, 1.5, groups).round(1)
        y = means = effects + errors * rng.normal(size=groups).round(2)
        problem.data["se"], line = errors, "y[j] ~ dnorm(th[j], pow(se[j], -2))"

        def log_error(x):
            return 2 * np.log(errors)
    else:
        each, log_within = problem.pick(2, 5), priors.precision(problem, "tau.y", unit)
        y = effects[:, None] + unit * rng.normal(size=(groups, each)).round(2)
        means, line = y.mean(axis=1), f"for (i in 1:{each}) {{ y[j, i] ~ dnorm(th[j], tau.y) }}"
        spread = np.sqrt(y.var(axis=1, ddof=1).mean())
        problem.factor(lambda x: groups * (each - 1) * logs.normal(spread, 0, log_within(x)))

        def log_error(x):
            return -log_within(x) - np.log(each)

    problem.data |= {"J": groups, "y": y}
    problem.loop(*_effects(problem), line, over="j in 1:J")
    problem.factor(lambda x: logs.normal(means, mean(x), -np.logaddexp(log_error(x), -log_tau(x))))

    def first_effect(x):
        log_own = -log_error(x)[..., :1]
        centre = mean(x) + special.expit(log_own - log_tau(x)) * (means[0] - mean(x))
        return rng.normal(centre, np.exp(-np.logaddexp(log_own, log_tau(x)) / 2))

    problem.check("th[1]", first_effect)
    if problem.chance(0.3):
        line = "th.new ~ dnorm(mu, tau)"
        problem.check("th.new", lambda x: rng.normal(mean(x), np.exp(-log_tau(x) / 2)), line)


def random_walk(problem):
    """A local level. Its differences are independent along the eigenvectors of their covariance."""
    unit, count = _unit(problem), problem.pick(6, 25)
    steps, noise = problem.pick((0, 1), (0.5, 1), (1, 0.01))
    draws = problem.rng.normal(size=(2, count)).round(2)
    y = unit * (5 + steps * draws[0].cumsum() + noise * draws[1])
    problem.data |= {"n": count, "y": y}
    log_tau = priors.precision(problem, "tau", unit)
    if problem.chance(0.5):
        log_within = priors.precision(problem, "tau.y", unit)
    else:
        problem.data["tau.y"], log_within = unit**-2.0, lambda x: -2 * np.log(unit)
    problem.write("level[1] ~ dflat()")
    problem.loop("level[i] ~ dnorm(level[i - 1], tau)", over="i in 2:n")
    problem.loop("y[i] ~ dnorm(level[i], tau.y)")
    differences = np.diff(np.eye(count), axis=0)
    values, vectors = np.linalg.eigh(differences @ differences.T)

    def likelihood(x, rotated, value):
        return logs.normal(rotated, 0, -np.logaddexp(-log_tau(x), np.log(value) - log_within(x)))

    problem.factor(likelihood, np.diff(y) @ vectors, values)


def random_effects_glm(problem):
    """Each effect is integrated out by Gauss-Hermite quadrature around its own approximate peak."""
    groups, size = problem.pick(4, 7), problem.pick(40, 1000)
    effects = problem.pick(0, 0, 0.5) * problem.rng.normal(size=groups)
    is_binomial = problem.part("outcome", "binomial", "Poisson") == "binomial"
    if is_binomial:
        y = problem.rng.binomial(size, special.expit(effects)).clip(8, size - 8)
        lines = ["logit(p[j]) <- th[j]", f"y[j] ~ dbin(p[j], {size})"]
    else:
        y = problem.rng.poisson(size * np.exp(effects)).clip(8)
        lines = [f"y[j] ~ dpois({size} * exp(th[j]))"]
    problem.data |= {"J": groups, "y": y}
    mean = priors.real(problem, "mu", 0, may_be_flat=True)
    log_tau = priors.precision(problem, "tau", 0.3)
    problem.loop(*_effects(problem), *lines, over="j in 1:J")
    nodes, weights = (a[:, None, None] for a in special.roots_hermitenorm(7))

    def likelihood(x, y):
        peak = special.logit(y / size) if is_binomial else np.log(y / size)
        log_own = np.log(y * (1 - y / size) if is_binomial else y)
        centre = mean(x) + special.expit(log_own - log_tau(x)) * (peak - mean(x))
        th = centre + nodes * np.exp(-np.logaddexp(log_own, log_tau(x)) / 2)
        exact = y * th - size * (logs.softplus(th) if is_binomial else np.exp(th))
        ratio = np.logaddexp.reduce(np.log(weights) + exact - logs.normal(peak, th, log_own))
        marginal = logs.normal(peak, mean(x), -np.logaddexp(-log_own, -log_tau(x)))
        return np.where(abs(centre - peak) < 1e3, ratio + marginal, -np.inf)  # They would cancel.

    problem.factor(likelihood, y)


def latent_regression(problem):
    """Tobit and probit regressions, with the latent normal written out."""
    unit, count = problem.pick(1, 1, 1e5), problem.pick(8, 24)
    z = np.resize([-2, 2, -1, 1], count)
    latent = unit * (z + problem.pick(0.01, 1.5) * problem.rng.normal(size=count).round(2))
    is_seen = (latent > 0) & (problem.part("latent normal", "tobit", "probit") == "tobit")
    problem.data |= {"n": count, "c": 1 * (latent > 0), "y": np.where(is_seen, latent, np.nan)}
    text, mean = priors.predictor(problem, z, problem.pick(None, 0), unit, unit)
    problem.loop(f"y[i] ~ dnorm({text}, {unit**-2:g})", "c[i] ~ dinterval(y[i], 0)")

    def likelihood(x, y, is_seen, z):
        hidden = special.log_ndtr(np.where(y > 0, 1, -1) * mean(x, z) / unit)
        return np.where(is_seen, logs.normal(y, mean(x, z), -2 * np.log(unit)), hidden)

    problem.factor(likelihood, np.where(is_seen, latent, latent > 0), is_seen, z)


def dose_response(problem):
    """A curve that the data may show only the top of, so that its midpoint is not bounded."""
    unit, dose = _unit(problem), np.array([0.5, 1, 2, 4, 8, 16]) * problem.pick(1, 1e-9, 1e4)
    middle = dose[2] * problem.pick(1, 1e-3)
    y = unit * (10 * dose / (dose + middle) + problem.rng.normal(size=6).round(2))
    problem.data |= {"n": 6, "y": y, "x": dose, "tau": unit**-2.0}
    top = priors.real(problem, "top", 10 * unit, 10 * unit)
    log_middle = priors.positive(problem, "ec50", middle)
    curves = {
        "top * x[i] / (ec50 + x[i])": special.expit,
        "top / (1 + exp(log(ec50) - log(x[i])))": special.expit,
        "top * pow(x[i], 3) / (pow(ec50, 3) + pow(x[i], 3))": lambda u: special.expit(3 * u),
        "top * (1 - exp(-x[i] / ec50))": lambda u: -np.expm1(-np.exp(u)),
    }
    form = problem.part("curve", *curves)
    problem.loop(f"mu[i] <- {form}", "y[i] ~ dnorm(mu[i], tau)")

    def likelihood(x):
        mean = top(x) * curves[form](np.log(dose) - log_middle(x))
        return logs.normal(y, mean, -2 * np.log(unit))

    problem.factor(likelihood)


def correlation(problem):
    """Pairs that may be almost on a line, with very different units."""
    count, noise = problem.pick(5, 20), problem.pick(1, 1e-2, 1e-5)
    first, other = problem.rng.normal(size=(2, count)).round(2)
    second, unit = (first + noise * other) / np.hypot(1, noise), problem.pick(1, 1e-6, 1e8)
    problem.data |= {"n": count, "y": np.column_stack([first, unit * second]), "unit": unit}
    log_tau, turn = priors.precision(problem, "tau", 1), problem.coordinate(np.log(2 / noise))
    problem.factor(lambda x: -2 * np.logaddexp(turn(x), -turn(x)))
    problem.check("rho", lambda x: np.tanh(turn(x)), "rho ~ dunif(-1, 1)")
    form = problem.part("pair", "dmnorm", "dmnorm.vcov", "conditional")
    if form == "conditional":
        given = "dnorm(rho * unit * y[i, 1], tau / (unit * unit * (1 - rho * rho)))"
        problem.loop("y[i, 1] ~ dnorm(0, tau)", f"y[i, 2] ~ {given}")
    else:
        problem.data["zero"] = [0, 0]
        problem.write("S[1, 1] <- 1 / tau", "S[2, 2] <- unit * unit / tau")
        problem.write("S[1, 2] <- rho * unit / tau", "S[2, 1] <- S[1, 2]")
        matrix = "inverse(S[, ])" if form == "dmnorm" else "S[, ]"
        problem.loop(f"y[i, 1:2] ~ {form}(zero[], {matrix})")

    def likelihood(x):
        """The sum and the difference are independent, with variances 2 (1 ± rho) / tau."""
        return sum(
            logs.normal((first + s * second) / 2, 0, log_tau(x) + logs.softplus(-2 * s * turn(x)))
            for s in (1, -1)
        )

    problem.factor(likelihood)


FAMILIES = (
    *(linear_regression, linear_regression, latent_regression, dose_response, correlation),
    *(student_t, contamination, normal_funnel, normal_funnel, random_walk, random_effects_glm),
)
