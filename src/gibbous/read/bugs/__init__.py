"""BUGS and JAGS text, into statements."""

from __future__ import annotations

import re

from gibbous.errors import Source
from gibbous.model.statements import Specification, Values
from gibbous.read.bugs.dialects import read_in_dialect
from gibbous.read.bugs.syntax import parse
from gibbous.read.bugs.unused import warn_of_unused_data
from gibbous.read.text import plain

__all__ = ["read_bugs"]


def read_bugs(source: Source, data: Values | None, dialect: str | None = None) -> Specification:
    """The data, if there are any yet, settle which names exist and how many axes each has.

    The dialect, "jags" or "bugs", is needed only where both could read the text, and differently.
    """
    source = Source(re.sub("\r(?!\n)", "\n", plain(source).text), source.name)
    tree = parse(source)
    specification = read_in_dialect(tree, source, data, dialect)
    warn_of_unused_data(tree, specification, data or {})
    return specification
