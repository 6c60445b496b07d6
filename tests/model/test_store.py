"""The store is read-only after binding, so planning and compiling leave a model as it was."""

import numpy as np
import pytest
from support.oracles import model_of

pytestmark = pytest.mark.quick

# Its plan derives arrays: the labels are summed out, and a gradient block moves the rest.
TEXT = """a ~ dnorm(0, 1); b ~ dnorm(0, 1)
    for (i in 1:40) { z[i] ~ dbern(ilogit(a)); y[i] ~ dbin(z[i] * ilogit(b), 3) }"""


@pytest.fixture(scope="module")
def model():
    return model_of(TEXT, y=[0, 0, 1, 2] * 10)


def test_nothing_can_write_to_a_bound_store(model):
    store = model._source.binding.store
    for name in ("a", "y", "z#role"):
        with pytest.raises(ValueError, match="read-only"):
            store.values(name)[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        store.add("a#derived", np.zeros(1))


def test_planning_writes_only_to_the_samplers_own_store(model):
    stores = model._source.binding.store, model._bound.store
    before = [{name: x.tobytes() for name, x in store.arrays.items()} for store in stores]
    sampler = model.compile()
    sampler.sample(5, warmup=100, seed=1, log_likelihood=True, progress=False)
    assert [{name: x.tobytes() for name, x in store.arrays.items()} for store in stores] == before
    assert sampler.kernel.programs.model.store.arrays.keys() > before[0].keys()


def test_the_names_of_fields_do_not_depend_on_what_was_compiled_before(model):
    model.compile()
    samplers = (x.compile("textbook") for x in (model, model_of(TEXT, y=[0, 0, 1, 2] * 10)))
    after_another, first = (x.kernel.programs.main.schema for x in samplers)
    assert after_another == first
