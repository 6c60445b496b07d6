"""Counts: Poisson regressions, overdispersion, excess zeros, and sizes that are not known."""

import numpy as np

from random_models.exact import logs, priors


def poisson_regression(problem):
    regime = problem.part("data", "ordinary", "large counts", "an empty arm", "outlier")
    count, exposure = problem.pick(8, 40), problem.pick(1, 1, 1e-6, 1e7)
    z = np.resize([0, 1] if regime == "an empty arm" else [-1, -0.5, 0, 0.5, 1], count) * 1.0
    level = 1e7 if regime == "large counts" else 4
    y = problem.rng.poisson(level * np.exp(0.5 * z)) * (z == 0 if regime == "an empty arm" else 1)
    y[0] += 5000 if regime == "outlier" else 1
    problem.data |= {"n": count, "y": y, "E": np.full(count, exposure)}
    is_proper = regime != "an empty arm"
    text, eta = priors.predictor(problem, z, np.log(level / exposure), 0.5, may_be_flat=is_proper)
    mean = problem.pick(f"log(mu[i]) <- log(E[i]) + {text}", f"mu[i] <- E[i] * exp({text})")
    if problem.chance(0.25):
        problem.loop(mean, *problem.by_hand("y[i] * log(mu[i]) - mu[i] - logfact(y[i])"))
    else:
        problem.loop(mean, "y[i] ~ dpois(mu[i])")
    problem.factor(lambda x, y, z: logs.poisson(y, eta(x, z) + np.log(exposure)), y, z)
    problem.predict_count("dpois(mu[2])", lambda x: eta(x, z[1]) + np.log(exposure))


def two_rates(problem):
    y, exposure = [problem.pick(0, 0, 1, 7, 10**8) for _ in range(2)], problem.pick(1, 1e-5, 1e9)
    rates = [priors.positive(problem, f"rate{k}", (y[k] + 1) / exposure) for k in range(2)]
    problem.data |= {"y0": y[0], "y1": y[1], "E": exposure}
    problem.write("y0 ~ dpois(rate0 * E)", "y1 ~ dpois(E * rate1)")
    problem.factor(
        lambda x: sum(logs.poisson(y[k], rates[k](x) + np.log(exposure)) for k in (0, 1))
    )
    if problem.chance(0.5):
        form = problem.pick("log(rate1 / rate0)", "log(rate1) - log(rate0)")
        problem.check("log.ratio", lambda x: rates[1](x) - rates[0](x), f"log.ratio <- {form}")
    problem.predict_count("dpois(rate0 * E)", lambda x: rates[0](x) + np.log(exposure))


def negative_binomial(problem):
    regime = problem.part("data", "Poisson", "Poisson", "overdispersed", "mostly zeros")
    count, mean = problem.pick(10, 30, 60), problem.pick(2, 5, 5, 300)
    size = {"Poisson": 1e6, "overdispersed": 2, "mostly zeros": 0.05}[regime]
    count = min(count, 20) if mean > 5 else count
    y = problem.rng.poisson(problem.rng.gamma(size, mean / size, count))
    y[-1] += 1
    problem.data |= {"n": count, "y": y}
    log_size = priors.positive(problem, "r", 2, ["itself", "log", "reciprocal"])
    log_mean = priors.positive(problem, "mu", mean, ["itself", "log"])
    problem.factor(lambda x, y: logs.negative_binomial(y, log_mean(x), log_size(x)), y)

    def log_rate(x, seen=0, rows=0):
        """A draw of a row's own rate, given a count in so many rows."""
        log_shape = np.logaddexp(log_size(x), np.log(seen))
        scale = np.logaddexp(log_size(x) - log_mean(x), np.log(rows))
        return logs.draw_log_gamma(problem.rng, log_shape) - scale

    shares = "r / (r + mu)", "r / (r + mu)", "1 / (1 + mu / r)", "1 - mu / (mu + r)"
    share = problem.pick(*shares, "ilogit(log(r) - log(mu))")
    form = problem.part("negative binomial", *["dnegbin"] * 3, "rates", "frailties", "by hand")
    if form == "dnegbin":
        problem.loop(f"p[i] <- {share}", "y[i] ~ dnegbin(p[i], r)")
    elif form == "rates":
        problem.loop("rate[i] ~ dgamma(r, r / mu)", "y[i] ~ dpois(rate[i])")
        problem.check("rate[1]", lambda x: np.exp(log_rate(x, y[0], 1)))
    elif form == "frailties":
        problem.loop("h[i] ~ dgamma(r, r)", "y[i] ~ dpois(mu * h[i])")
    else:
        rest = problem.pick(
            "r * log(r / (r + mu)) + y[i] * log(mu / (r + mu))",
            "r * log(r) + y[i] * log(mu) - (r + y[i]) * log(r + mu)",
            "y[i] * log(mu / r) - (r + y[i]) * log(1 + mu / r)",
        )
        problem.loop(*problem.by_hand(f"loggam(y[i] + r) - loggam(r) - loggam(y[i] + 1) + {rest}"))
    problem.predict_count(f"dnegbin({share}, r)", log_rate)


