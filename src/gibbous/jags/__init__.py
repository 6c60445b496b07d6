"""Standing in for the `jags` program: its scripts in, and its CODA files out."""
