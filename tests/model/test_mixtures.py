"""Symmetries of mixtures, however they are written, and models that nearly have one."""

import itertools

import numpy as np
import pytest
from support.oracles import model_of

import gibbous as gb
from gibbous.distributions.declaration import Space
from gibbous.model.binding import Role
from gibbous.model.mixtures import components_of, symmetries

N = 6
DATA = {
    "y": np.linspace(0.1, 1.3, N),
    "x": np.linspace(-1, 2, N),
    "hit": [0, 1, 1, 0, 1, 1],
    "pick": [1, 2, 3, 1, 1, 2],
    "one": np.ones(N),
    "zero": np.zeros(N),
    "flat": [1, 1, 1],
    "tilted": [1, 1, 2],
    "late": [1, 1, 1, 1, 2],
}


def rows(text):
    return f"for (i in 1:{N}) {{ {text} }}\n"


def normal(*names):
    return "".join(f"{name} ~ dnorm(0, 1)\n" for name in names)


def each(count, text="m[k] ~ dnorm(0, 1)"):
    return f"for (k in 1:{count}) {{ {text} }}\n"


def two(mean, rest="", precision="1"):
    return rows(f"g[i] ~ dbern(w); y[i] ~ dnorm({mean}, {precision})") + W + rest


def three(mean, rest, weights="flat"):
    return (
        rows(f"g[i] ~ dcat(w[]); y[i] ~ dnorm({mean}, 1)")
        + f"w[1:3] ~ ddirch({weights}[])\n"
        + rest
    )


def ones(density, rest):
    return rows(f"L[i] <- {density}; one[i] ~ dbern(L[i] / 10)") + rest


def markov(first, step, rest):
    chain = f"g[1] ~ {first}\n for (i in 2:{N}) {{ g[i] ~ {step} }}\n"
    return chain + rest


W, AB, SIMPLEX = "w ~ dunif(0, 1)\n", normal("a", "b"), "w[1:3] ~ ddirch(flat[])\n"
BLEND = "g[i] * a + (1 - g[i]) * b"
BY_EQUALS = "{} * equals(g[i], 1) + {} * equals(g[i], 2) + {} * equals(g[i], 3)"
EMITTED = rows(f"y[i] ~ dnorm({BLEND}, 1)") + AB
FILTER = "F[i, k] <- inprod(F[i-1, ], P[, k]) * dnorm(y[i], m[k], 1)"
P_AND_Q = "p ~ dunif(0, 1); q ~ dunif(0, 1)\n"

