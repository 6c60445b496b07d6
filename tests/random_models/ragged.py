"""Skeletons of models whose loops and ranges depend on counters, data or unknowns.

They are written as in `motifs.py`. The loops g, o, p, q, r and w are in `grammar.LOOPS`.
"""

# ruff: noqa: E501  (A template is one line.)

import numpy as np

from random_models.motifs import MOTIFS, data_with_mean

SMALL_SIZES = {"N": [3, 3, 4], "J": [2, 2, 3], "K": [2, 3, 3]}  # No formula depends on its size.
_INNER = "gopqr"  # Under i. Each has a counter of at most N.


def _under_i(template):
    """For any one of the inner loops, whose counter stands as %."""
    return "{" + "|".join(template.replace("%", counter) for counter in _INNER) + "}"


_RANGES = "{1:c|c:K|(c+1):K|1:(c-1)|min(c, 2):K|min(c, d):max(c, d)}"
_FULL_RANGES = "{1:c|c:K|min(c, d):max(c, d)}"

RAGGED_MOTIFS = {
    "a ragged precision": _under_i("""
        : positive.a ~ {dgamma($shape, $positive)|dexp(1)|dgamma(2, 1) T(0.5, 3)}
        i%: y[i,%] ~ {dnorm($real, a)|dpois(a)|dpois(a * $positive)|dexp(a)|dgamma($shape, a)|dpois(a * i)|dpois(a * %)|dbeta(1, 1 + a)|dnorm(0, 1 / a)|dunif(0, a)}
        """),
    "a ragged chance": _under_i("""
        : unit.a ~ dbeta($shape, $shape)
        i%: y[i,%] ~ {dbern(a)|dbin(a, $count)|dbin(1 - a, %)|dnegbin(0.5 + a / 2, 2)|dbern(a * $binary)}
        """),
    "ragged groups": _under_i(f"""
        i: real.u[i] ~ dnorm($real, $positive)
        i%: y[i,%] ~ {data_with_mean("{u[i]|u[%]|u[i] + u[%]|u[i] - u[%]|u[i] * $real|u[i] + $real|sum(u[1:%])|mean(u[%:N])}")}
        """),
    "ragged effects": _under_i(f"""
        i: real.m[i] ~ dnorm($real, $positive)
        i%: u[i,%] ~ dnorm({{m[i]|m[%]|$real}}, $positive); y[i,%] ~ {data_with_mean("{u[i,%]|u[i,%] + m[1]}")}
        """),
    "ragged labels": _under_i("""
        : simplex.a[1:K] ~ ddirch($weights)
        k: positive.m[k] ~ dgamma($shape, $positive)
        i%: z[i,%] ~ dcat(a[]); y[i,%] ~ {dpois(m[z[i,%]])|dnorm(0, m[z[i,%]])|dpois(sum(m[1:z[i,%]]))}
        """),
    "three ragged loops": _under_i("""
        : positive.a ~ dgamma($shape, $positive)
        j: positive.b[j] ~ dgamma(2, $positive)
        {i%j|ji%|ij%}: y[i,%,j] ~ {dpois(a)|dpois(a * b[j])|dnorm($real, b[j])|dexp(a * %)}
        """),
    "ragged vectors": _under_i("""
        : vector.m[1:K] ~ dmnorm($vector, $matrix)
        : matrix.P[1:K,1:K] ~ dwish($matrix, K + 2)
        i%: y[i,%,1:K] ~ {dmnorm(m[], P[,])|dmnorm(m[], $matrix)|dmulti($simplex, %)}
        """),
    "offsets": f"""
        i: real.u[i] ~ dnorm($real, $positive)
        iw: {{y[w] ~ {data_with_mean("u[i]")}|v[w] ~ dnorm(u[i], $positive); y[w] ~ {data_with_mean("v[w]")}}}
        """,
    "running sums": f"""
        i: {{real.u[i] ~ dnorm($real, $positive)|unit.u[i] ~ dbeta(2, $shape)|binary.u[i] ~ dbern($unit)}}
        t: y[t] ~ {data_with_mean("{sum(u[1:t])|sum(u[t:N])|prod(u[1:(t-1)])|mean(u[1:(t-1)]) + u[t]|inprod(u[1:t], u[(N-t+1):N])|max(u[1:t])}")}
        """,
    "an unknown end": f"""
        k: real.b[k] {{~ dnorm($real, $positive)|<- $real + k / 2}}
        : label.c ~ {{dcat($simplex)|dbin($unit, K) T(1,)|dpois($positive) T(1, K)}}
        : label.d {{~ dcat($weights)|<- K + 1 - c|<- 2}}
        j: y[j] ~ {data_with_mean(f"{{sum(b[{_RANGES}])|prod(b[{_RANGES}])|mean(b[{_FULL_RANGES}])|max(b[{_FULL_RANGES}])|inprod(b[1:c], b[(K-c+1):K])|sum(b[1:c]) - sum(b[(c+1):K]) * $real}}")}
        """,
    "an unknown end in each row": """
        k: positive.b[k] ~ dgamma($shape, $positive)
        i: label.c[i] ~ dcat($simplex); m[i] <- {sum|prod|mean}(b[{1:c[i]|c[i]:K}])
        i: y[i] ~ {dpois(m[i] * $positive)|dnorm(m[i], $positive)|dexp(m[i])}
        """,
    "sticks": """
        k: unit.v[k] ~ dbeta({1|1|$shape}, $shape); u[k] <- 1 - v[k]
        : a[1] <- v[1]
        h: a[h] <- {v[h] * prod(u[1:(h-1)])|v[h] * (1 - sum(a[1:(h-1)]))|v[h] * u[h-1] * a[h-1] / v[h-1]}
        i: label.z[i] ~ dcat(a[{|1:K}])
        i: y[i] ~ {dnorm(z[i], $positive)|dpois(z[i] * $positive)|dbern(a[z[i]])}
        """,
}  # fmt: skip
# Two models in three start from one of those.
WORKING_MOTIFS = MOTIFS | {f"{name} {k}": x for name, x in RAGGED_MOTIFS.items() for k in range(6)}


def ragged_sizes(rng, rows):
    """The data of the ragged loops: a length for each row, and offsets. Some rows are empty."""
    lengths = rng.integers(0, min(rows, 4) + 1, rows)
    lengths[-1] = max(lengths[-1], 1)
    return {"LENGTH": lengths, "OFFSET": np.cumsum([1, *lengths])}
