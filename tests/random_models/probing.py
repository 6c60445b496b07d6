"""Runs one sweep of an exported script, and checks each update against the joint density.

An assignment that uses `rng` is run several times from one state. The log density from which the
script took each value must differ from the log joint density by a constant. That is exact, so it
needs no long chain.
"""

import ast
import sys
from collections import Counter

import numpy as np
from scipy import stats

_TRIES = 3  # Values for each check.
_LAWS = {  # By the methods of NumPy's generators.
    "normal": lambda x, mean, sd: stats.norm.logpdf(x, mean, sd),
    "lognormal": lambda x, mean, sd: stats.norm.logpdf(np.log(x), mean, sd) - np.log(x),
    "gamma": lambda x, shape, scale: stats.gamma.logpdf(x, shape, scale=scale),
    "exponential": lambda x, scale: stats.expon.logpdf(x, scale=scale),
    "beta": stats.beta.logpdf,
    "uniform": lambda x, lower, upper: 0 * x,
    "pareto": stats.lomax.logpdf,
    "poisson": stats.poisson.logpmf,
    "binomial": stats.binom.logpmf,
    "negative_binomial": stats.nbinom.logpmf,
    "dirichlet": lambda x, alpha: (np.asarray(alpha) - 1) @ np.log(x),
}
_HELPERS = {  # By the script's own functions, which take the generator first.
    "draw_normal": lambda x, precision, linear: linear @ x - x @ precision @ x / 2,
    "draw_wishart": lambda x, rate, df: stats.wishart.logpdf(x, float(df), np.linalg.inv(rate)),
    "draw_gamma": lambda x, shape, rate: _LAWS["gamma"](x, shape, 1 / rate),
    "draw_beta": _LAWS["beta"],
    "draw_dirichlet": _LAWS["dirichlet"],
    **dict.fromkeys(
        ("draw_among", "slice_step", "slice_positive", "slice_between", "slice_count"),
        lambda x, log_density, *_, **__: log_density(x),
    ),
}


class _Spy:
    """Stands for the generator in one assignment. It notes its draw, or gives a `forced` one."""

    def __init__(self, rng, forced=None, is_mixed=False):
        self.rng, self.drawn, self.height, self.is_mixed = rng, forced, None, is_mixed

    def take(self, draw, log_density, *arguments, **options):
        if self.drawn is None:
            self.drawn = draw(*arguments, **options)
            self.height = np.sum(log_density(self.drawn, *arguments, **options))
        return self.drawn

    def __getattr__(self, method):
        if method == "gamma" and self.is_mixed:  # Of the rate of a negative binomial.
            return lambda size, scale: (size, 1 / (1 + scale))
        if method == "poisson" and self.is_mixed:
            return lambda pair: self.negative_binomial(*pair)
        return lambda *x: self.take(getattr(self.rng, method), _LAWS[method], *x)


class _Probed(ast.NodeTransformer):
    def __init__(self, last_line, refresh):
        self._last_line, self._refresh = last_line, refresh

    def visit_Assign(self, node):
        uses_rng = any(getattr(x, "id", "") == "rng" for x in ast.walk(node.value))
        if not uses_rng or node.lineno > self._last_line:
            return node
        target, right = ast.unparse(node.targets[0]), ast.unparse(node.value)
        loop = f"for tried__ in probe__({node.lineno}, rng, lambda rng: {right}):"
        return ast.parse(f"{loop} {target} = tried__; {self._refresh}").body


def probe(script, log_joint, assert_in_proportion):
    """Returns the state after the sweep. `log_joint` takes a state, by the model's names."""
    lines, tree = script.splitlines(), ast.parse(script)
    forward = [k for k, x in enumerate(lines) if "drawn forward" in x]
    sample = next(x for x in tree.body if getattr(x, "name", "") == "sample")
    _Probed(min(forward, default=len(lines)), "refresh()" * ("def refresh" in script)).visit(sample)
    kept = (x.strip().removeprefix("kept[") for x in lines if ".append(np.copy(" in x)
    variables = {x.split("'")[1]: x.rpartition("(")[2].rstrip(")") for x in kept}
    visits, chooser = Counter(), np.random.default_rng(0)

    def tried_values(line, rng, right):
        visits[line] += 1
        if chooser.random() > 1 / visits[line]:  # A long loop is checked at a few passes.
            yield right(rng)
            return
        found, expected, frame = [], [], sys._getframe(1)
        for _ in range(_TRIES):
            spy = _Spy(rng, is_mixed="rng.poisson(rng.gamma(" in lines[line - 1])
            yield (value := right(spy))
            state = {name: np.array(frame.f_locals[x], float) for name, x in variables.items()}
            if _is_clear_of_rounding(spy.drawn):
                found.append(spy.height - _log_jacobian(right, spy.drawn, value))
                expected.append(log_joint(state))
        assert np.isfinite(expected).all(), f"an impossible value from {lines[line - 1]}"
        assert_in_proportion(found, expected, f"the script's {lines[line - 1].strip()}")

    names = {"__name__": "exported", "probe__": tried_values}
    exec(compile(ast.fix_missing_locations(tree), "exported", "exec"), names)
    for name in _HELPERS.keys() & names.keys():
        names[name] = _spied(names[name], _HELPERS[name])
    return {name: x[0] for name, x in names["sample"](draws=1, warmup=0).items()}


def _spied(helper, log_density):
    def spied(rng, *arguments, **options):
        if not isinstance(rng, _Spy):
            return helper(rng, *arguments, **options)
        return rng.take(
            lambda *x, **k: helper(rng.rng, *x, **k), log_density, *arguments, **options
        )

    return spied


def _is_clear_of_rounding(x):
    """Within a thin band at 0 or 1, a sampler levels the density on purpose."""
    x = np.asarray(x)
    return ((x == np.round(x)) | ((abs(x) > 1e-200) & (abs(1 - x) > 1e-9))).all()


def _log_jacobian(right, drawn, value):
    """Of the value that is assigned, as a function of the draw."""
    if np.array_equal(drawn, value) or np.issubdtype(np.asarray(drawn).dtype, np.integer):
        return 0.0
    above, below = (
        right(_Spy(np.random.default_rng(0), drawn * (1 + step))) for step in (1e-4, -1e-4)
    )
    return np.sum(np.log(abs((above - below) / drawn)))