# Each model, with the count and the arrays of each of its symmetries.
SYMMETRIC = {
    "blend": (two(BLEND, AB), "2: a b g w"),
    "difference": (two("b + g[i] * (a - b)", AB), "2: a b g w"),
    "slopes": (two("b * x[i] + g[i] * (a - b) * x[i]", AB), "2: a b g w"),
    "ifelse": (two("ifelse(g[i] == 1, a, b)", AB), "2: a b g w"),
    "step": (two("step(g[i] - 0.5) * a + step(0.5 - g[i]) * b", AB), "2: a b g w"),
    "elements": (two("g[i] * m[1] + (1 - g[i]) * m[2]", each(2)), "2: g m w"),
    "part of an array": (two("g[i] * m[3] + (1 - g[i]) * m[1] + m[2] * x[i]", each(3)), "2: g m w"),
    "regressions in another order": (
        two("g[i] * (a + c * x[i]) + (1 - g[i]) * (x[i] * d + b) + e", normal(*"abcde")),
        "2: a b c d g w",
    ),
    "vectors": (
        two(
            "g[i] * inprod(u[], x[]) + (1 - g[i]) * inprod(x[], v[])", rows(normal("u[i]", "v[i]"))
        ),
        "2: g u v w",
    ),
    "scales": (
        two(
            BLEND,
            AB + "s ~ dexp(1); t ~ dexp(1); S <- 1 / s; T <- 1 / t",
            "pow(s, g[i]) * pow(t, 1 - g[i])",
        ),
        "2: S T a b g s t w",
    ),
    "centre and half gap": (two("a + (2 * g[i] - 1) * b", AB), "2: b g w"),
    "hierarchy": (
        two(BLEND, "a ~ dnorm(c, 1); b ~ dnorm(d, 1); gap <- a - b\n" + normal("c", "d")),
        "2: a b c d g gap w",
    ),
    "experts": (
        rows("logit(p[i]) <- c + d * x[i]; g[i] ~ dbern(p[i])") + EMITTED + normal("c", "d"),
        "2: a b c d g p",
    ),
    "one weight from the other": (
        rows("g[i] ~ dcat(w[]); y[i] ~ dnorm(ifelse(g[i] == 1, a, b), 1)")
        + AB
        + "w[1] ~ dbeta(2, 2); w[2] <- 1 - w[1]",
        "2: a b g w",
    ),
    "known equal weights": (rows("g[i] ~ dbern(0.5)") + EMITTED, "2: a b g"),
    "two samples": (
        two(BLEND, AB)
        + rows("h[i] ~ dbern(v); x[i] ~ dnorm(ifelse(h[i], a, b), 1)")
        + "v ~ dbeta(2, 2)",
        "2: a b g h v w",
    ),
    "two mixtures": (
        two(BLEND, AB + normal("c", "d"))
        + rows("h[i] ~ dbern(0.5); x[i] ~ dnorm(ifelse(h[i], c, d), 1)"),
        "2: a b g w; 2: c d h",
    ),
    "sensitivity and specificity": (
        rows("g[i] ~ dbern(w); hit[i] ~ dbern(g[i] * p + (1 - g[i]) * (1 - q))") + W + P_AND_Q,
        "2: g p q w",
    ),
    "scalars by equals": (three(BY_EQUALS.format(*"abc"), normal(*"abc")), "3: a b c g w"),
    "elements by equals": (three(BY_EQUALS.format("m[2]", "m[3]", "m[1]"), each(3)), "3: g m w"),
    "nested ifelse": (
        three("ifelse(g[i] < 2, a, ifelse(g[i] < 3, b, c))", normal(*"abc")),
        "3: a b c g w",
    ),
    "scalars gathered": (
        three("m[g[i]]", "m[1] <- a; m[2] <- b; m[3] <- c\n" + normal(*"abc")),
        "3: a b c g m w",
    ),
    "a null component": (three(BY_EQUALS.format(0, "a", "b"), AB), "2: a b g w"),
    "one weight differs": (three("m[g[i]]", each(3), "tilted"), "2: g m w"),
    "the last of five differs": (
        "g ~ dcat(late[]); y[1] ~ dnorm(m[g], 1)\n" + each(5),
        "4: g m",
    ),
    "indicator vectors": (
        rows("g[i, 1:3] ~ dmulti(w[], 1); y[i] ~ dnorm(inprod(g[i, ], m[]), 1)")
        + SIMPLEX
        + each(3),
        "3: g m w",
    ),
    "ones trick": (
        ones("w * dnorm(y[i], a, 1) + (1 - w) * dnorm(y[i], b, 1)", W + AB),
        "2: a b w",
    ),
    "ones trick by hand": (
        ones(
            "(1 - w) * exp(-pow(y[i] - m[1], 2) / 2) + exp(-0.5 * (y[i] - m[2])^2) * w", W + each(2)
        ),
        "2: m w",
    ),
    "ones trick over an array": (
        ones(
            "sum(f[i, ])",
            rows(each(3, "f[i, k] <- w[k] * dnorm(y[i], m[k], 1)")) + SIMPLEX + each(3),
        ),
        "3: f m w",
    ),
    "ones trick of three scalars": (
        ones(
            "w[3] * dnorm(y[i], a, 1) + w[1] * dnorm(y[i], b, 1) + w[2] * dnorm(y[i], c, 1)",
            SIMPLEX + normal(*"abc"),
        ),
        "3: a b c w",
    ),
    "zeros trick with the largest taken out": (
        rows(
            "u[i] <- log(w) + logdensity.norm(y[i], a, 1); top[i] <- max(u[i], v[i]);"
            "v[i] <- log(1 - w) + logdensity.norm(y[i], b, 1);"
            "zero[i] ~ dpois(10000 - top[i] - log(exp(u[i] - top[i]) + exp(v[i] - top[i])))"
        )
        + W
        + AB,
        "2: a b u v w",
    ),
    "Markov with scalars": (
        markov("dbern(0.5)", "dbern(g[i-1] * p + (1 - g[i-1]) * (1 - q))", EMITTED + P_AND_Q),
        "2: a b g p q",
    ),
    "Markov with chances of a 1": (
        markov("dbern(0.5)", "dbern(p[g[i-1] + 1])", EMITTED + each(2, "p[k] ~ dbeta(2, 2)")),
        "2: a b g p",
    ),
    "Markov with a matrix of scalars": (
        markov("dcat(flat[1:2])", "dcat(P[g[i-1], ])", rows("y[i] ~ dnorm(m[g[i]], 1)") + each(2))
        + P_AND_Q
        + "P[1, 1] <- p; P[1, 2] <- 1 - p; P[2, 1] <- 1 - q; P[2, 2] <- q",
        "2: P g m p q",
    ),
    "Markov with complements": (
        markov("dcat(flat[1:2])", "dcat(P[g[i-1], ])", rows("y[i] ~ dnorm(m[g[i]], 1)"))
        + each(2, "m[k] ~ dnorm(0, 1); P[k, 1] ~ dunif(0, 1); P[k, 2] <- 1 - P[k, 1]"),
        "2: P g m",
    ),
    "forward algorithm by scalars": (
        f"""u[1] <- dnorm(y[1], a, 1); v[1] <- dnorm(y[1], b, 1); one[1] ~ dbern(u[{N}] + v[{N}])
        for (i in 2:{N}) {{
          u[i] <- (u[i-1] * p + v[i-1] * (1 - q)) * dnorm(y[i], a, 1)
          v[i] <- (u[i-1] * (1 - p) + v[i-1] * q) * dnorm(y[i], b, 1)
        }}\n"""
        + AB
        + P_AND_Q,
        "2: a b p q u v",
    ),
    "forward algorithm": (
        each(3, "F[1, k] <- dnorm(y[1], m[k], 1); P[k, 1:3] ~ ddirch(flat[]); m[k] ~ dnorm(0, 1)")
        + f"for (i in 2:{N}) {{ {each(3, FILTER)} }}"
        + f"one[1] ~ dbern(sum(F[{N}, ]))",
        "3: F P m",
    ),
}

