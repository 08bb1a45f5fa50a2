"""Matrices that are hard on solvers and on centring, and their dense standardized forms."""

import numpy as np
import scipy.sparse as sp
from helpers import decaying, with_spectrum

TAIL = 0.9 * decaying(300)

SPECTRA = {
    "repeated": ([5, 5, 5, 1, *TAIL], 3),
    "more copies than the block is wide": ([*[3] * 45, *TAIL], 60),
    "more copies than k": ([*[3] * 45, *TAIL], 20),
    "copies below the top": ([9, 8, *[2] * 20, 1.5, *TAIL], 24),
    "two sets of copies": ([*[4] * 20, *[2] * 35, *TAIL], 64),
    "bunched within 1e-7": ([*(3 + 1e-7 * np.arange(40)), *TAIL], 50),
    "bunched within 1e-4": ([*(3 + 1e-5 * np.arange(40)), *TAIL], 50),
    "bunched within 1e-2": ([*(3 + 1e-3 * np.arange(40)), *TAIL], 50),
    "one value above a flat rest": ([1.001, *[1] * 349], 5),
    "a dominant value": ([1e4, *TAIL], 10),
    "a crushing value": ([1e10, *TAIL], 10),
    "five decades": (np.logspace(0, -5, 40), 30),
    "twenty decades": (np.logspace(0, -20, 60), 55),
    "steps of decades": (np.repeat([1, 1e-4, 1e-8, 1e-11], 20), 75),
    "rank one": ([2], 12),
    "rank below k": (decaying(20), 50),
    "rank equal to k": (decaying(32), 32),
}


def standardized(matrix, center=True, scale=False):
    dense = (matrix.toarray() if sp.issparse(matrix) else matrix).astype(np.float64)
    shifted = dense - dense[0]  # Exact where the mean dwarfs the spread.
    deviations = np.where(np.ptp(dense, axis=0) > 0, shifted.std(axis=0), 1)
    return (shifted - shifted.mean(axis=0) if center else dense) / (deviations if scale else 1)


def counts(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    rates = rng.gamma(0.3, size=(rows, 6)) @ rng.gamma(0.2, size=(6, columns))
    return sp.csr_array(rng.poisson(rates).astype(np.float32))


def dwarfed(rows, columns, mean):
    rng = np.random.default_rng(0)
    return with_spectrum(30 * decaying(60), rows, columns) + mean * rng.uniform(-1, 1, columns)


def mixed(rows, columns):
    """Sparse columns beside a time stamp, a constant, an empty one, and one with a single zero."""
    matrix = counts(rows, columns).toarray().astype(np.float64)
    matrix[:, :3] = [1.7e9, 0.1, 0]
    matrix[:, 0] += np.random.default_rng(1).normal(0, 3, rows)
    matrix[1:, 3] += 500
    return sp.csr_array(matrix)
