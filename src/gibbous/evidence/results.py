"""`Evidence` and `BayesFactor`: the figures that users get."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from gibbous.errors import GibbousError, listing
from gibbous.evidence.meaning import Meaning


@dataclass(frozen=True, repr=False)
class Evidence:
    """The natural logarithm of the probability, or the density, of a model's data.

    Attributes:
        value: The logarithm. For a bare density, it is that of the normalising constant.
        error: Its Monte Carlo standard error, which is 0 if it is exact but for rounding.
        method: How it was found, in words.
    """

    value: float
    error: float
    method: str
    meaning: Meaning = field(default_factory=Meaning)

    @property
    def caveats(self) -> tuple[str, ...]:
        """A sentence for each part of the model that may not be normalised."""
        return self.meaning.caveats

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        figure = _with_error(self.value, self.error)
        return "\n".join([f"The {self.meaning.quantity} is {figure}.", self.method, *self.caveats])

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """The ratio of the evidence for one model to that for another (Kass and Raftery, 1995).

    Attributes:
        first: The evidence above the line.
        second: The evidence below it.
    """

    first: Evidence
    second: Evidence

    def __post_init__(self) -> None:
        check_comparable(self.first.meaning, self.second.meaning)

    @property
    def log_value(self) -> float:
        """The natural logarithm of the factor."""
        return self.first.value - self.second.value

    @property
    def log_error(self) -> float:
        """The standard error of that logarithm, which is about the factor's relative error."""
        return math.hypot(self.first.error, self.second.error)

    @property
    def value(self) -> float:
        """The factor itself. Over 1, it favours the first model."""
        return math.exp(self.log_value) if self.log_value < 709 else math.inf

    @property
    def caveats(self) -> tuple[str, ...]:
        """Those of both models, and one if a mass is compared with a density."""
        first, second = self.first.meaning, self.second.meaning
        shared = {*first.observed.values()} & {*second.observed.values()}
        mixed = [
            k for k, x in first.observed.items() if x in shared & (first.discrete ^ second.discrete)
        ]
        caveat = (
            f"One model gives {listing(mixed)} a probability and the other a density, which stands "
            "for the probability of an interval of width 1."
        )
        return (*dict.fromkeys([*first.caveats, *second.caveats]), *[caveat] * bool(mixed))

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        size = abs(self.log_value)
        odds = f"{math.exp(size):,.3g}" if size < math.log(999) else f"10^{size / math.log(10):.1f}"
        winner = "second" if self.log_value < 0 else "first"
        lead = f"The data favour the {winner} model by {odds} to 1"
        if size <= max(2 * self.log_error, 1e-9):
            lead = "The data favour neither model, within the error"
        figure = _with_error(self.log_value, self.log_error)
        return "\n".join([f"{lead}: the log Bayes factor is {figure}.", *self.caveats])

    __repr__ = __str__


def check_comparable(first: Meaning, second: Meaning) -> None:
    """Raise an error unless two models explain the same values, whatever they name them."""
    if first.quantity != second.quantity:
        cause = "there is no Bayes factor between a bare density and a model of some data"
        raise GibbousError(cause, cure="Subtract their log_evidence values, if that is meant.")
    for which, one, other in (("first", first, second), ("second", second, first)):
        extra = Counter(one.observed.values()) - Counter(other.observed.values())
        names = [k for k, x in one.observed.items() if extra[x] and x not in other.perhaps_observed]
        if names:
            raise GibbousError(
                f"the models do not explain the same data: only the {which} observes these values "
                f"of {listing(names)}",
                cure="Give both the same observed arrays, in the same order and on the same scale.",
            )


def _with_error(value: float, error: float) -> str:
    """Write a figure with as many places as show two digits of its error."""
    if not error:
        return f"{value + 0.0:.4f}"
    places = min(max(1 - math.floor(math.log10(error)), 0), 6)
    return f"{value:.{places}f} ± {error:.{places}f}"
