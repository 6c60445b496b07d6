"""From a fit back to the model that made it."""

from __future__ import annotations

import json
import re
import warnings
from typing import TYPE_CHECKING, Any

from gibbous.errors import GibbousError, GibbousWarning, Source
from gibbous.read.data import Data
from gibbous.results.origin import Recipe, recipe_of

if TYPE_CHECKING:
    import xarray as xr

_WORD = r"#[^\r\n]*|/\*[\s\S]*?\*/|[A-Za-z][\w.]*"  # A comment counts as one.


def named_in(text: str, data: Data) -> Data:
    """The other columns of a table are no part of a model, and must not travel with its fits."""
    words = set(re.findall(_WORD, text))
    return data.only(words)


def remade(fit: xr.DataTree, makers: type) -> Any:
    """By the static method `from_<kind>` of `makers`."""
    recipe = _recipe(fit)
    if recipe.kind == "fit" or not hasattr(makers, f"from_{recipe.kind}"):
        cause = "this fit's model was not made from text, so the fit cannot hold it"
        raise GibbousError(cause, cure="Make the model again in Python, and give it the fit.")
    return made_by(recipe, makers)


def made_by(recipe: Recipe, makers: type) -> Any:
    maker, data = f"from_{recipe.kind}", {"data": recipe.data} if recipe.data else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GibbousWarning)  # They were given the first time.
        return getattr(makers, maker)(Source(recipe.text), **data, **recipe.options)


def compile_options(fit: xr.DataTree) -> dict[str, Any]:
    """Of the sampler that made a fit."""
    options: dict[str, Any] = json.loads(fit.attrs.get("recipe", "{}")).get("compiled", {})
    return options | ({"updates": Source(text)} if (text := options.get("updates")) else {})


def _recipe(fit: xr.DataTree) -> Recipe:
    try:
        return recipe_of(fit)
    except (KeyError, ValueError, TypeError):
        cause = "this fit lacks the record of its model and data"
        raise GibbousError(cause, cure="Use it whole, as it came from sample().") from None
