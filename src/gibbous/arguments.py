"""Checking the plain arguments of the calls that users make."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection, Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from gibbous.errors import GibbousError, did_you_mean, listing, number

File: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str] | None

LARGEST_COUNT = 10**15  # Of sweeps, say. Doubles and 64-bit counters hold it exactly.
LARGEST_SEED = 2**256


def check_whole(least: int, most: int = LARGEST_COUNT, /, **given: Any) -> None:
    """Check that each named argument is a whole number from `least` to `most`."""
    allowed = f"from {least} to {most:,}" if most < LARGEST_COUNT else f"{least} or more"
    for name, value in given.items():
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        if is_whole and abs(int(value)) > max(most, LARGEST_COUNT):  # Perhaps too long to print.
            cause = f"{name} is beyond the limit of {number(most)}"
            raise GibbousError(cause, cure="Choose a smaller number.")
        if not (is_whole and least <= value <= most):
            raise GibbousError(f"{name} is {value!r}, but must be a whole number, {allowed}")


def checked_seed(seed: int | None) -> int:
    """Check a seed, or make a random one if none is given."""
    check_whole(0, LARGEST_SEED, seed=(seed := secrets.randbits(63) if seed is None else seed))
    return int(seed)


def path_of(given: object, example: str = "fit.nc") -> Path:
    """Return a user's path, in which a leading ~ is the home folder, as in a shell."""
    if not isinstance(given, str | os.PathLike):
        raise GibbousError(
            f"a path is text, not {type(given).__name__}", cure=f'Write "{example}".'
        )
    return Path(os.path.expanduser(given))


def name_list(given: object) -> list[str]:
    """List one name, several or None. Anything else becomes a name, for the caller to refuse."""
    if isinstance(given, str) or not isinstance(given, Iterable | None):
        return [str(given)]
    return list(dict.fromkeys(map(str, () if given is None else given)))


def split_names(given: object) -> list[str]:
    """List several names, or split one text at its commas. Repeats are kept."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [name.strip() for name in str(given).split(",")]
    return list(map(str, given))


def chosen(known: Collection[str], given: Names, group: str = "the posterior") -> list[str]:
    """Check some names of variables in a group of a fit, or by default return them all."""
    names = list(known) if given is None else name_list(given)
    for name in names:
        if name not in known:
            cure = f"{did_you_mean(name, known)}It has {listing(known) or 'none'}."
            raise GibbousError(f"{group} has no variable {name}", cure=cure)
    return names
