"""Latent Dirichlet allocation in plain BUGS, beside tomotopy, on simulated text.

    python benchmarks/topics.py [--peer PYTHON]

PYTHON is an interpreter that has tomotopy. Both samplers run on one core and are timed by CPU time.
The log likelihood is log p(words, topics) per token, which one function computes for both.
"""

from __future__ import annotations

import argparse
import io
import subprocess
import sys
import time

import numpy as np
from numpy.typing import NDArray

MODEL = """
model {
  for (k in 1:K) { phi[k, 1:V] ~ ddirch(eta[]) }
  for (d in 1:D) { theta[d, 1:K] ~ ddirch(alpha[]) }
  for (n in 1:N) {
    z[n] ~ dcat(theta[doc[n], ])
    w[n] ~ dcat(phi[z[n], ])
  }
}
"""
TOPICS, WORDS, DOCUMENTS, LENGTH = 20, 5_000, 1_000, 100
ALPHA, ETA, CHAINS = 0.1, 0.01, 8

Integers = NDArray[np.int64]


def simulate() -> tuple[Integers, Integers]:
    """The document and the word of each token, from 0. Every word occurs."""
    generator = np.random.default_rng(1)
    frequencies = 1 / np.arange(10, WORDS + 10)
    phi = generator.dirichlet(500 * frequencies / frequencies.sum(), TOPICS)
    theta = generator.dirichlet(np.full(TOPICS, ALPHA), DOCUMENTS)
    words = np.concatenate([generator.choice(WORDS, LENGTH, p=row) for row in theta @ phi])
    return np.repeat(np.arange(DOCUMENTS), LENGTH), np.unique(words, return_inverse=True)[1]


def log_likelihood(documents: Integers, words: Integers, topics: Integers) -> float:
    from scipy.special import gammaln

    total = 0.0
    for groups, cells, prior in ((documents, topics, ALPHA), (topics, words, ETA)):
        counts = np.zeros((groups.max() + 1, cells.max() + 1))
        np.add.at(counts, (groups, cells), 1)
        whole = prior * counts.shape[1]
        total += (gammaln(counts + prior) - gammaln(prior)).sum()
        total -= (gammaln(counts.sum(axis=1) + whole) - gammaln(whole)).sum()
    return float(total / len(words))


def run_gibbous(documents: Integers, words: Integers, sweeps: int) -> tuple[float, Integers]:
    """The seconds taken, with the starts, and each chain's last topics."""
    import gibbous as gb

    vocabulary = int(words.max()) + 1
    data = {"K": TOPICS, "V": vocabulary, "D": DOCUMENTS, "N": len(words)}
    data |= {"alpha": np.full(TOPICS, ALPHA), "eta": np.full(vocabulary, ETA)}
    start = time.process_time()
    sampler = gb.Model.from_bugs(MODEL, data | {"doc": documents + 1, "w": words + 1}).compile()
    settings = {"warmup": 0, "chains": CHAINS, "seed": 1, "threads": 1, "progress": False}
    sampler.sample(1, monitor="z", **settings)
    print(f"{sampler.plan}\nset-up and one sweep: {time.process_time() - start:.1f} s\n")
    start = time.process_time()
    fit = sampler.sample(1, thin=sweeps, monitor="z", **settings)
    return time.process_time() - start, fit["posterior"]["z"].values[:, 0].astype(int) - 1


def run_tomotopy(words: Integers, sweeps: int) -> tuple[float, Integers]:
    import tomotopy

    seconds, topics = 0.0, []
    for seed in range(1, CHAINS + 1):
        model = tomotopy.LDAModel(k=TOPICS, alpha=ALPHA, eta=ETA, seed=seed)
        model.optim_interval = 0  # The concentration stays fixed, as it does in the BUGS text.
        for document in words.reshape(DOCUMENTS, LENGTH):
            model.add_doc([str(word) for word in document])
        model.train(0, workers=1)
        start = time.process_time()
        model.train(sweeps, workers=1)
        seconds += time.process_time() - start
        topics.append(np.concatenate([document.topics for document in model.docs]))
    return seconds, np.array(topics, int)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python interpreter that has tomotopy")
    parser.add_argument("--sweeps", type=int, default=200)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    documents, words = simulate()
    if options.as_peer:
        seconds, topics = run_tomotopy(words, options.sweeps)
        np.savez(archive := io.BytesIO(), seconds=seconds, topics=topics)
        sys.stdout.buffer.write(archive.getvalue())
        return
    results = {"gibbous": run_gibbous(documents, words, options.sweeps)}
    if options.peer:
        command = [options.peer, __file__, "--as-peer", "--sweeps", str(options.sweeps)]
        found = np.load(io.BytesIO(subprocess.check_output(command)))
        results["tomotopy"] = float(found["seconds"]), found["topics"]
    print(f"{len(words):,} tokens, {words.max() + 1:,} words, {options.sweeps} sweeps")
    for name, (seconds, chains) in results.items():
        scores = [log_likelihood(documents, words, topics) for topics in chains]
        print(
            f"{name:9} {chains.size * options.sweeps / seconds / 1e6:5.1f} M token updates/s, "
            f"log likelihood {np.mean(scores):.3f} (sd {np.std(scores, ddof=1):.3f} over chains)"
        )


if __name__ == "__main__":
    main()
