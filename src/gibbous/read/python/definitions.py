"""From `target = distribution` or `target = value`, over whole arrays, to a statement."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from gibbous.algebra.expressions import ZERO, Array, Call, Counter, Domain, Expr, Loop, Ref
from gibbous.algebra.rewrite import at, tabulate, transform, walk
from gibbous.errors import Span
from gibbous.model.statements import Derived, Deterministic, Requirement, Statement, Stochastic
from gibbous.read.bugs.shapes import Shapes
from gibbous.read.python.axes import TermAxis
from gibbous.read.python.families import Distribution
from gibbous.read.python.tensors import Note, Tensor, trailing

_SPARE_LETTERS = "ijkmrsuvh"
_INITIALS = "hijkmprstuv"  # These look like counters, and Unicode has each as a subscript.


@dataclass(frozen=True)
class Definition:
    """A variable or a part of one, with the distribution or the value that defines it.

    The right side is fitted to the target's axes. `plates` are those of its whole array.
    """

    name: str
    span: Span
    target: Tensor
    right: Distribution | Tensor
    plates: tuple[str | None, ...]

    @property
    def notes(self) -> list[Note]:
        """Return the notes of both sides, each once."""
        right = self.right
        parts = [right] if isinstance(right, Tensor) else [*right.arguments, *right.bounds]
        return list(dict.fromkeys(note for x in (self.target, *parts) for note in x.notes))

    def statement(self, letters: Letters, derived: dict[Hashable, Derived]) -> Statement:
        """Turn the definition into a statement, with a loop for each axis of its batch."""
        target, right = self.target, self.right
        rank = _block_rank(right) if isinstance(right, Tensor) else right.rank
        batch = target.axes[: len(target.axes) - rank]
        loops, places = zip(*self._loops(len(batch), letters), strict=True) if batch else ((), ())
        node = trailing(target, rank, batch, places)
        axes, element = (node.domain, node.body) if isinstance(node, Array) else (Domain(), node)
        assert isinstance(element, Ref)
        needed = tuple(note for note in self.notes if isinstance(note, Requirement))
        common = self.span, Domain(loops), element, axes, needed
        if isinstance(right, Tensor):
            return Deterministic(*common, value=trailing(right, rank, batch, places))
        shapes = Shapes(self.span, {}, derived=derived)
        return Stochastic(*common, law=right.law(batch, places, shapes))

    def _loops(self, count: int, letters: Letters) -> Iterator[tuple[Loop, Expr]]:
        """Yield each loop, and its place along the axis. Counters are subscripts if they can be."""
        marks = [Counter(f"#axis{k}") for k in range(len(self.target.axes))]
        subscripts = at(self.target.expression, *marks).children
        taken: list[Counter] = []
        for mark, axis in zip(marks[:count], self.target.axes, strict=False):
            shift: Expr = ZERO
            plate = axis.plate
            for subscript, its_plate in zip(subscripts, self.plates, strict=True):
                if mark in subscript.counters and not (subscript - mark).counters:
                    shift, plate = subscript - mark, its_plate
            taken.append(counter := letters.choose(plate, taken))
            yield Loop(counter, shift + 1, shift + axis.length), counter - shift


def _block_rank(value: Tensor) -> int:
    """Count the last axes that one sort or inverse fills, which are best computed together."""
    marks = [Counter(f"#axis{k}") for k in range(len(value.axes))]
    calls = (x for x in walk(at(value.expression, *marks)) if isinstance(x, Call))
    wholes = [x.arguments[0] for x in calls if isinstance(x.arguments[0], Array)]
    read = [k for k, mark in enumerate(marks) if any(mark in x.counters for x in wholes)]
    return len(marks) - 1 - max(read, default=-1) if wholes else 0


class Letters:
    """Chooses a counter for each plate: its initial if that is free, so that time is t."""

    def __init__(self, plates: Iterable[str], names: Iterable[str]) -> None:
        self._used, self._of_plate = set(names), dict[str, Counter]()
        for plate in plates:
            initial = plate[0].lower()
            wanted = initial * (initial in _INITIALS)
            self._of_plate[plate] = self._free(self._of_plate.values(), wanted)

    def choose(self, plate: str | None, taken: list[Counter]) -> Counter:
        """Return a plate's counter, or a spare one if it has none or that is taken."""
        if plate and self._of_plate[plate] not in taken:
            return self._of_plate[plate]
        return self._free([*taken, *self._of_plate.values()], "")

    def _free(self, taken: Iterable[Counter], wanted: str) -> Counter:
        used = self._used | {counter.name for counter in taken}
        names = [*wanted, *_SPARE_LETTERS, *(f"i{k}" for k in range(len(used) + 1))]
        return Counter(next(name for name in names if name not in used))


def blank(name: str, axes: tuple[TermAxis, ...], span: Span) -> Expr:
    """Return the expression for all the elements of a named array."""
    return tabulate([axis.length for axis in axes], lambda *k: Ref(name, k, span=span))


def with_names(definition: Definition, names: dict[str, str]) -> Definition:
    """Return a definition with some arrays renamed."""

    def rename(x: Expr) -> Expr:
        return replace(x, name=names[x.name]) if isinstance(x, Ref) and x.name in names else x

    def in_note(note: Note) -> Note:
        if not isinstance(note, Requirement):
            return note
        return replace(note, test=transform(note.test, rename))

    def in_tensor(x: Tensor) -> Tensor:
        expression = transform(x.expression, rename)
        return replace(x, expression=expression, notes=tuple(map(in_note, x.notes)))

    return replace(
        definition, target=in_tensor(definition.target), right=_mapped(definition.right, in_tensor)
    )


def _mapped(
    right: Distribution | Tensor, change: Callable[[Tensor], Tensor]
) -> Distribution | Tensor:
    if isinstance(right, Tensor):
        return change(right)
    lower, upper = map(change, right.bounds)
    return replace(right, arguments=tuple(map(change, right.arguments)), bounds=(lower, upper))
