"""Binary, ordered and unordered outcomes, with separated data or one gross outlier."""

import numpy as np
from scipy import special

from random_models.exact import logs, priors
from random_models.exact.links import TAILS, link


def _covariate(problem):
    """Its few distinct values keep the quadrature cheap. An outlier is the last row."""
    regime = problem.part("data", "ordinary", "separated", "outlier")
    count = problem.pick(200, 400) if regime == "outlier" else problem.pick(6, 12, 30)
    z = np.resize([-2, 2, -1, 1, -0.5, 0.5], count)
    if regime == "outlier":
        z[-1] = problem.pick(-40, -15, 15, 40)
    problem.data["n"] = count
    return regime, z


def binary_regression(problem):
    regime, z = _covariate(problem)
    form = problem.part("binary", "dbern", "dbin", "complement", "dcat", "by hand", "guessing")
    chosen, slope = link(problem), problem.pick(-1.5, 1, 2)
    size = problem.pick(5, 40) if form == "dbin" else 1
    y = problem.rng.binomial(size, np.exp(chosen.tails(slope * z)[0]))
    if regime == "separated":
        y = size * (slope * z > 0)
    elif regime == "outlier":
        y[-1] = size * (slope * z[-1] < 0)
    is_proper = regime == "outlier" and form != "guessing"
    text, eta = priors.predictor(problem, z, problem.pick(None, 0), slope, may_be_flat=is_proper)
    lines = [chosen.line("p[i]", text)]
    if problem.chance(0.4):
        lines = [f"eta[i] <- {text}", chosen.line("p[i]", "eta[i]")]

    guess = problem.pick(0.2, 0.5) if form == "guessing" else 0
    y = np.where(problem.rng.random(len(y)) < guess, 1, y)
    problem.data["y"] = {"complement": 1 - y, "dcat": y + 1}.get(form, y)
    if form == "by hand":
        product = "pow(p[i], y[i]) * pow(1 - p[i], 1 - y[i])"
        lines += problem.by_hand("y[i] * log(p[i]) + (1 - y[i]) * log(1 - p[i])", product)
    else:
        lines += {
            "dbern": ["y[i] ~ dbern(p[i])"],
            "dbin": [f"y[i] ~ dbin(p[i], {size})"],
            "complement": ["q[i] <- 1 - p[i]", "y[i] ~ dbern(q[i])"],
            "dcat": ["w[i, 1] <- 1 - p[i]", "w[i, 2] <- p[i]", "y[i] ~ dcat(w[i, ])"],
            "guessing": [f"y[i] ~ dbern({guess} + (1 - {guess}) * p[i])"],
        }[form]
    problem.loop(*lines)

    def likelihood(x, y, z):
        log_p, log_q = np.array(chosen.tails(eta(x, z))) + np.log1p(-guess)
        return logs.binomial(y, size, np.logaddexp(np.log(guess), log_p), log_q)

    def predicted(x):
        return problem.rng.binomial(10, np.exp(chosen.tails(eta(x, z[0]))[0]))

    problem.factor(likelihood, y, z)
    if problem.chance(0.3):
        problem.check("ynew", predicted, "ynew ~ dbin(p[1], 10)")


