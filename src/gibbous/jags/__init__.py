"""A stand-in for the `jags` program, which runs its scripts and writes its CODA files."""
