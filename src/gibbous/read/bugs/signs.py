"""What a parse tree shows of its dialect, and where the two dialects would read it differently."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gibbous.errors import Source
from gibbous.read.bugs.densities import DENSITY_FUNCTIONS, OF_NODE
from gibbous.read.bugs.syntax import Tree, regrouped_range, span_of, statements_in, target_of

_BUGS_NAMES = {"dflat", "dloglik", "car.normal", "car.proper", "gen.gamma", "ranked", "gammap"}
_BUGS_NAMES |= {"min.bound", "max.bound", "dgeom", "dgeom0", "dgeom1", *OF_NODE}
_BUGS_FORMS = {("rank", 2), ("df", 4)}
_BUGS_PREFIXES = ("cdf.", "pdf.", "dev.")
_JAGS_DISTRIBUTIONS = {"dinterval", "dround", "dsum", "sum", "dmnorm.vcov", "dnormmix", "dbetabin"}
_JAGS_DISTRIBUTIONS |= {"dscaled.gamma", "dscaled.wishart", "dordered.logit", "dordered.probit"}
_JAGS_FUNCTIONS = {"ifelse", "c", "rep", "length", "dim", "order", "t"}
_JAGS_NODES = {"declarations", "data", "power", "matrix_product", "comparison", "both", "either"}

_DIFFERENCES = {
    "range": "JAGS reads 1:n+1 as (1:n)+1, and BUGS as 1:(n+1). Add the brackets that you mean",
    "I": "JAGS reads I(, ) as truncation, and BUGS as censoring. Write T(, ) or C(, )",
    "trunc": "JAGS's trunc rounds towards zero, and that of BUGS rounds down. Keep its argument "
    "from being negative",
    "dhyper": "JAGS's arguments are (marked, unmarked, drawn, odds), and those of BUGS are "
    "(marked, drawn, total, odds). Check which you have",
}


def dialect_shown(tree: Tree, source: Source) -> str | None:
    """The only dialect in which the text is valid, if there is exactly one."""
    shown = set(_signs(tree, source))
    return shown.pop() if len(shown) == 1 else None


def _signs(tree: Tree, source: Source) -> Iterator[str]:
    laws = {id(node.children[1]) for node in tree.find_data("stochastic")}
    for node in tree.iter_subtrees_topdown():
        if node.data in _JAGS_NODES:
            yield "jags"
        elif node.data == "bounds" and node.children[0] == "C":
            yield "bugs"
        elif node.data == "deterministic":
            left, right = (span_of(side, source) for side in node.children)
            if source.text[left.stop : right.start].lstrip().startswith("="):
                yield "jags"
        elif node.data == "call":
            yield from _signs_in_call(node, is_law=id(node) in laws)
    forms: dict[Any, str] = {}
    for node, loops in statements_in(tree.children[-1]):
        place = tuple(map(id, loops)), target_of(node)
        if forms.setdefault(place, node.data) != node.data:
            yield "bugs"  # Transform, then observe.


def _signs_in_call(node: Tree, is_law: bool) -> Iterator[str]:
    name, *arguments = node.children
    is_bugs_form = (name, len(arguments)) in _BUGS_FORMS and (name == "df") == is_law
    if name in _BUGS_NAMES or name.startswith(_BUGS_PREFIXES) or is_bugs_form:
        yield "bugs"
    elif not is_law and (name in _JAGS_FUNCTIONS or name in DENSITY_FUNCTIONS):
        yield "jags"
    if is_law and (name in _JAGS_DISTRIBUTIONS or not all(map(_is_node_or_number, arguments))):
        yield "jags"


def _is_node_or_number(node: Tree) -> bool:
    is_signed = node.data == "prefixed" and node.children[1].data == "number"
    return is_signed or node.data in ("number", "reference")


def differences(tree: Tree) -> Iterator[tuple[Tree, str]]:
    """The places that the dialects read differently, each with what to tell the user."""
    for node in tree.iter_subtrees_topdown():
        if node.data in ("sum", "product") and regrouped_range(node):
            yield node, _DIFFERENCES["range"]
        elif node.data in ("bounds", "call") and node.children[0] in _DIFFERENCES:
            yield node, _DIFFERENCES[node.children[0]]
