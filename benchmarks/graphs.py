"""Time the questions about graphs that docs/graphs.md quotes.

python benchmarks/graphs.py
"""

import time

import numpy as np

from gibbous.api.graph import Graph, graph_of
from gibbous.errors import Source
from gibbous.model.binding import bind
from gibbous.read.bugs import read_bugs

PUMPS = """model {
  for (i in 1:N) { theta[i] ~ dgamma(1, beta); mean[i] <- 2 * theta[i]; x[i] ~ dpois(mean[i]) }
  beta ~ dgamma(1, 1)
}"""


def timed(label, action):
    start = time.process_time()
    result = action()
    print(f"{label:<44}{time.process_time() - start:7.3f} s")
    return result


def main():
    farm = Graph("w -> y <- x; y -> z")
    timed("first reason, with imports", lambda: str(farm.independent("w", "x", "z")))
    timed("second reason", lambda: str(farm.independent("w", "x")))
    timed("first drawing", lambda: farm.draw().svg)
    timed("second drawing", lambda: farm.draw().svg)

    rng = np.random.default_rng(1)
    text = "; ".join(f"n{p} -> n{k}" for k in range(1, 10_000) for p in rng.integers(k, size=3))
    graph = timed("10,000 nodes: reading", lambda: Graph(text))
    answer = timed("10,000 nodes: verdict", lambda: graph.independent("n9000", "n9999", "n5"))
    timed("10,000 nodes: reason", lambda: str(answer))
    timed("10,000 nodes: blanket", lambda: str(graph.markov_blanket("n500")))
    timed("10,000 nodes: factorisation", lambda: str(graph.factorization()))

    data = {"N": np.array(1e6), "x": np.ones(10**6)}
    specification = read_bugs(Source(PUMPS), data)
    pumps = graph_of(specification.statements, bind(specification, data))
    timed("a million pumps: by letter", lambda: str(pumps.independent("x[i]", "x[j]", "beta")))
    answer = timed("a million pumps: by number", lambda: pumps.independent("x[1]", "x[2]", "beta"))
    timed("a million pumps: its reason", lambda: str(answer))


if __name__ == "__main__":
    main()
