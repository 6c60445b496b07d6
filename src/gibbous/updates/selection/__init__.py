"""Variable selection with spike-and-slab priors: each indicator moves with its coefficient.

An indicator γ either multiplies its coefficient β, so that the *effect* is γ β (Kuo and Mallick
1998), or chooses the prior of β (George and McCulloch 1993). A *member* of a block is one
coefficient, and its *options* are the values of its indicator.

| Module | Its job |
| --- | --- |
| `pairs` | Finding the indicators and their coefficients |
| `block`, `scan` | A partially collapsed Gibbs sampler, for a normal linear model |
| `gram`, `options` | The likelihood and the priors, in the form that it reads |
| `jumps` | Metropolis-Hastings with pseudopriors, for any other likelihood |
"""
