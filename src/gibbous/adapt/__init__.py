"""Adaptation: what warm-up tunes, when it does so, and how it chooses the sweep.

| Module | Its job |
| --- | --- |
| `schedule` | The burn-in, windows and trials of a warm-up |
| `choice` | Which sweep wins a trial |
| `chains` | How an update reads and sets its fields between windows |
| `step_size`, `trajectory`, `moments` | The step size of HMC, and the length of its trajectories |
| `metric`, `hessian` | The mass matrix of HMC |
| `proposals` | The fitted proposal of independence Metropolis |
| `pseudo_priors` | The proposal for each value of an index, by pilot runs |

Nothing here knows a kind of update. `run.warmup` takes the chains through the schedule.
"""
