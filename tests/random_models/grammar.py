"""What random models are made of. In every list, the simplest entry comes first.

A template is BUGS text with two additions. `{a|b}` is a choice. `$real` is a hole for any
expression of that kind: a constant, data, a new unknown, one that is in use already, or a formula.
Holes of one template that end in the same digit get the same expression.

Arrays have the axes N (rows), J (repeats) and K (categories). Every value that a hole can take is
valid where the hole stands, so every model is a proper distribution that can be simulated.
"""

# ruff: noqa: E501  (A template is one line.)

import numpy as np

# A loop is named by its counter.
LOOPS = {
    "i": "1:N",
    "j": "1:J",
    "k": "1:K",
    "l": "1:K",
    "t": "2:N",
    "s": "2:J",
    "h": "2:K",
    # These are ragged, and go under i.
    "r": "1:i",
    "o": "1:(i-1)",
    "q": "i:N",
    "p": "(i+2):N",  # It runs backwards at i = N.
    "g": "1:LENGTH[i]",
    "w": "OFFSET[i]:(OFFSET[i+1]-1)",
}
COUNTERS = {"N": "it", "J": "js", "K": "klh"}
# The large ones are past thresholds: for merging rows, and for gathering by an unknown subscript.
SIZES = {"N": [2, 3, 3, 3, 3, 4, 4, 4, 5, 9, 26], "J": [2, 2, 3], "K": [2] * 8 + [3] * 7 + [9]}

# Of the kinds that are no single number: their own axes.
OWN_AXES = {"vector": "K", "weights": "K", "simplex": "K", "matrix": "KK"}

CONSTANTS = {
    "real": [0, 1, -1, 0.5, -0.3, 0],
    "positive": [1, 2, 0.5, 1.5, 1],
    "unit": [0.5, 0.3, 0.8],
    "chance": [0.5, 0.3, 0.8, 0, 1],
    "rate": [1, 2, 0.5, 0],
    "shape": [2, 3, 1.5, 4, 1],
    "binary": [1, 0],
    "count": [2, 3, 1, 5, 0],
    "label": [1, 2],
}


def _weights(rng, shape):
    """Some are 0, but never a whole row."""
    values = rng.choice([1, 2, 0.5, 0], shape)
    return values + (values.sum(-1, keepdims=True) == 0)


def _matrix(rng, shape):
    roots = rng.choice([0, 0.5, -0.5], shape)
    return roots @ roots.swapaxes(-1, -2) + np.eye(shape[-1])


ARRAY_DATA = {
    "vector": lambda rng, shape: rng.choice(CONSTANTS["real"], shape),
    "weights": lambda rng, shape: rng.choice([1, 2, 1.5, 3], shape),
    "simplex": lambda rng, shape: (x := _weights(rng, shape)) / x.sum(-1, keepdims=True),
    "matrix": _matrix,
}

# Holes that are always data: their kind, and their other axes.
DATA_ONLY = {"design": ("vector", "N"), "table": ("simplex", "K")}

# A kind with no law of its own takes the values of another, and has more formulae.
NARROWER = {"chance": "unit", "rate": "positive"}

_NORMAL = "dnorm($real, $positive)"
_GAMMA = "dgamma($shape, $positive)"
LAWS = {
    "real": [
        *[_NORMAL] * 8,
        "dnorm($real, $positive) T({-1,|,1|-1, 1.5})",
        "dnorm($real1, $positive) T({$real1,|, $real1 + 1|$real1 - $positive, $real1 + 1})",
        "{dt($real, $positive, {5|4 + $positive})|dlogis($real, 1 + $positive)}{|| T(-1,)}",
        "{ddexp($real, 1 + $positive)|dnormmix($vector, $weights, $simplex)|dnt($real / 2, 1, 6)}",
        "{dflat() T(-1, 2)|df.shifted(5, 12, $real, $positive)}",
        "dunif({-1, 2|$real1, $real1 + $positive|-$positive1, $positive1})",
    ],
    "positive": [
        *[_GAMMA] * 6,
        "dgamma($shape, $positive) T({0.5,|, 2|0.3, 3})",
        "dexp($positive){|| T(0.2, 3)}",
        "dunif({0.3, 2|0.2, 0.5 + $positive|$positive1, $positive1 + 1})",
        "dlnorm($real / 2, 2 + $positive){|| T(0.5,)}",
        "{dnorm(1, $positive)|dt(0, $positive, 5)} T(0.1,)",
        "{dweib($shape, $positive)|dpar(3 + $positive, $positive)}",
        "{dchisqr(1 + $shape)|dggamma($shape, $positive, 2)|df(4 + $shape, 12)|dnchisqr(3, $rate)}",
        "dscaled.gamma($positive, {4|3 + $positive}) T(, 9)",
    ],
    "unit": [
        *["dbeta($shape, $shape)"] * 4,
        "dunif({0, 1|0, 1|0.2, 0.9|0, $unit})",
        "{dbeta($shape, $shape) T({0.2,|, 0.7})|dgamma(2, $positive) T(, 1)}",
    ],
    "binary": [*["dbern($chance)"] * 4, "{dbin($chance, 1)|dpois($positive) T(, 1)}"],
    "count": [
        *["dpois($rate)", "dbin($chance, $count)"] * 3,
        "{dpois($positive) T({1,|, 4|1, 30})|dbin($unit, 5) T(1, 4)}",
        "{dnegbin(0.3 + 0.6 * $unit, $shape)|dgeom{0|1}(0.3 + 0.6 * $unit)}",
        "{dbetabin($shape, $shape, $count)|dhyper(4, 3, 3, 2)|dbin($unit, 30)}",
    ],
    "label": [*["dcat($simplex)"] * 4, "dcat($weights)", "dbin($unit, K) T(1,)"],
    "vector": [*["dmnorm($vector, $matrix)"] * 3, "{dmnorm.vcov($vector, $matrix)|dmt($vector, $matrix, 6)}"],
    "simplex": ["ddirch($weights)"],
    "matrix": [*["dwish($matrix, {K + 2|K + 4})"] * 3, "dscaled.wishart(9 + $weights, 4)"],
}  # fmt: skip

