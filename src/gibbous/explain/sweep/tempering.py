"""The pseudocode of parallel tempering, which goes after that of the sweep that it wraps."""

from __future__ import annotations

from gibbous.explain.document import (
    Document,
    DocumentPart,
    Equations,
    Heading,
    Items,
    Paragraph,
    Printable,
)
from gibbous.explain.maths import Maths, plain

_BETA, _STATE = Maths("β", r"\beta "), Maths("θ", r"\theta ")
_LADDER = Maths("1 = β₀ > β₁ > … > βₙ = 0", r"1 = \beta_0 > \beta_1 > \ldots > \beta_n = 0")
_PATH = (
    Maths("pᵣ(θ)", r"p_r(\theta)"),
    Maths(
        "∝ p(θ)^βᵣ Σₖ wᵣₖ qₖ(θ)^(1 - βᵣ)",
        r"\propto p(\theta)^{\beta_r} \sum_k w_{rk} \, q_k(\theta)^{1 - \beta_r}",
    ),
)
_COMPONENT = Maths("qₖ", "q_k")
_CHOICE = Maths("wᵣₖ qₖ(θᵣ)^(1 - βᵣ)", r"w_{rk} \, q_k(\theta_r)^{1 - \beta_r}")
_ACCEPTANCE = (
    Maths("α", r"\alpha"),
    Maths(
        "= min(1, pᵣ(θᵣ₊₁) pᵣ₊₁(θᵣ) / (pᵣ(θᵣ) pᵣ₊₁(θᵣ₊₁)))",
        r"= \min\left(1, \frac{p_r(\theta_{r+1}) \, p_{r+1}(\theta_r)}"
        r"{p_r(\theta_r) \, p_{r+1}(\theta_{r+1})}\right)",
    ),
)


def with_tempering(sweep: Printable) -> Document:
    """Add the ladder and its swaps to the pseudocode of a sweep."""
    r, k = plain("r"), plain("k")
    steps: list[list[DocumentPart]] = [
        [Paragraph(
            "At each rung ", plain("0 < r < n"), ", pick ", k, " with probability proportional to ",
            _CHOICE, ". Then update each unknown in turn, from its conditional above to the power ",
            _BETA, ", times its part of ", _COMPONENT, " to the power ", plain("1 - ") + _BETA, ".",
        )],
        [Paragraph("At rung ", plain("n"), ", draw a fresh state from the reference.")],
        [
            Paragraph(
                "For each even ", r, " before an even sweep, and each odd ", r, " before an odd ",
                "one, swap the states of rungs ", r, " and ", plain("r + 1"), " with probability",
            ),
            Equations(_ACCEPTANCE),
        ],
    ]  # fmt: skip
    return Document(
        *sweep.blocks(),
        Heading("Parallel tempering"),
        Paragraph(
            "The chain is rung 0 of a ladder, ", _LADDER, ". Rung ", r, " holds a state ", _STATE,
            " of all the unknowns, whose density is",
        ),
        Equations(_PATH),
        Paragraph(
            "The reference has a component ", _COMPONENT, " for each mode that is known. ",
            "Before each sweep of the chain:",
        ),
        Items(steps, numbered=True),
        Paragraph(
            "Keep only the draws of rung 0. A second ladder from the same chain leads to a wide ",
            "reference, such as the prior, and swaps with it before the other sweeps.",
        ),
    )  # fmt: skip
