"""The evidence for models of many kinds, beside values that owe nothing to gibbous.

    python benchmarks/evidence.py [--seeds 1] [NAME ...]

Each function returns a model and its log evidence, from a closed form, an enumeration or
quadrature. A figure passes if it is within 3 of its stated errors, and within 0.1. The references
are good to about 1e-4, which is allowed beside the error.
"""

import argparse
import itertools
import time

import numpy as np
from scipy import stats
from scipy.special import betaln, expit, gammaln, logsumexp, multigammaln

import gibbous as gb

MODELS = {}


def case(make):
    MODELS[make.__name__] = make
    return make


def bugs(text, **data):
    return gb.Model.from_bugs(f"model {{ {text} }}", data)


def integral(log_density, *ranges, points=200):
    """By Gauss-Legendre in each dimension. The function gets an open grid."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    axes = np.ix_(*((a + b) / 2 + (b - a) / 2 * nodes for a, b in ranges))
    log_weights = sum(np.ix_(*(np.log((b - a) / 2 * weights) for a, b in ranges)))
    return logsumexp(log_density(*axes) + log_weights)


def log_gamma_prior(t, shape, rate):
    """The log density of t, where exp(t) is gamma."""
    return shape * (np.log(rate) + t) - rate * np.exp(t) - gammaln(shape)


def gamma_poisson(total, exposure, shape, rate):
    """The integral of r^total exp(-r exposure) over a gamma prior."""
    gammas = gammaln(shape + total) - gammaln(shape)
    return gammas + shape * np.log(rate) - (shape + total) * np.log(rate + exposure)


def normal_effect(log_likelihood, mean, sd):
    """Integrate a likelihood over a normal effect, by Gauss-Hermite."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    effects = np.asarray(mean)[..., None] + np.asarray(sd)[..., None] * nodes
    return logsumexp(log_likelihood(effects), b=weights / weights.sum(), axis=-1)


@case
def eight_schools(_):
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    text = """mu ~ dnorm(0, 0.01); tau ~ dt(0, 0.04, 1) T(0, )
      for (j in 1:8) { t[j] ~ dnorm(mu, 1 / tau^2); y[j] ~ dnorm(t[j], 1 / sd[j]^2) }"""

    def density(mu, t):
        terms = sum(
            stats.norm.logpdf(a, mu, np.hypot(b, np.exp(t))) for a, b in zip(y, sd, strict=True)
        )
        return terms + stats.norm.logpdf(mu, 0, 10) + stats.halfcauchy.logpdf(np.exp(t), 0, 5) + t

    return bugs(text, y=y, sd=sd), integral(density, (-60, 60), (-14, 8))


@case
def regression_on_years(rng):
    x = np.c_[np.ones(200), 1990 + rng.integers(30, size=200), rng.normal(size=(200, 3))]
    y = x @ [-40, 0.02, 1, 0, -1] + rng.normal(size=200)
    text = """tau ~ dgamma(2, 2); for (k in 1:5) { b[k] ~ dnorm(0, tau / 1000) }
      for (i in 1:200) { y[i] ~ dnorm(inprod(x[i, ], b[]), tau) }"""
    fitted = np.linalg.solve(precision := x.T @ x + np.eye(5) / 1000, x.T @ y)
    squares = np.square(y - x @ fitted).sum() + fitted @ fitted / 1000
    volume = np.linalg.slogdet(1000 * precision)[1] / 2 + 100 * np.log(2 * np.pi)
    return bugs(text, x=x, y=y), gamma_poisson(100, squares / 2, 2, 2) - volume


@case
def pumps(_):
    y = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
    t = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    text = """a ~ dexp(1); b ~ dgamma(0.1, 1)
      for (i in 1:10) { r[i] ~ dgamma(a, b); y[i] ~ dpois(r[i] * t[i]) }"""

    def density(u, v):
        a, b = np.exp(u), np.exp(v)
        terms = sum(stats.nbinom.logpmf(k, a, b / (b + s)) for k, s in zip(y, t, strict=True))
        return terms + log_gamma_prior(u, 1, 1) + log_gamma_prior(v, 0.1, 1)

    return bugs(text, y=y, t=t), integral(density, (-6, 3), (-20, 4))


