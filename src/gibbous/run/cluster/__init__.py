"""Spreading work: the chains of one run over a Dask cluster, or many data sets over any cores."""