FORMULAE = {
    "real": [
        *["($real + $real)", "($real * $real)", "($real + $binary * $real)"] * 2,
        "({$real - $real|$real1 + $real1|2 * $real1 - $real1|$real1 * $real1 / 2|$real1 - $real1})",
        "({-$real|$real / 2|$real / (1 + $positive)|$real^2 / 3|$positive|$unit|$count / 2|$label})",
        "{log($positive)|logit($unit)|probit($unit)|loggam(1 + $positive)}",
        "{abs|sin|cos|tanh|arctan|arcsinh|step|round|trunc}($real)",
        "{tan($unit)|sinh($unit)|cosh($unit)|arcsin($unit)|arccos($unit)|arctanh($unit)|arccosh(1 + $positive)|logfact($count)|cloglog($unit)}",
        "{ifelse($test, $real, $real)|max($real, $real)|min($real, $real)}",
        "{inprod($vector, $vector)|inprod($simplex, $vector)|sum($slice)|mean($slice)}",
        "{sum($slice)|max($slice)|prod($slice)|sd($vector)|ranked($vector, 2)|logdet($matrix)}",
        "{interp.lin($real, c(-1, 0, 1), c($real, 0, $real))|inprod({rank|order}(c($real, 0.1)), c(1, -1))|sum($slice1) / length($slice1)}",
    ],
    "positive": [
        *["($positive * $positive)", "exp($real / 2)", "($positive + $positive)"] * 2,
        "({1 / (0.2 + $positive)|pow(0.3 + $positive, -2)|sqrt($positive)|$positive1 * $positive1})",
        "({2 * $positive|$positive / 2|$unit + 0.2|1 + $count|$label|0.5 + $binary|1 + $real^2})",
        "{ifelse($test, $positive, $positive)|pow($positive, $binary)|max($positive, 0.5)}",
        "{sum($weights)|inprod($simplex, $weights)|pow(0.5 + $unit, $real)}",
    ],
    "unit": [
        *["ilogit($real)"] * 3,
        "{phi($real / 2)|icloglog(tanh($real))|pnorm($real / 2, 0, 0.5)|pgamma(1, 2, $positive)}",
        "({1 - $unit|$unit * $unit|$unit1 * $unit1|$unit / 2|0.1 + 0.8 * $chance})",
        "({$positive1 / (1 + $positive1)|1 - exp(-$positive / 2)|pow($unit, $shape)})",
        "ifelse($test, $unit, $unit)",
    ],
    "chance": [
        "($binary * $unit)",
        "({$binary|1 - $binary * $unit|$binary1 * $unit + (1 - $binary1) * $unit})",
        "({1 - pow(1 - $unit, $count)|ifelse($test, $unit, {0|1})})",
    ],
    "rate": ["($binary * $positive)", "({$count * $unit|$chance * $positive})"],
    "shape": ["(1 + $positive)", "({1 + $count|$label|0.7 + $positive})"],
    "binary": [
        "({1 - $binary|$binary * $binary|max($binary, $binary)})",
        "{step($real)|equals($label, {1|2|$label})|step($count - 2)|ifelse($test, 1, 0)}",
    ],
    "count": ["({$count + $count|$count + 1|$binary * $count|$label|min($count, 3)|2 * $binary})"],
    "label": ["({1 + $binary|K + 1 - $label|min($label, $label)|min(1 + $count, K)})"],
    "test": [
        "{$real > 0.1|$binary == 1|$label != 1|$count <= 1|$real < $positive}",
        "($real >= 0.2) {&&|OR} ($binary == 0)",
    ],
}  # fmt: skip
LINKS = {"positive": ["log"], "unit": ["logit", "probit"]}
# How to make an array of numbers that serves as a vector.
ELEMENT_KINDS = {"vector": "real", "weights": "positive"}
ARRAY_FORMULAE = {
    "vector": ["$vector + $vector", "$vector * $real", "sort($vector)", "$matrix %*% $vector"],
    "weights": ["$weights * $positive", "$simplex + 1", "exp($vector / 3)"],
    "simplex": ["$weights1 / sum($weights1)", "($simplex + $simplex) / 2"],
    "matrix": ["$matrix * $positive", "inverse($matrix)", "$matrix + $matrix"],
}

# The law of a node, given the one before it.
STEPS = {
    "real": ["dnorm({@|$unit * @|@ + $real|sin(@)}, 1 + $positive)"],
    "positive": ["{dgamma(3, 1 + @)|dgamma(2, 1) T(@ / 2,)|dlnorm(log(@) / 2, 4)}"],
    "unit": ["dbeta(1 + @, 2)"],
    "binary": ["dbern({@ * $unit|ifelse(@, $unit, $unit)|@ + (1 - @) * $unit})"],
    "count": ["{dbin($unit, @)|dpois(0.5 + @ / 2)}"],
}
