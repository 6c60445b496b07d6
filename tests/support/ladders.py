"""Tempered runs in which only the ladder moves the chains, whose sweep could hide a fault."""

import numpy as np

from support.oracles import CHAINS


def draws_by_ladder_alone(model, patch, draws=250, leg=None):
    """The posterior as a dict of arrays, by both legs or by the one with some number."""
    with model.compile("textbook", tempering=True).start(chains=CHAINS, seed=1, threads=1) as run:
        run.warm_up(100)
        chains, linked = run.state, run.state._linked
        if leg is not None:
            chains.ladder.use([chains.ladder.legs[leg]])
        patch.setattr(chains, "_linked", lambda name, plan=None: linked(_idle(name), plan))
        run.extend(kept := run.draws(), draws)
        return {name: np.array(x) for name, x in kept.arrays().items()}


def _idle(function):
    return "check" if function == "sweep" else function