def zero_inflation(problem):
    count, mean, share = problem.pick(20, 100), problem.pick(1.5, 6, 900), problem.pick(0.5, 0.99)
    count = 20 if mean > 6 else count
    y = problem.rng.poisson(mean, count) * (problem.rng.random(count) < share)
    y[-1] += 2
    problem.data |= {"n": count, "y": y}
    psi, log_mean = priors.probability(problem, "psi", share), priors.positive(problem, "mu", mean)
    form = problem.part("zero inflation", "labels", "sum", "cases")
    poisson = "exp(y[i] * log(mu) - mu - logfact(y[i]))"
    if form == "labels":
        problem.loop("z[i] ~ dbern(psi)", "y[i] ~ dpois(z[i] * mu)")
    elif form == "sum":
        poisson = problem.pick(poisson, "dpois(y[i], mu)")
        problem.loop(*problem.by_hand(likelihood=f"(1 - psi) * equals(y[i], 0) + psi * {poisson}"))
    else:
        zero = "log(1 - psi + psi * exp(-mu))"
        other = "log(psi) + y[i] * log(mu) - mu - logfact(y[i])"
        problem.loop(*problem.by_hand(f"equals(y[i], 0) * {zero} + step(y[i] - 1) * ({other})"))

    def likelihood(x, y):
        present, absent = psi(x)
        return np.logaddexp(
            np.where(y == 0, absent, -np.inf), present + logs.poisson(y, log_mean(x))
        )

    problem.factor(likelihood, y)


def n_mixture(problem):
    """With two visits, the animals seen in both, in one and in neither are independent Poissons."""
    count, visits, mean = problem.pick(3, 5, 12), problem.pick(1, 2, 2), problem.pick(3, 8)
    y = problem.rng.binomial(problem.rng.poisson(mean, (count, 1)), 0.5, (count, visits))
    y[0] += 1
    problem.data |= {"n": count, "y": y}
    seen = priors.probability(problem, "p", 0.5)
    log_mean = priors.positive(problem, "lambda", mean, ["itself", "log"])
    problem.straighten(lambda x: -seen(x)[0])
    problem.loop("N[i] ~ dpois(lambda)", f"for (j in 1:{visits}) {{ y[i, j] ~ dbin(p, N[i]) }}")
    if visits == 1:
        problem.factor(lambda x, y: logs.poisson(y, log_mean(x) + seen(x)[0]), y[:, 0])

        def animals(x):
            return y[0, 0] + logs.draw_poisson(problem.rng, log_mean(x) + seen(x)[1])

        problem.check("N[1]", animals)
        return

    def likelihood(x, first, second):
        log_p, log_q = seen(x)
        twice, once = log_mean(x) + 2 * log_p, log_mean(x) + log_p + log_q
        k = np.arange(y.min(axis=1).max() + 1)[:, None, None]
        terms = logs.poisson(k, twice) + logs.poisson(first - k, once)
        terms += logs.poisson(second - k, once)
        return np.logaddexp.reduce(np.where(k <= np.minimum(first, second), terms, -np.inf))

    problem.factor(likelihood, *y.T)


def binomial_size(problem):
    """The coordinate is the log of a real number, whose whole part gives the size."""
    size, count = problem.pick(15, 200, 10**5), problem.pick(1, 5)
    y = problem.rng.binomial(size, 0.3, count)
    problem.data |= {"n": count, "y": y}
    log_excess = problem.coordinate(np.log(size - y.max() + 1))

    def total(x):
        return y.max() + np.floor(np.exp(log_excess(x)))

    law = problem.part("size", "dpois", "dnegbin", "round", *["dcat"] * (size < 1000))
    top = size * problem.pick(3, 20)
    if law == "dcat":
        problem.data["w"] = 1 / np.arange(1, top + 1)
    line, log_prior = {
        "dpois": (f"N ~ dpois({size})", lambda n: logs.poisson(n, np.log(size))),
        "dnegbin": (f"N ~ dnegbin(1 / {top}, 1)", lambda n: n * np.log1p(-1 / top)),
        "round": (f"U ~ dunif(0, {top}.5); N <- round(U)", lambda n: np.log(n <= top)),
        "dcat": ("N ~ dcat(w[])", lambda n: np.log((n >= 1) * (n <= top) / n)),
    }[law]
    problem.check("N", total, line)
    problem.factor(lambda x: log_prior(total(x)) + log_excess(x))
    a = problem.pick(1, 3, 30)
    problem.write(f"p ~ dbeta({a}, {2 * a})")
    problem.loop("y[i] ~ dbin(p, N)")

    def shapes(x):
        return a + y.sum(), 2 * a + count * total(x) - y.sum()

    problem.factor(lambda x, y: logs.rising(np.log(total(x) - y + 1), y), y)
    problem.factor(lambda x: -logs.rising(np.log(shapes(x)[1]), shapes(x)[0]))
    problem.check("p", lambda x: problem.rng.beta(*shapes(x)))


FAMILIES = (
    *(poisson_regression, two_rates, negative_binomial, negative_binomial),
    *(zero_inflation, n_mixture, binomial_size),
)