@case
def separated_logistic(_):
    x, y = np.linspace(-1, 1, 12), np.arange(12) >= 5
    text = """a ~ dnorm(0, 0.04); b ~ dnorm(0, 0.01)
      for (i in 1:12) { y[i] ~ dbern(ilogit(a + b * x[i])) }"""

    def density(a, b):
        terms = -sum(np.logaddexp(0, (1 - 2 * k) * (a + b * z)) for k, z in zip(y, x, strict=True))
        return terms + stats.norm.logpdf(a, 0, 5) + stats.norm.logpdf(b, 0, 10)

    return bugs(text, x=x, y=1 * y), integral(density, (-25, 25), (-10, 70), points=400)


@case
def poisson_effects_100(rng):
    y = rng.poisson(np.exp(rng.normal(1, 0.6, 100)))
    text = """m ~ dnorm(0, 0.1); s ~ dunif(0, 2)
      for (i in 1:100) { u[i] ~ dnorm(m, 1 / s^2); y[i] ~ dpois(exp(u[i])) }"""

    def density(m, s):
        terms = sum(
            n * normal_effect(lambda u, k=k: k * u - np.exp(u) - gammaln(k + 1), m, s)
            for k, n in zip(*np.unique(y, return_counts=True), strict=True)
        )
        return terms + stats.norm.logpdf(m, 0, 10**0.5) - np.log(2)

    return bugs(text, y=y), integral(density, (0, 2), (0, 1.5), points=50)


def logit_effects(rng, count):
    y = rng.binomial(10, expit(rng.normal(-0.5, 1, count)))
    text = """m ~ dnorm(0, 0.1); s ~ dunif(0, 3)
      for (i in 1:n) { u[i] ~ dnorm(0, 1 / s^2); y[i] ~ dbin(ilogit(m + u[i]), 10) }"""

    def density(m, s):
        terms = sum(
            n * normal_effect(lambda u, k=k: stats.binom.logpmf(k, 10, expit(u)), m, s)
            for k, n in enumerate(np.bincount(y))
        )
        return terms + stats.norm.logpdf(m, 0, 10**0.5) - np.log(3)

    return bugs(text, y=y, n=count), integral(density, (-1, 0), (0.5, 1.5), points=80)


@case
def logit_effects_500(rng):
    return logit_effects(rng, 500)


@case
def logit_effects_2500(rng):
    return logit_effects(rng, 2500)


@case
def ising_16_by_16(_):
    """Its spins each have the prior probability 1/2. The sum is by a transfer matrix."""
    m = gb.Builder()
    gb.fields.ising(m, "s", gb.fields.grid((16, 16)), coupling=0.4)
    spins = 2 * np.indices([2] * 16) - 1
    within = np.exp(0.4 * (spins[1:] * spins[:-1]).sum(0))
    between, sums = np.exp(0.4 * np.array([[1, -1], [-1, 1]])), within
    for _ in range(15):
        for _ in range(16):
            sums = np.tensordot(sums, between, (0, 0))
        sums = sums * within
    return m.build(), np.log(sums.sum()) - 256 * np.log(2)


@case
def volatility_100(rng):
    h = np.array([*itertools.accumulate(rng.normal(0, 0.4, 100), lambda a, e: 0.9 * a + e)])
    y = rng.normal(0, np.exp(h / 2))
    text = """h[1] ~ dnorm(0, 1); for (t in 2:100) { h[t] ~ dnorm(0.9 * h[t - 1], 6.25) }
      for (t in 1:100) { y[t] ~ dnorm(0, exp(-h[t])) }"""
    grid, step = np.linspace(-9, 9, 361, retstep=True)
    moves, belief, total = stats.norm.pdf(grid[:, None], 0.9 * grid, 0.4), stats.norm.pdf(grid), 0
    for value in y:
        belief = belief * stats.norm.pdf(value, 0, np.exp(grid / 2)) * step
        total, belief = total + np.log(belief.sum()), moves @ belief / belief.sum()
    return bugs(text, y=y), total


@case
def local_level_300(rng):
    y = rng.normal(0, 0.3, 300).cumsum() + rng.normal(size=300)
    text = """q ~ dgamma(1, 0.1); r ~ dgamma(1, 1); x[1] ~ dnorm(0, q)
      for (t in 2:300) { x[t] ~ dnorm(x[t - 1], q) }; for (t in 1:300) { y[t] ~ dnorm(x[t], r) }"""

    def density(u, v):
        mean, variance, total = 0, 0, log_gamma_prior(u, 1, 0.1) + log_gamma_prior(v, 1, 1)
        for value in y:  # The Kalman filter.
            spread = (variance := variance + np.exp(-u)) + np.exp(-v)
            total = total + stats.norm.logpdf(value, mean, spread**0.5)
            mean, variance = (
                mean + variance / spread * (value - mean),
                variance * np.exp(-v) / spread,
            )
        return total

    return bugs(text, y=y), integral(density, (0, 5.5), (-1, 1), points=60)


