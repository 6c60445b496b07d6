"""Hamiltonian Monte Carlo, on the unconstrained coordinates of many unknowns at once.

| Module | Its job |
| --- | --- |
| `kernel` | The state, and one transition: momentum, trajectory, acceptance |
| `integrator`, `metric` | The split leapfrog integrator, and the sparse mass matrix |
| `target` | The log density of the coordinates, and its gradient |
| `coordinates`, `effects`, `centring` | Bijectors, partial non-centring, and centred covariates |
| `pattern` | Which coordinates the metric couples |
| `block` | The update in a plan, and what it does between the windows of warm-up |
| `members` | The rules that choose its unknowns |
"""
