"""Whether the draws of a fit have converged, and which scalars say that they have not."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.results.diagnostics.estimators import Array, mixing
from gibbous.results.diagnostics.scalars import chunks, drawn_variables, posterior_of
from gibbous.results.diagnostics.screen import mix_plainly
from gibbous.results.diagnostics.switching import Switching, switchings

if TYPE_CHECKING:
    import xarray as xr

R_HAT, ESS = 1.01, 400
FAR_APART = 1.1  # An R-hat that is no matter of a few more draws.

# Among many elements, some miss by chance. One in so many of an array may, if it is by little.
_ONE_IN, _NEAR_R_HAT, _NEAR_ESS = 1000, 1.02, 0.75
_ENOUGH_SEEN = 32  # Scalars. After these, a look that is not thorough stops at a miss.
_WORTH_SCREENING = 64  # Elements of an array.
_WORST_KEPT = 16
_HOPELESS = 0.2  # Past this excess of R-hat, scalars are named in the order of their arrays.

# Where a posterior is improper, chains can wander until the floating-point numbers end, and mix
# well there.
_HUGE, _TINY, _STRAY_SHARE = 1e30, 1e-100, 0.01

# A chain that arrives late spoils a mean with too few draws to show in R-hat. Heavy tails can look
# the same, so one element in so many of an array is let off.
_FIRST_DRAWS, _ONE_LATE_IN = 3, 100

UNKNOWNS = "unknowns"  # An attribute of a fit, in JSON.


def about_unknowns(model: BoundFactors) -> dict[str, str]:
    """Which sampled arrays must keep moving, and whether the posterior could be improper."""
    laws = [(x.name, x.law.distribution) for role, x in model.pieces if role is not Role.OBSERVED]
    definitions = model.store.definitions
    whole = {name for name, _ in laws if all(isinstance(x, Stochastic) for x in definitions[name])}
    whole -= model.store.data.keys()
    found = {
        "continuous": sorted({x for x, law in laws if not law.space.is_discrete}),
        "moving": sorted(whole - {x for x, law in laws if law.space.is_discrete or law.space.rank}),
        "may_be_improper": any(law.draw is None for _, law in laws),
    }
    return {UNKNOWNS: json.dumps(found)}


@dataclass(frozen=True, eq=False)
class Miss:
    """A scalar that has not converged. Its draws are by chain."""

    name: str
    position: int
    r_hat: float
    ess: float
    draws: Array
    is_stray: bool
    is_late: bool

    @property
    def badness(self) -> tuple[bool, bool, float]:
        """The two are put on one scale: R-hat is near 1 + 4 / ESS."""
        excess = min(max(self.r_hat - 1, 4 / self.ess), _HOPELESS)
        return self.is_stray, self.is_late and excess < _HOPELESS, excess


@dataclass
class Assessment:
    worst: list[Miss] = field(default_factory=list)  # The worst first.
    missed: dict[str, int] = field(default_factory=dict)  # How many elements of each array.
    r_hat: float = 1.0
    ess: float = math.inf
    is_complete: bool = True  # Whether every scalar was looked at.
    is_screened: bool = False  # Whether some passed the quick look, and are not in the figures.
    sorted: list[str] = field(default_factory=list)  # Arrays that were judged in increasing order.
    relabelled: Assessment | None = None  # Where labels have switched: with that undone.

    @property
    def has_converged(self) -> bool:
        return not self.missed

    @property
    def is_final(self) -> bool:
        """Whether a longer run could add nothing."""
        found = self.relabelled or self
        return found.has_converged or found.worst[0].is_stray

    @property
    def is_unsettled(self) -> bool:
        """Whether a chain arrived late, or chains are far apart and were so from the first."""
        worst = (self.relabelled or self).worst
        firsts = [x.draws[:, : x.draws.shape[1] // 4] for x in worst if x.r_hat > FAR_APART]
        were_apart = bool(firsts) and bool((mixing(np.array(firsts))[:, 2] > FAR_APART).any())
        return were_apart or any(x.is_late for x in worst)


def assess(fit: xr.DataTree, ess: float, is_thorough: bool = True) -> Assessment:
    """Small arrays go first, since hyperparameters are the likeliest to miss."""
    variables = drawn_variables(posterior_of(fit))
    names = sorted(variables, key=lambda name: variables[name].size)
    attributes: Any = fit.attrs
    about = json.loads(attributes.get(UNKNOWNS, "{}"))
    switched = list(switchings(attributes, variables, only_sorted=True))
    found = _assessed({name: variables[name] for name in names}, switched, about, ess, is_thorough)
    found.sorted = [name for x in switched for name in x.components.names]
    if found.missed and len(more := list(switchings(attributes, variables))) > len(switched):
        free = {name: variables[name] for name in names if not any(name in x.tied for x in more)}
        found.relabelled = _assessed(free, more, about, ess, is_thorough)
    return found


def _assessed(
    variables: Mapping[str, xr.Variable],
    switched: Sequence[Switching],
    about: Mapping[str, Any],
    wanted: float,
    is_thorough: bool,
) -> Assessment:
    found, seen = Assessment(), 0
    for name, variable in variables.items():
        start, near, size = 0, list[Miss](), math.prod(variable.shape[2:])
        excused, excused_late = size // _ONE_IN, size // _ONE_LATE_IN
        quickly = wanted if size >= _WORTH_SCREENING and not is_thorough else None
        found.is_screened |= quickly is not None
        chunked = chunks(name, variable, switched)
        for draws, r_hat, ess, is_stray in _measured(name, chunked, about, quickly):
            found.r_hat, found.ess = max(found.r_hat, r_hat.max()), min(found.ess, ess.min())
            is_late = _are_late(draws) & (name in about.get("continuous", ()))
            excused_late -= int(is_late.sum())
            is_late &= excused_late < 0
            is_far = (r_hat >= _NEAR_R_HAT) | (ess < _NEAR_ESS * wanted) | is_stray | is_late
            for k in map(int, np.flatnonzero(is_far | (r_hat >= R_HAT) | (ess < wanted))):
                flags = is_stray[k], is_late[k]
                near.append(Miss(name, start + k, r_hat[k], ess[k], draws[k], *flags))
            if len(near) > excused or is_far.any():
                found.missed[name] = found.missed.get(name, 0) + len(near)
                ranked = sorted(found.worst + near, key=lambda x: x.badness, reverse=True)
                found.worst, near, excused = ranked[:_WORST_KEPT], [], 0
            start, seen = start + len(draws), seen + len(draws)
            if found.missed and seen > _ENOUGH_SEEN and not is_thorough:
                found.is_complete = False
                return found
    return found


@np.errstate(invalid="ignore", over="ignore")
def _are_late(draws: Array) -> NDArray[np.bool_]:
    """Whether a chain's first draws are further from the last quarter than that is wide."""
    if draws.shape[2] < 4 * _FIRST_DRAWS:
        return np.zeros(len(draws), bool)
    first, last = draws[..., :_FIRST_DRAWS], draws[..., -(draws.shape[2] // 4) :]
    lowest, highest = last.min(axis=(1, 2)), last.max(axis=(1, 2))
    gaps = np.maximum(first.min(2).max(1) - highest, lowest - first.max(2).min(1))
    return np.asarray(gaps > highest - lowest)


def _measured(
    name: str, chunked: Iterable[Array], about: Mapping[str, Any], quickly: float | None
) -> Iterator[tuple[Array, Array, Array, NDArray[np.bool_]]]:
    """For each chunk: its draws, R-hat, the lesser ESS, and whether each scalar has strayed.

    `quickly` is an ESS. What plainly has that much is not measured, and counts as perfect.
    """
    can_stray = about.get("may_be_improper") and name in about["continuous"]
    for draws in chunked:
        # A quantity that is undefined in some draws is judged with those as its highest.
        if (is_nan := np.isnan(draws)).any():
            draws = np.where(is_nan, np.inf, draws)
        is_ranked = ~mix_plainly(draws, quickly) if quickly else np.ones(len(draws), bool)
        table = np.tile([np.inf, np.inf, 1.0], (len(draws), 1))
        table[is_ranked] = mixing(draws[is_ranked])
        bulk, tail, r_hat = table.T
        ess, is_stray = np.minimum(bulk, tail), np.zeros(len(draws), bool)
        if (is_undefined := np.isnan(r_hat)).any():
            is_constant = (draws == draws[:, :1, :1]).all(axis=(1, 2))
            is_fixed = is_constant & (draws.shape[2] > 1)
            if name in about.get("moving", ()):
                is_fixed &= is_nan.all(axis=(1, 2))
            r_hat[is_undefined] = np.where(is_fixed, 1, np.inf)[is_undefined]
            ess[is_undefined] = np.where(is_fixed, np.inf, 1)[is_undefined]
        if can_stray and draws.size:
            sizes = np.where(is_nan, 1, abs(draws))
            strays = (sizes > _HUGE) | ((sizes < _TINY) & (sizes > 0))
            is_stray = strays.mean(axis=(1, 2)) > _STRAY_SHARE
        yield draws, r_hat, ess, is_stray
