"""R dump files, as JAGS and R write them: a series of `name <- value`, arrays by columns."""

from __future__ import annotations

from collections.abc import Iterator

from gibbous.errors import Source
from gibbous.read.data.arrays import Entry
from gibbous.read.data.r_syntax import RParser
from gibbous.read.data.r_values import variable


def read_r_dump(source: Source) -> Iterator[Entry]:
    parser = RParser(source)
    while parser.more():
        if parser.skip(";"):
            continue
        name = parser.label()
        if name is None:
            cure = "Write each variable as y <- c(1.5, 2, NA), and start a comment with #."
            raise parser.unexpected("a name and <-", cure)
        yield from variable(name, parser.value(), str(source.name))
