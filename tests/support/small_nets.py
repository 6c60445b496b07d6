"""Random Bayes nets with zeros, as mappings of tables, and their posteriors by brute force."""

from pathlib import Path

import numpy as np

POND = Path(__file__).parents[2] / "examples" / "pond.bif"


def random_net(rng, size=8, zeros=0.35, most_parents=3):
    """And evidence from a forward sample, so that it is possible."""
    tables, drawn = {}, {}
    for k in range(size):
        count = rng.choice([1, 2, 3, 4], p=[0.04, 0.5, 0.36, 0.1])
        parents = [f"x{v}" for v in rng.permutation(k)[: rng.integers(1, most_parents + 1)]]
        table = rng.uniform(0.3, 1, [*(len(tables[p]["states"]) for p in parents), count])
        if parents:
            scores = rng.random(table.shape)
            table *= (scores > rng.choice([0, zeros, 1])) | (
                scores == scores.max(-1, keepdims=True)
            )
        table /= table.sum(-1, keepdims=True)
        drawn[f"x{k}"] = rng.choice(count, p=table[tuple(drawn[p] for p in parents)])
        tables[f"x{k}"] = {"states": list("abcd"[:count]), "parents": parents, "table": table}
    seen = [name for name in list(tables)[size // 2 :] if rng.random() < 0.5]
    return tables, {name: "abcd"[drawn[name]] for name in seen}


def joint(tables, evidence):
    """The probability of each state and the evidence, with an axis for each node."""
    names = list(tables)
    operands = []
    for k, (name, node) in enumerate(tables.items()):
        operands += [node["table"], [*map(names.index, node.get("parents", [])), k]]
        if name in evidence:
            operands += [np.array(node["states"]) == evidence[name], [k]]
    return np.einsum(*operands, list(range(len(names))))


def marginals(tables, evidence):
    whole = joint(tables, evidence)
    return {x: np.einsum(whole, range(whole.ndim), [k]) / whole.sum() for k, x in enumerate(tables)}


def parities(rng, bits, checks, width, noise=0.0):
    """Fair bits, and observed sums of some of them, modulo 2. No single bit can flip alone."""
    tables = {f"b{k}": {"states": [0, 1], "table": [0.6, 0.4]} for k in range(bits)}
    truth, evidence = rng.integers(2, size=bits), {}
    odd = np.indices([2] * width).sum(axis=0) % 2
    for k in range(checks):
        parents = rng.permutation(bits)[:width]
        table = abs(np.stack([1 - odd, odd], axis=-1) - noise)
        tables[f"c{k}"] = {"states": [0, 1], "parents": [f"b{v}" for v in parents], "table": table}
        evidence[f"c{k}"] = int(truth[parents].sum() % 2)
    return tables, evidence
