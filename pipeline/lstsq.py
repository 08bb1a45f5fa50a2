"""Least squares, regularized by truncating the SVD."""

from typing import Any

import numpy as np

from ritz.pipeline.result import SVD
from ritz.pipeline.svd import svd
from ritz.storage.errors import InputError
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import tiles

_SLICE_ENTRIES = 2**21


def lstsq(
    matrix: Any,
    b: Any,
    k: int | float | None = None,
    *,
    rcond: float = 1e-11,
    tol: float = 1e-10,
    **options: Any,
) -> Array:
    """The x that minimizes ‖Ax − b‖ within the span of the `k` leading right singular vectors.

    matrix: as for `svd`; or an SVD, to solve many times with one, and with any smaller `k`.
    b: (rows,), or (rows, n) for n problems.
    rcond: singular values up to this share of the largest count as zero.
    tol, options: for `svd`. Errors in x are about `tol` times the squared ratio of σ₁ to σₖ at
        worst, hence the tight default.
    """
    b = np.asarray(b)
    if b.dtype.kind not in "biuf" or b.ndim not in (1, 2) or not np.isfinite(b).all():
        raise InputError("b must be a vector or a matrix of finite real numbers")
    if options.get("center") or options.get("scale") or _standardized(matrix):
        raise InputError("lstsq solves for the matrix as it is; leave out `center` and `scale`")
    _check_rows(b, getattr(matrix, "shape", b.shape))
    if not isinstance(matrix, SVD):
        if k is None:
            raise InputError("give k, the number of singular triplets to solve with")
        matrix, k = svd(matrix, k, tol=tol, **options), None
        _check_rows(b, matrix.shape)
    elif k is not None and k not in range(1, matrix.k + 1):
        raise InputError(f"k must be a whole number from 1 to the SVD's {matrix.k}, not {k!r}")

    u, s, vt = matrix
    rank = int((s[: None if k is None else int(k)] > rcond * s[0]).sum())
    (rows, columns), height = matrix.shape, max(_SLICE_ENTRIES // len(s), 1)
    targets = b.reshape(rows, -1).astype(np.float64, copy=False)
    along = sum(u[a:z][:, :rank].T @ targets[a:z] for a, z in tiles(0, rows, height))
    along = along / s[:rank, None]
    x = np.concatenate([vt[:, a:z][:rank].T @ along for a, z in tiles(0, columns, height)])
    return x.reshape(columns, *b.shape[1:])


def _standardized(matrix: Any) -> bool:
    return isinstance(matrix, SVD) and not (matrix.mean is None and matrix.scale is None)


def _check_rows(b: Array, shape: tuple[int, ...]) -> None:
    if len(b) != shape[0]:
        raise InputError(f"b has {len(b):,} rows, and the matrix has {shape[0]:,}")
