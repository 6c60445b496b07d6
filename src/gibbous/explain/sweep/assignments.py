"""The lines of a script that make one update, or that compute or draw one statement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gibbous.algebra.expressions import INFINITY, ONE, ZERO, Domain, Expr, Ref
from gibbous.algebra.printing import ATOM, POWER, PRODUCT, SUM
from gibbous.derive.families import DRAWN
from gibbous.distributions.law import Law
from gibbous.explain.derivation.result import Result
from gibbous.explain.formulae.tidying import Tidier
from gibbous.explain.sweep.overlap import is_parallel
from gibbous.explain.sweep.python import Python, can_be_sliced, unsupported
from gibbous.model.factors import Factors
from gibbous.model.statements import Statement, Stochastic

_PRECISION = Ref("#precision")
# The methods of NumPy's generators that take the same arguments.
_AS_IN_NUMPY = {"dbeta": "beta", "dunif": "uniform", "dpois": "poisson", "dchisqr": "chisquare"}
_AS_IN_NUMPY |= {"ddirch": "dirichlet"}
_SMALL = 6  # Nodes in an expression.
# The script's own functions, for a law that may have mass within rounding of a bound.
_LEVELLED = {"dgamma": "draw_gamma", "dbeta": "draw_beta", "ddirch": "draw_dirichlet"}


def indented(lines: Sequence[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line if line else "" for line in lines]


def is_exact(result: Result) -> bool:
    """Whether the script draws it from its family. Rescaling would misplace a levelled band."""
    match = result.match
    if match is None or match.is_truncated:
        return False
    return match.value == DRAWN or result.derived.prior_boundary_correction == ZERO


class Assignments:
    def __init__(self, factors: Factors, tidier: Tidier, code: Python) -> None:
        self._factors, self._tidier, self._code = factors, tidier, code

    def _looped(self, domain: Domain, body: Sequence[str]) -> list[str]:
        clauses = self._code.loops(domain)
        headers = [line for k, x in enumerate(clauses) for line in indented([x + ":"], k)]
        return headers + indented(body, len(clauses))

    def forward(self, statement: Statement) -> list[str]:
        """A deterministic node computed, or a stochastic one drawn given its parents."""
        statement = statement.map_inputs(lambda x: self._tidier(x, (statement.domain,)))
        if not isinstance(statement, Stochastic):
            right = self._code(self._factors.stable(statement.inputs[0], True))
        elif statement.law.is_bounded:
            raise unsupported("a prediction from a truncated distribution")
        else:
            right = self._draw(statement.law)
        left = self._code.block(statement.element, statement.axes)
        return self._looped(statement.domain, [f"{left} = {right}"])

    def update(self, result: Result) -> list[str]:
        if is_exact(result):
            return self._exact(result)
        if result.target.axes.loops:
            raise unsupported(f"an update of {result.target.label}, which has no known family")
        return self._looped(result.target.domain, self._general(result))

    def _exact(self, result: Result) -> list[str]:
        target, match, code = result.target, result.match, self._code
        assert match
        law, value, domain = match.law.map(result.shown), result.shown(match.value), target.domain
        if len(domain.loops) == 1 and not (domain.conditions or target.axes.loops):
            (loop,) = domain.loops
            parts = [*law.arguments, value, target.element]
            # NumPy makes a draw for each element only if an argument is an array.
            if is_parallel(result) and all(
                can_be_sliced(x, loop.counter) for x in (law.arguments, parts)
            ):
                code.sliced, domain = loop, Domain()
        linear = result.shown(match.linear) if target.axes.loops else None
        lines = []
        if match.family == "Normal" and law.arguments[1].size > _SMALL:  # It is used twice.
            lines.append(f"precision = {code(law.arguments[1])}")
            code.alias(_PRECISION.name, "precision")
            law = Law(law.distribution, (result.shown(match.linear) / _PRECISION, _PRECISION))
        prior = target.law  # If its own edges do not matter, data will not make them.
        is_clear = prior.distribution is law.distribution and not self._has_mass_at_an_edge(prior)
        code.alias(DRAWN.name, self._draw(law, linear, is_clear))
        lines.append(f"{code.block(target.element, target.axes)} = {code(value)}")
        code.sliced = None
        return self._looped(domain, lines)

    def _general(self, result: Result) -> list[str]:
        subject, code = result.target, self._code
        target = code.block(subject.element, subject.axes)
        code.alias(subject.name, "value", is_int=result.values is not None)
        boundary_correction = result.derived.prior_boundary_correction
        density = result.derived.log_density + boundary_correction + result.nonsymbolic_log_density
        density = self._tidier(density, subject.scope)
        body = [f"return {code(self._factors.stable(density))}"]
        if result.derived.nonsymbolic:
            scope = [] if subject.element.indices else [f"nonlocal {target}"]
            body = [*scope, f"{target} = value", "refresh()", *body]
        lower, upper = result.bounds
        if result.values is not None:
            values = code.range(result.values.first, result.values.last)
            move = f"draw_among(rng, log_density, {values})"
        else:
            ends = [
                f", {k}={code(x)}"
                for k, x in (("lower", lower), ("upper", upper))
                if x not in (INFINITY, -INFINITY)
            ]
            step = "slice_count" if subject.space.is_discrete else "slice_step"
            if step == "slice_step" and (lower, upper) == (ZERO, INFINITY):
                step, ends = "slice_positive", []
            elif boundary_correction != ZERO and len(ends) == 2:
                step = "slice_between"
            move = f"{step}(rng, log_density, {target}{''.join(ends)})"
        return ["def log_density(value):", *indented(body), f"{target} = {move}"]

    def _has_mass_at_an_edge(self, law: Law) -> bool:
        like = law.arguments[0] if law.distribution.space.rank else DRAWN
        edges = law.distribution.boundaries(like, *law.arguments)
        return any(x.matters(self._factors.facts.interval(x.shape).lower) for x in edges)

    def _draw(self, law: Law, linear: Expr | None = None, is_clear: bool = False) -> str:
        """NumPy's generators take a standard deviation and a scale, not a precision and a rate.

        A draw that `is_clear` is known to keep away from its bounds.
        """
        code = self._code

        def listed(*arguments: Expr) -> str:
            return ", ".join(code(self._factors.stable(x, True)) for x in arguments)

        def called(method: str, *arguments: Expr) -> str:
            return f"rng.{method}({listed(*arguments)})"

        def deviation(precision: Expr) -> Expr:
            return 1 / precision**0.5

        def shares(weights: Any) -> str:
            return f"{code(weights, ATOM)} / np.sum({code(weights)})"

        arguments: tuple[Any, ...] = law.arguments
        match law.distribution.name, arguments:
            case name, _ if name in _LEVELLED and not is_clear and self._has_mass_at_an_edge(law):
                return f"{_LEVELLED[name]}(rng, {listed(*arguments)})"
            case "dchisqr", (df,) if self._has_mass_at_an_edge(law):
                return f"draw_gamma(rng, {listed(df / 2)}, 0.5)"
            case "dnorm" | "dlnorm" as name, (mean, precision):
                return called(
                    "normal" if name == "dnorm" else "lognormal", mean, deviation(precision)
                )
            case "dgamma", (shape, rate):
                return called("gamma", shape, 1 / rate)
            case "dexp", (rate,):
                return called("exponential", 1 / rate)
            case name, _ if name in _AS_IN_NUMPY:
                return called(_AS_IN_NUMPY[name], *arguments)
            case "dpar", (shape, least):
                return f"({code(least, PRODUCT)} * (1 + {called('pareto', shape)}))"
            case "dt", (location, precision, df):
                scale = code(deviation(precision), POWER)
                return f"{code(location, SUM)} + {called('standard_t', df)} * {scale}"
            case "dweib", (shape, rate):
                return f"{called('weibull', shape)} * {code(rate ** (-1 / shape), POWER)}"
            case "dbern", (chance,):
                return called("binomial", ONE, chance)
            case "dbin", (chance, size):
                return (
                    f"rng.binomial(np.int64({code(size)}), {code(chance)})"
                    if not code.is_int(size)
                    else called("binomial", size, chance)
                )
            case "dnegbin", (chance, size):
                if not size.unknowns:
                    return called("negative_binomial", size, chance)
                # A large size would leave a probability that rounds to 1.
                return f"rng.poisson({called('gamma', size, (1 - chance) / chance)})"
            case "dcat" | "dcat0" as name, (weights,):
                first = "1 + " * (name == "dcat")
                return f"{first}rng.choice({code(weights.shape[0])}, p={shares(weights)})"
            case "dinvgamma", (shape, scale):
                return f"1 / {called('gamma', shape, 1 / scale)}"
            case "ddiscunif", (lower, upper):
                return called("integers", lower, upper + 1)
            case "dmulti", (weights, size):
                return f"rng.multinomial({code(size)}, {shares(weights)})"
            case "dwish", (rate, df):
                return f"draw_wishart(rng, {code(rate)}, {code(df)})"
            case "dmnorm", (mean, precision):
                product = (
                    f"{code(precision, ATOM)} @ {code(mean, ATOM)}"
                    if linear is None
                    else code(linear)
                )
                return f"draw_normal(rng, {code(precision)}, {product})"
        raise unsupported(f"a draw from {law.distribution.name}")
