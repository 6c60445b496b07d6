"""Every function and operator of the language, against NumPy, SciPy or values that JAGS gives."""

import math
import re

import numpy as np
import pytest
from scipy import linalg, special, stats
from support.bugs_models import refusal, value

from gibbous.read.bugs.densities import density_functions
from gibbous.read.bugs.functions import FUNCTIONS

pytestmark = pytest.mark.quick

X, P = np.array([-2.5, -0.3, 0, 1e-9, 2.5, 30]), np.array([1e-9, 0.2, 0.9])
V, A = np.array([3.0, 1, 3, 2]), np.array([[2, 0.5], [0.5, 1]])
B = np.array([[1.0, 2, 3], [4, 5, 6]])
DATA = {"x": X, "p": P, "v": V, "A": A, "B": B}
PATH = "c(1, 0.5, 0.5, 1), c(2, 1, 3, 2), c(1, 2, 1), c(1, 0.5, 1)"

AS_IN_NUMPY = ("abs", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh", "trunc")
INVERSES = {"sin(p)": np.arcsin(P), "cos(p)": np.arccos(P), "tan(x)": np.arctan(X)}
INVERSES |= {"sinh(x)": np.arcsinh(X), "cosh(v)": np.arccosh(V), "tanh(p)": np.arctanh(P)}
CASES = {
    **{f"{f}(x)": getattr(np, f)(X) for f in AS_IN_NUMPY},
    **{prefix + call: found for call, found in INVERSES.items() for prefix in ("a", "arc")},
    "log(p)": np.log(P),
    "logit(p)": special.logit(P),
    "probit(p)": special.ndtri(P),
    "cloglog(p)": np.log(-np.log1p(-P)),
    "ilogit(x)": special.expit(X),
    "phi(x)": special.ndtr(X),
    "icloglog(x)": -np.expm1(-np.exp(X)),
    "sqrt(v)": np.sqrt(V),
    "pow(v, -0.3)": V**-0.3,
    "loggam(p)": special.gammaln(P),
    "logfact(v + 0.5)": special.gammaln(V + 1.5),
    "gammap(2, v)": special.gammainc(2, V),
    "round(x)": [-2, 0, 0, 0, 3, 30],
    "step(x)": X >= 0,
    "equals(v, 3)": V == 3,
    "ifelse(v > 2, v, -1)": [3, -1, 3, -1],
    "sum(v, B, 1)": 31,
    "prod(v)": 18,
    "max(v, B, 1)": 6,
    "min(x, 7)": -2.5,
    "mean(B)": 3.5,
    "sd(v)": V.std(ddof=1),
    "inprod(v, v)": V @ V,
    "c(B, 7)": [1, 4, 2, 5, 3, 6, 7],
    "rep(p, 2)": np.tile(P, 2),
    "rep(p, c(2, 0, 1))": P[[0, 0, 2]],
    "sort(v)": [1, 2, 3, 3],
    "rank(v)": [3, 1, 4, 2],
    "order(v)": [2, 4, 1, 3],
    "rank(v, 1)": 4,
    "rank(v, 4)": 2,
    "ranked(v, 2)": 2,
    "t(B)": B.T,
    "inverse(A)": np.linalg.inv(A),
    "logdet(A)": math.log(1.75),
    "mexp(A)": linalg.expm(A),
    "c(interp.lin(1.5, 1:3, p), interp.lin(9, 1:3, p))": np.interp([1.5, 9], [1, 2, 3], P),
    "length(B[1, ])": 3,
    "dim(B)": [2, 3],
    f"min.bound({PATH})": -1,
    f"max.bound({PATH})": 1,
    "dsum(v, 1, v)": 2 * V + 1,
    "dinterval(v, 1:3)": [2, 0, 2, 1],
    "dround(c(2.5, -3.5, 3.5), 0)": [2, -4, 4],
    "dround(0.125, 2)": 0.12,
    "dround(c(0.15, 0.25, 0.35), 1)": [0.2, 0.2, 0.4],
    "dround(1250, -2)": 1200,
    # Operators.
    "A %*% B": A @ B,
    "p %*% t(B)": P @ B.T,
    "c(-2^2, 2^3^2, 2^-1, 2**3)": [-4, 512, 0.5, 8],
    "c(2 * 1:3, -1:1)": [2, 4, 6, -1, 0, 1],
    "c(1 < 2 && 0, 0 || 3, 1 != 1, 2 >= 2, !0)": [0, 1, 0, 1, 1],
    "B[c(2, 1), 4 / 2]": [5, 2],
    # The declarations are tested elsewhere. These test how they become functions.
    "dgamma(x, 2, 3)": stats.gamma.pdf(X, 2, scale=1 / 3),
    "pnorm(x, 1, 4)": stats.norm.cdf(X, 1, 0.5),
    "pexp(x, 2)": stats.expon.cdf(X, scale=0.5),
    "pdexp(x, 0, 2)": stats.laplace.cdf(X, scale=0.5),
    "dbin(x, 0.5, 40)": stats.binom.pmf(X, 40, 0.5),
    "qpois(ppois(0:20, 4.2), 4.2)": range(21),
    "qbin(c(0, 1), 0.3, 9)": [0, 9],
    "logdensity.norm(v, v / 2, 4)": stats.norm.logpdf(V, V / 2, 0.5),
    "logdensity.unif(x, 0, 4)": stats.uniform.logpdf(X, 0, 4),
    "logdensity.cat(2, v)": math.log(1 / 9),
    "logdensity.mnorm.vcov(B[, 1], B[, 2], A)": stats.multivariate_normal([2, 5], A).logpdf([1, 4]),
    "log(dnorm(x, 60, v[2]))": stats.norm.logpdf(X, 60),
    "cdf.norm(1, 0, 1)": stats.norm.cdf(1),
    "pdf.pois(1, 2)": stats.poisson.pmf(1, 2),
    "dev.bern(1, 0.2)": -2 * math.log(0.2),
}


@pytest.mark.parametrize("expression", CASES)
def test_value(expression):
    found, expected = value(expression, "jags", **DATA), np.array(CASES[expression], float)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, 1e-11)


def test_every_function_has_a_case():
    assert FUNCTIONS.keys() <= set(re.findall(r"([\w.]+)\(", " ".join(CASES)))


def test_the_density_functions_of_jags_exist():
    stems = "beta bin chisqr dexp exp f gamma gen.gamma hyper logis lnorm negbin nchisqr norm nt"
    names = [
        p + s for s in f"{stems} par pois t weib".split() for p in ("d", "p", "q", "logdensity.")
    ]
    assert set(names) <= density_functions().keys() - FUNCTIONS.keys()


@pytest.mark.parametrize(
    "expression",
    [
        "sqrt(-1)",
        "dnorm(0, 0, -1)",
        "qnorm(2, 0, 1)",
        "ranked(v, 5)",
        "inverse(-A)",
        "pbin(1, 2, 3)",
    ],
)
def test_an_invalid_argument_is_refused(expression):
    assert "is not a number" in refusal(f"a <- {expression}", **DATA)
