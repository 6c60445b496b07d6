"""The demonstration that a Gibbs update is a Metropolis-Hastings update that always accepts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbous.errors import GibbousError
from gibbous.explain.derivation import wording
from gibbous.explain.derivation.result import PrintedConditional
from gibbous.explain.derivation.values import NodeAtState, arrays_at, moved
from gibbous.explain.document import DocumentPart, Equations, Paragraph, Printable
from gibbous.explain.formulae.breaking import pieces
from gibbous.explain.maths import (
    COMMA,
    EQUALS,
    FOLLOWS,
    NOTHING,
    REST,
    SPACE,
    Maths,
    density,
    lines,
    plain,
    quotient,
)
from gibbous.model.binding import Values
from gibbous.model.evaluation.joint import log_density
from gibbous.model.factors import BoundFactors
from gibbous.model.tables import Floats


def ratio_of(result: PrintedConditional, state: Values | None, proposal: Floats | None) -> Ratio:
    """Set out the Metropolis-Hastings ratio of an exact draw, with numbers if there is a state."""
    if result.family is None:
        cause = f"{result.target.label} is not drawn exactly, so there is no such ratio"
        raise GibbousError(cause, cure="Its derivation says how it is updated.")
    logs = None if state is None else _log_ratios(result, state, proposal)
    write = result.write
    written, where = wording.law(result, write)
    written += wording.condition(result, write)
    return Ratio(write(result.node), written, where, pieces(write, result.kernel), logs)


@dataclass(frozen=True, repr=False)
class Ratio(Printable):
    """The working of the ratio r = p(x*) q(x) / (p(x) q(x*)), where q is the full conditional."""

    node: Maths
    law: Maths
    where: Sequence[tuple[Maths, Maths]]  # Definitions of the law's letters.
    kernel: Sequence[Maths]
    logs: tuple[float, float] | None  # Of the ratio of the p's, and of that of the q's.

    @property
    def ratio(self) -> float:
        """The ratio, which is 1 by algebra. At a state it is computed from p and from q."""
        return 1.0 if self.logs is None else math.exp(sum(self.logs))

    def blocks(self) -> Sequence[DocumentPart]:
        old, new = self.node, self.node.within("@*", "{@}^{*}")

        def flow(a: Maths, b: Maths) -> Maths:
            return density(joint(a)) + SPACE + b.within("q(@)")

        def joint(x: Maths) -> Maths:
            return COMMA.join([x, REST])

        def cancelled(a: Maths, b: Maths) -> Maths:
            return SPACE.join([a.within("c g(@)", r"c\, g(@)"), b.within("g(@)/Z")])

        blocks: list[DocumentPart] = [
            Paragraph("Propose ", new, " from the full conditional, ", plain("q"), ":"),
            Equations((new, FOLLOWS + self.law), *self.where),
            Paragraph("The derivation collects the joint density into the kernel"),
            Equations(*lines(old.within("g(@)"), EQUALS, self.kernel)),
            Paragraph(
                "so ", density(joint(old)) + old.within(" = c g(@)", r" = c\, g(@)"), " and ",
                old.within("q(@) = g(@)/Z"), ", where ", plain("c"), " and ", plain("Z"),
                " are free of ", old,
                ". The Metropolis-Hastings ratio is",
            ),
            Equations(
                (plain("r"), EQUALS + quotient(flow(new, old), flow(old, new))),
                (NOTHING, EQUALS + quotient(cancelled(new, old), cancelled(old, new))),
                (NOTHING, plain("= 1")),
            ),
            Paragraph("Every proposal is accepted, so there is no need to work the ratio out."),
        ]  # fmt: skip
        if self.logs:
            joint_part, proposal_part = (f"{x:.6g}" for x in self.logs)
            numbers = (
                f"{joint_part} and that of the q's is {proposal_part}, so r = {self.ratio:.6g}."
            )
            blocks.append(Paragraph("At this state, the log ratio of the p's is ", numbers))
        return blocks


def _log_ratios(
    result: PrintedConditional, state: Values, proposal: Floats | None
) -> tuple[float, float]:
    from gibbous.explain.derivation.frozen import frozen, rows_at

    factors, target = result.factors, result.target
    if not isinstance(factors, BoundFactors):
        raise GibbousError("this model has no data yet", cure="Leave out the state, or give data=.")
    arrays = {name: x for name, x in state.items() if name in result.tidier.names}
    rows = rows_at(result, state, arrays_at(result, arrays, [target.node]))
    if rows.size != 1:
        cure = "Ask for one element by its numbers."
        raise GibbousError(f"{target.label} stands for {rows.size} updates", cure=cure)
    site, law = NodeAtState(target, rows.row(0)), frozen(result, state)
    old = site(target.node)
    new = np.asarray(law.rvs(random_state=0) if proposal is None else proposal, float)
    log_q = law.logpmf if target.space.is_discrete else law.logpdf
    if new.size != old.size or not np.isfinite(log_q(new := new.reshape(old.shape))):
        raise GibbousError(
            f"{target.label} cannot take that value", cure="Propose one in its support."
        )
    before, after = (log_density(factors, x) for x in (arrays, moved(site, arrays, new)))
    if not math.isfinite(before):
        raise GibbousError("the joint density is 0 at this state", cure="Give a valid state.")
    return after - before, float(log_q(old) - log_q(new))
