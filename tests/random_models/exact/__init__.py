"""Models of a few unknowns, whose posteriors are found by quadrature and compared with a run."""
