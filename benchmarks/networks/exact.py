"""Evidence and exact marginals for a published network, by pyAgrum, as JSON on standard output.

    python benchmarks/networks/exact.py NETWORK.bif.gz SEED

Every leaf is observed, at a forward sample. gibbous is not used: pgmpy reads the file, since
pyAgrum's reader refuses some of the names in them.
"""

import gzip
import json
import sys

import networkx as nx
import numpy as np
import pyagrum as gum
from pgmpy.readwrite import BIFReader

with gzip.open(sys.argv[1], "rt") as file:
    reader = BIFReader(string=file.read())
states, parents = reader.variable_states, reader.variable_parents
graph = nx.DiGraph([(parent, name) for name in states for parent in parents[name]])
graph.add_nodes_from(states)

generator, drawn, network = np.random.default_rng(int(sys.argv[2])), {}, gum.BayesNet()
for name in nx.lexicographical_topological_sort(graph):
    shape = [len(states[x]) for x in (*parents[name], name)]
    table = np.asarray(reader.variable_cpds[name]).T.reshape(shape)
    table = table / table.sum(axis=-1, keepdims=True)
    drawn[name] = generator.choice(shape[-1], p=table[tuple(drawn[x] for x in parents[name])])
    network.add(gum.RangeVariable(name, "", 0, shape[-1] - 1))
    for parent in reversed(parents[name]):  # In pyAgrum, the first changes fastest.
        network.addArc(parent, name)
    network.cpt(name).fillWith(table.ravel().tolist())

leaves = [name for name in states if not graph.out_degree(name)]
print(json.dumps({name: states[name][drawn[name]] for name in leaves}), flush=True)
engine = gum.LazyPropagation(network)
engine.setNumberOfThreads(1)
engine.setEvidence({name: int(drawn[name]) for name in leaves})
engine.makeInference()
print(json.dumps({x: engine.posterior(x).tolist() for x in states if x not in leaves}))
