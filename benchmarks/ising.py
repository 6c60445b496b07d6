"""The Ising model on a 512 by 512 torus, beside two NumPy checkerboards and thrml.

    python benchmarks/ising.py [--peer PYTHON]

PYTHON is an interpreter that has thrml. Every sampler makes heat-bath updates, runs on one core,
and is timed by CPU time, without its compilation. Updates are summed over chains. The energy per
site is set beside Onsager's, "Crystal statistics I" (1944).
"""

from __future__ import annotations

import argparse
import functools
import itertools
import os
import subprocess
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

CHAINS, REPEATS = 8, 3
HOT, COLD = 0.3, 0.6  # Couplings on either side of the critical 0.4407.

Spins = NDArray[np.floating | np.integer]  # By chain, row and column.
Sweeps = Callable[[int], Spins]  # Makes so many sweeps, from all spins up.


def onsager(coupling: float) -> float:
    from scipy.special import ellipk

    modulus = 2 * np.sinh(2 * coupling) / np.cosh(2 * coupling) ** 2
    slope = 2 * np.tanh(2 * coupling) ** 2 - 1
    return float(-(1 + 2 / np.pi * slope * ellipk(modulus**2)) / np.tanh(2 * coupling))


def energies(spins: Spins) -> NDArray[np.float64]:
    return -(spins * (np.roll(spins, 1, -1) + np.roll(spins, 1, -2))).mean(axis=(-2, -1))


def with_gibbous(side: int, coupling: float, method: str = "auto") -> Sweeps:
    import gibbous as gb

    start, builder = time.process_time(), gb.Builder()
    gb.fields.ising(builder, "s", gb.fields.grid((side, side), periodic=True), coupling=coupling)
    sampler = builder.build().compile(method)
    print(f"(gibbous took {time.process_time() - start:.1f} s to build and compile)")
    settings = {"warmup": 0, "chains": CHAINS, "seed": 1, "threads": 1, "progress": False}
    settings["inits"] = {"s": np.ones((side, side))}
    return lambda count: sampler.sample(1, thin=count, **settings)["posterior"]["s"].values[:, 0]


def with_numpy(side: int, coupling: float, counts_thresholds: bool) -> Sweeps:
    """Four sublattices of bytes, raw 32-bit uniforms, and no exponential in the loop.

    Each site looks up its chance by the number of neighbours that are up. Faster still, and only
    because that chance rises with the number, is to count the five chances that a uniform passes.
    """
    half, generator = side // 2, np.random.SFC64(1)
    chances = (2.0**32 / (1 + np.exp(-2 * coupling * np.arange(-4, 5, 2)))).astype(np.uint32)

    def sweeps(count: int) -> Spins:
        up = np.ones((2, 2, half, half), np.uint8)
        for _ in range(count):
            for r, c in ((0, 0), (1, 1), (0, 1), (1, 0)):
                near = up[1 - r, c] + up[r, 1 - c]
                near += np.roll(up[1 - r, c], 1 - 2 * r, 0)
                near += np.roll(up[r, 1 - c], 1 - 2 * c, 1)
                u = generator.random_raw(half * half // 2).view(np.uint32).reshape(half, half)
                if counts_thresholds:
                    for chance in chances:
                        near += (u < chance).view(np.uint8)
                    np.greater(near, 4, out=up[r, c].view(bool))
                else:
                    np.less(u, chances.take(near, mode="wrap"), out=up[r, c].view(bool))
        return 2.0 * up.transpose(2, 0, 3, 1).reshape(1, side, side) - 1

    return sweeps


def with_thrml(side: int, coupling: float, chains: int) -> Sweeps:
    """Two blocks, by the colours of the checkerboard."""
    import jax
    import thrml
    from thrml.models import IsingEBM, IsingSamplingProgram

    start, numbers = time.process_time(), np.arange(side * side).reshape(side, side)
    nodes = [thrml.SpinNode() for _ in numbers.flat]
    pairs = (zip(numbers.flat, np.roll(numbers, 1, axis).flat, strict=True) for axis in (0, 1))
    edges = [(nodes[a], nodes[b]) for a, b in itertools.chain(*pairs)]
    colours = np.indices(numbers.shape).sum(axis=0) % 2
    blocks = [thrml.Block([nodes[k] for k in numbers[colours == c]]) for c in (0, 1)]
    arrays = map(jax.numpy.asarray, (np.zeros(len(nodes)), np.ones(len(edges)), coupling))
    program = IsingSamplingProgram(IsingEBM(nodes, edges, *arrays), blocks, [])
    print(f"(thrml took {time.process_time() - start:.1f} s to build)")

    @functools.partial(jax.jit, static_argnums=0)
    def run(count: int, keys: jax.Array) -> jax.Array:
        up = [jax.numpy.ones(len(block.nodes), bool) for block in blocks]
        schedule, kept = thrml.SamplingSchedule(count, 1, 1), [thrml.Block(nodes)]
        return jax.vmap(lambda key: thrml.sample_states(key, program, schedule, up, [], kept)[0])(
            keys
        )

    keys = jax.random.split(jax.random.key(1), chains)
    return lambda count: 2.0 * np.asarray(run(count, keys)).reshape(chains, side, side) - 1


def measure(name: str, sweeps: Sweeps, count: int) -> None:
    sweeps(count)
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        spins = sweeps(count)
        seconds.append(time.process_time() - start)
    rate = spins.size * count / min(seconds) / 1e6
    print(f"{name:28} {rate:6.0f} M updates/s, energy {energies(spins).mean():.4f}", flush=True)


def check_energy(side: int, coupling: float, draws: int = 200) -> None:
    import gibbous as gb

    builder, sites = gb.Builder(), gb.fields.grid((side, side), periodic=True)
    s, (a, b) = gb.fields.ising(builder, "s", sites, coupling=coupling), sites.ends
    builder.deterministic("energy", -(s[a] * s[b]).sum() / sites.size)
    settings = {"warmup": 200, "thin": 4, "chains": CHAINS, "seed": 1, "progress": False}
    fit = builder.build().sample(
        draws, monitor="energy", inits={"s": np.ones(sites.shape)}, **settings
    )
    means = fit["posterior"]["energy"].values.mean(axis=1)
    found = f"{means.mean():.5f} ± {means.std(ddof=1) / CHAINS**0.5:.5f}"
    print(f"coupling {coupling}: energy {found}, and Onsager's is {onsager(coupling):.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python interpreter that has thrml")
    parser.add_argument("--side", type=int, default=512, help="an even number")
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    side, count = options.side, options.sweeps
    if options.as_peer:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # JAX would take every core.
        for chains in (1, CHAINS):
            measure(f"thrml, chains = {chains}", with_thrml(side, HOT, chains), count // 20)
        return
    for method in ("auto", "textbook"):
        measure(f"gibbous, {method}", with_gibbous(side, HOT, method), count)
    measure("NumPy, looking up chances", with_numpy(side, HOT, False), count)
    measure("NumPy, counting thresholds", with_numpy(side, HOT, True), count)
    if options.peer:
        sizes = ["--side", str(side), "--sweeps", str(count)]
        subprocess.run([options.peer, __file__, "--as-peer", *sizes], check=True)
    for coupling in (HOT, COLD):
        check_energy(side, coupling)


if __name__ == "__main__":
    main()