@case
def poisson_mixture(rng):
    y = rng.poisson(rng.choice([2, 6], 60))
    text = """w[1:2] ~ ddirch(a[]); for (k in 1:2) { r[k] ~ dgamma(2, 0.5) }
      for (i in 1:60) { z[i] ~ dcat(w[]); y[i] ~ dpois(r[z[i]]) }"""
    ways = np.zeros((61, y.sum() + 1))  # To pick so many of the counts, with such a sum.
    ways[0, 0] = 1
    for value in y:
        ways += np.roll(ways, (1, value), (0, 1))
    n, s = np.indices(ways.shape)
    terms = gamma_poisson(s, n, 2, 0.5) + gamma_poisson(y.sum() - s, 60 - n, 2, 0.5)
    exact = logsumexp(terms + betaln(1 + n, 61 - n), b=ways) - gammaln(y + 1).sum()
    return bugs(text, y=y, a=[1, 1]), exact


@case
def three_normals(rng):
    y = rng.normal(np.repeat([-4, 0, 5], 15))
    text = """for (k in 1:3) { m[k] ~ dnorm(0, 0.04) }
      for (i in 1:45) { z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]], 1) }"""

    def density(*means):
        terms = sum(np.log(sum(stats.norm.pdf(x, m) for m in means) / 3) for x in y)
        return terms + sum(stats.norm.logpdf(m, 0, 5) for m in means)

    exact = np.log(6) + integral(density, (-6.5, -2.2), (-2.2, 2.5), (2.5, 7.5), points=40)
    return bugs(text, y=y, w=[1, 1, 1]), exact


@case
def mixture_by_arithmetic(rng):
    y = rng.normal(np.repeat([10, 14], [45, 15]))
    text = """w ~ dunif(0, 1); a ~ dunif(0, 30); b ~ dunif(0, 30)
      for (i in 1:60) { g[i] ~ dbern(w); y[i] ~ dnorm(g[i] * a + (1 - g[i]) * b, 1) }"""

    def density(w, a, b):
        return sum(np.log(w * stats.norm.pdf(x, a) + (1 - w) * stats.norm.pdf(x, b)) for x in y)

    return bugs(text, y=y), np.log(2 / 900) + integral(
        density, (0, 1), (8, 12), (12, 17), points=50
    )


@case
def mixture_with_unlike_priors(rng):
    y = rng.normal(np.repeat([-3, 3], 20))
    text = """m[1] ~ dnorm(-1, 0.1); m[2] ~ dnorm(0.5, 0.1)
      for (i in 1:40) { z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]], 1) }"""

    def density(a, b):
        terms = sum(np.logaddexp(stats.norm.logpdf(x, a), stats.norm.logpdf(x, b)) for x in y)
        priors = stats.norm.logpdf(a, -1, 10**0.5) + stats.norm.logpdf(b, 0.5, 10**0.5)
        return terms + priors - 40 * np.log(2)

    return bugs(text, y=y, w=[1, 1]), integral(density, (-6, 6), (-6, 6))


@case
def change_point(rng):
    y = rng.poisson(np.repeat([3, 1], [40, 72]))
    text = """k ~ dcat(p[]); early ~ dgamma(1, 1); late ~ dgamma(1, 1)
      for (t in 1:112) { y[t] ~ dpois(ifelse(t <= k, early, late)) }"""
    k, s = np.arange(1, 113), y.cumsum()
    terms = gamma_poisson(s, k, 1, 1) + gamma_poisson(y.sum() - s, 112 - k, 1, 1)
    return bugs(text, y=y, p=np.ones(112)), logsumexp(terms) - np.log(112) - gammaln(y + 1).sum()


