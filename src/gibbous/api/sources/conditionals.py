"""Hand-written conditionals: as a whole sampler, or in place of one update of a plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

from gibbous.api.fits import named_in
from gibbous.api.model import Model, Text, source_of
from gibbous.arguments import File
from gibbous.derive.checks.compatibility import Agreement, Compatibility
from gibbous.derive.checks.propriety import check_proper
from gibbous.errors import GibbousError, Source
from gibbous.model.binding import Role, Values, bind
from gibbous.model.evaluation.batch import Batch
from gibbous.model.evaluation.moves import points_of
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Specification, Stochastic
from gibbous.model.tables import Floats
from gibbous.plan.plan import Choice, Plan
from gibbous.plan.planner import plan
from gibbous.plan.scan import RANDOM, Order, arranged
from gibbous.read.conditionals import NEXT, read_conditionals, untangled
from gibbous.read.data import Data, read_data
from gibbous.results.coordinates import states_of
from gibbous.results.digests import digest_functions
from gibbous.results.origin import Recipe
from gibbous.run.engine.programs import Programs
from gibbous.run.kernels.functions import GENERATOR, STATE, FunctionKernel, UserFunction
from gibbous.run.kernels.kernel import Kernel
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.recording.recorder import default_monitor
from gibbous.run.sampler import Sampler
from gibbous.updates.given import GivenDraw, bound_to, replaced

if TYPE_CHECKING:
    from gibbous.api.graph import Graph
    from gibbous.explain.document import Printable


def conditionals_model(
    conditionals: Text | Mapping[str, Callable[..., Any]], data: object
) -> Model:
    values = read_data({} if data is None else data)
    if isinstance(conditionals, Mapping):
        return _FunctionModel(conditionals, values)
    source = source_of(conditionals, lambda text: "~" in text)
    recipe = Recipe("conditionals", source.text, named_in(source.text, values))
    return _TextModel(untangled(read_conditionals(source, values)), values, recipe)


def with_updates(factors: BoundFactors, method: str, order: Order, updates: Source) -> Plan:
    """Return the plan with the user's updates, and with the blocks that leave their nodes alone.

    Each statement must agree with the joint density, at states that single updates reach.
    """
    store = factors.store
    names = (name for name in (*store.data, *store.definitions) if "#" not in name)
    arrays = {name: store.array(name) for name in names}
    written = read_conditionals(Source(updates.text, updates.name, store.first_index), arrays)
    given = []
    for statement in (*written.preparations, *written.statements):
        if not isinstance(statement, Stochastic) or written.preparations:
            cure = "Write the expression where it is used, or define it in the model."
            raise GibbousError("an update must be a ~ statement", statement.span, cure)
        given.append(GivenDraw(bound_to(statement, factors), factors))
    sampled = {piece.name for role, piece in factors.pieces if role is not Role.OBSERVED}
    chosen = plan(factors, method, order, unblocked={update.name for update in given})
    singles = Sampler(StatementKernel(Programs(factors, chosen.textbook or chosen)))
    points = points_of(factors, _some_states(singles, sorted(sampled), warmup=50))
    for update in given:
        Agreement(points).check(update.statement, update.unknown.factors)
        chosen = replaced(chosen, update)
    return chosen


def _some_states(sampler: Sampler, names: list[str], warmup: int) -> dict[str, Floats]:
    return states_of(sampler.sample(3, warmup=warmup, seed=0, monitor=names, progress=False))


class GivenModel(Model):
    """With no joint density there is nothing to derive, so only the sweep can be shown."""

    def equations(self) -> Printable:
        return self.pseudocode()

    def refuse(self, what: str) -> NoReturn:
        cause = f"a model made from conditionals has no joint density, so {what}"
        cure = "Print model.pseudocode(), or state the model with from_density or from_bugs."
        raise GibbousError(cause, cure=cure)

    def log_density(self, state: object) -> NoReturn:
        self.refuse("it has no log density")

    @property
    def _joint(self) -> NoReturn:
        cause = "a model made from conditionals has no joint density to test them against"
        cure = "State the model with from_bugs or from_density, and call verify(conditionals=...)."
        raise GibbousError(cause, cure=cure)

    def conditional(self, name: str) -> NoReturn:
        self.refuse("there is nothing to derive")

    def check_conditional(self, answer: str) -> NoReturn:
        self.refuse("an answer cannot be marked")

    def export(self, path: File | None = None, order: Order = None) -> NoReturn:
        self.refuse("no sweep is derived to export")

    def pseudocode(self, order: Order = None, *, method: str = "textbook") -> Printable:
        from gibbous.explain.given import given_sweep

        names = arranged(self.unknowns, order)
        steps = sorted(self._steps(), key=lambda step: names.index(step[0]))
        return given_sweep([text for _, text in steps], order == RANDOM)

    def _compiled(self, method: str, order: Order, updates: Source | None) -> Kernel[Any]:
        """Both methods run the conditionals as they are written."""
        if updates is not None:
            self.refuse("there is no derived update to replace")
        return self._sampler(order)

    @cached_property
    def graph(self) -> Graph:
        """Undirected: two unknowns are neighbours if the conditional of one reads the other."""
        from gibbous.api.graph import Graph

        names = self.unknowns
        pairs = {tuple(sorted({a, b}, key=names.index)) for a in names for b in self._read_by(a)}
        lone = [(name,) for name in names if not any(name in pair for pair in pairs)]
        return Graph.from_factors(sorted([*pairs, *lone], key=lambda x: [*map(names.index, x)]))

    def _steps(self) -> list[tuple[str, str]]:
        """Each update's name and wording."""
        raise NotImplementedError

    def _read_by(self, name: str) -> set[str]:
        raise NotImplementedError

    def _sampler(self, order: Order) -> Kernel[Any]:
        raise NotImplementedError


