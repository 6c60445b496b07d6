"""The textbook sweep, as pseudocode and as a script."""

from __future__ import annotations

from pathlib import Path

from gibbous.arguments import File, path_of
from gibbous.explain.document import Printable
from gibbous.explain.sweep import pseudocode as written
from gibbous.explain.sweep.script import script
from gibbous.explain.sweep.stages import stages
from gibbous.model.factors import Factors
from gibbous.plan.scan import Order
from gibbous.writing import check_writable, replacing


def pseudocode(factors: Factors, order: Order, method: str) -> Printable:
    return written.pseudocode(stages(factors, order, method))


def export(factors: Factors, path: File | None = None, order: Order = None) -> str:
    """The script's text. An existing file is replaced only by a complete one."""
    if factors.facts.store is None:
        factors = Factors(factors.statements, factors.facts, is_corrected=True)
    if path is None:
        return script(factors, stages(factors, order))
    sources = {s.span.source.name for s in factors.statements}
    check_writable(path := path_of(path, "sampler.py"), [Path(name) for name in sources if name])
    text = script(factors, stages(factors, order))
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return text
