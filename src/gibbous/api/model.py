"""`Model`: what every way of stating a model leads to."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from gibbous.api.fits import compile_options, made_by, named_in, remade
from gibbous.api.predictive import Predictive
from gibbous.arguments import File, path_of, split_names
from gibbous.errors import GibbousError, Source, did_you_mean, needing_memory
from gibbous.model.axes import inherited_labels, numbered
from gibbous.model.binding import Binding, Role, bind
from gibbous.model.evaluation.joint import log_density
from gibbous.model.factors import BoundFactors, Factors, unbound_factors
from gibbous.model.log_scale import LogScale
from gibbous.model.statements import Specification, Stochastic
from gibbous.plan.planner import plan
from gibbous.plan.scan import RANDOM, Order, check_method
from gibbous.read.bugs import read_bugs
from gibbous.read.data import Data, read_data
from gibbous.read.text import plain, read_source
from gibbous.results.origin import Recipe
from gibbous.results.storage.files import Fit, opened
from gibbous.run.engine.programs import Programs
from gibbous.run.kernels.kernel import Kernel
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.sampler import Family, Sampler
from gibbous.run.stopping import WARMUP, until_converged
from gibbous.run.variants import Variants

if TYPE_CHECKING:
    import xarray as xr

    from gibbous.api.conditional import Conditional
    from gibbous.api.graph import Graph
    from gibbous.api.sources.network import NetworkModel
    from gibbous.explain.document import Printable
    from gibbous.verify.joint import Joint
    from gibbous.verify.verification import Verification

Text: TypeAlias = str | os.PathLike[str] | Source


class Model(Predictive):
    """A statistical model, made by one of the `from_` methods or by a `Builder`.

    Without data it can explain its sampler, but not run it.
    """

    _rule = staticmethod(until_converged)
    _recipe = Recipe()  # What its fits record, for `from_fit`.
    _maker: Callable[[Data], Model] | None = None  # If it is better than the recipe, for new data.

    def __init__(
        self, specification: Specification, binding: Binding | None, observed: Iterable[str] = ()
    ) -> None:
        self._specification, self._binding, self._observed = specification, binding, set(observed)
        self._samplers: dict[object, Sampler] = {}
        if binding:
            self._labels = inherited_labels(specification.statements, binding.store, binding.labels)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """It is pickled as its text and data, and made again from those."""
        if self._maker:
            return self._maker, (self._recipe.data,)
        if self._recipe.kind:
            return made_by, (self._recipe, Model)
        return super().__reduce_ex__(protocol)

    @staticmethod
    def from_bugs(
        model: Text,
        data: object = None,
        *,
        observed: str | Iterable[str] | None = None,
        dialect: str | None = None,
    ) -> Model:
        """From BUGS or JAGS text, or the path of a file that holds it.

        `data` is anything that `read_data` takes. In its place, `observed` names the nodes that
        will have values. `dialect` is "jags" or "bugs", for text whose meaning depends on it.
        """
        source = source_of(model, lambda text: "{" in text or "~" in text)
        if observed is None:
            return _bugs_model(source, dialect, read_data({} if data is None else data))
        if data is not None:
            cure = "Give one or the other: whatever has a value in the data is observed."
            raise GibbousError("both data and observed are given", cure=cure)
        specification = read_bugs(source, None, dialect)
        made = Model(specification, None, _checked_observed(observed, specification))
        made._maker = functools.partial(_bugs_model, source, dialect)
        return made

    @staticmethod
    def from_density(
        density: Text,
        variables: Mapping[str, str],
        constants: Mapping[str, str] | None = None,
        data: object = None,
    ) -> Model:
        """From a joint density up to a constant, as plain text or LaTeX.

        `variables` gives the support of each, such as "real", "(0, 1)" or "0..n". `constants` gives
        ranges in the same way, for explaining without data.
        """
        from gibbous.api.sources.density import density_model

        return density_model(density, variables, constants, data)

    @staticmethod
    def from_conditionals(
        conditionals: Text | Mapping[str, Callable[..., Any]], data: object = None
    ) -> Model:
        """From the full conditionals alone: as `~` statements, or as a function for each name."""
        from gibbous.api.sources.conditionals import conditionals_model

        return conditionals_model(conditionals, data)

    @staticmethod
    def from_network(network: object, evidence: Mapping[Any, Any] | None = None) -> NetworkModel:
        """A discrete Bayes net, with the names of the states of some nodes as `evidence`.

        `network` is BIF, XMLBIF or Hugin NET, as text or the path of a file that may be gzipped; a
        pgmpy network; or a mapping from names to {"states": ..., "parents": ..., "table": ...}.
        """
        from gibbous.api.sources.network import network_model

        return network_model(network, evidence)

    @staticmethod
    def from_fit(fit: Fit) -> Model:
        """The model and data that made a fit, which may be the path of a saved one."""
        made: Model = remade(opened(fit), Model)
        return made

    @cached_property
    def _factors(self) -> Factors:
        if self._binding:
            return BoundFactors(self._binding)
        return unbound_factors(self._specification.statements, self._observed)

    @property
    def _bound(self) -> BoundFactors:
        if not isinstance(self._factors, BoundFactors):
            raise GibbousError("this model has no data yet", cure="Make it again, with data=.")
        return self._factors

    def _swept(self, method: str, order: Order) -> Factors:
        """Return the factors from which the sweep of a method is made."""
        is_textbook = method == "textbook" or order is not None
        return self._textbook_factors if is_textbook else self._factors

    @cached_property
    def _textbook_factors(self) -> Factors:
        """If nothing observed depends on any unknown, the textbook's chain still runs on them.

        Unknowns that are all independent need no chain, since their forward draws are that sweep.
        """
        binding = self._binding
        if not binding or any(role is not Role.OBSERVED for role, _ in self._bound.pieces):
            return self._factors
        if not any(x.unknowns for s in self._factors.stochastic for x in s.inputs):
            return self._factors
        swept = bind(
            self._specification, binding.data, predicts=False, heuristics=binding.store.heuristics
        )
        return BoundFactors(replace(swept, labels=binding.labels))

    @cached_property
    def graph(self) -> Graph:
        """Its graph, to draw and to ask about independence."""
        from gibbous.api.graph import graph_of

        own = self._specification if self._binding else self._factors
        return graph_of(own.statements, self._binding, self._numbered)

    def _numbered(self, text: str) -> str:
        """An element may be named by its labels too, as the summary names it."""
        return numbered(text, self._labels, self._names, self._first_code) if self._labels else text

    @property
    def unknowns(self) -> list[str]:
        """The stochastic arrays with an element that is not observed, in the order written."""
        return list(dict.fromkeys(s.name for s in self._factors.stochastic if s.node.unknowns))

    def log_density(self, state: object) -> float:
        """The log joint density of the data and of values for the unknowns."""
        return log_density(self._bound, read_data(state))

    def equations(self) -> Printable:
        """The model as maths, which is also how it displays in a notebook."""
        from gibbous.explain.equations import equations

        if not self._specification.statements:  # A network is held as tables.
            return self.graph.factorization()
        return equations(self._specification)

    def __str__(self) -> str:
        return str(self.equations())

    def _repr_markdown_(self) -> str:
        return self.equations()._repr_markdown_()

    def conditional(self, name: str) -> Conditional:
        """The full conditional of an unknown, such as "beta", "theta[i]" or "theta[3]"."""
        from gibbous.api.conditional import Conditional

        return Conditional(self._factors, self._numbered(name))

    def check_conditional(self, answer: str) -> Printable:
        """Whether a statement such as "beta ~ dgamma(a, b)" is right. It prints as the reason."""
        from gibbous.api.conditional import check_conditional

        return check_conditional(self._specification, self._factors, self._numbered(answer))

    def pseudocode(self, order: Order = None, *, method: str = "textbook") -> Printable:
        """The textbook sweep, or with `method="auto"` the one with blocks, which needs data.

        `order` is a list of names, or "random".
        """
        from gibbous.api.sweep import pseudocode

        return pseudocode(self._swept(method, order), order, method)

    def export(self, path: File | None = None, order: Order = None) -> str:
        """The textbook sweep as a standalone NumPy script, which is saved if there is a path."""
        from gibbous.api.sweep import export

        return export(self._textbook_factors, path, order)

    def with_data(self, data: object) -> Model:
        """The same model with some arrays replaced or added, which may have other sizes."""
        return self._remake(self._changed(self._arrays, data))

    @property
    def _arrays(self) -> Data:
        given = self._recipe.data or (self._binding.data if self._binding else {})
        return given if isinstance(given, Data) else Data(given)

    def _remake(self, data: Data) -> Model:
        if self._maker:
            return self._maker(data)
        if not (recipe := self._recipe).kind:
            raise GibbousError(
                "this model was made without data, so it has none to replace",
                cure="Make it again, with data=.",
            )
        make = getattr(Model, f"from_{recipe.kind}")
        made: Model = make(Source(recipe.text), data=data, **recipe.options)
        return made

    @needing_memory("compiling this model")
    def compile(
        self,
        method: str = "auto",
        *,
        order: Order = None,
        updates: Text | None = None,
        log_scale: str | Iterable[str] = (),
    ) -> Sampler:
        """Choose an update for each unknown, and return the sampler that runs them.

        `method="auto"` uses blocks where they pay, and "textbook" updates one variable at a time.
        `order` is a list of names, or "random". `updates` has `~` statements of the user's own,
        each of which replaces the update of one unknown. The arrays in `log_scale` are sampled as
        logarithms, or as logits, which `sample` does of its own accord where it has to.
        """
        check_method(method)
        order = order if order is None or isinstance(order, str) else tuple(split_names(order))
        source = None if updates is None else source_of(updates, lambda text: "~" in text)
        logged = tuple(sorted(set(split_names(log_scale))))
        if (key := (method, order, source, logged)) not in self._samplers:
            options: dict[str, Any] = {"method": method, "order": order, "updates": source}
            if logged:
                kernel = self._compiled_on_log_scale(method, order, source, logged)
                options["log_scale"] = logged
            else:
                kernel = self._compiled(method, order, source)
            recipe = replace(self._recipe, compiled=options | {"updates": source and source.text})
            compile = operator.methodcaller("compile", **options)

            def on_log_scale(more: Iterable[str]) -> Sampler:
                return self.compile(method, order=order, log_scale=[*logged, *more])

            family = Family(
                functools.partial(compile, self),
                self._variants(compile, not logged),
                self._used,
                on_log_scale if self._binding and source is None else None,
            )
            self._samplers.setdefault(key, Sampler(kernel, recipe, family, self._rule))
        return self._samplers[key]

    def _variants(
        self, compile: Callable[[Model], Sampler], is_as_written: bool
    ) -> Callable[[object], Sampler]:
        """What gives a sampler for other data. Only statements have code that can be reused."""
        if not (self._binding and is_as_written):
            return lambda data: compile(self.with_data(data))
        variants = Variants(self._arrays, self._changed, functools.partial(self._remade, compile))
        return functools.partial(variants.sampler, self._arrays)

    def _remade(self, compile: Callable[[Model], Sampler], data: Data) -> Sampler:
        return compile(self._remake(data))

    def _compiled(self, method: str, order: Order, updates: Source | None) -> Kernel[Any]:
        model = self._swept(method, order)
        model = model if isinstance(model, BoundFactors) else self._bound  # It asks for data.
        model = BoundFactors(model.binding)  # Each sampler has its own.
        if updates is None:
            chosen = plan(model, method, order)
        else:
            from gibbous.api.sources.conditionals import with_updates

            chosen = with_updates(model, method, order, updates)
        return StatementKernel(Programs(model, chosen))

    def _compiled_on_log_scale(
        self, method: str, order: Order, updates: Source | None, names: Iterable[str]
    ) -> Kernel[Any]:
        if updates is not None or not self._binding:
            cause = (
                "log_scale needs a model of statements with data, and updates that gibbous derives"
            )
            raise GibbousError(cause, cure="Leave it out.")
        scale = LogScale(names, self._binding.store)
        specification, data = scale.restated(self._specification, self._binding.data)
        binding = bind(specification, data, heuristics=self._binding.store.heuristics)
        restated = Model(specification, replace(binding, labels=self._binding.labels))
        if order is not None and order != RANDOM:
            order = [scale.name_of(name) for name in split_names(order)]
        model = restated._swept(method, order)
        assert isinstance(model, BoundFactors)
        return StatementKernel(Programs(model, plan(model, method, order)), (self._bound, scale))

    def sample(
        self,
        draws: int | None = None,
        *,
        method: str = "auto",
        order: Order = None,
        updates: str | None = None,
        log_scale: str | Iterable[str] = (),
        **options: Any,
    ) -> xr.DataTree:
        """`compile`, and then `Sampler.sample`, which describes the options."""
        sampler = self.compile(method, order=order, updates=updates, log_scale=log_scale)
        return sampler.sample(draws, **options)

    def resume(self, fit: Fit, draws: int | None = None, **options: Any) -> xr.DataTree:
        """`compile` as the fit's sampler was, and then `Sampler.resume`."""
        fit = opened(fit)
        return self.compile(**compile_options(fit)).resume(fit, draws, **options)

    def verify(
        self,
        method: str = "auto",
        *,
        order: Order = None,
        updates: Text | None = None,
        conditionals: Text | Mapping[str, Callable[..., Any]] | None = None,
        datasets: int = 100,
        warmup: int = WARMUP,
        effort: float = 1,
        false_alarm: float = 0.001,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool = True,
    ) -> Verification:
        """Test the sampler that `compile` gives against the joint density. True if it passes.

        With `conditionals`, as `from_conditionals` takes them, it tests those instead. One check is
        at the model's own data, with draws in proportion to `effort`, and two are on so many
        simulated `datasets`. `false_alarm` is the chance that a correct sampler fails any.
        """
        from gibbous.api.verifying import Verifying

        verifying = Verifying(self, datasets, warmup, effort, false_alarm)
        if conditionals is None:
            sampler, inits = self.compile(method, order=order, updates=updates), None
        else:
            written, inits = verifying.written(conditionals)
            sampler = written.compile(method, order=order, updates=updates)
        return verifying.run(sampler, seed, progress, inits=inits, threads=threads)

    @cached_property
    def _joint(self) -> Joint:
        from gibbous.verify.statements import StatementJoint

        return StatementJoint(self._bound)


