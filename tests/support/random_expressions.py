"""Random expressions, each with the value that plain arithmetic gives it, and a naive evaluator."""

import math
import operator

import numpy as np

from gibbous.algebra.expressions import (
    IDENTITIES,
    Call,
    Counter,
    Number,
    Reduce,
    Ref,
    call,
    expression,
)
from gibbous.primitives import PRIMITIVES

_COMBINE = {"add": operator.add, "multiply": operator.mul, "min": min, "max": max, "and": min}
_BINARY = {
    "add": (operator.add,) * 2,
    "subtract": (operator.sub,) * 2,
    "multiply": (operator.mul,) * 2,
    "divide": (operator.truediv,) * 2,
    "min": (lambda a, b: call("min", a, b), np.minimum),
    "max": (lambda a, b: call("max", a, b), np.maximum),
    "pow": (operator.pow,) * 2,
}
_UNARY = ["exp", "log", "ilogit", "phi", "abs", "softplus", "expm1"]


def random_expression(rng, values, depth):
    """Raises FloatingPointError, under `np.errstate(all="raise")`, if some part is no number."""
    kind = rng.random()
    if not depth:
        if kind < 0.3:
            number = rng.choice([-1, 1, 2, 3, 0.5, -0.25])
            return expression(number), np.float64(number)
        name = rng.choice(sorted(values))
        return Ref(name), np.float64(values[name])
    x, a = random_expression(rng, values, depth - 1)
    if kind < 0.25:
        name = rng.choice(_UNARY)
        return call(name, x), PRIMITIVES[name].numpy(a)
    if kind < 0.45:
        exponent = rng.choice([2, 3, -1, -2, 0.5, 1.5])
        return x**exponent, a**exponent
    if kind < 0.55:
        return 1 - x, 1 - a
    y, b = random_expression(rng, values, rng.randrange(depth))
    symbolic, numeric = _BINARY[rng.choice(sorted(_BINARY))]
    return symbolic(x, y), numeric(a, b)


def evaluate(x, values):
    """`values` has a number, or a function of the indices, for each name."""
    match x:
        case Number(value):
            return np.float64(value)
        case Counter(name):
            return values[name]
        case Ref(name, indices):
            places = [evaluate(index, values) for index in indices]
            return np.float64(values[name](*places) if places else values[name])
        case Call("add" | "multiply" as function, parts):
            return {"add": sum, "multiply": math.prod}[function](evaluate(y, values) for y in parts)
        case Call(function, parts):
            return PRIMITIVES[function].numpy(*(evaluate(y, values) for y in parts))
        case Reduce(domain, body, function):
            result = IDENTITIES[function]
            for inner in passes(domain.loops, values):
                if all(evaluate(test, inner) for test in domain.conditions):
                    result = _COMBINE[function](result, evaluate(body, inner))
            return result


def passes(loops, values):
    if not loops:
        yield values
        return
    first, last = (int(evaluate(x, values)) for x in (loops[0].first, loops[0].last))
    for k in range(first, last + 1):
        yield from passes(loops[1:], values | {loops[0].counter.name: k})
