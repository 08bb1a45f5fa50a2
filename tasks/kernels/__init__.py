"""Vectorized numba kernels. They take arrays, release the GIL and check no bounds."""
