"""`Conditional`: the full conditional of one unknown, and the working that leads to it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from gibbous.algebra.expressions import Expr
from gibbous.derive.conditional import FullConditional
from gibbous.errors import GibbousError, located
from gibbous.explain.derivation import wording
from gibbous.explain.derivation.lookup import targets_named
from gibbous.explain.derivation.result import Result
from gibbous.explain.derivation.steps import Step, conclusion, derivation, provisos, steps_of
from gibbous.explain.document import Block, Document, Printable
from gibbous.explain.formulae.tidying import Tidier
from gibbous.model.binding import bind
from gibbous.model.factors import Factors
from gibbous.model.statements import Specification


class _Parameters(dict[str, Any]):
    """A normal lists its variance. Its precision can be looked up, but is no third parameter."""

    precision: Any = None

    def __missing__(self, key: str) -> Any:
        if key != "precision" or self.precision is None:
            raise KeyError(key)
        return self.precision


class Conditional(Printable):
    """The full conditional of an unknown, from `Model.conditional`. It prints as a formula.

    Where a name covers several statements, the attributes are those of the one with the most
    loops, and `derivation` goes through them all.
    """

    def __init__(self, factors: Factors, name: str) -> None:
        self._results = results_named(factors, name)
        self._result, self.name = self._results[0], name.strip()

    @property
    def family(self) -> str | None:
        """The name of its family, such as "Gamma", or None if no family fits."""
        return self._result.family

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """By name, as SymPy expressions. A vector or a matrix is a `Lambda` of its indices."""
        from gibbous.explain.formulae.symbolic import in_sympy

        def shown(x: Expr) -> Any:
            target = self._result.target
            return in_sympy(x, target.scope, target.span.first_index)

        found = _Parameters({k: shown(x) for k, x in wording.conventional(self._result).items()})
        if "precision" in self._result.parameters:
            found.precision = shown(self._result.parameters["precision"])
        return found

    @property
    def support(self) -> str:
        """The values that it may take, such as "beta > 0", "integers 0..n" or "all reals"."""
        return wording.plain_support(self._result)

    @cached_property
    def steps(self) -> list[Step]:
        """The steps of the derivation. Each has a `name`, and prints by itself."""
        return steps_of(self._result)

    def derivation(self) -> Printable:
        """The working. It prints as text, has `.latex()`, and renders in a notebook."""
        results = sorted(self._results, key=lambda result: result.target.span.start)
        return Document(*(block for x in results for block in derivation(x, steps_of(x))))

    def blocks(self) -> list[Block]:
        return [y for x in self._results for y in (conclusion(x), *provisos(x))]

    def at(self, state: object = None) -> Any:
        """A frozen SciPy distribution, given values for the blanket.

        If the model has no data, the state gives the constants too. For `theta[i]`, the
        parameters are arrays with an entry for each i, unless the state gives i as well.
        """
        from gibbous.explain.derivation.frozen import frozen

        return frozen(self._result, values_of(state))

    def metropolis_hastings(self, state: object = None, proposal: object = None) -> Printable:
        """Why an exact draw is always accepted. With a state, `.ratio` is worked out in numbers."""
        if state is None and proposal is not None:
            raise GibbousError("a proposal is given without a state", cure="Give the state too.")
        return self._ratio(state, proposal)

    def _ratio(self, state: object, proposal: object) -> Printable:
        from gibbous.explain.derivation.ratio import ratio_of

        given = None if proposal is None else values_of({"proposal": proposal})["proposal"]
        return ratio_of(self._result, None if state is None else values_of(state), given)


def values_of(state: object) -> Any:
    from gibbous.read.data import read_data

    return read_data({} if state is None else state)


def results_named(factors: Factors, name: str) -> list[Result]:
    tidier, results = Tidier(factors), []
    for target in targets_named(factors, name):
        with located(target.span):
            results.append(
                Result(FullConditional(target, factors, factors.stochastic), factors, tidier)
            )
    return results


def check_conditional(specification: Specification, factors: Factors, answer: str) -> Printable:
    """True or false, and prints as the reason."""
    from gibbous.api.answer import read_answer
    from gibbous.explain.derivation.marking import mark

    read = read_answer(factors, answer)
    return mark(
        read, results_named(factors, read.name), lambda data: bind(specification, data).store
    )