# In each, the likelihood has a symmetry that something breaks, often only far from the state.
BROKEN = {
    "prior mean": two(BLEND, "a ~ dnorm(0, 1); b ~ dnorm(0.001, 1)"),
    "upper bound": two(BLEND, "a ~ dunif(0, 30); b ~ dunif(0, 30.01)"),
    "lower bound": two(BLEND, "a ~ dnorm(0, 1) T(-20, ); b ~ dnorm(0, 1)"),
    "one is positive": two(BLEND, "a ~ dnorm(0, 1) T(0, ); b ~ dnorm(0, 1)"),
    "bounds in one array": two("m[g[i] + 1]", each(2, "m[k] ~ dunif(0, 10 + k)")),
    "bound of the weight": two(BLEND, AB).replace("dunif(0, 1)", "dunif(0.01, 1)"),
    "prior of the weight": two(BLEND, AB).replace("dunif(0, 1)", "dbeta(1, 1.01)"),
    "known weights": rows("g[i] ~ dbern(0.4)") + EMITTED,
    "ordered": two(BLEND, "a ~ dunif(0, 30); b ~ dunif(a, 30)"),
    "slack constraint": two(BLEND, AB + "one[1] ~ dbern(step(a - b + 8))"),
    "indicator that is off": two(BLEND, AB + "on ~ dbern(0.1); x[1] ~ dnorm(on * a, 1)"),
    "first state": markov(
        "dbern(0.6)", "dbern(g[i-1] * p + (1 - g[i-1]) * (1 - p))", EMITTED + P_AND_Q
    ),
    "one more observation": two(BLEND, AB + "x[1] ~ dnorm(a, 0.001)"),
    "summed": ones(
        "w * dnorm(y[i], a, 1) + (1 - w) * dnorm(y[i], b, 1)",
        W + "a ~ dunif(-9, 9); b ~ dunif(-9, 8)",
    ),
    "only predicted": rows(f"g[i] ~ dbern(w); new[i] ~ dnorm({BLEND}, 1)")
    + W
    + "a ~ dexp(1); b ~ dexp(2)",
}

