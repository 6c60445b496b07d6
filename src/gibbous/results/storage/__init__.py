"""Draws that do not stay in memory: netCDF files, checkpoints, Zarr stores and running moments."""
