"""Runs the checker of expressions on what each pass gives, in whatever a test compiles."""

import functools

from gibbous.algebra.checker import check
from gibbous.algebra.expressions import ONE, Domain, Loop
from gibbous.derive.conditional import FullConditional
from gibbous.explain.formulae.tidying import Tidier
from gibbous.model.binding import Binding
from gibbous.model.factors import Factors
from gibbous.model.inline import Inliner
from gibbous.model.statements import Specification


def _read(_, specification, *arguments, **options):
    for s in (*specification.preparations, *specification.statements):
        check([s.node, *s.inputs], (s.domain,), has_fixed_limits=False)


def _bound(_, binding, *arguments, **options):
    for s in (s for step in binding.steps for s in step.statements):
        check([s.node, *s.inputs], (s.domain,))


def _inlined(expanded, inliner, statement):
    """Without data, a model whose sizes are unknown may still be drawn as a graph."""
    check(expanded.inputs, (statement.domain,), has_fixed_limits=inliner._facts.store is not None)


def _density(found, factors, factor):
    check([found[0], *found[1]], (factor.domain,))


def _split_into_cases(_, derived, *arguments, **options):
    for term in derived.terms:
        check([term.log_density, *term.conditions], (*derived.target.scope, term.domain))


def _collected(kernel, derived):
    check([*kernel, *kernel.values()], (*derived.target.scope, derived.target.statistic_axes))


def _bounded(support, derived):
    check([*support.lower, *support.upper, *support.restrictions], derived.target.scope)


def _matched(match, derived):
    if match:
        parts = [*match.parameters.values(), *match.law.expressions, match.value, match.linear]
        check([*parts, match.lower, match.upper], derived.target.scope)


def _tidied(tidied, tidier, x, scope):
    """Some formulae are shown for any value of an index, whose counter is free from the start."""
    free = Domain(tuple(Loop(counter, ONE, ONE) for counter in x.counters))
    check([tidied], (free, *scope))


_PASSES = [
    (Specification, "__init__", _read),
    (Binding, "__init__", _bound),
    (Inliner, "expand", _inlined),
    (Factors, "_density", _density),
    (FullConditional, "__init__", _split_into_cases),
    (FullConditional.kernel, "func", _collected),
    (FullConditional.support, "func", _bounded),
    (FullConditional.match, "func", _matched),
    (Tidier, "__call__", _tidied),
]


def _followed_by(checker, run):
    @functools.wraps(run)
    def checked(*arguments, **options):
        checker(result := run(*arguments, **options), *arguments, **options)
        return result

    return checked


def install(patch):
    for owner, name, checker in _PASSES:
        patch.setattr(owner, name, _followed_by(checker, getattr(owner, name)))
