"""Data that a model never reads. Usually harmless, but a misspelt name drops observations."""

from __future__ import annotations

import difflib

from gibbous.errors import listing, warn
from gibbous.model.statements import Specification, Stochastic, Values
from gibbous.read.bugs.syntax import Tree


def warn_of_unused_data(tree: Tree, specification: Specification, data: Values) -> None:
    used = {str(node.children[0]) for node in tree.find_data("reference")}
    if not (unused := sorted(data.keys() - used)):
        return
    drawn = {s.name for s in specification.statements if isinstance(s, Stochastic)}
    computed = {s.name for s in specification.statements if not isinstance(s, Stochastic)}
    unobserved = drawn - data.keys() - {s.name for s in specification.preparations}
    by_lower_case = {name.lower(): name for name in unobserved - computed}
    messages = [
        f"the data hold {name}, which the model does not use, and no values for "
        f"{by_lower_case[nearest]}. If that is the same variable, give it one name in both."
        for name in unused
        for nearest in difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.85)
    ]
    if not messages and drawn and unobserved == drawn and not drawn & computed:
        messages.append(
            f"nothing is observed, and the model does not use {listing(unused)} in the data. "
            "To observe a variable, give it the same name in both."
        )
    for message in messages:
        warn(message)
