"""A sweep of the user's Python functions, with the options and results of a compiled one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.arguments import name_list
from gibbous.errors import GibbousError, did_you_mean
from gibbous.model.binding import Values
from gibbous.model.describing import describe_shape
from gibbous.model.store import Store
from gibbous.plan.scan import RANDOM, Order, arranged
from gibbous.results.draws import Draws
from gibbous.results.origin import Origin
from gibbous.results.snapshot import Snapshot
from gibbous.run.engine.driver import Driver, Tally
from gibbous.run.run import Monitor, Run
from gibbous.run.sampler import Sampler
from gibbous.run.warmup import Stage

GENERATOR, STATE = "rng", "state"
_START = (0.25, 0.75)  # Valid for a real number, a positive one and a probability alike.
_CALL_WORK = 2e5  # Of a function in eight chains, in the units that machine code is counted in.


class UserFunction:
    """A function that draws one unknown. The names of its parameters say what it is given."""

    def __init__(self, name: str, draw: Callable[..., Any], known: Sequence[str]) -> None:
        self.name, self._draw = name, draw
        cure = f"Name each parameter for an unknown, for data, or {GENERATOR} or {STATE}."
        try:
            parameters = list(inspect.signature(draw).parameters.values())
        except (TypeError, ValueError):
            cause = f"the conditional of {name} is not a function with named parameters"
            raise GibbousError(
                cause, cure=f"Write one such as lambda y, {GENERATOR}: ..."
            ) from None
        self.reads = [x.name for x in parameters if x.name in (*known, GENERATOR, STATE)]
        for x in parameters:
            if x.name not in self.reads and x.default is x.empty:
                cause = f"the function for {name} takes {x.name}, which names nothing"
                raise GibbousError(cause, cure=did_you_mean(x.name, known) + cure)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self._draw(**{name: values[name] for name in self.reads})


class _Chain:
    def __init__(
        self, number: int, seed: int, functions: Sequence[UserFunction], data: Values, inits: Values
    ) -> None:
        self._number, self._functions = number, functions
        self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
        starts = {f.name: np.asarray(self._rng.uniform(*_START)) for f in functions}
        self.values = {name: _argument(x) for name, x in {**data, **starts, **inits}.items()}
        self.values |= {GENERATOR: self._rng, STATE: MappingProxyType(self.values)}
        self._guessed = starts.keys() - inits.keys()
        self.shapes: dict[str, tuple[int, ...]] = {}

    def sweep(self, is_random: bool) -> None:
        count = len(self._functions)
        for k in self._rng.integers(count, size=count) if is_random else range(count):
            function = self._functions[k]
            try:
                drawn = function(self.values)
            except Exception as error:
                raise self._failure(function, f"raised {error!r}") from error
            self.values[function.name] = self._checked(function, drawn)
            self._guessed.discard(function.name)

    def state(self) -> dict[str, Any]:
        """As JSON can hold it."""
        arrays = {f.name: np.asarray(self.values[f.name]) for f in self._functions}
        values = {name: (x.tolist(), x.dtype.str) for name, x in arrays.items()}
        return {"generator": self._rng.bit_generator.state, "values": values}

    def take(self, state: Mapping[str, Any]) -> None:
        self._rng.bit_generator.state, self._guessed = state["generator"], set()
        for function in self._functions:
            drawn = np.array(*state["values"][function.name])
            self.values[function.name] = self._checked(function, drawn)

    def _checked(self, function: UserFunction, drawn: Any) -> Any:
        try:
            array = np.array(drawn)
        except ValueError:  # It is ragged.
            array = np.array(None)
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise self._failure(function, f"returned {drawn!r:.60}, which is not finite numbers")
        if array.shape != (shape := self.shapes.setdefault(function.name, array.shape)):
            sizes = describe_shape(array.shape), describe_shape(shape)
            raise self._failure(function, "returned {}, after returning {}".format(*sizes))
        array.flags.writeable = False
        return array if array.ndim else array.item()

    def _failure(self, function: UserFunction, what: str) -> GibbousError:
        guessed = sorted(
            self._guessed if STATE in function.reads else self._guessed & {*function.reads}
        )
        cure = "It must return a draw from the full conditional."
        if guessed and not what.startswith("returned None"):
            cure = f"Give inits for {', '.join(guessed)}: without, each starts as one fraction."
        cause = f"in chain {self._number}, the function for {function.name} {what}"
        return GibbousError(cause, cure=cure)


def _argument(values: Any) -> Any:
    """Whole numbers are integers again, so that they can be sizes and subscripts."""
    is_whole = (abs(values) < 2**53).all() and (values == np.floor(values)).all()
    array = np.array(values, dtype=int if is_whole else float)
    array.flags.writeable = False  # The chains must not reach each other through the data.
    return array if array.ndim else array.item()


def _check_names(names: Iterable[str], unknowns: Sequence[str], what: str) -> None:
    for name in (name for name in names if name not in unknowns):
        cure = did_you_mean(str(name), unknowns) + "Name only the unknowns."
        raise GibbousError(f"{name} {what}, but no conditional", cure=cure)


class _FunctionRun(Run):
    by_chain, least_share = ("states",), 1

    def __init__(
        self, origin: Origin, chains: list[_Chain], is_random: bool, seed: int, driver: Driver
    ) -> None:
        super().__init__(origin, len(chains), seed, driver)
        self._chains, self._is_random = chains, is_random

    def draws(
        self, monitor: Monitor = None, thin: int = 1, log_likelihood: bool | str = False
    ) -> Draws:
        if log_likelihood:
            raise GibbousError("a model made from conditionals has no likelihood")
        shapes = self._chains[0].shapes
        names = name_list(monitor) or list(shapes)
        _check_names(names, list(shapes), "is monitored")
        return Draws({name: shapes[name] for name in names}, self.chains, self.chains, thin)

    def place(self, states: Mapping[str, NDArray[np.float64]]) -> None:
        for k, chain in enumerate(self._chains):
            chain.values |= {name: _argument(values[k]) for name, values in states.items()}

    @property
    def sweep_work(self) -> float:
        return _CALL_WORK * len(self._chains[0].shapes)

    def _warm(self, stage: Stage) -> None:
        def tally(done: int) -> None:
            stage.left -= done

        self.driver.run([lambda _, count: self._advance(count)], stage.left, 1, "warm-up", tally)

    def _advance(self, sweeps: int) -> None:
        for chain in self._chains:
            for _ in range(sweeps):
                chain.sweep(self._is_random)

    def _sweep(self, draws: Draws | None, count: int, thin: int, tally: Tally | None) -> None:
        rows = draws.unfilled if draws else np.empty(0)

        def task(done: int, count: int) -> None:
            for draw in range(done, done + count):
                self._advance(thin)
                if draws:
                    for lane, chain in enumerate(self._chains):
                        values = [chain.values[name] for name in draws.shapes]
                        rows[draw, :, lane] = np.concatenate(values, axis=None)

        self.driver.run([task], count, max(thin, 1), "sampling", tally)

    def _state(self) -> Snapshot:
        return Snapshot({"states": [chain.state() for chain in self._chains]}, {})

    def _take(self, state: Snapshot) -> None:
        for chain, own in zip(self._chains, state.notes["states"], strict=True):
            chain.take(own)


class FunctionSampler(Sampler):
    """The chains take turns in one thread, so the functions need not be safe in threads."""

    def __init__(self, functions: Sequence[UserFunction], data: Values, order: Order) -> None:
        names = arranged([function.name for function in functions], order)
        self._functions = sorted(functions, key=lambda function: names.index(function.name))
        self._names, self._data, self._is_random = names, data, order == RANDOM
        self.plan = "\n".join(f"{name}  your function" for name in names)

    def sample_many(self, *arguments: Any, **options: Any) -> list[Any]:
        options["threads"] = 1
        return super().sample_many(*arguments, **options)

    def assembly(self) -> str:
        cure = "Write the conditionals as text to have them compiled."
        raise GibbousError("Python functions have no machine code", cure=cure)

    @cached_property
    def _origin(self) -> Origin:
        return Origin(self.recipe, self.plan, Store([], {}, self._data), {})

    def _checked_inits(self, given: Values) -> Values:
        _check_names(given, self._names, "has an initial value")
        return given

    def _run(
        self, chains: int, seed: int, driver: Driver, starts: list[Values] | None, among: int = 0
    ) -> Run:
        inits = enumerate(starts or [{}] * chains)
        made = [_Chain(k, seed, self._functions, self._data, start) for k, start in inits]
        for chain in made if starts else ():
            chain.sweep(is_random=False)  # This gives every unknown its shape.
        if any(chain.shapes != made[0].shapes for chain in made):
            raise GibbousError("the chains' draws differ in shape", cure="Make their inits alike.")
        return _FunctionRun(self._origin, made, self._is_random, seed, driver)