@case
def variable_selection(rng):
    x = rng.normal(size=(40, 8)) + rng.normal(size=(40, 1))
    y = x[:, :3] @ [1, 0.4, -0.3] + rng.normal(size=40)
    text = """tau ~ dgamma(2, 2)
      for (k in 1:8) { g[k] ~ dbern(0.4); b[k] ~ dnorm(0, tau); c[k] <- g[k] * b[k] }
      for (i in 1:40) { y[i] ~ dnorm(inprod(x[i, ], c[]), tau) }"""
    terms = [
        stats.multivariate_t.logpdf(y, None, np.eye(40) + x * g @ x.T, 4)
        + stats.bernoulli.logpmf(g, 0.4).sum()
        for g in itertools.product((0, 1), repeat=8)
    ]
    return bugs(text, x=x, y=y), logsumexp(terms)


@case
def hidden_markov(rng):
    y = rng.normal(2 * ((rng.random(150) < 0.1).cumsum() % 2))
    text = """p ~ dbeta(1, 1); d ~ dnorm(0, 0.25) T(0, ); z[1] ~ dbern(0.5)
      for (t in 2:150) { z[t] ~ dbern(ifelse(z[t - 1] == 1, 1 - p, p)) }
      for (t in 1:150) { y[t] ~ dnorm(d * z[t], 1) }"""

    def density(p, d):
        on, total = 0.5, stats.halfnorm.logpdf(d, 0, 2)
        for value in y:
            both = (one := on * stats.norm.pdf(value, d)) + (1 - on) * stats.norm.pdf(value)
            total, on = total + np.log(both), p + (1 - 2 * p) * one / both
        return total

    return bugs(text, y=y), integral(density, (0, 1), (0, 4), points=120)


@case
def abundance(rng):
    y = rng.binomial(rng.poisson(6, (20, 1)), 0.5, (20, 3))
    text = """r ~ dgamma(4, 0.5); p ~ dbeta(2, 2)
      for (i in 1:20) { n[i] ~ dpois(r); for (j in 1:3) { y[i, j] ~ dbin(p, n[i]) } }"""

    def density(r, p):
        n = np.arange(150)
        prior = stats.poisson.pmf(n, r)
        terms = sum(
            np.log(prior @ stats.binom.pmf(x[:, None, None], n[:, None], p).prod(0)) for x in y
        )
        return terms + stats.gamma.logpdf(r, 4, scale=2) + stats.beta.logpdf(p, 2, 2)

    return bugs(text, y=y), integral(density, (1, 50), (0.03, 0.95), points=150)


@case
def unknown_population(_):
    y = np.array([16, 18, 22, 25, 27])
    text = "n ~ dnegbin(0.02, 2); p ~ dbeta(2, 3); for (j in 1:5) { y[j] ~ dbin(p, n) }"
    n = np.arange(27, 5000)
    ways = (gammaln(n + 1) - gammaln(n - y[:, None] + 1) - gammaln(y[:, None] + 1)).sum(0)
    terms = ways + betaln(2 + y.sum(), 3 + 5 * n - y.sum()) - betaln(2, 3)
    return bugs(text, y=y), logsumexp(terms + stats.nbinom.logpmf(n, 2, 0.02))


@case
def censored_lifetimes(rng):
    t, ends = rng.weibull(1.5, 50), rng.uniform(0.3, 2, 50)
    late = t > ends
    text = """k ~ dgamma(0.001, 0.001); r ~ dgamma(0.001, 0.001)
      for (i in 1:50) { t[i] ~ dweib(k, r); late[i] ~ dinterval(t[i], ends[i]) }"""

    def density(u, v):
        terms = -sum(np.exp(v) * x ** np.exp(u) for x in np.minimum(t, ends))
        terms += sum(u + v + (np.exp(u) - 1) * np.log(x) for x in t[~late])
        return terms + log_gamma_prior(u, 0.001, 0.001) + log_gamma_prior(v, 0.001, 0.001)

    model = bugs(text, t=np.where(late, np.nan, t), late=1 * late, ends=ends)
    return model, integral(density, (-1, 2), (-2, 2))


@case
def normal_wishart(rng):
    y = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3)) + 2
    text = """P[1:3, 1:3] ~ dwish(R[, ], 5); Q[1:3, 1:3] <- 0.1 * P[, ]
      m[1:3] ~ dmnorm(zero[], Q[, ]); for (i in 1:30) { y[i, 1:3] ~ dmnorm(m[], P[, ]) }"""
    mean = y.mean(0)
    rate = np.eye(3) + (y - mean).T @ (y - mean) + 3 / 30.1 * np.outer(mean, mean)
    exact = multigammaln(17.5, 3) - multigammaln(2.5, 3) - 45 * np.log(np.pi)
    exact += 1.5 * np.log(0.1 / 30.1) - 17.5 * np.linalg.slogdet(rate)[1]
    return bugs(text, y=y, R=np.eye(3), zero=np.zeros(3)), exact


