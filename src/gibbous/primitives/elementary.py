"""Powers, exponentials, logarithms, circular functions, and the others that are NumPy ufuncs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbous.lanes import elementary, special, values
from gibbous.primitives.record import (
    TINY,
    Export,
    Formula,
    Primitive,
    finite_or_zero,
    piecewise_constant,
)


def _ufunc(
    name: str, lanes: Callable[..., Any], derivatives: Callable[..., Any], **fields: Any
) -> Primitive:
    """Declare a function of x that has the same name in NumPy and, by default, in SymPy."""
    defaults: dict[str, Any] = {
        "python": (name,),
        "sympy": name,
        "export": Export(f"np.{name}({{}})"),
    }
    return Primitive(name, "x", getattr(np, name), lanes, derivatives, **defaults | fields)


def _extreme(name: str, derivatives: Callable[..., Any]) -> Primitive:
    ufunc = name + "imum"
    return Primitive(
        name,
        "a, b",
        getattr(np, ufunc),
        getattr(values, ufunc),
        derivatives,
        is_increasing=True,
        python=(ufunc,),
        density=(name,),
        sympy=name.title(),
        export=Export(f"np.{ufunc}({{}}, {{}})"),
        is_cheap=True,
    )


def _circular(
    name: str, lanes: Callable[..., Any], derivatives: Callable[..., Any], **fields: Any
) -> Primitive:
    fields |= {"bugs": (name,), "density": (name,), "meaning": "circular functions"}
    return _ufunc(name, lanes, derivatives, **fields)


def _inverse_circular(
    of: str, derivatives: Callable[..., Any], lower: float, **fields: Any
) -> Primitive:
    name, short = "arc" + of, "a" + of
    fields |= {"bugs": (name, short), "sympy": short, "meaning": "inverse circular functions"}
    lanes = getattr(special, name)
    return _ufunc(name, lanes, derivatives, lower=lower, upper=lower + math.pi, **fields)


def _arcsin_derivative(f: Any, x: Formula) -> Formula:
    return finite_or_zero(f, ((1 - x) * (1 + x)) ** -0.5)


def _power_derivatives(f: Any, y: Formula, base: Formula, exponent: Formula) -> tuple[Formula, ...]:
    """Differentiate a power, with 0 for an infinite slope at a base of 0, such as a dose."""
    in_base = exponent * base ** (exponent - 1)
    constant = getattr(exponent, "value", None)
    if constant is None or 0 < constant < 1:
        in_base = f.ifelse(f.equal(base, 0), 0, in_base)
    return in_base, f.ifelse(base > 0, y * f.log(base), 0)


RECORDS = (
    Primitive(
        "pow",
        "x, y",
        lambda base, exponent: np.power(base, exponent, dtype=float),
        elementary.power,
        _power_derivatives,
        bugs=("pow",),
        python=("power",),
        meaning="x^y",
        sympy="Pow",
        export=Export("np.float_power({}, {})"),
    ),
    _extreme("min", lambda f, y, a, b: (a <= b, b < a)),
    _extreme("max", lambda f, y, a, b: (a >= b, b > a)),
    _ufunc(
        "abs",
        abs,
        lambda f, y, x: (f.ifelse(x < 0, -1, 1),),
        lower=0,
        bugs=("abs",),
        python=("absolute", "fabs"),
        density=("abs",),
        meaning="the absolute value",
        notation=("|@|", r"\left|@\right|"),
        sympy="Abs",
        is_cheap=True,
    ),
    _ufunc(
        "floor",
        values.floor,
        piecewise_constant,
        is_integer=True,
        is_increasing=True,
        density=("floor",),
        notation=("⌊@⌋", r"\left\lfloor @\right\rfloor"),
        is_cheap=True,
    ),
    _ufunc(
        "exp",
        elementary.exp,
        lambda f, y, x: (y,),
        lower=TINY,
        is_increasing=True,
        bugs=("exp",),
        density=("exp",),
        meaning="e^x",
    ),
    _ufunc(
        "expm1",
        elementary.expm1,
        lambda f, y, x: (y + 1,),
        lower=-1,
        is_increasing=True,
        sympy=lambda sympy, x: sympy.exp(x) - 1,
    ),
    _ufunc(
        "log",
        elementary.log,
        lambda f, y, x: (1 / x,),
        is_increasing=True,
        bugs=("log",),
        density=("log", "ln"),
        meaning="the natural logarithm, a link that may also stand left of <-",
    ),
    _ufunc(
        "log1p",
        elementary.log1p,
        lambda f, y, x: (1 / (1 + x),),
        is_increasing=True,
        notation=("log(1 + @)", r"\log\left(1 + @\right)"),
        sympy=lambda sympy, x: sympy.log(1 + x),
    ),
    _circular("sin", elementary.sin, lambda f, y, x: (f.cos(x),), lower=-1, upper=1),
    _circular("cos", elementary.cos, lambda f, y, x: (-f.sin(x),), lower=-1, upper=1),
    _circular("tan", special.tan, lambda f, y, x: (1 + y**2,)),
    _inverse_circular("sin", lambda f, y, x: (_arcsin_derivative(f, x),), -math.pi / 2),
    _inverse_circular("cos", lambda f, y, x: (-_arcsin_derivative(f, x),), 0),
    _inverse_circular("tan", lambda f, y, x: (1 / (1 + x**2),), -math.pi / 2, density=("arctan",)),
)
