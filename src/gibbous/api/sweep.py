"""The textbook sweep, as pseudocode and as a script."""

from __future__ import annotations

import os
from pathlib import Path

from gibbous.errors import GibbousError
from gibbous.explain.document import Printable
from gibbous.explain.sweep import pseudocode as written
from gibbous.explain.sweep.script import script
from gibbous.explain.sweep.stages import stages
from gibbous.model.factors import Factors
from gibbous.run.storage.files import check_writable, replacing
from gibbous.updates.scan import Order


def pseudocode(factors: Factors, order: Order, method: str) -> Printable:
    return written.pseudocode(stages(factors, order, method))


def export(
    factors: Factors, path: str | os.PathLike[str] | None = None, order: Order = None
) -> str:
    """The script's text. An existing file is replaced only by a complete one."""
    if path is None:
        return script(factors, stages(factors, order))
    if not isinstance(path, str | os.PathLike):
        raise GibbousError(f"a path is text, not {type(path).__name__}", cure='Write "sampler.py".')
    sources = {s.span.source.name for s in factors.statements}
    check_writable(Path(path), inputs=[Path(name) for name in sources if name])
    text = script(factors, stages(factors, order))
    with replacing(Path(path)) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return text
