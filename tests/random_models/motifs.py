"""Skeletons of models, each at the edge of some fast path.

The first choice of each `{|}` keeps to the path. The others, and whatever fills the holes, may spoil
it. A line is `loops: statement`, and statements joined by `;` share their loops. Nodes whose names
start with y are observed, and those with x are half observed. A kind before a name, as in
`real.m[k]`, offers that array to the holes that come later, which is how it gets used twice.
"""

# ruff: noqa: E501  (A template is one line.)

_NORMAL_DATA = "{dnorm(@, $positive)|dnorm(@, $positive)|dnorm(@ + $real, $positive)}"
_OTHER_DATA = "{dbern(ilogit(@))|dpois(exp(tanh(@)))|dt(@, 1, 5)|dbin(phi(@ / 3), $count)|dnorm(@, 1) T(-2,)}"  # fmt: skip


def data_with_mean(mean):
    return f"{{{_NORMAL_DATA}|{_NORMAL_DATA}|{_OTHER_DATA}}}".replace("@", f"({mean})")


MOTIFS = {
    "conjugate precision": """
        : positive.p ~ {dgamma($shape, $positive)|dexp(1)|dgamma(2, 1) T(0.5, 3)|dunif(0.2, 3)}
        i: y[i] ~ {dnorm($real, @)|dpois(@)|dgamma($shape, @)|dexp(@)|dweib(2, @)|ddexp($real, @)|dlnorm(0, @)|dpar(@, 1)|dnorm(p, @)|dexp(@) T(, 2)}
        """.replace("@", "{p|p * $positive|p * $positive|p + 0.5|p * p|1 / p|pow(p, $binary)|p / 2}"),
    "conjugate chance": """
        : unit.p ~ {dbeta($shape, $shape)|dunif(0, 1)|dbeta(2, 2) T(0.2, 0.9)|dunif(0.1, 0.7)}
        i: y[i] ~ {dbern(@)|dbin(@, $count)|dnegbin(0.5 + p / 2, 2)|dbin(@, 4) T(, 3)}
        """.replace("@", "{p|1 - p|p * $binary|p * $unit|p * p|ifelse($test, p, 1 - p)|p * (1 - p)}"),
    "unknown bounds": """
        : positive.b ~ {dpar(3, 1)|dgamma(3, 1)|dunif(1, 4)}
        i: y[i] ~ {dunif(0, b)|dunif(-b, b)|dpar(3, b)|dunif(b, b + 2)|dnorm(0, 1) T(, b)|dunif(0, b * $positive)}
        """,
    "regression": f"""
        k: real.b[k] ~ dnorm($real, $positive)
        i: y[i] ~ {data_with_mean("{inprod($vector, b[])|b[1] + b[2] * $real|b[$label]|b[1] * b[2]|b[1] + b[$label]|sum(b[1:2]) - sum(b[2:K])}")}
        """,
    "crossed effects": f"""
        i: real.u[i] ~ dnorm($real, $positive)
        j: real.v[j] ~ dnorm({{0|$real|u[min(j, N)]}}, $positive)
        ij: y[i,j] ~ {data_with_mean("{u[i] + v[j]|u[i] + v[j] * $real|u[i] * v[j]|u[i] - u[min(j, N)] + v[j]|u[i] + v[j] - mean(v[])}")}
        """,
    "state space": f"""
        : u[1] {{~ dnorm(0, 1)|~ dnorm($real, $positive)|<- 0.5}}
        t: real.u[t] ~ dnorm({{u[t-1]|$unit * u[t-1]|u[t-1] + $real|mean(u[1:(t-1)])|u[max(t-2, 1)]|sin(u[t-1])}}, 1 + $positive)
        i: y[i] ~ {data_with_mean("{u[i]|u[i]|u[i] - u[N+1-i]|sum(u[1:i]) / 2}")}
        """,
    "stored recursion": f"""
        : m[1] <- $real
        t: e[t] {{~ dnorm(0, 2)|<- $real|~ dbern($unit)}}; real.m[t] <- {{$unit * m[t-1] + e[t]|tanh(m[t-1]) * $real + e[t]|max(m[t-1], e[t])}}
        i: y[i] ~ {data_with_mean("{m[i]|m[N]|m[i] + $real}")}
        """,
    "autoregression": """
        : y[1] ~ dnorm($real, 1)
        t: d[t] <- y[t-1] - $real; y[t] ~ dnorm({$unit|tanh($real)} * d[t], $positive)
        """,
    "ragged": f"""
        i: real.u[i] ~ dnorm($real, $positive)
        ir: y[i,r] ~ {data_with_mean("{u[i] - u[r]|u[r]|mean(u[r:i])}")}
        """,
    "vector effects": """
        i: vector.u[i,1:K] ~ {dmnorm($vector, $matrix)|dmnorm($vector, $matrix)|dmt($vector, $matrix, 6)}
        i: y[i] ~ {dnorm(u[i,1] + $real * u[i,2], $positive)|dnorm(u[i,$label], 1)|dbern(ilogit(u[i,1]))|dnorm(u[i,1] * u[i,K], 1)}
        """,
    "vector data": """
        j: y[j,1:K] ~ {dmnorm($vector, $matrix)|dmnorm.vcov($vector, $matrix)|dmulti($simplex, {3|$count})|ddirch($weights)|dmt($vector, $matrix, 6)}
        """,
    "overlapping slices": """
        k: real.m[k] ~ dnorm($real, $positive)
        : matrix.P[1:K,1:K] ~ dwish($matrix, K + 2)
        h: y[h,1:2] ~ dmnorm(m[(h-1):h], P[{1:2,1:2|(h-1):h,(h-1):h}])
        """,
    "shares": """
        : simplex.p[1:K] ~ ddirch($weights)
        i: y[i] ~ {dcat(p[])|dcat(p[1:2])|dbern(p[1])|dbin(p[$label], 3)|dbern(p[1] * p[2])|dpois(3 * p[K])|dcat(p[] + $simplex)}
        """,
    "layers": """
        i: positive.r[i] ~ dgamma($shape, $positive)
        ij: y[i,j] ~ {dpois(r[i] * $positive)|dpois(r[i])|dexp(r[i])|dnorm($real, r[i])|dpois(r[i] + r[1])|dpois(r[i] * $binary)|dpois(r[i] * r[N])}
        """,
    "beta layers": """
        i: unit.p[i] ~ dbeta($shape, $shape)
        i: y[i] ~ {dbin(p[i], $count)|dbern(p[i])|dbin(1 - p[i], 4)|dbin(p[i] * $chance, 3)|dbin(p[{1|N+1-i}], 3)}
        """,
    "mixture": """
        k: real.m[k] ~ dnorm($real, $positive)
        i: label.z[i] ~ dcat($simplex)
        i: y[i] ~ {dnorm(m[z[i]], $positive)|dnorm(m[z[i]] + m[{1|z[1]|K+1-z[i]}], 1)|dpois(exp(tanh(m[z[i]])))|dnorm(m[z[i]] * z[i], 1)}
        """,
    "ordered mixture": """
        : w[1:K] ~ ddirch($weights)
        k: p[k] ~ dgamma({3|3|2 + k}, 2)
        {k: a[k] ~ dnorm(0, 0.5)
        : m[1:K] <- sort(a[])|: m[1] ~ dnorm(0, 1)
        h: m[h] ~ dnorm(0, 0.5) T(m[h-1],)|: m[1] ~ dnorm(0, 1)
        h: g[h] ~ {dexp(1)|dunif(0, 2)|dgamma(2, $positive)}; m[h] <- m[h-1] + g[h]}
        i: label.z[i] ~ dcat(w[])
        i: y[i] ~ dnorm(m[z[i]], p[z[i]])
        """,
    "topics": """
        j: simplex.a[j,1:K] ~ ddirch($weights)
        k: simplex.w[k,1:K] ~ ddirch($weights)
        k: r[k] ~ {dgamma(2, $positive)|dbeta($shape, 2)}
        ij: label.z[i,j] ~ dcat(a[j,])
        ij: y[i,j] ~ {dcat(w[z[i,j],])|dcat(w[z[i,j],])|dpois(r[z[i,j]] * $positive)|dbern(min(r[z[i,j]], 1))|dcat(w[z[i,{1|J+1-j}],])|dcat(a[min(z[i,j], J),])}
        """,
    "admixture": """
        i: a[i,1:K] ~ ddirch($weights)
        kj: unit.p[k,j] ~ dbeta($shape, $shape)
        ij: label.z[i,j] ~ dcat(a[i,])
        ij: y[i,j] ~ {dbern(p[z[i,j],j])|dbin(p[z[i,j],j], $count)|dbern(1 - p[z[i,j],1])|dbern(p[z[i,j],j] * $chance)}
        """,
    "selection": f"""
        k: binary.g[k] ~ dbern($unit)
        k: real.b[k] ~ {{dnorm($real, $positive)|dnorm(0, 1)|dnorm(0, 1) T(0,)|dnorm(0, ifelse(g[k], 0.5, 8))|dt(0, 1, 5)}}
        k: c[k] <- {{g[k] * b[k]|g[k] * b[k]|g[k] * b[k]|g[1] * b[k]|g[k] * g[1] * b[k]|(1 - g[k]) * b[k]|g[k] * (b[k] + 1)}}
        i: y[i] ~ {data_with_mean("{inprod($design, c[])|inprod($design, c[]) + $real|inprod($design, c[]) + b[1]|c[$label]}")}
        """,
    "spike and slab": f"""
        k: binary.g[k] ~ dbern($unit); real.b[k] ~ dnorm({{0|g[k]|$real}}, {{ifelse(g[k], 0.5, 8)|8 - 7 * g[k]|$positive / (0.1 + g[k])}})
        i: y[i] ~ {data_with_mean("inprod($design, b[])")}
        """,
    "a choice of variances": f"""
        : binary.g ~ dbern($unit)
        i: real.b[i] ~ dnorm({{0|g|$real}}, {{ifelse(g, 0.5, 8)|$positive / (0.1 + g)|1 + g * $positive}})
        i: y[i] ~ {data_with_mean("{b[i]|b[i] + g|b[i] - b[1]|b[i] * $real}")}
        """,
    "hidden Markov": """
        k: P[k,1:K] {~ ddirch($weights)|<- $simplex}
        k: real.m[k] {~ dnorm(k - 2, 1)|<- k}
        : z[1] ~ dcat({$simplex|P[1,]})
        t: label.z[t] ~ dcat(P[{z[t-1]|z[t-1]|z[max(t-2, 1)]|min(z[t-1], z[1])},])
        i: y[i] ~ {dnorm(m[z[i]], $positive)|dcat(P[z[i],])|dpois(z[i] * $positive)|dnorm(m[z[i]] - m[z[max(i-1, 1)]], 1)}
        """,
    "known errors": """
        : w[1:K] ~ ddirch($weights)
        k: E[k,1:K] <- $table
        i: label.z[i] ~ dcat({w[]|w[]|w[] + $simplex})
        ij: y[i,j] ~ {dcat(E[z[i],])|dcat(E[z[i],])|dbern(E[z[i],1])|dpois(z[i] * $rate)|dbin(0.5, z[i])|dbern(E[z[i],z[1]])}
        """,
    "a matrix for each unit": """
        j: unit.p[j] ~ dbeta(2, 2)
        ij: P[i,j,1,1] <- {p[1]|p[j]|p[j] * $unit}; P[i,j,1,2] <- {(1 - p[1]) / 2|$unit}; P[i,j,1,3] <- 0.2
        ij: P[i,j,2,1] <- {0|$chance}; P[i,j,2,2] <- p[2]; P[i,j,2,3] <- 1 - p[2]
        ij: P[i,j,3,1] <- 0; P[i,j,3,2] <- 0; P[i,j,3,3] <- 1
        : E[1,1:2] <- c($unit, 0.5); E[2,1:2] <- c(0.5, {0.5|p[1]}); E[3,1:2] <- c(0, 1)
        i: z[i,1] {<- 1|~ dcat(c(1, 1, 0))}
        is: z[i,s] ~ dcat(P[i,s-1,z[i,s-1],]); y[i,s] ~ dcat(E[z[i,s],])
        """,
    "occupancy": """
        i: binary.z[i] ~ dbern($unit)
        ij: y[i,j] ~ {dbern(z[i] * $unit)|dbern(z[i] * $unit)|dpois(z[i] * $positive)|dbin(z[i] * $unit, 2)|dbern(z[i] * z[min(j, N)] * $unit)|dbern(max(z[]) * $unit)}
        """,
    "survival": """
        i: z[i,1] {<- 1|~ dbern($unit)}
        is: binary.z[i,s] ~ dbern({z[i,s-1] * $unit|z[i,s-1] * $unit + (1 - z[i,s-1]) * $chance})
        is: y[i,s] ~ dbern(z[i,s] * $unit)
        """,
    "abundance": """
        i: count.n[i] ~ {dpois(1 + $positive)|dpois($rate)|dnegbin(0.5, $shape)|dpois(2) T(1,)|dbin($unit, 30)}
        ij: y[i,j] ~ {dbin($unit, n[i])|dbin($chance, n[i])|dpois(n[i] * $unit)|dbern(1 - pow(1 - $unit, n[i]))|dbin($unit, n[i] + n[1])|dnorm(n[i], 1)}
        """,
    "open population": """
        j: n[j,1] ~ dpois(1 + $positive)
        {jt: a[j,t] ~ dbin($unit, n[j,t-1]); b[j,t] ~ dpois({$positive|$unit * n[j,t-1]}); n[j,t] <- a[j,t] + b[j,t]|jt: n[j,t] ~ {dpois(0.5 + n[j,t-1] * $unit)|dbin($unit, n[j,t-1])}}
        ji: y[j,i] ~ {dbin($unit, n[j,i])|dpois(0.2 + n[j,i])}
        """,
    "unknown size": """
        : count.n ~ {dpois(2 + $positive)|dbin($unit, 6)}
        : x[1:K] ~ dmulti($simplex, n)
        : y ~ {dnorm(x[1] - x[2], 1)|dbin($unit, x[1])}
        """,
    "observed sum": """
        j: count.a[j] ~ {dpois($positive)|dbin($unit, 3)}; b[j] ~ {dpois($positive)|dbin($unit, 2)|dbern($unit)}
        j: c[j] {<- 1|~ dpois($positive)|~ dbin($unit, 2)}
        j: y[j] ~ dsum(a[j], b[j]{||, 2|, c[j]})
        """,
    "censoring": """
        i: x[i] ~ {dexp($positive)|dweib($shape, $positive)|dnorm($real, $positive)|dlnorm($real, 1)|dgamma(2, $positive) T(0.2,)|dpois($positive)}
        i: y[i] ~ {dinterval(x[i], 1)|dinterval(x[i], $positive)|dinterval(x[i], sort($weights))|dround(x[i], 0)|dinterval(x[i] - x[1], 0.1)}
        """,
    "censoring in BUGS": """
        i: x[i] ~ {dexp($positive)|dweib($shape, $positive)|dnorm($real, $positive)|dgamma($shape, $positive)|dpois(1 + $positive)} C({0.5,|,1|0.5, 2})
        : y ~ dnorm({$real|x[1]}, 1)
        """,
    "a bare likelihood": """
        i: real.u[i] ~ dnorm($real, $positive)
        i: y[i] ~ dloglik({-(u[i] - $real)^2|-abs(u[i] - $real)|-u[i]^2 * $positive|log(ilogit(u[i]))})
        """,
    "areas": f"""
        : u[1:3] ~ {{drw1($positive, c(1, 2, 3))|car.normal(c(2, 1, 3, 2), c(1, 1, 1, 1), c(1, 2, 1), $positive)}}
        j: y[j] ~ {data_with_mean("{u[j]|u[j] + $real|u[j] - u[3]}")}
        """,
    "two areas": f"""
        : u[1:2] ~ car.proper(c($real, 0), c(1, 1), c(2, 1), c(1, 1), c(1, 1), $positive, {{0.5|0.9 * $unit}})
        j: y[j] ~ {data_with_mean("{u[min(j, 2)]|u[1] + $real|u[1] - u[2]}")}
        """,
    "subset": """
        : x[1:K] ~ dsample($weights, {1|K - 1})
        j: y[j] ~ {dnorm(x[1] + $real, 1)|dnorm(inprod(x[], $vector), 1)|dbern(0.1 + 0.8 * x[K])}
        """,
    "continuous time": """
        : Q[1,2] <- $positive; Q[2,1] <- $positive; Q[1,1] <- -Q[1,2]; Q[2,2] <- -Q[2,1]
        : x[1] ~ dcat(c(1, 1))
        t: x[t] ~ dmstate(x[t-1], $positive, Q[,])
        i: y[i] ~ dnorm(x[i], 1)
        """,
    "ordinal": """
        k: a[k] ~ dnorm(k - 2, 1)
        : c[1:K] <- sort(a[])
        i: y[i] ~ dordered.{logit|probit}($real, c[])
        """,
    "network": """
        : label.a ~ dcat($simplex)
        k: A[k,1:K] <- $simplex
        kl: B[k,l,1:K] <- $simplex
        : label.b ~ dcat(A[a,])
        : label.c ~ dcat(B[a,{b|a},])
        j: y[j] ~ {dnorm(c, 1)|dcat(B[b,c,])|dbern(0.1 + 0.8 * equals(a, c))|dbern(step(a - c))}
        """,
    "change point": """
        : label.c ~ dcat($simplex)
        j: positive.r[j] ~ dgamma($shape, $positive)
        i: y[i] ~ {dpois(r[1 + step(i - c - 0.5)])|dpois(ifelse(i <= c, r[1], r[2]))|dnorm(0, r[1] + r[2] * step(i - c))}
        """,
}  # fmt: skip
