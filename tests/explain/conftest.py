"""The worked examples, and models of the kind that textbooks set."""

from typing import NamedTuple

import pytest

import gibbous as gb

PUMPS = """model {
  beta ~ dgamma(m, alpha)
  for (i in 1:n) {
    theta[i] ~ dgamma(k, beta)
    x[i] ~ dpois(theta[i])
  }
}"""
PUMP_DATA = {"m": 0.1, "alpha": 1, "k": 1.8, "n": 10, "x": [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]}
Y = [1.2, -0.3, 2.5, 0.8, 3.1]


class Exercise(NamedTuple):
    text: str
    data: dict
    state: dict
    families: dict  # For each node that is asked about.
    answers: tuple = ()  # Right ones.

    def model(self, has_data=True):
        text = f"model {{ {self.text} }}"
        if has_data:
            return gb.Model.from_bugs(text, data=self.data)
        observed = [name for name in ("y", "r") if name in self.data and name not in self.state]
        return gb.Model.from_bugs(text, observed=observed)


EXERCISES = {
    "one-way normal": Exercise(
        """for (j in 1:J) { a[j] ~ dnorm(mu, tau.a)
             for (i in 1:n) { y[j,i] ~ dnorm(a[j], 1 / v) } }
           mu ~ dnorm(0, 0.01); tau.a ~ dgamma(3, 2); v ~ dunif(0, 9)""",
        {"J": 2, "n": 5, "y": [Y, [0.1, 0.4, -1, 2, 0]]},
        {"a": [1, 0.2], "mu": 0.3, "tau.a": 1.5, "v": 2},
        {"a[2]": "Normal", "mu": "Normal", "tau.a": "Gamma", "v": "InverseGamma"},
        (
            "mu ~ dnorm(tau.a * J * mean(a[]) / (0.01 + J * tau.a), 0.01 + J * tau.a)",
            "1 / v ~ dgamma(n * J / 2 - 1, 0.5 * (sum(y^2) - 2 * n * inprod(a, y %*% rep(1 / n, n))"
            " + n * sum(a^2))) T(1 / 9, )",
        ),
    ),
    "regression": Exercise(
        """for (i in 1:n) { m[i] <- b[1] + b[2] * (u[i] - u.bar); y[i] ~ dnorm(m[i], tau) }
           for (j in 1:2) { b[j] ~ dnorm(0, 0.1) }
           u.bar <- mean(u[]); tau ~ dgamma(2, 1)""",
        {"n": 5, "y": Y, "u": [1, 0, 3, 2, 4]},
        {"b": [1, 0.5], "tau": 2},
        {"b[1]": "Normal", "b[2]": "Normal", "tau": "Gamma"},
        ("tau ~ dgamma(2 + n / 2, 1 + sum((y - m)^2) / 2)",),
    ),
    "beta-binomial": Exercise(
        """for (i in 1:K) { p[i] ~ dbeta(a, 2); r[i] ~ dbin(p[i], n[i]) }
           a ~ dexp(1)""",
        {"K": 3, "r": [1, 4, 0], "n": [5, 6, 3]},
        {"p": [0.2, 0.6, 0.1], "a": 1.3},
        {"p[2]": "Beta", "a": None},
        ("p[i] ~ dbeta(a + r[i], 2 + n[i] - r[i])", "1 - p[j] ~ dbeta(2 + n[j] - r[j], a + r[j])"),
    ),
    "mixture": Exercise(
        """for (i in 1:n) { z[i] ~ dcat(w[1:K]); y[i] ~ dnorm(mu[z[i]], 1) }
           for (k in 1:K) { mu[k] ~ dnorm(guess[k], 4) }
           w[1:K] ~ ddirch(prior[1:K])""",
        {"n": 5, "K": 3, "y": Y, "guess": [0, 1, 3], "prior": [1, 2, 1]},
        {"z": [2, 1, 3, 2, 3], "mu": [0, 1, 2.5], "w": [0.2, 0.5, 0.3]},
        {"z[4]": "Categorical", "mu[2]": "Normal", "w": "Dirichlet"},
        ("z[i] ~ dcat(w * exp(mu * y[i] - mu^2 / 2))",),
    ),
    "random walk": Exercise(
        """x[1] ~ dnorm(0, 1)
           for (t in 2:T) { x[t] ~ dnorm(x[t-1], q) }
           for (t in 1:T) { y[t] ~ dnorm(x[t], 2) }
           q ~ dgamma(4, 2)""",
        {"T": 5, "y": Y},
        {"x": [1, 0, 2, 1, 3], "q": 1.5},
        {"x[1]": "Normal", "x[3]": "Normal", "x[5]": "Normal", "q": "Gamma"},
        (
            "x[t] ~ dnorm((q * (x[t-1] + x[t+1]) + 2 * y[t]) / (2 * q + 2), 2 * q + 2)",
            "x[T] ~ dnorm((q * x[T-1] + 2 * y[T]) / (q + 2), q + 2)",
        ),
    ),
    "occupancy": Exercise(
        """for (i in 1:n) { z[i] ~ dbern(psi); for (j in 1:2) { y[i,j] ~ dbern(z[i] * p) } }
           psi ~ dunif(0, 1); p ~ dbeta(2, 2)""",
        {"n": 3, "y": [[0, 0], [1, 0], [0, 0]]},
        {"z": [0, 1, 1], "psi": 0.6, "p": 0.3},
        {"z[1]": "Bernoulli", "psi": "Beta", "p": "Beta"},
        (
            "psi ~ dbeta(1 + sum(z), 1 + n - sum(z))",
            "p ~ dbeta(2 + sum(y), 2 + 2 * sum(z) - sum(y))",
        ),
    ),
    "unknown trials": Exercise(
        "N ~ dpois(lambda); p ~ dbeta(3, 3); r ~ dbin(p, N); lambda ~ dgamma(8, 1)",
        {"r": 4},
        {"N": 7, "p": 0.5, "lambda": 6},
        {"N": "Poisson", "p": "Beta", "lambda": "Gamma"},
        ("N - r ~ dpois(lambda * (1 - p))",),
    ),
    "change point": Exercise(
        """c ~ dcat(chance[1:n]); early ~ dgamma(2, 1); late ~ dgamma(2, 1)
           for (i in 1:n) { y[i] ~ dpois(ifelse(i <= c, early, late)) }""",
        {"n": 5, "chance": [1] * 5, "y": [4, 5, 1, 0, 1]},
        {"c": 2, "early": 4, "late": 1},
        {"c": "Categorical", "early": "Gamma", "late": "Gamma"},
    ),
    "uniform sample": Exercise(
        "top ~ dpar(2, 1); for (i in 1:n) { y[i] ~ dunif(0, top) }",
        {"n": 3, "y": [1.2, 3.5, 0.4]},
        {"top": 4},
        {"top": "Pareto"},
        ("top ~ dpar(2 + n, max(1, max(y)))",),
    ),
    "multivariate normal": Exercise(
        """for (i in 1:n) { y[i,1:2] ~ dmnorm(mu[1:2], Omega[1:2,1:2]) }
           mu[1:2] ~ dmnorm(m[1:2], P[1:2,1:2]); Omega[1:2,1:2] ~ dwish(R[1:2,1:2], 4)""",
        {"n": 3, "y": [[1, 2], [0, 1], [2, 2]], "m": [0, 1], "P": [[1, 0.2], [0.2, 1]]}
        | {"R": [[2, 0.5], [0.5, 1]]},
        {"mu": [1, 1.5], "Omega": [[1, -0.3], [-0.3, 2]]},
        {"mu": "MultivariateNormal", "Omega": "Wishart"},
        ("mu[1:2] ~ dmnorm(inverse(P + n * Omega) %*% (P %*% m + Omega %*% (rep(1, n) %*% y)),"
         " P + n * Omega)",),
    ),
    "logistic": Exercise(
        """for (i in 1:n) { logit(p[i]) <- b * u[i]; r[i] ~ dbin(p[i], 4) }
           b ~ dnorm(0, 0.25) T(0, )""",
        {"n": 3, "u": [-1, 0.5, 2], "r": [1, 2, 4]},
        {"b": 0.7},
        {"b": None},
    ),
    "censored and missing": Exercise(
        """for (i in 1:n) { y[i] ~ dnorm(mu, 1) }
           hidden ~ dnorm(mu, 1); over ~ dinterval(hidden, 2); mu ~ dnorm(0, 0.1)""",
        {"n": 3, "y": [1, None, 2], "over": 1},
        {"y": [1, 0.5, 2], "hidden": 2.5, "mu": 1},
        {"y[2]": "Normal", "hidden": "Normal", "mu": "Normal"},
    ),
    "recursion": Exercise(
        """level[1] <- start
           for (t in 2:T) { level[t] <- rho * level[t-1] }
           for (t in 1:T) { y[t] ~ dnorm(level[t], 1) }
           rho ~ dunif(0, 1); start ~ dnorm(0, 1)""",
        {"T": 5, "y": Y},
        {"rho": 0.8, "start": 1},
        {"rho": None},
        ("start ~ dnorm(inprod(y, rho^(0:(T-1))) / (1 + sum(rho^(2 * (0:(T-1))))),"
         " 1 + sum(rho^(2 * (0:(T-1)))))",),
    ),
}  # fmt: skip


