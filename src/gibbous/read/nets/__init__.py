"""Discrete Bayes nets: from BIF, XMLBIF and Hugin NET, from tables in Python, and from pgmpy."""

from __future__ import annotations

import re

from gibbous.errors import GibbousError, Source, Span
from gibbous.model.nets.net import BayesNet
from gibbous.read.nets.assembly import assembled
from gibbous.read.nets.bif import read_bif
from gibbous.read.nets.hugin import read_hugin
from gibbous.read.nets.xmlbif import read_xmlbif

_OPENING = re.compile(r"(?:\s+|(?://|%)[^\n]*|/\*.*?\*/)*+(<|\w*)", re.DOTALL)
_READERS = {
    "<": read_xmlbif,
    **dict.fromkeys(["network", "variable", "probability"], read_bif),
    **dict.fromkeys(["net", "class", "node", "discrete", "continuous", "potential"], read_hugin),
}


def read_net(source: Source) -> BayesNet:
    """Read a network from BIF, XMLBIF or Hugin NET. Its first word tells the format."""
    opening = _OPENING.match(source.text)
    assert opening
    if opening[1].lower() not in _READERS:
        cure = "BIF starts with 'network', Hugin NET with 'net', and XMLBIF with '<'."
        cause = "this is not a Bayes net in a format that gibbous reads"
        raise GibbousError(cause, Span(source, *opening.span(1)), cure)
    return assembled(*_READERS[opening[1].lower()](source))
