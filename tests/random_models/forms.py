"""A model as loops of statements, and other ways to write the same one."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from random_models.grammar import LOOPS

_VAGUE = {"dnorm": "0, 0.002", "dgamma": "0.2, 0.1"}


class Block(NamedTuple):
    loops: str  # Their counters, from the outermost.
    statements: tuple[str, ...]


def _with_names(text, names):
    return re.sub(r"(?<![\w.])[A-Za-z]\w*", lambda x: str(names.get(x[0], x[0])), text)


@dataclass(frozen=True)
class Form:
    """`names` has the new name of each array that has been renamed."""

    blocks: tuple[Block, ...]
    sizes: dict[str, int]
    names: dict[str, str]

    def __str__(self):
        lines = []
        for loops, statements in self.blocks:
            heads = "".join(f"for ({x} in {LOOPS[x]}) {{ " for x in loops)
            lines.append(heads + "; ".join(statements) + " }" * len(loops))
        return _with_names("\n".join(lines), self.names)

    def named(self, arrays):
        return {self.names.get(name, name): x for name, x in arrays.items()}

    @property
    def has_vague_priors(self):
        return any(f"{family}({arguments})" in str(self) for family, arguments in _VAGUE.items())

    def with_vague_priors(self):
        """Another model: normal and gamma priors whose arguments are numbers become wide."""

        def widened(statement):
            for family, arguments in _VAGUE.items():
                pattern = rf"^([^y].*~ {family})\([-(\d.)]+, [\d.]+\)$"
                statement = re.sub(pattern, rf"\1({arguments})", statement)
            return statement

        blocks = (Block(loops, tuple(map(widened, own))) for loops, own in self.blocks)
        return replace(self, blocks=tuple(blocks))

    def reordered(self, rng):
        """Each statement gets loops of its own."""
        blocks = [Block(loops, (x,)) for loops, statements in self.blocks for x in statements]
        return replace(self, blocks=tuple(blocks[k] for k in rng.permutation(len(blocks))))

    def fused(self, rng):
        joined = {}
        for loops, statements in self.reordered(rng).blocks:
            joined[loops] = joined.get(loops, ()) + statements
        return replace(self, blocks=tuple(Block(*x) for x in joined.items()))

    def renamed(self, rng):
        """The arrays swap names, so that they sort in another order."""
        names = sorted(set(re.findall(r"\b[A-Za-z]_?\d+\b", str(self))))
        return replace(self, names=dict(zip(names, map(str, rng.permutation(names)), strict=True)))

    def unrolled(self, rng):
        """Some of the outermost loops are written out, if they are short."""
        blocks = []
        for block in self.blocks:
            counter, inner = block.loops[:1], block.loops[1:]
            first, _, last = LOOPS.get(counter, "").partition(":")
            is_ragged = any("i" in LOOPS[x] for x in inner)
            if not counter or is_ragged or self.sizes[last] > 4 or rng.random() < 0.4:
                blocks.append(block)
                continue
            for k in range(int(first), self.sizes[last] + 1):
                statements = (_with_names(x, {counter: k}) for x in block.statements)
                blocks.append(Block(inner, tuple(statements)))
        return replace(self, blocks=tuple(blocks))


REWRITES = (Form.reordered, Form.fused, Form.renamed, Form.unrolled)
