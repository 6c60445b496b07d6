"""From a plan to a fit: samplers, their runs, and how long those go on."""
