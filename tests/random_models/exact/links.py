"""Inverse links, each in the several ways that users write it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from random_models.exact import logs

# For each link, the logarithms of p and of 1 - p.
TAILS = {
    "logit": lambda eta: (special.log_expit(eta), special.log_expit(-eta)),
    "probit": lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
    "cloglog": lambda eta: (logs.any_event(eta), -np.exp(eta)),
}
_FORMS = {
    "logit": (
        "logit(P) <- E",
        "P <- ilogit(E)",
        "P <- exp(E) / (1 + exp(E))",
        "P <- 1 / (1 + exp(-(E)))",
        "P <- 1 - 1 / (1 + exp(E))",
        "P <- exp(E - log(1 + exp(E)))",
        "P <- plogis(E, 0, 1)",
    ),
    "probit": ("probit(P) <- E", "P <- phi(E)", "P <- 1 - phi(-(E))", "P <- pnorm(E, 0, 1)"),
    "cloglog": ("cloglog(P) <- E", "P <- icloglog(E)", "P <- 1 - exp(-exp(E))"),
}


@dataclass(frozen=True)
class Link:
    name: str
    form: str
    tails: Callable

    def line(self, target, argument):
        return self.form.replace("E", argument).replace("P", target)


def link(problem):
    name = problem.pick("logit", "logit", "probit", "probit", "cloglog")
    return Link(name, problem.part("link", *_FORMS[name]), TAILS[name])