NO_MIXTURES = {
    "a sum": rows("y[i] ~ dnorm(a + b, 1)") + AB,
    "a sum of rates": rows("pick[i] ~ dpois(p + q)") + P_AND_Q,
    "an offset": two("a + g[i] * b", AB),
    "a cure": rows("g[i] ~ dbern(w); hit[i] ~ dbern(m[g[i] + 1])")
    + W
    + "p ~ dunif(0, 1); m[1] <- p; m[2] <- 0",
    "known scales": two(BLEND, AB, "1 + g[i]"),
    "selection": each(N, "g[k] ~ dbern(w); m[k] ~ dnorm(0, 1); e[k] <- g[k] * m[k]")
    + W
    + "y[1] ~ dnorm(sum(e[]), 1)",
    "occupancy": rows("g[i] ~ dbern(w); hit[i] ~ dbern(g[i] * p)") + W + P_AND_Q,
    "multinomial logit": rows(each(3, "e[i, k] <- exp(m[k] * x[i])") + "pick[i] ~ dcat(e[i, ])")
    + each(3),
    "the same by hand": rows(
        each(3, "e[i, k] <- exp(m[k] * x[i])") + "one[i] ~ dbern(e[i, pick[i]] / sum(e[i, ]))"
    )
    + each(3),
}


def bound(text):
    return model_of(text, **{name: x for name, x in DATA.items() if f"{name}[" in text})


def state_of(model, seed=0):
    """Draw a state well inside every range above. Labels alternate, and a lone one is its least."""
    generator, store = np.random.default_rng(seed), model.store
    state = {}
    for role, piece in model.pieces:
        if role is not Role.OBSERVED:
            values = state.setdefault(piece.name, store.values(piece.name).copy())
            positions, space = store.positions(piece), piece.law.distribution.space
            rows, support = store.table(piece).size, model.facts.support(piece.law)
            if space is Space.SIMPLEX:
                values[positions] = generator.dirichlet([3] * 3, rows).ravel()
            elif space is Space.COUNTS:
                values[positions] = generator.multinomial(1, [1 / 3] * 3, rows).ravel()
            elif space.is_discrete:
                values[positions] = support.lower + (positions + seed) % (
                    support.upper - support.lower + 1
                )
            else:
                values[positions] = generator.uniform(0.1, 0.9, rows) + 2 * (piece.name == "b")
    return state


def described(found):
    return "; ".join(f"{x.components.count}: {' '.join(sorted(x.components.names))}" for x in found)


@pytest.mark.parametrize("name", SYMMETRIC)
def test_a_symmetry_is_found_however_it_is_written(name):
    text, expected = SYMMETRIC[name]
    model = bound(text)
    found = symmetries(model._bound, state_of(model._bound).__getitem__)
    assert described(found) == expected
    state = {
        x: y.reshape(1, *model._bound.store.shape(x)) for x, y in state_of(model._bound, 1).items()
    }
    computed = model._bound.at_state({x: y.ravel() for x, y in state.items()})
    is_drawn = {x: ~np.isnan(y[0]) for x, y in state.items()}
    state = {x: computed.array(x)[None] for x in state}
    for components in (x.components for x in found):
        orders = itertools.islice(itertools.permutations(range(components.count)), 6)
        images = [components.renumber(state, np.array([order])) for order in orders]
        densities = [
            model.log_density({x: np.where(is_drawn[x], y[0], np.nan) for x, y in image.items()})
            for image in images
        ]
        assert np.isfinite(densities[0]) and np.allclose(densities, densities[0], rtol=1e-12)
        assert len({repr(image) for image in images}) == len(images)


@pytest.mark.parametrize("name", BROKEN)
def test_a_near_miss_is_only_a_candidate(name):
    model = bound(BROKEN[name])._bound
    assert components_of(model) and not symmetries(model, state_of(model).__getitem__)


@pytest.mark.parametrize("name", NO_MIXTURES)
def test_other_models_have_no_components(name):
    assert not components_of(bound(NO_MIXTURES[name])._bound)


def test_scalars_that_are_ordered_are_said_to_be():
    (components,) = components_of(bound(BROKEN["ordered"])._bound)
    assert components.ordered == ["a", "b"]


def test_spins_are_labels_too():
    builder = gb.Builder()
    s = gb.fields.ising(builder, "s", gb.fields.grid((N,)), coupling=0.3)
    a, b = (builder.random(name, gb.dist.Normal(mean=0, sd=1)) for name in "ab")
    mean = (1 + s) / 2 * a + (1 - s) / 2 * b
    builder.random("y", gb.dist.Normal(mean=mean, sd=1), observed=DATA["y"])
    state = {"s": np.resize([1.0, -1], N), "a": np.array([0.2]), "b": np.array([0.9])}
    (found,) = symmetries(builder.build()._bound, state.__getitem__)
    assert described([found]) == "2: a b s" and found.components.values_of("s") == [-1, 1]
