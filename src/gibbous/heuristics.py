"""The thresholds at which the compiler changes its method, each with the reason for its value.

They decide what pays, never what is right: any values give the same posterior. A model is bound
with one `Heuristics`, which every later stage reads as `model.heuristics` or `store.heuristics`.
Constants of an algorithm, such as a tolerance or a cap on a loop, stay beside that algorithm.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Heuristics:
    """The thresholds with which one model is compiled and warmed up."""

    # --- Binding and deriving

    # --- Planning

    # The names of rules in `plan.rules.RULES` that the planner passes over.
    skipped_rules: tuple[str, ...] = ()

    # --- Single updates

    # Past this many values, slice sampling a count takes fewer evaluations than enumerating it.
    max_enumerated_counts: int = 24
    # Up to this many values of a finite unknown each get code of their own, in which much cancels,
    max_unrolled_values: int = 8
    # unless their log weights have more nodes than this in all, which would be slow to compile.
    max_unrolled_weights_size: int = 800
    # The rows whose order is staggered together: few enough to stay in the fastest cache.
    staggered_rows: int = 128
    # A slice step evaluates its density about this often, which is what summing data first saves.
    slice_evaluations: float = 5

    # --- Finite unknowns that zeros tie together

    # Examining the zeros among more unknowns than this would take over ten seconds.
    max_tied_unknowns: int = 20_000
    # The entries that the cliques of all tied groups may have between them: 2 MB for each chain.
    spare_clique_entries: int = 1 << 18
    # The entries in a clique of a block that holds only part of a tied group. There are many such.
    max_partial_clique_entries: int = 1 << 5

    # --- Moves for mixtures and indicators

    # Each step on one gap of a running sum evaluates the priors of them all.
    max_gaps: int = 12
    # With more components, the turn of each pair to swap would come too seldom to matter.
    max_swapped_components: int = 12
    # An indicator is proposed a value at random, so with more values it would seldom find the best.
    max_rescaling_values: int = 12
    # One effect alone is small often enough for its indicator to move by single updates.
    min_rescaled_effects: int = 2

    # --- Marginals and collapsed updates

    # In more dimensions an independence proposal is seldom accepted, and each slice is costly.
    max_hyperparameters: int = 8
    # A marginal of counts costs so little beside a pass over the labels that more can be sliced.
    max_hyperparameters_of_counts: int = 32
    # With fewer shares, the data pin each one down, and it is better to sum the labels out.
    min_counted_shares: int = 400
    # Ordering a larger Gaussian block, to keep its factor sparse, would take longer than a run.
    max_gaussian_members: int = 200_000
    # With more rows than this for each member, Givens rotations cost too much to spend on the far
    # proposals of a slice step. A chain then takes them up for good once it comes near needing
    # them.
    max_cheaply_rotated_rows: int = 8
    # A selection block keeps a dense matrix for each chain: 32 MB with this many indicators.
    max_selected_coefficients: int = 2000
    # Its members with no indicator are always in the model, so each pass costs their number cubed.
    max_unselected_coefficients: int = 100

    # --- Hamiltonian Monte Carlo

    # --- Warm-up

    # --- Lowering

    # --- Running

    @staticmethod
    def default() -> Heuristics:
        """Return those with which a model is bound if it is given none."""
        return _DEFAULT.get() or Heuristics()

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """Pass these to the models that are made inside a `with` block. Each model keeps them."""
        token = _DEFAULT.set(self)
        try:
            yield
        finally:
            _DEFAULT.reset(token)


_DEFAULT: ContextVar[Heuristics | None] = ContextVar("heuristics", default=None)
