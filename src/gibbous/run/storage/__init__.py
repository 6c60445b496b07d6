"""Draws that do not stay in memory: on disk as Zarr, or reduced to running moments."""
