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
    """A collection of named variables, of which `build` makes a `Model`. Indices count from 0.

    Wherever there is a `dims`, it names a plate, or gives one name or None for each axis. A plate
    that is new takes its length from the values, from `shape`, or from the right side.
    """

    def __init__(self) -> None:
        self._draft = Draft()

    def plate(self, name: str, size: int | Iterable[Hashable]) -> str:
        """Add a dimension, and return its name, to give as `dims`.

        Args:
            name: Its name.
            size: Its length, or its labels.
        """
        self._draft.plates.add(name, size)
        return name

    def data(self, name: str, values: ArrayLike, *, dims: Dims = None) -> Term:
        """Add an array of data, and return it as a term.

        Args:
            name: The name by which it is printed, and can be given other values.
            values: Its values. A pandas categorical becomes its codes, and the axes of pandas and
                xarray keep their labels.
            dims: The plate of each axis.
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
        """Add a random variable, or an array of them, and return it as a term.

        Args:
            name: Its name.
            distribution: One from `gibbous.dist`.
            dims: The plate of each axis.
            shape: Its shape, if nothing else gives it.
            observed: Its values, with NaN wherever it is unknown.
        """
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
        """Name a function of other terms, so that its draws can be kept, and return it as a term.

        Args:
            name: Its name.
            value: The function, written with other terms.
            dims: The plate of each axis.
        """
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
        """Add an array to define in parts, which may read each other, as in a recursion in time.

        Assign a distribution or a value to each part: `x[1:] = dist.Normal(mean=x[:-1], sd=1)`.

        Args:
            name: Its name.
            dims: The plate of each axis.
            shape: Its shape, if nothing else gives it.
            observed: Its values, with NaN wherever it is unknown.
        """
        with self._draft.adding(name) as draft:
            given = None if observed is None else read_input(name, observed)
            axes = draft.plates.axes_of(name, dims, shape, given)
            return Blank(draft, name, draft.declare(name, axes, given))

    def factor(self, name: str, log_density: Operand) -> None:
        """Add a term to the log density.

        Args:
            name: The name by which it is printed.
            log_density: The term, or an array of them, each of which is added.
        """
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
