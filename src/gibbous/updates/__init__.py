"""The Markov kernels of a sweep. Each proves that it applies, and then emits its machine code.

| Module | Algorithm |
| --- | --- |
| `exact`, `given`, `enumeration` | Gibbs steps, each from one full conditional |
| `slices` | Slice sampling |
| `joint`, `tables` | Blocked Gibbs sampling of finite unknowns, by variable elimination |
| `hmc` | Hamiltonian Monte Carlo |
| `metropolis`, `hyperparameters`, `swaps`, `rescaling` | Metropolis-Hastings |
| `collapsed`, `marginals`, `gaussian` | Collapsed samplers, and what they can integrate out |
| `selection` | Variable selection with spike-and-slab priors |

A method that *emits* runs once, at compile time, and each operation on a `Value` in it adds an
instruction. A `Value` is a SIMD vector with a *lane* for each chain, so `select` stands for `if`. A
`Frame` turns expressions into code at one row of a loop, and the `root` frame is outside all loops.
*Work* is a count of operations, which stands for time when warm-up compares sweeps.

The state of a kernel, beside the model's arrays, is the `fields` that it declares.
"""
