"""Labels drawn with their Dirichlet, beta or gamma shares integrated out, from running counts.

For a topic model this is the collapsed Gibbs sampler of Griffiths and Steyvers (2004).
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gibbous.algebra.expressions import Ref
from gibbous.algebra.printing import text
from gibbous.algebra.rewrite import substitute
from gibbous.derive.collapsed.counts import Label, NotCounted, Shares
from gibbous.derive.conditional import FullConditional
from gibbous.errors import listing
from gibbous.lanes import random
from gibbous.lanes.choices import or_impossible
from gibbous.lanes.elementary import exp
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable, clamp, maximum
from gibbous.lower.frame import Frame
from gibbous.updates.collapsed import Integrated, inputs_of, movable, whole_arrays
from gibbous.updates.marginals.tally import Tally
from gibbous.updates.marginals.urn import RateUrn, Urn
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep, Update

_MAX_HYPERPARAMETERS = 32
# With fewer shares, the data pin each one down, and it is better to sum the labels out.
_MIN_SHARES = 400
_VALUE = Ref("#value")


class CountedLabels(Integrated):
    method = "collapsed Gibbs"

    def __init__(self, labels: Unknown, candidates: Sequence[Unknown]) -> None:
        """Of the `candidates`, it takes the shares that counts suffice for, and their priors'."""
        model, label = labels.model, Label.of(labels.target, labels.model)
        if label is None:
            raise Declined
        found: dict[Unknown, Shares] = {}
        for x in whole_arrays(candidates):
            if not x.target.space.is_discrete and not set(x.factors).isdisjoint(labels.factors):
                with contextlib.suppress(NotCounted):
                    found[x] = Shares(x.target, label, model)
        if not found:
            raise Declined
        self.shares = list(found.values())
        priors = [x.target.statement for x in found]
        counted = {child for x in self.shares for child in x.children}
        others = [x for x in labels.factors if x not in counted]
        rest = FullConditional(labels.target, model, others, is_swept=True)
        if rest.nonsymbolic or label.name in rest.log_density.unknowns:
            raise Declined("they depend on each other")
        self._rest = substitute(rest.log_density, {labels.target.value(): _VALUE})
        above = inputs_of(priors, model) - {x.name for x in found}
        if label.name in above:
            raise Declined("the priors of their shares depend on them")
        self._has_rates = any(x.is_gamma for x in self.shares)
        hypers = [] if self._has_rates else movable(above, candidates, _MAX_HYPERPARAMETERS)
        super().__init__([labels, *found], hypers, priors)
        self._values = label.values
        self._urns = [
            (RateUrn if x.is_gamma else Urn)(x, labels.table.size, len(label.values))
            for x in self.shares
        ]
        names = [x.name for x in found]
        # Another update that reads the shares, or sums the labels out, needs them up to date.
        if inputs_of([*priors, *others], model) <= {x.name for x in self.unknowns}:
            self.summed_out = frozenset(names)
        self.reason = f"{listing(names)} {'are' if names[1:] else 'is'} integrated out, "
        self.reason += f"which leaves counts of {label.name}"
        if hypers:
            self.reason += f"; {self.hyperparameters} moved on those too"

    @property
    def marginal(self) -> str:
        lines = [
            f"{x.target.label}: Γ(a + n) / (b + m)^(a + n), with exposure m and prior Gamma(a, b)"
            if x.is_gamma
            else f"{x.target.label}: B(a + n) / B(a), with a = {text(x.concentrations)}"
            for x in self.shares
        ]
        return "\n".join([*lines, "B is the multivariate beta function, and n the node's counts."])

    @property
    def _tallies(self) -> list[Tally]:
        return [tally for urn in self._urns for tally in urn.tallies]

    def _choice(self, code: Function, value: Value) -> Value:
        """The place of a label's value, from 0. Whatever the value, it is safe as an index."""
        last = code.number(len(self._values) - 1.0)
        return clamp(value - float(self._values[0]), 0.0, last).to_integer()

    def _recount(self, root: Frame) -> None:
        def emit(code: Function) -> None:
            array, positions = root.state.array(code, self.name), code.table(self.unknown.positions)
            for tally in self._tallies:
                tally.compute_concentrations(Frame.root(root.state, code))
                tally.recount(code, lambda node: self._choice(code, array[positions[node]]))

        root.code.call(root.state.shared((self, "recount"), emit))

    def emit(self, sweep: Sweep) -> None:
        root, code = sweep.root, sweep.root.code
        # Exposures are no whole numbers, so rounding would build up in them.
        with code.when(sweep.is_stale | self._has_rates, likely=not sweep.is_alone):
            self._recount(root)
        changed = self.unknown.changed | {_VALUE.name}
        for frame in root.inner().each(self.unknown.target.domain, [self._rest], changed):
            self._emit_label(frame, sweep.stream)
        if self.hyperparameters:
            for urn in self._moved_urns:
                for tally in urn.tallies:
                    tally.sort_into_bins(code)
            self.move_hyperparameters(
                replace(sweep, is_stale=code.mask(True).any(), is_alone=False)
            )
            for urn in self._moved_urns:  # The last that were tried may have been rejected.
                for tally in urn.tallies:
                    tally.compute_concentrations(root)
        if not self.summed_out:
            for urn in self._urns:
                urn.redraw(root, sweep.stream)

    def _emit_label(self, frame: Frame, stream: Stream) -> None:
        code, node, target = frame.code, frame.row.number, self.unknown.target
        before, u = self._choice(code, frame.real(target.element)), random.uniform(stream)
        for urn in self._urns:
            urn.add(code, node, before, -1.0)
        count, running = code.number(len(self._values)), code.workspace(len(self._values))
        chances = [urn.chance(code, node) for urn in self._urns if urn.has_one_event]
        if self._rest.unknowns or len(chances) < len(self._urns):
            chances.append(self._other_weights(frame, count, running))
        total, after = Variable(code.real(0)), Variable(code.integer(0).varying())
        with code.loop(count) as k:
            total.add(math.prod((chance(k) for chance in chances[1:]), start=chances[0](k)))
            running[k] = total.value
        cause = "no value of {} is possible, given the others"
        cure = "Look for a density that overflows, or a concentration that is too small."
        is_fine = (total.value > 0.0) & (total.value < math.inf)
        frame.state.fail_if(~is_fine, frame.row, target, cause, cure)
        threshold = u * total.value
        with code.loop(count - 1) as k:
            after.add((running[k] < threshold).to_integer())
        for urn in self._urns:
            urn.add(code, node, after.value, 1.0)
        self.unknown.assign(frame, after.value.to_real() + float(self._values[0]))

    def _other_weights(self, frame: Frame, count: Value, logs: Memory) -> Callable[[Value], Value]:
        """Of the urns with many events, and of the factors that are not counted."""
        code, largest = frame.code, Variable(frame.code.real(-math.inf))
        with code.loop(count) as k:
            value = k.to_real().varying() + float(self._values[0])
            weight = frame.given(_VALUE, value).real(self._rest).varying()
            for urn in self._urns:
                if not urn.has_one_event:
                    weight += urn.log_chance(code, frame.row.number, k)
            logs[k] = weight = or_impossible(weight)
            largest.set(maximum(largest.value, weight))
        return lambda k: exp(logs[k] - largest.value)

    @property
    def _moved_urns(self) -> list[Urn]:
        return [urn for urn in self._urns if urn.shares.cells.concentration.unknowns]

    def log_marginal(self, root: Frame) -> tuple[Value, Value]:
        total = size = root.code.real(0)
        for urn in self._moved_urns:
            for tally, sign in zip(urn.tallies, (1.0, -1.0), strict=True):
                tally.compute_concentrations(root)
                height, own = tally.log_rising(root.code)
                total, size = total + sign * height, size + own
        return total, size

    def catch_up(self, root: Frame, stream: Stream) -> None:
        if self.summed_out:
            self._recount(root)
            for urn in self._urns:
                urn.redraw(root, stream)


def counted_labels(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """For mixed membership, as in topic models, and for mixtures with many shares."""
    left = list(unknowns)
    for labels in whole_arrays(unknowns):
        if any(labels in x.unknowns for x in singles if x.unknowns[1:]):
            continue  # They are tied to another array, and must go on moving with it.
        try:
            block = CountedLabels(labels, left)
        except Declined:
            continue
        has_memberships = any(len(x.positions) > 1 and not x.groups.step for x in block.shares)
        if has_memberships or sum(x.cells.table.size for x in block.shares) >= _MIN_SHARES:
            left = [x for x in left if x not in block.unknowns]
            yield block
