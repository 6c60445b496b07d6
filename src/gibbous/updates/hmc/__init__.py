"""Hamiltonian Monte Carlo, on the unconstrained coordinates of many unknowns at once."""
