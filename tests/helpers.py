"""Matrices with known answers, an independent check of the accuracy contract, and processes."""

import subprocess
import sys
import time

import numpy as np
import scipy.sparse as sp

RITZ = [sys.executable, "-m", "ritz"]


def random_matrix(rows, columns, density=0.05, seed=0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return sp.random_array(
        (rows, columns),
        density=density,
        format="csr",
        dtype=dtype,
        rng=rng,
        data_sampler=rng.standard_normal,
    )


def with_spectrum(values, rows, columns, seed=0):
    """A dense matrix with these singular values, and then zeros."""
    rng = np.random.default_rng(seed)
    u, v = (np.linalg.qr(rng.standard_normal((n, len(values))))[0] for n in (rows, columns))
    return (u * values) @ v.T


def sparse_with_spectrum(values, rows, seed=0):
    """A sparse matrix of any size with exactly these singular values, one for each column."""
    rng = np.random.default_rng(seed)

    def rotation(size):
        """Orthogonal: rotations of random pairs of coordinates."""
        order, angle = rng.permutation(size), rng.uniform(0, 2 * np.pi, size // 2)
        a, b, odd = order[: size // 2], order[size // 2 : size // 2 * 2], order[size // 2 * 2 :]
        cos, sin = np.cos(angle), np.sin(angle)
        places = np.concatenate([a, a, b, b, odd]), np.concatenate([a, b, a, b, odd])
        return sp.csr_array((np.concatenate([cos, -sin, sin, cos, np.ones(len(odd))]), places))

    columns = len(values)
    core = sp.diags_array(np.asarray(values, float), shape=(rows, columns))
    return sp.csr_array(
        rotation(rows) @ rotation(rows) @ core @ rotation(columns) @ rotation(columns)
    )


def decaying(count):
    return np.arange(1.0, count + 1) ** -0.4


def assert_contract(matrix, result, tol=1e-4, expected=None):
    """Check all that `converged` promises. `expected` defaults to dense LAPACK's values."""
    matrix = matrix.astype(np.float64)
    u, s, vt = (np.asarray(factor, np.float64) for factor in result)
    k = len(s)
    if expected is None:
        expected = np.linalg.svd(
            matrix.toarray() if sp.issparse(matrix) else matrix, compute_uv=False
        )
    expected = np.sort(expected)[::-1][:k]
    assert result.report.converged
    assert (u.shape, vt.shape) == ((matrix.shape[0], k), (k, matrix.shape[1]))
    assert (np.diff(s) <= 0).all()

    unit = expected[0] or 1.0  # Norms of entries near 1e±200 would overflow.
    matrix, s, expected = matrix / unit, s / unit, expected / unit
    allowed = np.maximum(tol * s, 1e-12 * s[0])
    assert (np.abs(s - expected) <= allowed).all(), np.abs(s - expected) / allowed
    sides = (matrix @ vt.T - u * s, matrix.T @ u - vt.T * s)
    residuals = np.maximum(*(np.linalg.norm(side, axis=0) for side in sides))
    assert (residuals <= allowed).all(), residuals / allowed
    rounding = max(40 * np.finfo(result.u.dtype).eps, 1e-13) * s[0]
    np.testing.assert_allclose(result.report.residuals / unit, residuals, rtol=0.01, atol=rounding)
    for gram in (u.T @ u, vt @ vt.T):
        assert np.abs(gram - np.eye(k)).max() <= tol

    # In a near tie the first of the largest entries is the positive one.
    nearly_largest = np.abs(vt) >= np.abs(vt).max(axis=1, keepdims=True) * (1 - 2e-4)
    assert (nearly_largest & (vt > 0)).any(axis=1).all()


def assert_same_matrix(found, expected):
    """Equal shape, values and stored entries."""
    expected = sp.csr_array(expected, copy=True)
    expected.sum_duplicates()
    assert found.shape == expected.shape
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def run_ritz(*arguments, **options):
    command = [*RITZ, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return found


def leftovers(folder):
    """Scratch, staging and lock files: all that is hidden."""
    return sorted(path.name for path in folder.rglob(".*"))
