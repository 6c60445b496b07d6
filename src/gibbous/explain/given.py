"""The sweep of hand-written conditionals, in the user's own words."""

from __future__ import annotations

from collections.abc import Sequence

from gibbous.algebra.printing import loop_text
from gibbous.explain.document import Document, Items, Paragraph
from gibbous.model.statements import Stochastic


def statement_wording(statement: Stochastic) -> str:
    """Quote a hand-written conditional, with the loops around it."""
    loops = statement.domain.loops
    passes = (f", for {loop_text(x)}" for x in loops)
    return " ".join(statement.span.text.split()) + "".join(passes)


def given_sweep(steps: Sequence[str], is_random: bool) -> Document:
    """Write the pseudocode of a sweep, from the wording of each of its draws."""
    how = (
        "make as many picks at random as there are steps here" if is_random else "take these steps"
    )
    return Document(
        Paragraph(f"In each sweep, {how}, always with the newest values of the other unknowns."),
        Items((Paragraph(f"Draw {step}.") for step in steps), numbered=True),
        Paragraph("Successive draws are dependent, even once the chain is at equilibrium."),
    )
