"""A call that does not fit its signature is a fault in the model, like any other."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from gibbous.errors import did_you_mean, listing
from gibbous.read.python.places import fault

P = ParamSpec("P")
R = TypeVar("R")


def by_keyword(make: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function whose parameters all go by keyword, to give the user's errors."""
    known = dict(inspect.signature(make).parameters)
    is_method = known.pop("self", None) is not None

    @functools.wraps(make)
    def checked(*arguments: P.args, **named: P.kwargs) -> R:
        check_call(make.__name__, known, len(arguments) > is_method, named)
        return make(*arguments, **named)

    return checked


def check_call(
    name: str, known: Mapping[str, inspect.Parameter], by_position: bool, named: Mapping[str, Any]
) -> None:
    """Check that a call gives each required parameter, by keyword, and no others."""
    cure = f"{name} takes {listing(f'{word}=' for word in known) or 'no parameters'}."
    if by_position:
        raise fault(f"the parameters of {name} go by keyword, so that none is mixed up", cure)
    for word in (word for word in named if word not in known):
        raise fault(f"{name} has no parameter {word}", did_you_mean(word, known) + cure)
    for word in (w for w, p in known.items() if p.default is p.empty and named.get(w) is None):
        raise fault(f"{name} needs {word}=", cure)
