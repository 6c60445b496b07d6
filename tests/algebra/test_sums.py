"""Reasoning about counters, against running the loops."""

import random

import pytest
from support.random_expressions import evaluate, passes

from gibbous.algebra.expressions import Counter, Domain, Loop, Reduce, Ref, equal, expression
from gibbous.algebra.printing import text
from gibbous.algebra.rewrite import substitute
from gibbous.algebra.sums import decide_by_limits, summation

i, j, k = map(Counter, "ijk")
OUTER = Domain((Loop(k, expression(1), expression(4)),))
ARRAYS = {"f": lambda a, b: 3.0**a + 7 * b * a, "g": lambda a: [2, 2, 1, 2.5][int(a) - 1]}
BODY = Ref("f", (i, j), is_known=True)


def linear(rng, counters):
    return sum(
        (rng.choice([-1, 0, 0, 1, 1, 2]) * x for x in counters), expression(rng.randint(-1, 3))
    )


def random_test(rng):
    left, right = linear(rng, [i, j]), linear(rng, [k])
    return rng.choice([equal(left, right), equal(left, right), left < right, left <= right])


def random_loops(rng):
    return Loop(i, linear(rng, []), linear(rng, [k]) + 2), Loop(j, linear(rng, [i]), k + 1)


def test_what_the_limits_decide_holds_on_every_pass():
    rng, decided = random.Random(0), 0
    for _ in range(1500):
        loops, test = random_loops(rng), random_test(rng)
        if (verdict := decide_by_limits(test, (OUTER, Domain(loops)))) is not None:
            decided += 1
            assert all(evaluate(test, x) == verdict for x in passes(OUTER.loops + loops, {}))
    assert decided > 100


def test_a_tidy_sum_has_the_value_of_the_plain_one():
    rng, shortened = random.Random(0), 0
    for _ in range(250):
        domain = Domain(random_loops(rng), tuple(random_test(rng) for _ in range(rng.randrange(2))))
        picks = [random_test(rng), equal(i, Ref("g", (k,), is_known=True)), equal(j, k) + 2]
        body = BODY * rng.choice(picks)
        tidy = summation(domain, body, (OUTER,), decide_by_limits)
        shortened += text(tidy).count(" for ") < 2
        for values in passes(OUTER.loops, ARRAYS):
            expected = evaluate(Reduce(domain, body), values)
            assert evaluate(tidy, values) == pytest.approx(expected), text(Reduce(domain, body))
    assert shortened > 50


def test_substitution_does_not_capture_a_counter():
    total = Reduce(Domain((Loop(i, expression(1), j),)), BODY)
    assert evaluate(substitute(total, {j: i}), ARRAYS | {"i": 3}) == evaluate(
        total, ARRAYS | {"j": 3}
    )
    assert substitute(total, {i: expression(9)}) == total
