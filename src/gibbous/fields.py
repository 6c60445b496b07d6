"""Markov random fields on a grid or any graph. Each function adds a variable and its factors."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbous import dist, math
from gibbous.distributions.beyond_bugs import LABEL
from gibbous.read.python.families import Distribution, of
from gibbous.read.python.inputs import read_input
from gibbous.read.python.places import fault
from gibbous.read.python.sites import Sites, graph, grid
from gibbous.read.python.terms import Operand, Term

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from gibbous.api.builder import Builder
    from gibbous.read.python.plates import Dims

__all__ = ["Sites", "gaussian", "graph", "grid", "ising", "potts"]

_MAX_STATES = 10_000


def ising(
    builder: Builder,
    name: str,
    sites: Any,
    *,
    coupling: ArrayLike,
    field: ArrayLike = 0.0,
    dims: Dims = None,
    observed: ArrayLike | None = None,
) -> Term:
    """Add an Ising field, and return its spins s, which are -1 or 1.

    p(s) ∝ exp(Σ coupling s[a] s[b] + Σ field s), where the first sum takes each edge once.

    Args:
        builder: The model to add it to.
        name: The name of the variable.
        sites: A `grid`, a `graph`, or whatever `graph` takes.
        coupling: One number, or one for each edge.
        field: The external field, which broadcasts to the sites.
        dims: The plate of each axis.
        observed: The value of each site, or NaN where it is unknown.
    """
    sites = graph(sites)
    strength, bias = _by_edge("coupling", coupling, sites), _fixed("field", field, sites.shape)
    s = _variable(builder, name, sites, dist.Spin(), dims, observed)
    if len(sites.edges):
        a, b = _ends(builder, name, sites)
        builder.factor(f"{name}_pairs", _named(builder, f"{name}_coupling", strength) * s[a] * s[b])
    if bias.any():
        builder.factor(f"{name}_sites", _named(builder, f"{name}_field", bias) * s)
    return s


def potts(
    builder: Builder,
    name: str,
    sites: Any,
    *,
    states: int,
    coupling: ArrayLike,
    dims: Dims = None,
    observed: ArrayLike | None = None,
) -> Term:
    """Add a Potts field, and return its labels z, which run from 0 up to `states`.

    p(z) ∝ exp(Σ coupling [z[a] = z[b]]), where the sum takes each edge once.

    Args:
        builder: The model to add it to.
        name: The name of the variable.
        sites: A `grid`, a `graph`, or whatever `graph` takes.
        states: The number of labels.
        coupling: One number, or one for each edge.
        dims: The plate of each axis.
        observed: The value of each site, or NaN where it is unknown.
    """
    if not isinstance(states, Integral) or not 2 <= states <= _MAX_STATES:
        raise fault(f"states is {states!r}", f"Give a whole number from 2 to {_MAX_STATES:,}.")
    sites = graph(sites)
    strength = _by_edge("coupling", coupling, sites)
    z = _variable(builder, name, sites, of(LABEL, 0, states - 1), dims, observed)
    if len(sites.edges):
        a, b = _ends(builder, name, sites)
        agreement = z[a] == z[b]
        builder.factor(f"{name}_pairs", _named(builder, f"{name}_coupling", strength) * agreement)
    return z


def gaussian(
    builder: Builder,
    name: str,
    sites: Any,
    *,
    precision: Operand,
    weights: ArrayLike = 1.0,
    shrinkage: float = 0.0,
    dims: Dims = None,
    observed: ArrayLike | None = None,
) -> Term:
    """Add a Gaussian Markov random field, and return its real values x.

    p(x) ∝ exp(-precision / 2 (Σ weights (x[a] - x[b])² + shrinkage Σ x²)).

    Args:
        builder: The model to add it to.
        name: The name of the variable.
        sites: A `grid`, a `graph`, or whatever `graph` takes.
        precision: A number or an unknown, since the power of it that normalises this is included.
        weights: One number, or one for each edge.
        shrinkage: Without it, the level of each connected part is flat, and observations must
            determine it.
        dims: The plate of each axis.
        observed: The value of each site, or NaN where it is unknown.
    """
    sites = graph(sites)
    sites = replace(sites, weights=_by_edge("weights", weights, sites))
    assert sites.weights is not None
    ridge = float(_fixed("shrinkage", shrinkage, ()))
    if ridge < 0 or (sites.weights < 0).any():
        raise fault("a weight or the shrinkage is negative", "Each must be 0 or more.")
    tau = precision if isinstance(precision, Term) else float(_fixed("precision", precision, ()))
    if tau.shape if isinstance(tau, Term) else tau <= 0:
        raise fault("the precision must be one positive number", "Vary the edges with weights=.")
    x = _variable(builder, name, sites, dist.Flat(), dims, observed)
    if len(sites.edges):
        a, b = _ends(builder, name, sites)
        squares = _named(builder, f"{name}_weight", sites.weights) * (x[a] - x[b]) ** 2
        builder.factor(f"{name}_pairs", -tau / 2 * squares)
    if ridge:
        builder.factor(f"{name}_sites", -tau / 2 * ridge * x**2)
    if isinstance(tau, Term):
        rank = sites.size if ridge else sites.size - sites.islands
        builder.factor(f"{name}_normaliser", rank / 2 * math.log(tau))
    return x


def _variable(
    builder: Builder, name: str, sites: Sites, law: Distribution, dims: Dims, observed: Any
) -> Term:
    """Add the variable. The nodes of a networkx graph label a plate, unless `dims` names one."""
    if dims is None and sites.labels:
        dims = builder.plate(f"{name}_site", sites.labels)
    if observed is not None and np.shape(observed) != sites.shape:
        cause = f"the observations have the shape {np.shape(observed)}, and the sites {sites.shape}"
        raise fault(cause, "Give a value or NaN for every site.")
    return builder.random(name, law, dims=dims, shape=sites.shape, observed=observed)


def _ends(builder: Builder, name: str, sites: Sites) -> list[tuple[Term, ...]]:
    edge = builder.plate(f"{name}_edge", len(sites.edges))
    suffixes = [""] if len(sites.shape) == 1 else range(len(sites.shape))
    return [
        tuple(
            builder.data(f"{name}_{end}{k}", x, dims=edge)
            for k, x in zip(suffixes, indices, strict=True)
        )
        for end, indices in zip("ab", sites.ends, strict=True)
    ]


def _named(builder: Builder, name: str, values: NDArray[np.float64]) -> Term | float:
    return builder.data(name, values) if values.ndim else float(values)


def _by_edge(word: str, given: Any, sites: Sites) -> NDArray[np.float64]:
    values = _fixed(word, given, (len(sites.edges),))
    return (
        values
        if sites.weights is None
        else values * _fixed("weight", sites.weights, (len(sites.edges),))
    )


def _fixed(word: str, given: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Read an option that must be finite numbers, which broadcast to a shape."""
    if isinstance(given, Term):
        cause = (
            f"the {word} of a field must be numbers, since its normalising constant depends on it"
        )
        cure = "That constant cannot be computed, and without it a posterior would be wrong."
        raise fault(cause, f"{cure} Fix the {word}, and compare fits at a few values.")
    values = read_input(f"the {word}", given).values
    pairs = zip(values.shape[::-1], shape[::-1], strict=False)
    if values.ndim > len(shape) or any(size not in (1, whole) for size, whole in pairs):
        cure = f"Give one number{f', or the shape {shape}' * bool(shape)}."
        raise fault(f"the {word} has the shape {values.shape}", cure)
    if not np.isfinite(values).all():
        raise fault(f"the {word} is not finite everywhere", "Replace each NaN or infinity.")
    return values
