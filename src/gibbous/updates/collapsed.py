"""What collapsed updates share: moving a few hyperparameters on the marginal density."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from gibbous.adapt.chains import Chains, Window
from gibbous.distributions.declaration import Space
from gibbous.lanes.program import Function
from gibbous.lanes.values import Value
from gibbous.lower.frame import Frame
from gibbous.lower.limits import is_near_limit, unless_lost
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.updates.hyperparameters import Hyperparameters
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update


class Integrated(Update):
    """For the hyperparameters, `log_marginal` stands in for the `replaced` factors."""

    def __init__(
        self, own: Sequence[Unknown], hypers: Sequence[Unknown], replaced: Collection[Stochastic]
    ) -> None:
        super().__init__(*own, *hypers)
        self.hyperparameters = Hyperparameters(hypers, replaced) if hypers else None
        if hypers:
            self.limit = f"the marginal density of {self.hyperparameters} is lost in rounding"

    @property
    def marginal(self) -> str:
        """For each array that is integrated out, the factor that a node leaves behind."""
        raise NotImplementedError

    def log_marginal(self, root: Frame) -> tuple[Value, Value]:
        """And the sum of the sizes of its terms."""
        raise NotImplementedError

    def move_hyperparameters(self, sweep: Sweep) -> None:
        state, code = sweep.root.state, sweep.root.code

        def emit(inner: Function) -> None:
            found = inner.workspace(2, self)
            found[0], found[1] = self.log_marginal(Frame.root(state, inner))

        found = code.workspace(2, self)

        def costly() -> Value:
            code.call(state.shared(self, emit))
            return unless_lost(found[0], found[1])

        def follow(lanes: Value) -> None:
            self.mark_limit(code, is_near_limit(found[1]), lanes)

        assert self.hyperparameters
        self.hyperparameters.emit(sweep, costly, follow)

    def tune(self, chains: Chains, window: Window) -> float:
        hypers = self.hyperparameters
        return hypers.tune(chains, window) if hypers else 0.0


def _drawn(model: BoundFactors) -> Counter[str]:
    """For each array, the number of statements with unknown nodes in it."""
    return Counter(piece.name for role, piece in model.pieces if role is not Role.OBSERVED)


def whole_arrays(unknowns: Sequence[Unknown]) -> list[Unknown]:
    """Those that are all that is unknown in their arrays."""
    model = unknowns[0].model
    drawn = _drawn(model)
    return [
        x
        for x in unknowns
        if drawn[x.name] == 1 and x.name not in model.stored and not x.is_partly_observed
    ]


def inputs_of(factors: Iterable[Stochastic], model: BoundFactors) -> set[str]:
    """The sampled arrays that some factors mention, directly or through stored ones."""
    read = set().union(*(factor.unknowns for factor in factors))
    return model.with_indirect_inputs(read) & _drawn(model).keys()


def movable(names: Collection[str], candidates: Sequence[Unknown], most: int) -> list[Unknown]:
    """All the unknowns of some arrays, if they are a few real numbers, and otherwise none."""
    found, drawn = [x for x in candidates if x.name in names], _drawn(candidates[0].model)
    are_all = len(found) == sum(drawn[name] for name in names)
    are_real = all(x.target.space is Space.REAL for x in found)
    return found if are_all and are_real and sum(x.table.size for x in found) <= most else []
