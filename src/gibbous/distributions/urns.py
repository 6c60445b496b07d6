"""Weighted draws without replacement."""

from __future__ import annotations

import math

from gibbous.algebra.expressions import ONE, Array, Call, Expr, call, equal, ifelse, log
from gibbous.algebra.rewrite import elementwise, over
from gibbous.distributions.declaration import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    Distribution,
    Parameter,
    Space,
    between,
)
from gibbous.distributions.discrete import just_below, log_choose
from gibbous.lanes import counting, elementary, random
from gibbous.lanes.arrays import Block
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, Variable, clamp


def _log_whole(marked: Expr, unmarked: Expr, drawn: Expr, odds: Expr) -> Expr:
    if odds == ONE:
        return log_choose(marked + unmarked, drawn)
    return call("log_urn_sum", drawn, marked, unmarked, drawn, odds)


def _hypergeometric_density(x: Expr, marked: Expr, unmarked: Expr, drawn: Expr, odds: Expr) -> Expr:
    ways = log_choose(marked, x) + log_choose(unmarked, drawn - x)
    return ways + x * log(odds) - _log_whole(marked, unmarked, drawn, odds)


def _hypergeometric_tails(x: Expr, *urn: Expr) -> tuple[Expr, Expr]:
    """More than x marked ones are fewer than drawn - x unmarked ones."""
    marked, unmarked, drawn, odds = urn
    above = call("log_urn_sum", drawn - call("floor", x) - 1, unmarked, marked, drawn, 1 / odds)
    whole = _log_whole(*urn)
    return call("log_urn_sum", x, *urn) - whole, above + drawn * log(odds) - whole


HYPERGEOMETRIC = Distribution(
    ("dhyper",),
    "Hypergeometric",
    (
        Parameter("marked", COUNT),
        Parameter("unmarked", COUNT),
        Parameter("drawn", COUNT),
        Parameter("odds", POSITIVE),
    ),
    Space.INTEGER,
    _hypergeometric_density,
    lambda stream, *urn: counting.urn_quantile(random.uniform(stream), *urn),
    typical=lambda marked, unmarked, drawn, odds: (
        drawn * marked / call("max", marked + unmarked, 1)
    ),
    bounds=lambda marked, unmarked, drawn, odds: (
        call("max", drawn - unmarked, 0),
        call("min", marked, drawn),
    ),
    conditions=lambda x, marked, unmarked, drawn, odds: [
        (drawn <= marked + unmarked, "given no more to draw than there are")
    ],
    log_tails=_hypergeometric_tails,
    quantile=lambda p, *urn: call("urn_quantile", just_below(p), *urn),
    meaning="in proportion to C(marked, x) C(unmarked, drawn - x) odds^x",
)


def _subset_density(x: Array, weights: Array, size: Expr) -> Expr:
    whole = Call("log_symmetric_sums", (weights, call("max", size, 1)))
    terms = elementwise(lambda count, w: count * log(w), x, weights)
    return over("add", terms) - ifelse(size > 0, whole, 0)


def _subset_conditions(x: Array, weights: Array, size: Expr) -> list[tuple[Expr, str]]:
    """List the conditions. That on squares stops a move from giving a member a count of 2."""
    squares = elementwise(lambda count: count**2, x)
    return [(equal(over("add", terms), size), "as many 1s as its size") for terms in (x, squares)]


def _subset_draw(stream: Stream, result: Block, weights: Block, size: Value) -> None:
    """Draw from the last back, each by its share of the sets that can still be completed."""
    code, n = result.length.code, result.length
    sums, left = result.blank().memory, Variable(size.varying())

    def log_sets(count: Value, among: Value) -> Value:
        listed = sums[clamp(count - 1.0, 0.0, (n - 1).to_real()).to_integer()]
        possible = (count >= 0.0) & (count <= among)
        return possible.select(count.equals(0.0).select(0.0, listed), -math.inf)

    with code.loop(n) as done:
        k = n - 1 - done
        counting.log_symmetric_sums(weights.memory, sums, k)
        with_it = elementary.log(weights.memory[k]) + log_sets(left.value - 1.0, k)
        probability = elementary.ilogit(with_it - log_sets(left.value, k))
        result.memory[k] = probability.is_nan().select(
            math.nan, (random.uniform(stream) < probability).to_real()
        )
        left.add(-result.memory[k])


SUBSET = Distribution(
    ("dsample",),
    "Subset",
    (Parameter("weights", NOT_NEGATIVE, rank=1), Parameter("size", COUNT)),
    Space.COUNTS,
    _subset_density,
    _subset_draw,
    typical=lambda weights, size: elementwise(lambda w: size / weights.shape[0], weights),
    bounds=between(0, 1),
    conditions=_subset_conditions,
    meaning="1 for each of size members, in proportion to the product of their weights",
)
