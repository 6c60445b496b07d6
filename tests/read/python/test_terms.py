"""Terms compute what NumPy computes, whether they are data or unknowns."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import linalg, special

import gibbous as gb
from gibbous import dist, math

pytestmark = pytest.mark.quick

rng = np.random.default_rng(1)
VALUES = {
    "a": rng.uniform(0.1, 0.9, (3, 4, 5)),
    "b": rng.normal(size=(4, 5)),
    "v": rng.normal(size=5),
    "s": np.array([[2.0, 0.5], [0.5, 1.0]]),
    "i": np.array([2, 0, 2]),
    "j": np.array([[1], [3]]),
}


def computed(formula, values=VALUES, rebound=None):
    """As a deterministic node, which binding works out."""
    m = gb.Builder()
    m.random("unused", dist.Normal(sd=1))
    result = m.deterministic("result", formula(**{k: m.data(k, x) for k, x in values.items()}))
    model = m.build()
    store = model._source.binding.store
    assert store.shape("result") == result.shape
    if rebound:
        store = gb.model.binding.bind(model._source.specification, {**store.data, **rebound}).store
    return store.values("result").reshape(store.shape("result"))


ALIKE = """
a[1]; a[-1, -2]; a[..., 1]; a[:, None, 1:3]; a[1:, :-1, ::2]; a[::-1, 3:0:-1, -2::-2]; v[-9:9]
v[3:1]; v[9::-1]; v[:-9:-1]; v[1:][1:][-1]; a[i]; a[i, j]; a[:, j, i]; a[i, :, j]; a[0, :, i]
a[:, 1, i]; a[i, None, j]; a[[0, -1], 1]; v[np.array([True, False, True, False, True])]
a[np.eye(3, 4) > 0]
v[i[i]]; v[1:][i]; (2 * v)[i + 1]; v[range(2)]; a * b + v; a[:, :1] - b; 1 / a; 2**v; v**2
v // 0.3; v % 0.3; -abs(v); (v > 0) & (v < 1); (v <= 0) | ~(v >= 1); i == 2; i != 2
b @ v; v @ b.T; v @ v; b @ b.T; a @ v; a @ b.T; b[:, 0] @ a; np.ones(4) @ b; np.dot(b, v)
a.sum(); a.sum(1); a.sum((0, -1), keepdims=True); a.prod(0); a.min(2); np.max(a, axis=0)
a.mean(1); np.mean(a); a.std(0, ddof=1); np.var(b); a.T; np.transpose(a, (1, 2, 0))
np.where(v > 0, b, 0); np.clip(v, -0.5, 0.5); np.outer(v, i); np.diag(v); np.diag(s)
np.diff(a, axis=1); np.cumsum(v); np.cumsum(a, 1); np.sort(v); np.sort(a, 0); np.argsort(b)
np.stack([v, 2 * v, v + 1], 1); np.concatenate([[0], v, i]); np.concatenate([b, a[0]], axis=0)
np.interp(v, [-1, 0, 2], i); np.round(5 * v); np.arange(5) * v; v[:2] + [v[0], 1]
np.logaddexp(v, b); np.minimum(v, b); np.maximum(v, 0); special.gammaln(a); special.expit(v)
special.logit(a); special.ndtr(v); special.ndtri(a); special.log_ndtr(v); np.arccosh(1 + a)
"""
OF_ONE = """log exp sqrt sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh log1p expm1
log2 log10 floor ceil trunc rint sign square reciprocal fabs"""


def formula_of(text):
    names = {"np": np, "special": special, "math": math, "linalg": linalg}
    return eval(f"lambda a, b, v, s, i, j: {text}", names)


@pytest.mark.parametrize(
    "text",
    [x.strip() for x in ALIKE.replace("\n", ";").split(";") if x.strip()]
    + [f"np.{name}(a[0, 0])" for name in OF_ONE.split()],
)
def test_as_numpy(text):
    expected = formula_of(text)(**VALUES)
    found = computed(formula_of(text))
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ("math.softmax(a, 1)", "special.softmax(a, 1)"),
        ("math.logsumexp(900 * b, 0)", "special.logsumexp(900 * b, 0)"),
        ("math.inverse(math.stack([s, 2 * s]))", "np.linalg.inv([s, 2 * s])"),
        ("math.logdet(s)", "np.linalg.slogdet(s)[1]"),
        ("math.expm(s)", "linalg.expm(s)"),
        ("math.invcloglog(math.cloglog(a))", "a"),
        ("math.softplus(v)", "np.log1p(np.exp(v))"),
        ("math.constant([5, 6, 7])[i]", "i + 5"),
    ],
)
def test_own_functions(own, theirs):
    np.testing.assert_allclose(computed(formula_of(own)), formula_of(theirs)(**VALUES))


@pytest.mark.parametrize("text", ["v[1:] - v[:-1]", "v[-2]", "v[::-2]", "v - v.mean()", "v[-3:]"])
def test_shapes_follow_new_data(text):
    longer = {"v": rng.normal(size=8)}
    found = computed(formula_of(text), rebound=longer)
    np.testing.assert_allclose(found, formula_of(text)(**VALUES | longer))


@pytest.mark.parametrize("wrap", [list, pd.Series, xr.DataArray])
def test_other_libraries_on_either_side(wrap):
    other = np.arange(1.0, 6)
    found = computed(lambda v: wrap(other) / v + v * wrap(other), {"v": VALUES["v"]})
    np.testing.assert_allclose(found, other / VALUES["v"] + VALUES["v"] * other)


def test_a_frame_times_a_vector():
    frame = pd.DataFrame(VALUES["b"])
    with pytest.raises(gb.GibbousError, match=r"constant\(frame\) @"):
        computed(lambda v: frame @ v, {"v": VALUES["v"]})
    found = computed(lambda v: math.constant(frame) @ v, {"v": VALUES["v"]})
    np.testing.assert_allclose(found, VALUES["b"] @ VALUES["v"])


def test_labels_and_categories_are_indices():
    towns = pd.Series(["York", "Bath", "York"], dtype="category")
    sizes = pd.Series([1.0, 2.0], index=pd.Index(["Bath", "York"], name="town"))
    for formula in (lambda s, t: s[t], lambda s, t: s[towns], lambda s, t: s[list(towns)]):
        assert computed(formula, {"s": sizes, "t": towns}).tolist() == [2, 1, 2]
    assert computed(lambda s: s["York"], {"s": sizes}) == 2


def test_unknowns_in_compiled_code():
    m = gb.Builder()
    x = m.random("x", dist.Normal(sd=1), shape=(3, 4))
    z = m.random("z", dist.Categorical(weights=[1, 1, 1]), shape=5)
    formulas = {
        "picked": lambda x, z: x[z, ::-1],
        "ordered": lambda x, z: np.sort(x[0])[z + 1],
        "joined": lambda x, z: np.concatenate([[0], x[:2, 0]])[z],
        "rows": lambda x, z: np.sort(x) @ x.T,
    }
    for name, formula in formulas.items():
        m.deterministic(name, formula(x, z))
    fit = m.build().sample(4, warmup=0, chains=1, seed=1, progress=False)["posterior"]
    for draw in range(4):
        own = {name: array.values[0, draw] for name, array in fit.data_vars.items()}
        for name, formula in formulas.items():
            np.testing.assert_allclose(own[name], formula(own["x"], own["z"].astype(int)))
