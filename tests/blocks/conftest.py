"""The one place that knows how warm-up chooses between the blocks and the textbook sweep."""

import pytest

from gibbous.run.engine.ensemble import Ensemble
from gibbous.run.warmup import WarmUp


@pytest.fixture
def blocks_alone(monkeypatch):
    """The blocks win every comparison, and no textbook sweep is mixed in to hide their faults."""
    monkeypatch.setattr(WarmUp, "_rates", lambda *_: (1.0, 0.0))
    never = property(lambda _: 0, lambda *_: None)
    monkeypatch.setattr(Ensemble, "backup_period", never, raising=False)
