"""Variable selection, against the enumeration of all models.

Each comparison allows 4.5 Monte Carlo errors, so a right sampler fails one seed in about 10,000.
"""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import gibbous as gb
from gibbous.plan.planner import plan
from gibbous.updates.selection import block, jumps, scan

pytestmark = pytest.mark.usefixtures("blocks_alone")

RANDOM = np.random.default_rng(4)
X = RANDOM.normal(size=(14, 1)) + 0.4 * RANDOM.normal(size=(14, 3)) + 0.5
Y = 1 + X @ [0.9, 0, -0.3] + 0.7 * RANDOM.normal(size=14)
REGRESSION = """model {
  for (i in 1:14) { y[i] ~ dnorm(a + inprod(X[i,], beta[]), tau) }
  for (j in 1:3) { %s }
  a ~ dnorm(0, 0.25)
  tau ~ dgamma(2, 1)
  %s
}"""
COIN, SLAB = "g[j] ~ dbern(0.4); ", "b[j] ~ dnorm(0.3, 0.5); "
# For each value of an indicator: its prior, and the mean and variance of the effect.
POINT_MASS = [(0.6, 0, 0), (0.4, 0.3, 2)]
TWO_NORMALS = [(0.6, 0, 0.01), (0.4, 0, 2)]
SPELLINGS = {
    "product": (COIN + SLAB + "beta[j] <- g[j] * b[j]", "", POINT_MASS),
    "ifelse": (COIN + SLAB + "beta[j] <- ifelse(g[j] == 1, b[j], 0)", "", POINT_MASS),
    "shrunk": (
        COIN + SLAB + "beta[j] <- (2 * g[j] + 0.1 * (1 - g[j])) * b[j]",
        "",
        [(0.6, 0.03, 0.02), (0.4, 0.6, 8)],
    ),
    "pseudo-prior": (
        COIN + "b[j] ~ dnorm(0.3 * g[j], 0.5 * g[j] + 9 * (1 - g[j])); beta[j] <- g[j] * b[j]",
        "",
        POINT_MASS,
    ),
    "precision by ifelse": (COIN + "beta[j] ~ dnorm(0, ifelse(g[j], 0.5, 100))", "", TWO_NORMALS),
    "precision by subscript": (
        COIN + "beta[j] ~ dnorm(0, t[g[j] + 1])",
        "t[1] <- 100; t[2] <- 0.5",
        TWO_NORMALS,
    ),
    "three means": (
        "g[j] ~ dcat(p[]); beta[j] ~ dnorm(m[g[j]], 10); p[j] <- j; m[j] <- j - 2",
        "",
        [(1, -1, 0.1), (2, 0, 0.1), (3, 1, 0.1)],
    ),
}


def enumerated(options, prior=None, first=0):
    """Posterior means, from the marginal likelihood of each model on a grid of precisions."""
    design, taus = np.column_stack([np.ones(14), X]), np.geomspace(0.02, 30, 150)
    weights, means = [], []
    for g in itertools.product(range(len(options)), repeat=3):
        chances, mean, variance = np.array([(1, 0, 4), *(options[k] for k in g)], float).T
        values, vectors = np.linalg.eigh(design * variance @ design.T)
        spread, residual = values + 1 / taus[:, None], vectors.T @ (Y - design @ mean)
        likelihood = stats.norm.pdf(residual, scale=np.sqrt(spread)).prod(axis=1)
        chance = prior(np.array(g)) if prior else chances.prod()
        weights.append(chance * likelihood * stats.gamma.pdf(taus, 2) * taus)
        effects = mean + (residual / spread) @ vectors.T @ design * variance
        means.append(np.column_stack([effects, np.tile(g, (len(taus), 1)) + first, taus]))
    found = np.average(np.vstack(means), axis=0, weights=np.concatenate(weights))
    names = ["a", *(f"{x}[{j}]" for x in ("beta", "g") for j in (1, 2, 3)), "tau"]
    return dict(zip(names, found, strict=True))


def assert_means(text, data, method, expected, warmup=400):
    sampler = gb.Model.from_bugs(text, data=data).compile()
    assert method in str(sampler.plan)
    monitor = {name.partition("[")[0] for name in expected}
    fit = sampler.sample(4000, warmup=warmup, seed=1, threads=1, monitor=monitor, progress=False)
    assert fit.attrs["sweep"] == "blocks"
    table = gb.summary(fit).fillna(0)
    for name, mean in expected.items():
        assert abs(table["mean"][name] - mean) <= 4.5 * table["mcse_mean"][name] + 1e-9, name
    return table


