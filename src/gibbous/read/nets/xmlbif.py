"""XMLBIF. No entity is expanded, and nothing outside the text is read."""

from __future__ import annotations

import itertools
import re
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from gibbous.errors import GibbousError, Source, Span
from gibbous.read.nets.assembly import Declared, Parsed, Written
from gibbous.read.nets.scanner import numbers_in


def read_xmlbif(source: Source) -> Parsed:
    """Parse the nodes and the tables of an XMLBIF file."""
    root, spans = _parsed(source)
    if len(networks := list(root.iter("NETWORK"))) != 1:
        cause = f"this XML has {len(networks)} NETWORK elements"
        raise GibbousError(cause, spans[root], "Save one network, as XMLBIF.")

    def texts(element: Element, *tags: str) -> list[str]:
        return [(child.text or "").strip() for child in element if child.tag in tags]

    def only(element: Element, tag: str, of: str = "") -> str:
        if len(values := texts(element, tag)) != 1:
            cause = f"the {element.tag}{of} has {len(values)} {tag} elements"
            raise GibbousError(cause, spans[element], "Give it one.")
        return values[0]

    nodes, tables = [], []
    for element in networks[0]:
        span = spans[element]
        if element.tag == "VARIABLE":
            name, kind = only(element, "NAME"), element.get("TYPE", "nature").lower()
            if kind in ("decision", "utility"):
                cause = f"{name} is a {kind} node, not a chance node"
                raise GibbousError(cause, span, "Remove it, or make it one.")
            nodes.append(Declared(name, texts(element, "OUTCOME", "VALUE"), span))
        elif element.tag in ("DEFINITION", "PROBABILITY"):
            name = only(element, "FOR")
            entries = numbers_in(only(element, "TABLE", f" of {name}"), name, span)
            tables.append(Written(name, texts(element, "GIVEN"), span, entries))
    return nodes, tables


def _parsed(source: Source) -> tuple[Element, dict[Element, Span]]:
    """Parse XML with tags and attributes in capitals, and note the place of each element."""
    parser, builder, spans = expat.ParserCreate(), TreeBuilder(), dict[Element, Span]()
    # Python puts a surrogate for a byte that was not UTF-8, and expat cannot be given one.
    text = re.sub("[\ud800-\udfff]", "\ufffd", source.text.lstrip())
    lengths = (len(line) + 1 for line in text.split("\n"))
    lines = list(itertools.accumulate(lengths, initial=len(source.text) - len(text)))

    def here() -> Span:
        start = lines[min(parser.CurrentLineNumber, len(lines)) - 1] + parser.CurrentColumnNumber
        return Span(source, start, start + 1)

    def start(tag: str, attributes: dict[str, str]) -> None:
        spans[builder.start(tag.upper(), {k.upper(): x for k, x in attributes.items()})] = here()

    def refuse(name: str, *_: object) -> NoReturn:
        cure = "Write out the text that it stands for."
        raise GibbousError(f"the XML has the entity {name}, and none is read", here(), cure)

    parser.StartElementHandler, parser.CharacterDataHandler = start, builder.data
    parser.EndElementHandler = lambda tag: builder.end(tag.upper())
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        cure = "In a name, write &lt; for < and &amp; for &."
        cause = f"the XML is broken: {expat.ErrorString(error.code)}"
        raise GibbousError(cause, here(), cure) from None
    return builder.close(), spans
