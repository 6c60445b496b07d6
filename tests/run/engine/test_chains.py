"""The fields of chains are swapped, copied, saved and restored by name and role."""

from dataclasses import replace

import numpy as np
import pytest
from support.lane_targets import host_at

import gibbous as gb
from gibbous.lanes.program import Program
from gibbous.lanes.schema import Fields
from gibbous.lower.state import STREAMS
from gibbous.run.engine.chains import ChainState

pytestmark = pytest.mark.quick

KERNEL = Fields("kernel")
FIELDS = {
    role: getattr(KERNEL, role)(role, 2)
    for role in ("position", "cache", "tuning", "statistic", "scratch")
}
VALUES, SOURCES = np.arange(10.0).reshape(2, 5), np.array([4, 3, 2, 1, 0])


def linked(width, fields, seed=1):
    program, chains = Program(host_at(width)), ChainState(5, seed, host_at(width))
    with program.function("run") as code:
        for field in fields:
            code.field(field)
    chains.link(program.compile(), "run")
    return chains


def filled():
    chains = linked(2, FIELDS.values())
    for field in FIELDS.values():
        chains.write(field, VALUES)
    return chains


@pytest.mark.parametrize(
    ("method", "moved"),
    [
        ("swap_chains", {"position", "cache"}),
        ("copy_chains", {"position", "cache", "tuning", "statistic"}),
    ],
)
def test_a_role_says_whether_a_field_moves(method, moved):
    chains = filled()
    streams = chains.read(STREAMS)
    getattr(chains, method)(SOURCES)
    for role, field in FIELDS.items():
        expected = VALUES[:, SOURCES] if role in moved else VALUES
        np.testing.assert_array_equal(chains.read(field), expected)
    np.testing.assert_array_equal(chains.read(STREAMS), streams)


def test_a_snapshot_goes_by_name_and_leaves_out_scratch():
    first, other = filled(), linked(4, reversed(FIELDS.values()), seed=2)
    first.write(tuners := KERNEL.tuning("only in Python"), 7.0)
    other.restore(first.snapshot())
    for role, field in FIELDS.items():
        np.testing.assert_array_equal(other.read(field), VALUES * (role != "scratch"))
    np.testing.assert_array_equal(other.read(STREAMS), first.read(STREAMS))
    assert (other.read(tuners) == 7).all()


@pytest.mark.parametrize("field", [replace(FIELDS["cache"], size=3), KERNEL.cache("another")])
def test_a_snapshot_of_other_fields_is_refused(field):
    with pytest.raises(gb.GibbousError, match=f"{field.name} differs"):
        linked(2, [field]).restore(filled().snapshot())


def test_one_name_cannot_be_declared_in_two_ways():
    with pytest.raises(ValueError, match="also declared"):
        linked(2, [KERNEL.cache("x"), KERNEL.tuning("x")])
