"""The coordinates of rows along components, and the rows that coordinates stand for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from ritz.storage.errors import InputError
from ritz.storage.sources import BATCH_ENTRIES, Array, stored_dtype
from ritz.storage.threads import map_ahead
from ritz.tasks.panels import tiles
from ritz.tasks.threads import local_threads


def project(rows: Any, vt: Any, mean: Array | None, scale: Array | None = None) -> Array:
    """((`rows` − `mean`) / `scale`) @ `vt`ᵀ. Sparse rows stay sparse."""
    v = np.asarray(vt).T
    if scipy.sparse.issparse(rows) and rows.shape[1:] == (len(v),) and 4 * rows.nnz < len(v):
        return _project_few(rows.tocsr(), v, mean, scale)
    return _project(rows, v, mean, scale)


def _project(rows: Any, v: Array, mean: Array | None, scale: Array | None) -> Array:
    dtype, (columns, k) = v.dtype, v.shape
    v = np.ascontiguousarray(v if scale is None else v / scale[:, None], np.float64)

    def coordinates(block: Any) -> Array:
        stored_dtype(block.dtype)
        if block.ndim != 2 or block.shape[1] != columns:
            raise InputError(f"the rows must have shape (n, {columns}), not {block.shape}")
        with np.errstate(invalid="ignore"):
            if mean is None:
                found = block @ v
            elif scipy.sparse.issparse(block):
                block, remainder = _less_full_columns(block, mean)
                found = block @ v - remainder @ v
            else:
                found = (block - mean) @ v
        if not np.isfinite(found).all():
            raise InputError("the rows hold NaN or infinity; replace it with a finite number")
        return np.asarray(found, dtype)

    parts = map_ahead(coordinates, _blocks(rows), local_threads())
    return np.concatenate([np.empty((0, k), dtype), *parts])


def reconstruct(scores: Any, vt: Any, mean: Array | None, scale: Array | None = None) -> Array:
    scores = np.asarray(scores)
    if scores.shape[-1:] != (len(vt),):
        raise InputError(f"the coordinates must have shape (n, {len(vt)}), not {scores.shape}")
    rows: Array = scores @ np.asarray(vt)
    rows = rows if scale is None else rows * scale
    return rows if mean is None else rows + mean


def _project_few(rows: Any, v: Array, mean: Array | None, scale: Array | None) -> Array:
    """Converting all of V would take far longer than these rows' products with their part of it."""
    used = np.union1d(rows.indices, [0])
    own_mean, own_scale = (None if given is None else given[used] for given in (mean, scale))
    found = _project(rows[:, used], v[used], own_mean, own_scale)
    if mean is not None:
        rest = mean / (1 if scale is None else scale)
        rest[used] = 0
        found -= np.einsum("i,ij->j", rest, v)
    return found


def _less_full_columns(block: Any, mean: Array) -> tuple[Any, Array]:
    """Take off the means that might dwarf their columns' spread. Return the others."""
    block = block.astype(np.float64)
    block.sum_duplicates()
    offsets = np.where(np.bincount(block.indices, minlength=len(mean)) == block.shape[0], mean, 0)
    if offsets.any():
        block.data -= offsets[block.indices]
    return block, mean - offsets


def _blocks(rows: Any) -> Iterator[Any]:
    if scipy.sparse.issparse(rows) or isinstance(rows, np.ndarray):
        rows = rows.reshape(1, -1) if rows.ndim == 1 else rows
        rows = rows.tocsr() if scipy.sparse.issparse(rows) else np.asarray(rows)
        height = max(rows.shape[0] * (BATCH_ENTRIES // 2) // max(rows.size, 1), 1)
        yield from (rows[start:stop] for start, stop in tiles(0, rows.shape[0], height))
        return
    from ritz.pipeline.session import Session

    with Session(None, None, None) as session:
        yield from session.matrix(rows).row_blocks()
