"""Ways of summing or integrating unknowns out of a density, each of which is a `Marginal`."""
