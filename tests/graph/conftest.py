"""The graph of a BUGS text, with data or without."""

import numpy as np
import pytest

from gibbous.api.graph import graph_of
from gibbous.errors import Source
from gibbous.model.binding import bind
from gibbous.model.factors import unbound_factors
from gibbous.read.bugs import read_bugs


@pytest.fixture
def bugs_graph():
    def build(text, data=None, observed=()):
        if data is not None:
            data = {name: np.asarray(value, float) for name, value in data.items()}
        specification = read_bugs(Source(f"model {{\n{text}\n}}"), data)
        if data is None:
            return graph_of(unbound_factors(specification.statements, observed).statements, None)
        return graph_of(specification.statements, bind(specification, data))

    return build
