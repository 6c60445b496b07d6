"""Distributions over a few categories whose probabilities follow from a latent process."""

from __future__ import annotations

import math
from collections.abc import Callable

from gibbous.algebra.expressions import Array, Call, Expr, call, equal, ifelse, log
from gibbous.algebra.rewrite import at, elementwise, over, tabulate, total
from gibbous.distributions.declaration import COUNT, NOT_NEGATIVE, Distribution, Parameter, Space
from gibbous.distributions.discrete import categorical_draw
from gibbous.distributions.law import log_mass_between
from gibbous.distributions.two_sided import logistic_draw
from gibbous.lanes import random
from gibbous.lanes.arrays import Block, matrix_exponential
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, Variable, clamp, maximum


def _ordered(
    link: str, cdf: str, log_cdf: Callable[[Expr], Expr], noise: Callable[[Stream], Value]
) -> Distribution:
    """Declare the law of the interval that holds a location plus symmetric noise."""

    def density(x: Expr, location: Expr, cuts: Array) -> Expr:
        count = cuts.shape[0]
        gaps = (at(cuts, k) - location for k in (call("max", x - 1, 1), call("min", x, count)))
        lower, upper = ((log_cdf(gap), log_cdf(-gap)) for gap in gaps)
        return ifelse(x <= 1, upper[0], ifelse(x > count, lower[1], log_mass_between(lower, upper)))

    def draw(stream: Stream, location: Value, cuts: Block) -> Value:
        code = cuts.length.code
        latent, category = location + noise(stream), Variable(code.real(1))
        with code.loop(cuts.length) as k:
            category.add((cuts.memory[k] < latent).to_real())
        return latent.is_nan().select(latent, category.value)

    def conditions(x: Expr, location: Expr, cuts: Array) -> list[tuple[Expr, str]]:
        rises = tabulate([cuts.shape[0] - 1], lambda k: at(cuts, k) < at(cuts, k + 1))
        return [(over("and", rises), "given cutpoints that increase")]

    return Distribution(
        (f"dordered.{link}",),
        f"Ordered{link.title()}",
        (Parameter("location"), Parameter("cutpoints", rank=1)),
        Space.CATEGORY,
        density,
        draw,
        typical=lambda location, cuts: 1 + over("add", elementwise(location.__gt__, cuts)),
        bounds=lambda location, cuts: (1, cuts.shape[0] + 1),
        conditions=conditions,
        meaning=f"P(X ≤ j) is {cdf}(cutpoints[j] - location)",
    )


ORDERED_LOGIT = _ordered("logit", "ilogit", lambda z: -call("softplus", -z), logistic_draw)
ORDERED_PROBIT = _ordered("probit", "phi", lambda z: call("log_phi", z), random.normal)


def _transition_density(x: Expr, start: Expr, time: Expr, rates: Array) -> Expr:
    probability = Call("mexp", (elementwise(time.__mul__, rates), start, x))
    return log(call("max", probability, 0))


def _transition_conditions(
    x: Expr, start: Expr, time: Expr, rates: Array
) -> list[tuple[Expr, str]]:
    n = rates.shape[0]

    def is_balanced(j: Expr) -> Expr:
        allowance = 1e-6 * (1 - at(rates, j, j))
        return call("abs", total([n], lambda k: at(rates, j, k))) <= allowance

    signs = tabulate([n, n], lambda j, k: call("or", equal(j, k), at(rates, j, k) >= 0))
    return [
        (call("and", start >= 1, start <= n), "given a start that is one of the states"),
        (over("and", signs), "given rates that are not negative, off the diagonal"),
        (over("and", tabulate([n], is_balanced)), "given rates whose rows sum to 0"),
    ]


def _transition_draw(stream: Stream, start: Value, time: Value, rates: Block) -> Value:
    code, n = rates.length.code, rates.length
    scaled, row = rates.blank(), rates.blank()
    with code.loop(n * n) as k:
        scaled.memory[k] = rates.memory[k] * time
    probabilities = matrix_exponential(scaled).memory
    first = clamp(start.varying() - 1.0, 0.0, (n - 1).to_real()).to_integer() * n
    with code.loop(n) as k:
        row.memory[k] = maximum(probabilities[first + k], 0.0)
    return ((start >= 1.0) & (start <= n)).select(categorical_draw(stream, row), math.nan)


MULTISTATE = Distribution(
    ("dmstate",),
    "Multistate",
    (Parameter("start", COUNT), Parameter("time", NOT_NEGATIVE), Parameter("rates", rank=2)),
    Space.CATEGORY,
    _transition_density,
    _transition_draw,
    typical=lambda start, time, rates: start,
    bounds=lambda start, time, rates: (1, rates.shape[0]),
    conditions=_transition_conditions,
    meaning="the state of a Markov process after a time: row start of mexp(time * rates)",
)
