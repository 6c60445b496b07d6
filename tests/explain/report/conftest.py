"""Fits for the report's tests. Their draws are made up, where no model is needed."""

import numpy as np
import pytest
import xarray as xr

HOSTILE = [
    '</td><script>document.title = "ran"</script>',
    '"><img src=x onerror=alert(1)>',
    "</template>{{ 7 * 7 }} &amp; $x^$",
    "北京 \x07 café",
]


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def made_up():
    def fit(coordinates=None, attrs=None, **arrays):
        variables = {
            name: (("chain", "draw", *[f"{name}_dim"] * (x.ndim - 2)), np.asarray(x))
            for name, x in arrays.items()
        }
        groups = {"posterior": xr.DataTree(xr.Dataset(variables, coordinates))}
        return xr.DataTree(xr.Dataset(attrs=attrs), groups)

    return fit
