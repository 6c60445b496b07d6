"""The methods of a `Model` that run it forward."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, overload

from gibbous.algebra.rewrite import names_in
from gibbous.arguments import Names
from gibbous.errors import GibbousError, did_you_mean, listing, warn
from gibbous.model.axes import Labels, Place, check_order
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Specification
from gibbous.read.data import Data, read_data
from gibbous.results.storage.files import Fit, opened

if TYPE_CHECKING:
    import xarray as xr

    from gibbous.api.prediction import Prediction


class Predictive:
    """A fit may be the path of a saved one. It is not changed, and results share its arrays."""

    _specification: Specification
    _labels: Mapping[Place, Labels] = {}
    _first_code = 1  # Of a category.

    @property
    def _arrays(self) -> Data:
        raise NotImplementedError

    @property
    def _bound(self) -> BoundFactors:
        raise NotImplementedError

    @cached_property
    def _prediction(self) -> Prediction:
        from gibbous.api.prediction import Prediction

        return Prediction(self._specification, self._bound)

    def sample_prior_predictive(
        self, draws: int = 1000, *, var_names: Names = None, seed: int | None = None
    ) -> xr.DataTree:
        """Independent draws of the unknowns from their priors, and of the data given those."""
        return self._prediction.prior(draws, var_names, seed)

    def sample_posterior_predictive(
        self, fit: Fit, *, var_names: Names = None, fresh: Names = None, seed: int | None = None
    ) -> xr.DataTree:
        """The fit, with a replicate of the data for each draw.

        `var_names` are the arrays to keep, and `fresh` the unknowns to draw again as well.
        """
        return self._prediction.posterior(opened(fit), var_names, fresh, seed)

    def predict(
        self,
        fit: Fit,
        data: object,
        *,
        var_names: Names = None,
        fresh: Names = None,
        keep: Names = None,
        seed: int | None = None,
    ) -> xr.DataTree:
        """The fit, with the outcomes drawn at covariates that replace some of the model's.

        Elements of an unknown that the fit lacks, such as new groups, are drawn from their
        distribution, and so are all those of the unknowns named in `fresh`. Those in `keep`
        belong to the same units as before, whatever their covariates now are.
        """
        given = self._used(self._read(data))
        new = self._arrays.only(given).updated(given, self._first_code)
        new.labels = given.labels  # These may be other units, whatever their number.
        dimensions = self._specification_for(new).dimensions
        return self._prediction.predict(opened(fit), new, dimensions, var_names, fresh, keep, seed)

    @overload
    def simulate(self, parameters: object = None, *, seed: int | None = None) -> Data: ...
    @overload
    def simulate(
        self, parameters: object, datasets: int, *, seed: int | None = None
    ) -> list[Data]: ...
    def simulate(
        self, parameters: object = None, datasets: int | None = None, *, seed: int | None = None
    ) -> Data | list[Data]:
        """The outcomes of one data set, or a list of so many, ready for `with_data`.

        An unknown with no value in `parameters` is drawn from its prior, for each data set.
        """
        given = self._read({} if parameters is None else parameters)
        for place, labels in given.axis_labels.items():
            check_order(place[0], labels, "the model", self._labels.get(place))
        found = self._prediction.simulate(given, 1 if datasets is None else datasets, seed)
        return found[0] if datasets is None else found

    def compute_log_likelihood(self, fit: Fit, *, marginal: bool = False) -> xr.DataTree:
        """The fit, with the log likelihood that `sample(log_likelihood=...)` would record."""
        return self._prediction.log_likelihood(opened(fit), "marginal" if marginal else True)

    def _read(self, given: object) -> Data:
        return read_data(given)

    def _specification_for(self, data: Data) -> Specification:
        return self._specification

    @cached_property
    def _names(self) -> set[str]:
        whole = self._specification
        parts = [x for s in (*whole.preparations, *whole.statements) for x in s.expressions]
        parts += [x for declared in whole.declarations.values() for x in declared.shape]
        parts += [x for array in whole.derived for x in array.arguments]
        return names_in(parts) | self._arrays.keys()

    def _used(self, given: object) -> Data:
        """New data, less what the model does not read. A misspelt name would change nothing."""
        new = self._read(given)
        unused = sorted(new.keys() - self._names)
        if unused and len(unused) == len(new):
            cure = did_you_mean(unused[0], self._names) + "Name each array as the model does."
            raise GibbousError(f"the model does not use {listing(unused)}", cure=cure)
        for name in unused:
            if nearest := did_you_mean(name, self._names - new.keys()):
                message = f"the model does not use {name}. {nearest}".strip()
                warn(message)
        return new.only(self._names)

    def _changed(self, old: Data, given: object) -> Data:
        new = self._used(given)
        for place, labels in new.axis_labels.items():
            for other, first in self._labels.items():
                if other[0] in old and first == self._labels.get(place):
                    kept = None if other[0] in new else old.axis_labels.get(other, first)
                    check_order(place[0], labels, other[0], new.axis_labels.get(other, kept))
        return old.updated(new, self._first_code)