def assert_spelling(name, method="selection block"):
    *parts, options = SPELLINGS[name]
    expected = enumerated(options, first="dcat" in parts[0])
    assert_means(REGRESSION % tuple(parts), {"X": X, "y": Y}, method, expected)


def decline(*_):
    raise block.Declined


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_matches_enumeration(name):
    assert_spelling(name)


def test_an_unknown_share_and_an_indicator_given_as_data():
    text = REGRESSION % ("g[j] ~ dbern(p); beta[j] <- b[j] * g[j]; " + SLAB, "p ~ dbeta(1, 2)")
    expected = enumerated(POINT_MASS, lambda g: g[0] * special.beta(1 + g.sum(), 5 - g.sum()))
    assert_means(text, {"X": X, "y": Y, "g": [1, np.nan, np.nan]}, "selection block", expected)


def test_scalar_coefficients_and_data_far_from_zero():
    own = "g{0} ~ dbern(0.4); b{0} ~ dnorm(0.3, 0.5); beta[{0}] <- g{0} * b{0}; g[{0}] <- g{0}\n"
    text = f"""model {{
      for (i in 1:14) {{
        y[i] ~ dnorm(level + g1 * b1 * X[i,1] + g2 * b2 * X[i,2] + g3 * b3 * X[i,3], tau)
      }}
      level ~ dnorm(1e8, 0.25); a <- level - 1e8; tau ~ dgamma(2, 1)
      {"".join(map(own.format, (1, 2, 3)))}
    }}"""
    assert_means(text, {"X": X, "y": Y + 1e8}, "selection block", enumerated(POINT_MASS))


def test_local_passes_alone_are_exact(monkeypatch):
    monkeypatch.setattr(block.SelectionScan, "_work", lambda *_: (10**6, 1.0))
    assert_spelling("product")


@pytest.mark.parametrize("name", ["product", "three means"])
def test_jumps_match_enumeration(name, monkeypatch):
    monkeypatch.setattr(block, "_effects", decline)
    assert_spelling(name, "joint jump")


def test_a_vague_slab_does_not_freeze_a_logistic_regression():
    x = np.linspace(-2, 2, 60)
    y = (np.random.default_rng(3).random(60) < special.expit(1.3 * x)).astype(float)
    text = """model {
      for (i in 1:60) { y[i] ~ dbern(ilogit(g * b * x[i])) }
      g ~ dbern(0.5); b ~ dnorm(0, 1e-8); beta <- g * b
    }"""
    grid = np.linspace(-3, 8, 2000)
    ratio = (2 * special.expit(np.outer(grid, x * (2 * y - 1)))).prod(axis=1)
    mass = ratio * stats.norm.pdf(grid, scale=1e4) * (grid[1] - grid[0])
    expected = {"g": mass.sum() / (1 + mass.sum()), "beta": mass @ grid / (1 + mass.sum())}
    assert 0.05 < expected["g"] < 0.95
    table = assert_means(text, {"x": x, "y": y}, "joint jump", expected)
    assert table["ess_bulk"]["g"] > 5000


def test_jumps_are_exact_with_no_warm_up():
    text = """model {
      for (i in 1:4) { y[i] ~ dpois(exp(g * b * x[i])) }
      g ~ dbern(0.5); b ~ dnorm(0, 0.1); square <- b^2
    }"""
    x, y, grid = np.array([1, -0.5, 0.3, 1]), np.array([3, 0, 1, 2]), np.linspace(-20, 20, 4001)
    on, off = (stats.poisson.pmf(y, np.exp(g * np.outer(grid, x))).prod(axis=1) for g in (1, 0))
    mass = (on + off) * stats.norm.pdf(grid, scale=10**0.5)
    expected = {"g": on / (on + off), "square": grid**2}
    expected = {name: np.average(values, weights=mass) for name, values in expected.items()}
    assert_means(text, {"x": x, "y": y}, "joint jump", expected, warmup=0)


def assert_jumps(text, prior, grids, on):
    """A logistic regression with one indicator, against a grid over its coefficients."""
    x = np.random.default_rng(5).normal(size=(60, 2))
    y = (np.random.default_rng(6).random(60) < special.expit(x @ on)).astype(float)
    points = np.stack(np.meshgrid(*grids), axis=-1).reshape(-1, len(grids))
    effects = points @ (x.T * (2 * y - 1))[: len(grids)]
    mass = (2 * special.expit(effects)).prod(axis=1) * prior.pdf(points).prod(axis=1)
    mass *= np.prod([grid[1] - grid[0] for grid in grids])
    expected = {"g": mass.sum() / (1 + mass.sum()), "first": mass @ points[:, 0] / (1 + mass.sum())}
    assert 0.05 < expected["g"] < 0.95
    table = assert_means(f"model {{ {text} }}", {"x": x, "y": y}, "joint jump", expected)
    assert table["ess_bulk"]["g"] > 3000