def ordinal_regression(problem):
    regime, z = _covariate(problem)
    chosen, slope = link(problem), problem.pick(-1, 1.5)
    noise = problem.rng.normal(size=len(z)) * (regime != "separated")
    y = 1 + np.digitize(slope * z + noise, [-0.8, 0.8])
    if regime == "outlier":
        y[-1] = problem.pick(2, 1 if slope * z[-1] > 0 else 3)
    y[4] = 2  # The middle category is never empty.
    problem.data["y"] = y
    text, eta = priors.predictor(problem, z, None, slope, may_be_flat=regime == "outlier")
    lowest = priors.real(problem, "c[1]", -0.8) if problem.chance(0.4) else None
    log_gap = priors.positive(problem, "gap", 1.6, ["itself"]) if problem.chance(0.3) else None
    problem.write(*["c[1] <- -0.8"] * (not lowest), f"c[2] <- c[1] + {'gap' if log_gap else 1.6}")

    forms = ["1 - Q", "1 - sum", "max", "from above"] + ["dordered"] * (chosen.name != "cloglog")
    form = problem.part("ordinal", *forms)
    lines = [f"eta[i] <- {text}"]
    if form == "dordered":
        lines += [f"y[i] ~ dordered.{chosen.name}(eta[i], c[1:2])"]
    else:
        line = chosen.line("Q[i, k]", "c[k] - eta[i]")
        first, middle, last = {
            "1 - Q": ("Q[i, 1]", "Q[i, 2] - Q[i, 1]", "1 - Q[i, 2]"),
            "1 - sum": ("Q[i, 1]", "Q[i, 2] - p[i, 1]", "1 - sum(p[i, 1:2])"),
            "max": ("Q[i, 1]", "max(0, Q[i, 2] - Q[i, 1])", "max(0, 1 - Q[i, 2])"),
            "from above": ("1 - S[i, 1]", "S[i, 1] - S[i, 2]", "S[i, 2]"),
        }[form]
        line += "; S[i, k] <- 1 - Q[i, k]" * (form == "from above")
        lines += [f"for (k in 1:2) {{ {line} }}", f"p[i, 1] <- {first}", f"p[i, 2] <- {middle}"]
        lines += [f"p[i, 3] <- {last}", "y[i] ~ dcat(p[i, 1:3])"]
    problem.loop(*lines)

    def likelihood(x, y, z):
        first = (lowest(x) if lowest else -0.8) - eta(x, z)
        gap = np.exp(log_gap(x)) if log_gap else 1.6
        lower, upper = chosen.tails(first), chosen.tails(first + gap)
        return np.select([y == 1, y == 3], [lower[0], upper[1]], logs.between(lower, upper))

    problem.factor(likelihood, y, z)


def softmax_regression(problem):
    regime, z = _covariate(problem)
    scores = np.outer(z, [0, 1, -1])
    y = 1 + (scores + problem.rng.gumbel(size=scores.shape) * (regime != "separated")).argmax(1)
    if regime == "outlier":
        y[-1] = 1 + scores[-1].argmin()
    problem.data |= {"x": z, "y": y}
    second, third = priors.real(problem, "b[2]", 1), priors.real(problem, "b[3]", -1)
    form = problem.part("softmax", "exp / sum", "weights", "reference", "log sum", "dmulti")
    each = "for (k in 1:3) {{ {} }}".format
    lines = [each(problem.pick("e[i, k] <- exp(b[k] * x[i])", "log(e[i, k]) <- b[k] * x[i]"))]
    if form == "reference":
        lines += ["for (k in 2:3) { p[i, k] <- e[i, k] / (1 + e[i, 2] + e[i, 3]) }"]
        lines += ["p[i, 1] <- 1 - p[i, 2] - p[i, 3]"]
    elif form == "log sum":
        lines += [each("log(p[i, k]) <- b[k] * x[i] - log(sum(e[i, ]))")]
    elif form != "weights":
        lines += [each("p[i, k] <- e[i, k] / sum(e[i, 1:3])")]
    if form == "dmulti":
        problem.data["y"] = np.eye(3)[y - 1]
        lines += ["y[i, 1:3] ~ dmulti(p[i, 1:3], 1)"]
    else:
        lines += [f"y[i] ~ dcat({'e' if form == 'weights' else 'p'}[i, 1:3])"]
    problem.write("b[1] <- 0")
    problem.loop(*lines)

    def likelihood(x, y, z):
        own = np.select([y == 2, y == 3], [second(x) * z, third(x) * z])
        return own - logs.softplus(np.logaddexp(second(x) * z, third(x) * z))

    problem.factor(likelihood, y, z)


