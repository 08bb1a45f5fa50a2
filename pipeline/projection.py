"""The coordinates of rows along components, and the rows that coordinates stand for."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import scipy.sparse

from ritz.storage.errors import InputError
from ritz.storage.jit import read_only
from ritz.storage.labels import Labels
from ritz.storage.sources import BATCH_ENTRIES, Array, stored_dtype
from ritz.storage.threads import map_ahead
from ritz.tasks.execution.panels import Span, tiles
from ritz.tasks.execution.threads import local_threads
from ritz.tasks.kernels.rows import multiply_rows

_THREAD_ENTRIES = 2**18


def project(
    rows: Any, vt: Any, mean: Array | None, scale: Array | None = None, labels: Labels | None = None
) -> Array:
    """((`rows` − `mean`) / `scale`) @ `vt`ᵀ. Sparse rows stay sparse. `labels` are the columns'."""
    v = np.asarray(vt).T
    is_masked = isinstance(rows, np.ndarray) and np.ma.is_masked(rows)  # The reader refuses it.
    with ExitStack() as cleanup:
        if (isinstance(rows, np.ndarray) or scipy.sparse.issparse(rows)) and not is_masked:
            rows = rows.reshape(1, -1) if rows.ndim == 1 else rows
            stored_dtype(rows.dtype)
        else:
            from ritz.pipeline.session import Session

            rows = cleanup.enter_context(Session(None, None, None)).matrix(rows)
            _check_order(rows.column_labels, labels)
        if rows.shape[1:] != (len(v),):
            raise InputError(f"the rows must have shape (n, {len(v)}), not {rows.shape}")
        out = np.empty((rows.shape[0], v.shape[1]), v.dtype)
        if isinstance(rows, np.ndarray):
            _project_dense(np.asarray(rows), v, mean, scale, out)
            return out
        # A few rows are quicker with a copy of only their part of V.
        v, top = v if 4 * rows.nnz < len(v) else np.ascontiguousarray(v), 0
        for block in _blocks(rows, copied=mean is not None or scale is not None):
            _project_sparse(block, v, mean, scale, out[top : top + block.shape[0]])
            top += block.shape[0]
        return out


def reconstruct(scores: Any, vt: Any, mean: Array | None, scale: Array | None = None) -> Array:
    scores = np.asarray(scores)
    if scores.shape[-1:] != (len(vt),):
        raise InputError(f"the coordinates must have shape (n, {len(vt)}), not {scores.shape}")
    rows: Array = scores @ np.asarray(vt)
    rows = rows if scale is None else rows * scale
    return rows if mean is None else rows + mean


def _check_order(given: Labels | None, known: Labels | None) -> None:
    """Labels that differ outright may only have been renamed."""
    if given is not None and known is not None:
        new, old = (list(map(str, labels[:].tolist())) for labels in (given, known))
        if new != old and sorted(new) == sorted(old):
            raise InputError("the rows have their columns in another order; reorder them")


def _blocks(rows: Any, copied: bool) -> Iterable[Any]:
    """CSR blocks: of a bounded size, if they are to be `copied`."""
    if not scipy.sparse.issparse(rows):
        return rows.row_blocks()  # type: ignore[no-any-return]
    rows = rows.tocsr()
    spans = _spans(rows, 4 * BATCH_ENTRIES)
    return (rows[start:stop] for start, stop in spans) if copied and spans[1:] else [rows]


def _spans(rows: Any, entries: int) -> list[Span]:
    return tiles(0, rows.shape[0], rows.shape[0] * entries // (rows.nnz + 1) + 1)


def _project_dense(
    rows: Array, v: Array, mean: Array | None, scale: Array | None, out: Array
) -> None:
    v = np.asarray(v if scale is None else v / scale[:, None], np.float64)
    for start, stop in tiles(0, len(rows), BATCH_ENTRIES // len(v) + 1):
        with np.errstate(invalid="ignore"):
            found = (rows[start:stop] if mean is None else rows[start:stop] - mean) @ v
        if not np.isfinite(found).all():
            raise _not_finite()
        out[start:stop] = found


def _project_sparse(
    rows: Any, v: Array, mean: Array | None, scale: Array | None, out: Array
) -> None:
    rows, offsets = rows.astype(stored_dtype(rows.dtype), copy=False), np.zeros(v.shape[1])
    if mean is not None:
        rows, remainder = _less_full_columns(rows, mean)
        offsets = np.einsum("i,ij->j", remainder if scale is None else remainder / scale, v)
    columns = rows.indices
    values = rows.data if scale is None else rows.data / scale[columns]
    if not v.flags.c_contiguous:
        v, columns = v[columns], np.arange(len(columns), dtype=columns.dtype)
    given = read_only(columns), read_only(values), read_only(v)

    def fill(span: Span) -> bool:
        starts = rows.indptr[span[0] : span[1] + 1]
        return multiply_rows(read_only(starts), *given, offsets, out[slice(*span)])

    if not all(map_ahead(fill, _spans(rows, _THREAD_ENTRIES), local_threads())):
        rows.check_format()
        raise _not_finite()


def _less_full_columns(rows: Any, mean: Array) -> tuple[Any, Array]:
    """Take off the means that might dwarf their columns' spread. Return the others."""
    if (np.bincount(rows.indices, minlength=1) < rows.shape[0]).all():
        return rows, mean
    rows = rows.astype(np.float64)
    rows.sum_duplicates()
    offsets = np.where(np.bincount(rows.indices, minlength=len(mean)) == rows.shape[0], mean, 0)
    rows.data -= offsets[rows.indices]
    return rows, mean - offsets


def _not_finite() -> InputError:
    return InputError("the rows hold NaN or infinity; replace it with a finite number")