@pytest.fixture(params=EXERCISES)
def exercise(request):
    return EXERCISES[request.param]


@pytest.fixture
def exercises():
    return EXERCISES


@pytest.fixture(scope="session")
def pumps():
    return gb.Model.from_bugs(PUMPS, data=PUMP_DATA)


@pytest.fixture(scope="session")
def pumps_without_data():
    return gb.Model.from_bugs(PUMPS, observed=["x"])


@pytest.fixture(params=["pumps", "pumps_without_data"])
def any_pumps(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def counts_and_share():
    return gb.Model.from_density(
        "choose(n, x) * choose(m, y) * z^(x + y + alpha - 1) * (1 - z)^(n + m - x - y + beta - 1)"
        " * gamma^(m - y) * (1 - gamma)^(n - x) * delta^x * (1 - delta)^y",
        variables={"x": "0..n", "y": "0..m", "z": "(0, 1)"},
        constants={"alpha": "(0, inf)", "beta": "(0, inf)", "gamma": "(0, 1)", "delta": "(0, 1)"},
    )


@pytest.fixture(scope="session")
def bimodal():
    density = "exp(-(x^2 * y^2 + x^2 + y^2 - 8 * x - 8 * y) / 2)"
    return gb.Model.from_density(density, variables={"x": "real", "y": "real"})


@pytest.fixture(scope="session")
def awkward():
    """Its names mean something to Python, to NumPy or to LaTeX."""
    text = """model {
      for (np in 1:range) { tau.c[np] ~ dgamma(lambda, 1); y_1[np] ~ dpois(tau.c[np] * tau_c) }
      lambda ~ dexp(1); tau_c ~ dgamma(2, sum)
    }"""
    return gb.Model.from_bugs(text, data={"range": 2, "y_1": [1, 3], "sum": 2})
