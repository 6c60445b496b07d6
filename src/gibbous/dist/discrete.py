"""Distributions of one integer, and constraints. Categories count from 0."""

from __future__ import annotations

from gibbous import math
from gibbous.distributions import beyond_bugs, categories, constraints, discrete, mixtures, urns
from gibbous.distributions.beyond_bugs import FROM_ZERO
from gibbous.read.python.families import Distribution, of, one_of
from gibbous.read.python.keywords import by_keyword
from gibbous.read.python.operations import UFUNCS
from gibbous.read.python.places import fault
from gibbous.read.python.tensors import Tensor
from gibbous.read.python.terms import Operand, Term


def _probability(probability: Operand | None, logit: Operand | None) -> Tensor:
    return one_of(probability=(probability, None), logit=(logit, UFUNCS["expit"]))


def weights_of(weights: Operand | None, logits: Operand | None) -> Term:
    """Return the weights of some categories, given either those or their logits."""
    given = Term(one_of(weights=(weights, None), logits=(logits, None)))
    if logits is not None and given.ndim:  # Relative to the largest, so that none overflows.
        given = math.exp(given - given.max(-1, keepdims=True))
    return given


@by_keyword
def Bernoulli(*, probability: Operand | None = None, logit: Operand | None = None) -> Distribution:
    """Make a Bernoulli distribution.

    It is 1 with that probability, and otherwise 0.
    """
    return of(discrete.BERNOULLI, _probability(probability, logit))


@by_keyword
def Binomial(
    *, size: Operand, probability: Operand | None = None, logit: Operand | None = None
) -> Distribution:
    """Make a binomial distribution.

    It counts the successes in so many trials.
    """
    return of(discrete.BINOMIAL, _probability(probability, logit), size)


@by_keyword
def BetaBinomial(*, size: Operand, a: Operand, b: Operand) -> Distribution:
    """Make a beta-binomial distribution.

    It is binomial, with a probability that is beta.
    """
    return of(mixtures.BETA_BINOMIAL, a, b, size)


@by_keyword
def Poisson(*, rate: Operand | None = None, log_rate: Operand | None = None) -> Distribution:
    """Make a Poisson distribution.

    Its mean is the rate.
    """
    return of(discrete.POISSON, one_of(rate=(rate, None), log_rate=(log_rate, UFUNCS["exp"])))


@by_keyword
def NegativeBinomial(
    *, size: Operand, probability: Operand | None = None, mean: Operand | None = None
) -> Distribution:
    """Make a negative binomial distribution.

    It counts the failures before success number size. Its variance is mean + mean² / size.
    """
    given = Term(one_of(probability=(probability, None), mean=(mean, None)))
    return of(
        discrete.NEGATIVE_BINOMIAL,
        given if mean is None else math.constant(size) / (given + size),
        size,
    )


@by_keyword
def Geometric(*, probability: Operand, first: int = 1) -> Distribution:
    """Make a geometric distribution.

    It counts the trials up to the first success; or with first=0, the failures before it.
    """
    if not isinstance(first, int) or first not in (0, 1):
        raise fault("the first value of a geometric is 0 or 1")
    return of(discrete.GEOMETRIC if first else discrete.GEOMETRIC_FAILURES, probability)


@by_keyword
def Hypergeometric(
    *, marked: Operand, unmarked: Operand, drawn: Operand, odds: Operand = 1
) -> Distribution:
    """Make a hypergeometric distribution, which may be non-central.

    It counts the marked among those drawn, with Fisher's weighting by the odds.
    """
    return of(urns.HYPERGEOMETRIC, marked, unmarked, drawn, odds)


@by_keyword
def DiscreteUniform(*, lower: Operand, upper: Operand) -> Distribution:
    """Make a discrete uniform distribution.

    It is a whole number between the limits, which are both included.
    """
    return of(beyond_bugs.DISCRETE_UNIFORM, lower, upper)


@by_keyword
def Spin() -> Distribution:
    """Make the distribution of one spin of an Ising model, with no field.

    It is -1 or 1, with equal chances.
    """
    return of(beyond_bugs.SPIN)


@by_keyword
def Categorical(*, weights: Operand | None = None, logits: Operand | None = None) -> Distribution:
    """Make a categorical distribution.

    It is a position along the last axis, from 0, in proportion to its weight or exp(logit).
    """
    return of(FROM_ZERO[discrete.CATEGORICAL], weights_of(weights, logits))


@by_keyword
def OrderedLogit(*, location: Operand, cutpoints: Operand) -> Distribution:
    """Make an ordered logit, or proportional odds, distribution.

    It counts from 0. P(X ≤ j) is invlogit(cutpoints[j] - location).
    """
    return of(FROM_ZERO[categories.ORDERED_LOGIT], location, cutpoints)


@by_keyword
def OrderedProbit(*, location: Operand, cutpoints: Operand) -> Distribution:
    """Make an ordered probit distribution.

    It counts from 0. P(X ≤ j) is invprobit(cutpoints[j] - location).
    """
    return of(FROM_ZERO[categories.ORDERED_PROBIT], location, cutpoints)


@by_keyword
def Multistate(*, start: Operand, time: Operand, rates: Operand) -> Distribution:
    """Make the transition distribution of a Markov process in continuous time.

    It is the state of a Markov process after a time: row start of expm(time * rates).
    """
    return of(beyond_bugs.MULTISTATE, math.constant(start) + 1, time, rates)


@by_keyword
def Interval(*, value: Operand, cutpoints: Operand) -> Distribution:
    """Make the distribution that censors a value to an interval.

    Observed, it is a constraint: the number of cutpoints strictly below the value.
    """
    return of(constraints.INTERVAL, value, cutpoints)


@by_keyword
def Round(*, value: Operand, places: Operand = 0) -> Distribution:
    """Make the distribution that rounds a value.

    Observed, it is a constraint: the value, rounded to so many decimal places.
    """
    return of(constraints.ROUND, value, places)


@by_keyword
def Sum(*, total: Operand) -> Distribution:
    """Make the distribution that fixes a sum.

    Observed, it is a constraint: the total, which is a sum of random variables.
    """
    return of(constraints.SUM, total)
