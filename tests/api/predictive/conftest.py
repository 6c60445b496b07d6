import numpy as np
import pytest
import xarray as xr


@pytest.fixture
def fit_at():
    """Makes a fit whose draws all have the same values, so that predictions have a known law."""

    def make(draws=1000, **values):
        arrays = {
            name: (
                ("chain", "draw", *(f"{name}_dim_{k}" for k in range(np.ndim(x)))),
                np.broadcast_to(np.array(x, float), (3, draws, *np.shape(x))),
            )
            for name, x in values.items()
        }
        numbers = {"chain": range(3), "draw": range(draws)}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(arrays, numbers)})

    return make
