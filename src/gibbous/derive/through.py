"""A factor collected in the elements of a stored array that its labels pick from.

Algebra cannot see through `mu <- sort(m)` or a running sum, but it can stop there: given the
labels, the data are a few sums for each element of `mu`, whatever moves it.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from gibbous.algebra.expressions import ONE, Binder, Counter, Domain, Loop, Number, Ref, add
from gibbous.algebra.rewrite import refs, walk
from gibbous.algebra.sums import spread, tidy
from gibbous.derive.cases import CaseSplitter, Tangled
from gibbous.derive.collect import Collector, Terms
from gibbous.derive.target import TargetNode
from gibbous.distributions.continuous import FLAT
from gibbous.distributions.law import Law
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic


class Through(NamedTuple):
    """A factor, less a constant, as the sum of some terms over the elements of an array."""

    domain: Domain
    element: Ref
    terms: Terms


def collected_through(
    factor: Stochastic, changed: Collection[str], model: BoundFactors
) -> Through | None:
    """Collect a factor in the elements of the changed array that its labels pick from.

    The result is None unless each row reads one element that changes, and the coefficients none.
    """
    log_density, conditions = model.swept_density(factor)
    mentions = {x for x in refs(log_density) if x.name in changed and not x.is_known}
    if len(mentions) != 1 or any(not x.unknowns.isdisjoint(changed) for x in conditions):
        return None
    (mention,) = mentions
    if mention.counters - factor.domain.counters or not any(x.unknowns for x in mention.indices):
        return None
    shape = model.store.shape(mention.name)
    loops = tuple(Loop(Counter(f"#element{k}"), ONE, Number(float(n))) for k, n in enumerate(shape))
    element = Ref(mention.name, tuple(x.counter for x in loops))
    target = TargetNode.of(Stochastic(factor.span, Domain(loops), element, law=Law(FLAT, ())))
    try:
        cases = CaseSplitter(target, model.facts).of(factor.domain, [log_density])
    except Tangled:
        return None
    decide, scope = model.facts.decide, target.scope
    whole = add(*(tidy("add", x.domain, spread(x.expressions[0]), scope, decide) for x in cases))
    terms = {
        target.restored(target.with_offsets(statistic)): target.with_offsets(coefficient)
        for statistic, coefficient in Collector(target, model.facts).kernel(whole, scope).items()
    }
    has_sums = any(isinstance(y, Binder) for statistic in terms for y in walk(statistic))
    if has_sums or any(not x.unknowns.isdisjoint(changed) for x in terms.values()):
        return None
    return Through(target.domain, element, terms)