@pytest.mark.parametrize(
    ("slab", "prior"),
    [
        ("dnorm(0, 1e-4) T(0, )", stats.halfnorm(scale=100)),
        ("dexp(0.01)", stats.expon(scale=100)),
        ("dunif(0, 100)", stats.uniform(0, 100)),
        ("dunif(-50, 50)", stats.uniform(-50, 100)),
    ],
)
def test_bounded_slabs(slab, prior):
    text = f"""for (i in 1:60) {{ y[i] ~ dbern(ilogit(g * b * x[i, 1])) }}
        g ~ dbern(0.5); b ~ {slab}; first <- g * b"""
    grid = np.arange(-3, 8, 0.004) + 0.002
    assert_jumps(text, prior, [grid], [1, 0])


@pytest.mark.parametrize("indicator", ["g", "h[group[j]]"])
def test_an_indicator_of_a_group(indicator):
    own = "g ~ dbern(0.5)" if indicator == "g" else "h[1] ~ dbern(0.5); g <- h[1]"
    text = f"""for (i in 1:60) {{ y[i] ~ dbern(ilogit(inprod(x[i, ], beta[]))) }}
        for (j in 1:2) {{ b[j] ~ dnorm(0, 0.01); beta[j] <- {indicator} * b[j]; group[j] <- 1 }}
        {own}; first <- beta[1]"""
    assert_jumps(text, stats.norm(scale=10), [np.arange(-5, 5, 0.05)] * 2, [1.2, -0.8])


def test_warm_up_never_falls_back_on_single_indicators():
    text = REGRESSION % SPELLINGS["product"][:2]
    model = gb.Model.from_bugs(text, data={"X": X, "y": Y})
    assert "selection block" in str(model.compile().plan.textbook)
    assert "selection block" not in str(model.compile("textbook").plan)


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        (COIN + "b[j] ~ dt(0, 1, 3); beta[j] <- g[j] * b[j]", ""),
        (COIN + "b[j] ~ dnorm(0, 1) T(0,); beta[j] <- g[j] * b[j]", ""),
        (COIN + SLAB + "beta[j] <- g[j] * b[j]^2", ""),
        (COIN + SLAB + "beta[j] <- g[j] * b[j] + g[j]", ""),
        (COIN + SLAB + "beta[j] <- g[j] * g[1] * b[j]", ""),
        (COIN + SLAB + "beta[j] <- g[j] * b[j] + b[1]", ""),
        (COIN + SLAB + "beta[j] <- g[j] * b[j]", "w ~ dpois(1 + sum(g[]))"),
        (COIN + SLAB + "beta[j] <- g[j] * b[j]", "w ~ dnorm(b[2], 1)"),
        (SLAB + "g[j] ~ dbern(ilogit(b[j])); beta[j] <- g[j] * b[j]", ""),
        (
            SLAB + "beta[j] <- g[j] * b[j]",
            "g[1] ~ dbern(0.5)\nfor (j in 2:3) {g[j] ~ dbern(0.2 + g[j-1] / 2)}",
        ),
        ("beta[j] ~ dnorm(0, 1 + 99 * g)", "g ~ dbern(0.5)"),
    ],
)
def test_near_misses_are_declined(inside, outside):
    data = {"X": X, "y": Y} | ({"w": 1} if outside.startswith("w") else {})
    model = gb.Model.from_bugs(REGRESSION % (inside, outside), data=data)
    assert all(x.method != "selection block" for x in plan(model._bound).updates)


def test_wrong_odds_are_caught(monkeypatch):
    monkeypatch.setattr(scan, "exp", lambda x, exp=scan.exp: exp(1.1 * x))
    with pytest.raises(AssertionError, match=r"^(a|beta|g)"):
        assert_spelling("product")


def test_a_wrong_stand_in_density_is_caught(monkeypatch):
    monkeypatch.setattr(block, "_effects", decline)
    monkeypatch.setattr(jumps, "_draw_t", lambda *x, right=jumps._draw_t: 1.2 * right(*x))
    with pytest.raises(AssertionError, match=r"^(a|beta|g)"):
        assert_spelling("product", "joint jump")
