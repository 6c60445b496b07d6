"""Thresholds: that each has a reason and a reader, and that a model keeps its own."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest
from support.oracles import model_of

import gibbous
from gibbous.heuristics import Heuristics

pytestmark = pytest.mark.quick

NAMES = [field.name for field in dataclasses.fields(Heuristics)]


def test_each_threshold_has_its_reason_above_it():
    assert re.findall(r"# [^-].*\n    (\w+): ", inspect.getsource(Heuristics)) == NAMES


def test_each_threshold_is_read():
    source = "".join(x.read_text("utf-8") for x in Path(gibbous.__file__).parent.rglob("*.py"))
    assert [name for name in NAMES if f".{name}" not in source] == []


@pytest.mark.parametrize("options", [{}, {"method": "textbook"}, {"log_scale": "t"}])
def test_a_model_keeps_those_that_it_was_made_with(options):
    text = "k ~ dbin(0.3, 10); y ~ dt(k, 1, 4); t ~ dgamma(1, 1); w ~ dnorm(0, t)"
    with Heuristics(max_enumerated_counts=5).as_default():
        model = model_of(text, y=4.5, w=1)
    assert Heuristics.default() == Heuristics()
    assert model.compile(**options).plan.updates[0].method == "slice sampling"


def test_so_does_a_copy_with_other_data():
    with Heuristics(max_enumerated_counts=5).as_default():
        model = model_of("k ~ dbin(0.3, 10); y ~ dt(k, 1, 4)", y=4.5)
    assert model.with_data({"y": 2}).compile().plan.updates[0].method == "slice sampling"