def two_proportions(problem):
    """A trial with an arm in which nobody, or everybody, may respond."""
    size = problem.pick(10, 200, 10**6, 10**9)
    y = [problem.pick(0, 1, size // 3, size - 1, size) for _ in range(2)]
    arms = [priors.probability(problem, f"p{k}", (y[k] + 1) / (size + 2)) for k in range(2)]
    problem.data |= {"y0": y[0], "y1": y[1], "size": size}
    problem.write("y0 ~ dbin(p0, size)", "y1 ~ dbin(p1, size)")
    problem.factor(lambda x: sum(logs.binomial(y[k], size, *arms[k](x)) for k in range(2)))
    if all(0 < count < size for count in y):
        line = "odds.ratio <- p1 * (1 - p0) / (p0 * (1 - p1))"
        problem.check(
            "odds.ratio",
            lambda x: np.exp(np.subtract(*arms[1](x)) - np.subtract(*arms[0](x))),
            line,
        )


def beta_binomial(problem):
    count, size, mean = problem.pick(8, 30), problem.pick(5, 20), problem.pick(0.1, 0.4)
    regime = problem.part("data", "binomial", "binomial", "overdispersed", "all or none")
    total = {"binomial": 1e4, "overdispersed": 4, "all or none": 1e-3}[regime]
    y = problem.rng.binomial(size, problem.rng.beta(mean * total, (1 - mean) * total, count))
    problem.data |= {"n": count, "y": y}
    way = problem.part("beta", "shapes", "mean and total", "mean and total", "correlation")
    if way == "correlation":
        share, rho = priors.probability(problem, "m", mean), priors.probability(problem, "rho", 0.1)
        problem.write("A <- m * (1 - rho) / rho", "B <- (1 - m) * (1 - rho) / rho")
    elif way == "mean and total":
        share, log_total = priors.probability(problem, "m", mean), priors.positive(problem, "K", 5)
        problem.write("A <- m * K", problem.pick("B <- (1 - m) * K", "B <- K - A"))
    else:
        each = [priors.positive(problem, name, 3, ["itself"]) for name in "AB"]
        problem.straighten(each[0])

    def log_shapes(x):
        if way == "shapes":
            return [shape(x) for shape in each]
        return np.array(share(x)) + (
            -np.subtract(*rho(x)) if way == "correlation" else log_total(x)
        )

    def rate(x, successes, failures):
        log_a, log_b = np.logaddexp(log_shapes(x), np.log([[[successes]], [[failures]]]))
        draws = [logs.draw_log_gamma(problem.rng, shape) for shape in (log_a, log_b)]
        # Both draws may be too small for even their logarithms. The larger shape then tends to win.
        winner = problem.rng.logistic(size=log_a.shape) < log_a - log_b
        return np.where(np.maximum(log_a, log_b) < -100, winner, special.expit(np.subtract(*draws)))

    problem.factor(lambda x, y: logs.beta_binomial(y, size, *log_shapes(x)), y)
    form = problem.part("beta-binomial", "layer", "layer", "dbetabin", "by hand")
    if form == "layer":
        problem.loop("p[i] ~ dbeta(A, B)", f"y[i] ~ dbin(p[i], {size})")
        problem.check("p[1]", lambda x: rate(x, y[0], size - y[0]))
    elif form == "dbetabin":
        problem.loop(f"y[i] ~ dbetabin(A, B, {size})")
    else:
        above = f"loggam(A + y[i]) + loggam(B + {size} - y[i]) - loggam(A + B + {size})"
        problem.loop(*problem.by_hand(f"{above} + loggam(A + B) - loggam(A) - loggam(B)"))
    if problem.chance(0.3):
        line = f"ynew ~ dbetabin(A, B, {size})"
        problem.check("ynew", lambda x: problem.rng.binomial(size, rate(x, 0, 0)), line)


def dirichlet_multinomial(problem):
    count, size = problem.pick(4, 10), problem.pick(6, 40)
    total = {"multinomial": 1e4, "overdispersed": 4, "all or none": 0.02}
    total = total[problem.part("data", *total)]
    base = np.array(problem.pick([0.5, 0.3, 0.2], [0.9, 0.099, 0.001]))
    y = problem.rng.multinomial(size, problem.rng.dirichlet(total * base, count))
    problem.data |= {"n": count, "y": y, "base": base}
    log_total = priors.positive(problem, "K", 5)
    problem.loop("alpha[k] <- K * base[k]", over="k in 1:3")
    problem.loop("p[i, 1:3] ~ ddirch(alpha[])", f"y[i, 1:3] ~ dmulti(p[i, 1:3], {size})")
    shares = np.log(np.resize(base, y.size))
    problem.factor(lambda x, y, share: logs.rising(log_total(x) + share, y), y.ravel(), shares)
    problem.factor(lambda x: -count * logs.rising(log_total(x), size))


def pooled_tests(problem):
    """A pool is positive if any member is, and the test may err. Prevalence may be tiny."""
    sizes = np.array(problem.pick([1, 5, 25], [10, 1000, 100_000], [10**9, 10**12, 10**15]))
    y = np.array(problem.pick([0, 0, 0], [0, 2, 9], [10, 10, 10], [1, 10, 10], [3, 9, 9]))
    problem.data |= {"n": 3, "y": y, "size": sizes}
    prevalence = priors.probability(problem, "p", 0.3 / sizes[1])
    form = problem.pick("1 - pow(1 - p, size[i])", "1 - exp(size[i] * log(1 - p))")
    misses, alarms = problem.pick((0, 0), (0, 0), (0.05, 0), (0.1, 0.02))
    share = f"{1 - misses:g} * q[i] + {alarms} * (1 - q[i])" if misses else "q[i]"
    problem.loop(f"q[i] <- {form}", f"y[i] ~ dbin({share}, 10)")

    def likelihood(x, y, size):
        log_p, log_q = prevalence(x)
        some = np.where(log_p < -100, log_p + np.log(size), logs.complement(size * log_q))
        positive = np.logaddexp(np.log1p(-misses) + some, np.log(alarms) + size * log_q)
        negative = np.logaddexp(np.log(misses) + some, np.log1p(-alarms) + size * log_q)
        return logs.binomial(y, 10, positive, negative)

    problem.factor(likelihood, y, sizes)


def paired_comparisons(problem):
    """Bradley and Terry's model of three players, of whom one may never win or never lose."""
    pairs = np.array([[1, 2], [1, 3], [2, 3]])
    wins = np.array(problem.pick([3, 2, 2], [5, 5, 3], [0, 2, 5], [5, 5, 5], [0, 0, 1]))
    problem.data |= {"n": 3, "wins": wins, "home": pairs[:, 0], "away": pairs[:, 1]}
    problem.write("s[1] <- 1", "s[2] <- s2", "s[3] <- s3")
    second, third = (priors.positive(problem, name, 1, ["itself", "log"]) for name in ("s2", "s3"))
    if 0 < wins[2] < 5:
        problem.straighten(second)
    form = problem.pick("H / (H + A)", "1 / (1 + A / H)", "1 - A / (A + H)", "ilogit(log(H / A))")
    form = form.replace("H", "s[home[i]]").replace("A", "s[away[i]]")
    problem.loop(f"p[i] <- {form}", "wins[i] ~ dbin(p[i], 5)")

    def likelihood(x):
        log_odds = np.concatenate([-second(x), -third(x), second(x) - third(x)], axis=-1)
        return logs.binomial(wins, 5, *TAILS["logit"](log_odds))

    problem.factor(likelihood)


def occupancy(problem):
    count, visits = problem.pick(10, 40), problem.pick(2, 5)
    share, chance = problem.pick(0.4, 1), problem.pick(0.15, 0.5, 1)
    y = problem.rng.binomial(visits, chance * (problem.rng.random(count) < share))
    y[0] = max(y[0], 1)
    problem.data |= {"n": count, "y": y}
    psi, seen = priors.probability(problem, "psi", 0.5), priors.probability(problem, "p", 0.4)
    if problem.part("occupancy", "labels", "labels", "by hand") == "labels":
        problem.loop("z[i] ~ dbern(psi)", f"y[i] ~ dbin(z[i] * p, {visits})")
    else:
        present = f"psi * pow(p, y[i]) * pow(1 - p, {visits} - y[i])"
        problem.loop(*problem.by_hand(likelihood=f"{present} + (1 - psi) * equals(y[i], 0)"))

    def likelihood(x, y):
        present, absent = psi(x)
        present = present + logs.binomial(y, visits, *seen(x))
        return np.logaddexp(present, np.where(y == 0, absent, -np.inf))

    problem.factor(likelihood, y)


FAMILIES = (
    *(binary_regression, binary_regression, ordinal_regression, softmax_regression),
    *(two_proportions, beta_binomial, dirichlet_multinomial),
    *(pooled_tests, paired_comparisons, occupancy),
)
