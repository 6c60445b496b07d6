"""Filling in the templates. Every choice is Hypothesis's, and shrinks towards its first option."""

import re
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from random_models import grammar
from random_models.forms import Block, Form
from random_models.grammar import COUNTERS, OWN_AXES
from random_models.motifs import MOTIFS

_AXIS_OF = {counter: axis for axis, counters in COUNTERS.items() for counter in counters}
_DEEPEST = 4  # Holes within holes.


class Array(NamedTuple):
    name: str
    kind: str
    axes: str  # Without the kind's own.


class Draft:
    """`loops` are always the counters that are in scope. Parents are written before children."""

    def __init__(self, draw, motifs=MOTIFS, sizes=grammar.SIZES):
        self._templates = motifs
        self._draw, self._blocks, self._arrays, self._names, self._depth = draw, [], [], 0, 0
        self.sizes = {axis: self.pick(options) for axis, options in sizes.items()}
        self.rng = np.random.default_rng(self.pick(range(256)))
        self.data, self.motifs = {}, []
        self._unknowns_left = self.pick([0, 1, 1, 2, 2, 2, 3, 3, 4])
        self._formulae_left = self.pick([0, 0, 1, 1, 2, 3, 5])

    def pick(self, options):
        return options[self._draw(st.integers(0, len(options) - 1))]

    def once_in(self, times):
        return self.pick(range(times)) == times - 1

    @property
    def form(self):
        return Form(tuple(self._blocks), self.sizes, {})

    def add_motif(self):
        self.motifs.append(name := self.pick(list(self._templates)))
        text = self._chosen(self._templates[name])
        defined = dict.fromkeys(re.findall(r"[:;] (?:\w+\.)?(\w)(?:\[| ~| <-)", text))
        names = {x: self._name(x) for x in defined}
        offered = []
        for line in text.strip().splitlines():
            loops, _, statements = line.strip().partition(": ")
            # A name that is also a counter is the array only where a bracket follows.
            statements = re.sub(
                r"(?<![\w$])([A-Za-z])\b(\[?)",
                lambda x, own=loops: (
                    x[0] if x[1] in own and not x[2] else names.get(x[1], x[1]) + x[2]
                ),
                statements,
            )
            for kind, own, subscripts in re.findall(
                r"\b([a-z]+)\.(\w+\d)(?:\[(.*?)\])? [~<]", statements
            ):
                axes = "".join(_AXIS_OF.get(x, "") for x in subscripts.split(","))
                offered.append(Array(own, kind, axes))
            statements = re.sub(r"\b[a-z]+\.(?=\w\d)", "", statements)
            self._write(loops, *statements.split("; "))
        self._arrays += offered

    def add_observation(self):
        kind = self.pick(["real", "real", "count", "binary", "positive", "label", "unit"])
        self._unknowns_left += not self._arrays
        axes = self.pick(["", "N", "N", "N", "J", "K", "NJ"])
        self._drawn(kind, axes, self._name("y"))

    def _name(self, letter):
        self._names += 1
        return f"{letter}{self._names}"

    def _write(self, loops, *templates):
        self._blocks.append(Block(loops, tuple(self._filled(x, loops) for x in templates)))

    def _chosen(self, template):
        """From the outside in, so that no choice is made within an option that is dropped."""
        while (start := template.find("{")) >= 0:
            depth, cuts = 0, [start]
            for k in range(start, len(template)):
                depth += (template[k] == "{") - (template[k] == "}")
                if depth == 0 or (depth == 1 and template[k] == "|"):
                    cuts.append(k)
                if depth == 0:
                    break
            k = self.pick(range(len(cuts) - 1))
            chosen = template[cuts[k] + 1 : cuts[k + 1]]
            template = template[:start] + chosen + template[cuts[-1] + 1 :]
        return template

    def _filled(self, template, loops):
        shared = {}

        def fill(hole):
            if hole[0] not in shared or not hole[2]:
                shared[hole[0]] = self._expression(hole[1], loops)
            return shared[hole[0]]

        self._depth += 1
        text = re.sub(r"\$([a-z]+)(\d?)", fill, self._chosen(template).replace("OR", "||"))
        self._depth -= 1
        return text

    def _expression(self, kind, loops):
        if kind == "test":
            return self._filled(self.pick(grammar.FORMULAE[kind]), loops)
        if kind == "slice":
            return self._slice(loops)
        if kind in grammar.DATA_ONLY:
            return self._element(self._data(*grammar.DATA_ONLY[kind]), loops)
        drawn = grammar.NARROWER.get(kind, kind)
        way = self.pick(["constant", "constant", "data", *["new"] * 4, *["old", "formula"] * 3])
        old = [x for x in self._arrays if drawn in (x.kind, self._as_vector(x))]
        if way == "old" and old:
            return self._element(self.pick(old), loops, drawn)
        if self._depth < _DEEPEST:
            if way == "formula" and self._formulae_left > 0:
                self._formulae_left -= 1
                return self._formula(self.pick([kind, kind, drawn]), loops)
            if way in ("new", "old") and self._unknowns_left > 0:
                self._unknowns_left -= 1
                if kind == "shape":
                    return f"(0.7 + {self._unknown('positive', loops)})"
                return self._unknown(drawn, loops)
        if kind in OWN_AXES or (way == "data" and loops):
            axes = self._axes_in(loops) if way == "data" else ""
            return self._element(self._data(kind, axes), loops)
        value = self.pick(grammar.CONSTANTS[kind])
        return f"({value})" if value < 0 else str(value)

    @staticmethod
    def _axes_in(loops):
        return "".join(dict.fromkeys(_AXIS_OF[x] for x in loops if x in _AXIS_OF))

    @staticmethod
    def _as_vector(array):
        """The kind that an array of numbers has along its last axis."""
        kinds = {element: kind for kind, element in grammar.ELEMENT_KINDS.items()}
        return kinds.get(array.kind) if array.axes.endswith("K") else None

    def _data(self, kind, axes):
        shape = [self.sizes[x] for x in axes + OWN_AXES.get(kind, "")]
        name = self._name("D")
        if kind in OWN_AXES:
            self.data[name] = grammar.ARRAY_DATA[kind](self.rng, shape)
        else:
            self.data[name] = self.rng.choice(grammar.CONSTANTS[kind], shape)
        return Array(name, kind, axes)

    def _unknown(self, kind, loops):
        own = self._axes_in(loops)
        axes = self.pick(["", "", "", own, own[:1], "K"] if loops else [""] * 7 + ["K"])
        if kind in grammar.ELEMENT_KINDS and (kind == "weights" or self.once_in(2)):
            axes = axes.replace("K", "")[:1] + "K"
            return self._element(self._drawn(grammar.ELEMENT_KINDS[kind], axes), loops, kind)
        return self._element(self._drawn(kind, axes), loops)

    @staticmethod
    def _left(array, first=None):
        """Loops over an array, and what stands left of ~ in them."""
        loops = "".join(COUNTERS[x][0] for x in array.axes)
        subscripts = [first or loops[0], *loops[1:]] if loops else []
        subscripts += ["1:K"] * len(OWN_AXES.get(array.kind, ""))
        return loops, array.name + f"[{','.join(subscripts)}]" * bool(subscripts)

    def _drawn(self, kind, axes, name=None):
        array = Array(name or self._name("u"), kind, axes)
        loops, left = self._left(array)
        laws = grammar.LAWS[kind]
        if axes and kind in grammar.STEPS and self.once_in(5):
            later = COUNTERS[axes[0]][-1]
            self._write(loops[1:], f"{self._left(array, '1')[1]} ~ {self.pick(laws)}")
            step = self.pick([*grammar.STEPS[kind] * 2, laws[0]])
            step = step.replace("@", self._left(array, f"{later}-1")[1])
            self._write(later + loops[1:], f"{self._left(array, later)[1]} ~ {step}")
        else:
            self._write(loops, f"{left} ~ {self.pick(laws)}")
        self._arrays.append(array)
        return array

    def _formula(self, kind, loops):
        """Written in place, or as a node of its own."""
        if kind not in OWN_AXES and not self.once_in(3):
            return self._filled(self.pick(grammar.FORMULAE[kind]), loops)
        array = Array(self._name("f"), kind, self._axes_in(loops))
        own, left = self._left(array)
        if kind in grammar.LINKS and self.once_in(2):
            self._write(own, f"{self.pick(grammar.LINKS[kind])}({left}) <- $real / 2")
        else:
            formulae = (grammar.ARRAY_FORMULAE if kind in OWN_AXES else grammar.FORMULAE)[kind]
            self._write(own, f"{left} <- {self.pick(formulae)}")
        self._arrays.append(array)
        return self._element(array, loops)

    def _element(self, array, loops, kind=None):
        """One value of its own kind, or a vector along its last axis."""
        is_row = kind not in (None, array.kind)
        subscripts = [self._subscript(x, loops) for x in array.axes[: len(array.axes) - is_row]]
        whole = len(OWN_AXES.get(array.kind, "")) + is_row
        subscripts += [self.pick(["", "1:K"])] * whole if whole else []
        return array.name + f"[{','.join(subscripts)}]" * bool(subscripts)

    def _subscript(self, axis, loops):
        own = [x for x in loops if _AXIS_OF.get(x) == axis]
        if own and not self.once_in(5):
            return own[-1]
        ways = ["1", axis, "1 + $binary", *["$label"] * 4 * (axis == "K")]
        ways += [f"{axis} + 1 - {x}" for x in own] + ["data"] * 3 * bool(self._axes_in(loops))
        if (way := self.pick(ways)) != "data":
            return self._filled(way, loops)
        name, by = self._name("G"), next(x for x in loops if x in _AXIS_OF)
        self.data[name] = self.rng.integers(1, self.sizes[axis] + 1, self.sizes[_AXIS_OF[by]])
        return f"{name}[{by}]"

    def _slice(self, loops):
        """Some neighbouring elements of a vector, which those of other rows may overlap."""
        if not (old := [x for x in self._arrays if x.kind == "real" and len(x.axes) == 1]):
            return self._expression("vector", loops)
        name, _, axis = self.pick(old)
        own = [x for x in loops if _AXIS_OF.get(x) == axis]
        ranges = ["", "1:2", f"2:{axis}", *(y for x in own for y in (f"1:{x}", f"{x}:{axis}"))]
        return f"{name}[{self.pick(ranges)}]"
