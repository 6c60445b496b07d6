"""The modes that a ladder knows, each as the moments of some draws, and their rows of its table."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from gibbous.model.statements import Stochastic
from gibbous.model.tables import Floats
from gibbous.run.engine.chains import ChainState
from gibbous.run.tempering.code import LadderCode
from gibbous.run.tempering.references import FeatureMoments

# Two walks are apart if the features whose squared distance, in standard deviations, is over the
# first number add up to over the second. Those that are only a little apart get a component each,
# but count as one mode, since a chain that mixes slowly makes such walks within a mode.
APART, FAR_APART = (1.5, 12.0), (6.0, 25.0)
_MIN_VARIANCE_RATIO = 400.0  # At which they are far apart in any case.


@dataclass(eq=False)
class Component:
    """A place: one state in it, and the moments of each reference's features, from some `walks`.

    `log_masses` is the logarithm of ∫ π^β q^(1 - β) at each of the `betas`, which rise from 0 to 1.
    """

    example: Floats
    moments: list[FeatureMoments]
    mode: int = 0  # Components that are not far apart have the same number.
    walks: int = 1
    betas: Floats | None = None
    log_masses: Floats | None = None
    doubt: float = 0.0  # How far the last of them may be out.

    @property
    def log_weight(self) -> float:
        """The logarithm of its posterior mass, up to a constant that all modes share."""
        return np.inf if self.log_masses is None else float(self.log_masses[-1])

    @property
    def is_finite(self) -> bool:
        """Whether all its moments are."""
        return all(np.isfinite(x.variance).all() for x in self.moments)

    def log_mass(self, beta: float) -> float:
        """Interpolate `log_masses`."""
        assert self.betas is not None and self.log_masses is not None
        return float(np.interp(beta, self.betas, self.log_masses))

    @np.errstate(all="ignore")
    def is_apart_from(
        self, other: Component, code: LadderCode, limits: tuple[float, float]
    ) -> bool:
        """Say whether two are at least `APART`, or `FAR_APART`."""
        distance = 0.0
        for reference, a, b in zip(code.references, self.moments, other.moments, strict=True):
            first, second = (x.variance + reference.min_variance + 1e-300 for x in (a, b))
            if (np.maximum(first / second, second / first) > _MIN_VARIANCE_RATIO).any():
                return True
            squares = 2 * (a.mean - b.mean) ** 2 / (first + second)
            distance += squares[squares > limits[0]].sum()
        return distance > limits[1]


def log_shares(components: Sequence[Component]) -> Floats:
    """Return the log posterior probability of each. Those of one mode each measure all its mass."""
    modes = np.array([x.mode for x in components])
    masses = np.array([x.log_weight for x in components]) - np.log(np.bincount(modes)[modes])
    return np.asarray(special.log_softmax(masses))


def pooled(components: Sequence[Component], counts: Sequence[float]) -> list[FeatureMoments]:
    """Return the moments of a mixture of some components."""
    shares, result = np.array(counts) / sum(counts), []
    for parts in zip(*(x.moments for x in components), strict=True):
        means, variances = np.array(parts).transpose(1, 0, 2)
        mean = shares @ means
        result.append(FeatureMoments(mean, shares @ (variances + (means - mean) ** 2)))
    return result


def longest_stay(stretches: Sequence[Component], code: LadderCode) -> Component:
    """Join the most stretches of a walk, in a row, that are in one mode.

    A component across two modes would fit neither, and its weight could not be measured. If no two
    stretches are in one mode, the chain is only slow, and all of them are joined.
    """
    stays = [[stretches[0]]]
    for before, x in itertools.pairwise(stretches):
        if x.is_apart_from(before, code, FAR_APART):
            stays.append([])
        stays[-1].append(x)
    stay = max(reversed(stays), key=len) if len(stays) < len(stretches) else stretches
    return Component(stay[-1].example, pooled(stay, [1] * len(stay)))


def features_of(chains: ChainState, code: LadderCode) -> list[Floats]:
    """Return the features of each reference, by feature and chain."""
    return [x.features(chains.read(x.name, x.positions)) for x in code.references]


def table_row(
    code: LadderCode, moments: Sequence[FeatureMoments], kept: Collection[Stochastic]
) -> Floats:
    """Fit the references to some moments, but for those of the pieces whose priors are `kept`."""
    fits = [x.fit(y) for x, y in zip(code.references, moments, strict=True)]
    constant = sum(
        c for x, (_, c) in zip(code.references, fits, strict=True) if x.piece not in kept
    )
    parameters = [x.ravel() for x, _ in fits] or [np.zeros(1)]
    return np.concatenate([[constant], [x in kept for x in code.numbers], *parameters])
