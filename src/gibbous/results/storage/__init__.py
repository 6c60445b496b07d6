"""Fits on disk: netCDF files, checkpoints and Zarr stores."""
