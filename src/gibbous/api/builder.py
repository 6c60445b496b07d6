"""`Builder`: a model written in Python."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from gibbous.api.model import Model
from gibbous.api.sources.statements import BuiltSource
from gibbous.derive.checks.normalisers import warn_of_missing_normalisers
from gibbous.distributions.constraints import LOG_LIKELIHOOD
from gibbous.model.statements import Stochastic
from gibbous.read.python.draft import Blank, Draft
from gibbous.read.python.families import Distribution, of
from gibbous.read.python.inputs import read_input
from gibbous.read.python.places import fault
from gibbous.read.python.plates import Dims, Shape
from gibbous.read.python.tensors import tensor_of
from gibbous.read.python.terms import Operand, Term

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Builder:
    """Collects named variables, and `build` makes a `Model` of them. Indices count from 0.

    Wherever there is a `dims`, it names a plate, or gives one name or None for each axis. A plate
    that is new takes its length from the values, from `shape`, or from the right side.
    """

    def __init__(self) -> None:
        self._draft = Draft()

    def plate(self, name: str, size: int | Iterable[Hashable]) -> str:
        """A dimension, from its length or its labels. Returns the name, to give as `dims`."""
        self._draft.plates.add(name, size)
        return name

    def data(self, name: str, values: ArrayLike, *, dims: Dims = None) -> Term:
        """An array with a name, by which it is printed and can be given other values.

        A pandas categorical becomes its codes. The axes of pandas and xarray keep their labels.
        """
        with self._draft.adding(name) as draft:
            given = read_input(name, values)
            return Term(draft.declare(name, draft.plates.axes_of(name, dims, None, given), given))

    def random(
        self,
        name: str,
        distribution: Distribution,
        *,
        dims: Dims = None,
        shape: Shape = None,
        observed: Operand | None = None,
    ) -> Term:
        """A random variable, or an array of them. Where `observed` is NaN, it is unknown."""
        with self._draft.adding(name) as draft:
            if not isinstance(distribution, Distribution):
                cause = f"{name} needs a distribution, not a {type(distribution).__name__}"
                raise fault(cause, "Give one from gibbous.dist, such as dist.Normal(mean=0, sd=1).")
            if isinstance(observed, Term):
                given, implied = None, tensor_of(observed).axes
            else:
                given = None if observed is None else read_input(name, observed)
                implied = distribution.shape_with()
            target = draft.declare(
                name, draft.plates.axes_of(name, dims, shape, given, implied), given
            )
            if isinstance(observed, Term):
                draft.observe(name, target, observed)
            draft.define(name, target, distribution)
            return Term(target)

    def deterministic(self, name: str, value: Operand, *, dims: Dims = None) -> Term:
        """A function of other terms, with a name under which its draws are kept."""
        with self._draft.adding(name) as draft:
            right = tensor_of(value)
            target = draft.declare(name, draft.plates.axes_of(name, dims, None, None, right.axes))
            draft.define(name, target, right)
            return Term(target)

    def array(
        self,
        name: str,
        *,
        dims: Dims = None,
        shape: Shape = None,
        observed: ArrayLike | None = None,
    ) -> Blank:
        """An array to define in parts, which may read each other, as in a recursion in time.

        Assign a distribution or a value to each part: `x[1:] = dist.Normal(mean=x[:-1], sd=1)`.
        """
        with self._draft.adding(name) as draft:
            given = None if observed is None else read_input(name, observed)
            axes = draft.plates.axes_of(name, dims, shape, given)
            return Blank(draft, name, draft.declare(name, axes, given))

    def factor(self, name: str, log_density: Operand) -> None:
        """Add a term to the log density, or each element of an array of terms."""
        with self._draft.adding(name) as draft:
            value = tensor_of(log_density)
            draft.observe(name, target := draft.declare(name, value.axes), 0)
            draft.define(name, target, of(LOG_LIKELIHOOD, value))

    def build(self) -> Model:
        """Return the model so far, checked against its data."""
        source = BuiltSource(*self._draft.finished())
        statements = source.specification.statements
        if any(isinstance(s, Stochastic) and s.is_factor_only for s in statements):
            warn_of_missing_normalisers(source.factors)
        return Model(source)
