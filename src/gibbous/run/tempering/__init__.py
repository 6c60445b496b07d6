"""Non-reversible parallel tempering: a ladder of hotter copies behind each chain.

Syed, Bouchard-Côté, Deligiannidis and Doucet, "Non-reversible parallel tempering: a scalable highly
parallel MCMC scheme" (2022). Surjanovic, Syed, Bouchard-Côté and Campbell, "Parallel tempering with
a variational reference" (2022).
"""
