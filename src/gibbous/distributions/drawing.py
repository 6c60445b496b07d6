"""Drawing from a distribution's own lane code, with NumPy arrays in and out."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gibbous.distributions.declaration import Distribution
from gibbous.lanes import random
from gibbous.lanes.arrays import Block
from gibbous.lanes.artifact import Artifact
from gibbous.lanes.program import Program
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.targets import host


@functools.lru_cache(maxsize=64)
def _compiled(distribution: Distribution, shapes: tuple[tuple[int, ...], ...]) -> Artifact:
    """Compile a draw for one lane. A row of its table holds the value, then the arguments."""
    assert distribution.draw
    starts = [0, *itertools.accumulate(map(math.prod, shapes))]
    program = Program(replace(host(), width=1))
    with program.function("draw") as code:
        words = code.field(Field("words", FieldRole.GENERATOR, random.STREAM_WORDS, True))
        stream, table = random.Stream(words, code.mask(True)), code.memory_at(code.arguments[1])
        with code.loop(code.arguments[0]) as k:
            row = table + k * starts[-1]
            value, *arguments = (
                Block(row + start, code.number(shape[0]), math.prod(shape)) if shape else row[start]
                for start, shape in zip(starts, shapes, strict=False)
            )
            if shapes[0]:
                distribution.draw(stream, value, *arguments)
            else:
                row[0] = distribution.draw(stream, *arguments)
    return program.compile()


def draw_rows(
    distribution: Distribution,
    arguments: Sequence[NDArray[np.float64]],
    shape: tuple[int, ...],
    seed: np.random.SeedSequence,
) -> NDArray[np.float64]:
    """Draw an array whose first axis, like that of each argument, runs over the draws."""
    columns = [np.zeros(shape), *arguments]
    table = np.ascontiguousarray(np.hstack([x.reshape(shape[0], -1) for x in columns]), float)
    compiled = _compiled(distribution, tuple(x.shape[1:] for x in columns))
    compiled.link("draw", {"words": random.seed_words(seed)})(shape[0], table.ctypes.data)
    return table[:, : math.prod(shape[1:])].reshape(shape)