def _bugs_model(source: Source, dialect: str | None, data: Data) -> Model:
    specification = read_bugs(source, data, dialect)
    made = Model(specification, replace(bind(specification, data), labels=data.axis_labels))
    made._recipe = Recipe("bugs", source.text, named_in(source.text, data), {"dialect": dialect})
    made._maker = functools.partial(_bugs_model, source, dialect)
    return made


def source_of(given: Text, is_text: Callable[[str], bool]) -> Source:
    """Text itself, or that of a file."""
    if isinstance(given, Source):
        return plain(given)
    if not isinstance(given, str | os.PathLike):
        raise GibbousError(f"a model is text or the path of a file, not {type(given).__name__}")
    # No model starts with a ~, and a path may.
    may_be_text = isinstance(given, str) and ("\n" in given or is_text(given.removeprefix("~")))
    if may_be_text and not os.path.isfile(path_of(given)):
        return plain(Source(str(given)))
    return plain(read_source(given))


def _checked_observed(observed: str | Iterable[str], specification: Specification) -> list[str]:
    names = split_names(observed)
    drawn = [s.name for s in specification.statements if isinstance(s, Stochastic)]
    for name in names:
        if name not in drawn:
            cure = did_you_mean(name, drawn) + "Name whole arrays that stand left of ~."
            raise GibbousError(f"{name} cannot be observed: it is no stochastic node", cure=cure)
    return names