@case
def shares_of_shares(rng):
    y = np.array([rng.multinomial(30, p) for p in rng.dirichlet([4, 2, 1], 15)])
    text = """c ~ dlnorm(1, 0.5); m[1:3] ~ ddirch(ones[]); a[1:3] <- c * m[]
      for (i in 1:15) { p[i, 1:3] ~ ddirch(a[]); y[i, 1:3] ~ dmulti(p[i, ], 30) }"""

    def density(t, u, v):
        a = [np.exp(t) * x for x in (u, (1 - u) * v, (1 - u) * (1 - v))]
        cells = sum(
            gammaln(b + k) - gammaln(b) - gammaln(k + 1)
            for x in y
            for b, k in zip(a, x, strict=True)
        )
        rows = 15 * (gammaln(31) + gammaln(np.exp(t)) - gammaln(np.exp(t) + 30))
        return cells + rows + stats.norm.logpdf(t, 1, 2**0.5) + np.log(2 * (1 - u))

    return bugs(text, y=y, ones=np.ones(3)), integral(
        density, (-1, 6), (0.2, 0.9), (0.2, 1), points=50
    )


@case
def vague_rate_with_no_events(_):
    text = "r ~ dgamma(0.001, 0.001); for (i in 1:3) { y[i] ~ dpois(r^0.01) }"
    exact = integral(
        lambda t: log_gamma_prior(t, 0.001, 0.001) - 3 * np.exp(0.01 * t), (-25000, 12), points=2000
    )
    return bugs(text, y=[0, 0, 0]), exact


@case
def product_of_unknown_signs(rng):
    y = rng.normal(3, 1, 20)
    text = "a ~ dnorm(0.2, 1); b ~ dnorm(0.3, 1); for (i in 1:20) { y[i] ~ dnorm(a * b, 1) }"

    def density(a, b):
        priors = stats.norm.logpdf(a, 0.2) + stats.norm.logpdf(b, 0.3)
        return priors + sum(stats.norm.logpdf(x, a * b) for x in y)

    return bugs(text, y=y), integral(density, (-8, 8), (-8, 8), points=600)


@case
def two_far_modes(_):
    formula = "0.3*exp(-(x^2 + y^2)/2) + 0.7*exp(-((x - 20)^2 + (y - 20)^2)/2)"
    return gb.Model.from_density(formula, {"x": "real", "y": "real"}), np.log(2 * np.pi)


@case
def bayes_net(rng):
    tables, operands = {}, []
    for k in range(14):
        parents = rng.permutation(k)[:3].tolist()
        table = rng.dirichlet([1, 1, 1], [3] * len(parents))
        tables[f"x{k}"] = {
            "states": [*"abc"],
            "parents": [f"x{v}" for v in parents],
            "table": table,
        }
        operands += [table, [*parents, k], *([np.eye(3)[1], [k]] * (k > 9))]
    model = gb.Model.from_network(tables, {f"x{k}": "b" for k in range(10, 14)})
    return model, np.log(np.einsum(*operands, [], optimize=True))


def made(name):
    return MODELS[name](np.random.default_rng(1))


def passes(evidence, exact):
    return abs(evidence.value - exact) <= min(0.1, 3 * evidence.error + 1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=1)
    options, passed = parser.parse_args(), 0
    print(f"{'model':28}{'exact':>11}{'off by':>9}{'error':>8}{'CPU s':>7}")
    for name in options.names:
        model, exact = made(name)
        for seed in range(1, options.seeds + 1):
            start = time.process_time()
            try:
                evidence = model.log_evidence(seed=seed, threads=1, progress=False)
            except gb.GibbousError as error:
                print(f"{name:28}{exact:11.4f}  refused: {error.cause}", flush=True)
                continue
            passed += (is_right := passes(evidence, exact))
            figures = f"{exact:11.4f}{evidence.value - exact:9.4f}{evidence.error:8.4f}"
            seconds, mark = time.process_time() - start, "" if is_right else "WRONG  "
            print(f"{name:28}{figures}{seconds:7.1f}  {mark}{evidence.method}", flush=True)
    print(f"{passed} of {len(options.names) * options.seeds} pass.")


if __name__ == "__main__":
    main()