class _TextModel(GivenModel):
    def __init__(self, specification: Specification, data: Values, recipe: Recipe) -> None:
        super().__init__(specification, bind(specification, data))
        self._recipe, model = recipe, self._bound
        laws = {s.span: s.law for s in model.stochastic if s.name.endswith(NEXT)}
        self._statements = []
        for statement, split in model.binding.pieces.items():
            if statement.name.endswith(NEXT):
                continue
            if Role.UNKNOWN not in split or Role.PARTLY_OBSERVED in split:
                cause = f"{statement.name} has a conditional, but also values in the data"
                cure = "Write conditionals for the unknowns only. Pass starting values as inits."
                raise GibbousError(cause, statement.span, cure)
            law = replace(laws[statement.span], is_censored=False)
            self._statements.append(replace(split[Role.UNKNOWN], law=law))
        # Few sweeps, since conditionals with no joint density may soon overflow.
        states = _some_states(self.compile(), self.unknowns, warmup=3)
        Compatibility(points := points_of(model, states)).check(self._statements)
        plain = [s for s in self._statements if model.stored.isdisjoint(s.unknowns)]
        check_proper(plain, Batch(model.store, states, len(points)))

    @property
    def unknowns(self) -> list[str]:
        return list(dict.fromkeys(statement.name for statement in self._statements))

    def _steps(self) -> list[tuple[str, str]]:
        from gibbous.explain.given import statement_wording

        return [(s.name, statement_wording(s)) for s in self._statements]

    def _read_by(self, name: str) -> set[str]:
        read = {x for s in self._statements if s.name == name for x in s.unknowns}
        return self._bound.with_indirect_inputs(read).intersection(self.unknowns) - {name}

    def _sampler(self, order: Order) -> Kernel[Any]:
        names, statements = arranged(self.unknowns, order), self._statements
        if order is not None:
            statements = sorted(statements, key=lambda statement: names.index(statement.name))
        choices = [Choice(GivenDraw(statement, self._bound)) for statement in statements]
        monitor = [name for name in default_monitor(self._bound) if not name.endswith(NEXT)]
        programs = Programs(self._bound, Plan(choices, [], order == RANDOM))
        return StatementKernel(programs, monitor=monitor)


class _FunctionModel(GivenModel):
    def __init__(self, functions: Mapping[str, Callable[..., Any]], data: Values) -> None:
        super().__init__(Specification(()), None)
        if not functions:
            cure = 'Give a function for each unknown: {"x": lambda y, rng: rng.normal(y)}.'
            raise GibbousError("there is no conditional here", cure=cure)
        for name in (*functions, *data):
            is_twice = name in functions and name in data
            if not isinstance(name, str) or name in (GENERATOR, STATE) or is_twice:
                cure = f"Names are strings other than {GENERATOR} and {STATE}, each used once."
                raise GibbousError(f"{name!r} cannot name an unknown or data here", cure=cure)
        self._given, self._data = dict(functions), data
        # What the functions read may change at any time, so this is never cached.
        self._recipe = Recipe(digests=partial(digest_functions, self._given))
        self._functions = {k: UserFunction(k, f, [*functions, *data]) for k, f in functions.items()}

    def __reduce__(self) -> Any:
        return _FunctionModel, (self._given, self._data)

    @property
    def _arrays(self) -> Data:
        return Data(self._data)

    @cached_property
    def _names(self) -> set[str]:
        return set(self._data)

    @property
    def _bound(self) -> NoReturn:
        self.refuse("there is nothing to predict")

    def _remake(self, data: Data) -> Model:
        return _FunctionModel(self._given, data)

    @property
    def unknowns(self) -> list[str]:
        return list(self._functions)

    def _steps(self) -> list[tuple[str, str]]:
        return [(name, f"{name} with your function") for name in self._functions]

    def _read_by(self, name: str) -> set[str]:
        reads = self._functions[name].reads
        return {x for x in self._functions if x != name and (x in reads or STATE in reads)}

    def _sampler(self, order: Order) -> Kernel[Any]:
        return FunctionKernel(list(self._functions.values()), self._data, order)
