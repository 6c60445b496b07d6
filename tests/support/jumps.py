"""Samplers that make only their jumps, since other updates would hide a small bias."""

from gibbous.plan.plan import Choice, Plan
from gibbous.plan.planner import plan
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.programs import Programs
from gibbous.run.sampler import Sampler
from gibbous.updates.update import Update


class Idle(Update):
    method = reason = "none"

    def emit(self, sweep):
        pass


def jumps_alone(model, is_periodic=False):
    """They are the sweep, or else they go before an empty one, and so are tuned."""
    moves = plan(model._bound).periodic_moves
    idle = Plan([Choice(Idle(*moves[0].unknowns))], [], periodic_moves=moves)
    chosen = idle if is_periodic else Plan([*map(Choice, moves)], [])
    return Sampler(StatementKernel(Programs(model._bound, chosen)))
