"""Kernels, operators, solvers, and the Dask graphs that run them."""
