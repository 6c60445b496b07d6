"""The Hypothesis strategy: a model, data that were drawn from it, and states that are possible."""

import hashlib
import json
import re
from dataclasses import dataclass

import numpy as np
from hypothesis import assume, reject
from hypothesis import strategies as st
from support.particles import Particles

from random_models.drafts import Draft
from random_models.forms import REWRITES, Form
from random_models.grammar import SIZES
from random_models.motifs import MOTIFS
from random_models.ragged import SMALL_SIZES, WORKING_MOTIFS, ragged_sizes
from random_models.thresholds import THRESHOLDS

# A model whose prior reaches beyond these is about rounding, and not about algebra.
_SMALLEST, _LARGEST = 1e-9, 300
_MAX_NODES = 130


@dataclass(frozen=True, repr=False)
class Case:
    """`form` has parents before children, for `Particles`. gibbous is given `written`."""

    form: Form
    written: Form
    data: dict
    truth: dict  # The values of the unknowns from which the data were drawn.
    motifs: tuple[str, ...]
    lowered: tuple[str, ...]  # Of the `THRESHOLDS`.

    def __repr__(self):
        data = {name: np.asarray(x).tolist() for name, x in self.written.named(self.data).items()}
        lowered = f"# lowered: {', '.join(self.lowered)}\n" * bool(self.lowered)
        return f"{lowered}model {{\n{self.written}\n}}\n{json.dumps(data).replace('NaN', 'null')}"

    @property
    def fingerprint(self):
        """Of the text alone: other data, or another way to write it, make no other model."""
        return hashlib.sha256(str(self.form).encode()).hexdigest()[:12]


def _share_observed(draft, name, text):
    if re.search(rf"\b{name}\[[^\]]*\] ~ (dsum|dinterval|dround|dloglik)", text) and name[0] == "y":
        return 1.0
    if name[0] == "y":
        return max(draft.pick([1.0, 1.0, 1.0, 0.7]), "car.normal" in text)  # That needs data.
    if re.search(rf"\b{name}\[[^\]]*\] ~ (dwish|dscaled.wishart|drw1|car.normal)", text):
        return 0.0
    share = draft.pick([0.0, 0.5] if name[0] == "x" else [0.0] * 9 + [0.4])
    # A range may be empty only if an unknown ends it. One that the data leave empty is an error.
    return 0.0 if re.search(rf"\({name}\+1\):|:\({name}-1\)", text) else share


def _case(draw, motifs, sizes):
    draft = Draft(draw, motifs, sizes)
    parts = [draft.add_observation, draft.add_motif]
    for part in draft.pick([[0], [1], [1], [1], [1], [1, 0], [1, 0], [0, 0], [0, 1], [1, 1]]):
        parts[part]()
    text = str(form := draft.form)
    is_ragged = re.search("LENGTH|OFFSET", text)
    sizes = draft.sizes | (ragged_sizes(draft.rng, draft.sizes["N"]) if is_ragged else {})
    data = {x: size for x, size in sizes.items() if re.search(rf"\b{x}\b", text)} | draft.data
    try:
        prior = Particles(text, data, count=50, seed=draft.rng.integers(1 << 30))
    except ValueError:  # SciPy refuses an argument, such as one that has overflowed.
        reject()
    assume(len(prior.drawn) <= _MAX_NODES)
    sizes = abs(np.array([*prior.drawn.values()]))
    assume(((sizes < _LARGEST) & ((sizes == 0) | (sizes > _SMALLEST))).all())
    truth = {}
    for name, (values,) in prior.arrays([0]).items():
        is_seen = draft.rng.random(values.shape) < _share_observed(draft, name, text)
        seen, hidden = np.where(is_seen, values, np.nan), np.where(is_seen, np.nan, values)
        for arrays, own in ((data, seen), (truth, hidden)):
            if not np.isnan(own).all():
                arrays[name] = own
    assume(truth and any(name[0] == "y" for name in data))
    form = form.with_vague_priors() if draft.once_in(4) else form
    rewrite = draft.pick([None, None, None, *REWRITES])
    written = rewrite(form, draft.rng) if rewrite else form
    lowered = tuple(x for x in THRESHOLDS if draft.once_in(3)) if draft.once_in(2) else ()
    lowered = tuple(x for x in lowered if x != "spare lanes" or draft.once_in(2))  # It is slow.
    return Case(form, written, data, truth, tuple(draft.motifs), lowered)


@st.composite
def cases(draw):
    return _case(draw, MOTIFS, SIZES)


@st.composite
def ragged_cases(draw):
    """Most have loops or ranges that depend on counters, data or unknowns.

    The motifs are no argument of the strategy, since Hypothesis would write them out in its name.
    """
    return _case(draw, WORKING_MOTIFS, SMALL_SIZES)
