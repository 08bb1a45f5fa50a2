"""Cut dense, compressed and coordinate arrays into bounded pieces, wherever the arrays live."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np
import scipy.sparse

from ritz.storage.errors import InputError
from ritz.storage.sources import (
    BATCH_ENTRIES,
    Entries,
    Ordered,
    RowBlock,
    Scattered,
    Source,
    check_shape,
    stored_dtype,
)

Piece = TypeVar("Piece", Entries, RowBlock)

BATCH_ROWS = 2**20


class Sliceable(Protocol):
    """An array in memory or in a file. Its slices are asked for in order, each once."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, span: slice, /) -> Any: ...


def spans(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices that cover `length` items; an empty one if there are none."""
    for first in range(0, max(length, 1), step):
        yield slice(first, min(first + step, length))


def from_dense(array: Sliceable) -> Ordered:
    """The non-zero cells of a two-dimensional array. NaN counts as non-zero."""
    stored_dtype(array.dtype)
    check_shape(array.shape)
    height, width = array.shape
    step = min(max(BATCH_ENTRIES // width, 1), BATCH_ROWS)
    return Ordered(_dense_block(array[span]) for span in spans(height, step))


def _dense_block(rows: Any) -> RowBlock:
    if np.ma.is_masked(rows):
        raise InputError("the array has masked entries; give them a value, as in `a.filled(0)`")
    cells = np.asarray(rows)
    height, width = cells.shape
    kept = cells != 0
    positions = np.flatnonzero(kept)
    starts = np.searchsorted(positions, np.arange(height + 1) * width)
    positions %= width
    return RowBlock(starts, positions, cells[kept], width)


def from_compressed(
    shape: tuple[int, int], indptr: Sliceable, indices: Sliceable, data: Sliceable, *, by_row: bool
) -> Source:
    """A matrix in CSR form, or in CSC form if not `by_row`."""
    nnz = _count_entries(shape, data, indices)
    lines, width = shape if by_row else shape[::-1]
    if indptr.shape != (lines + 1,) or indptr.dtype.kind not in "iu":
        raise InputError(f"the matrix is damaged: its indptr must hold {lines + 1:,} integers")
    blocks = _compressed_blocks(indptr, indices, data, width)
    return Ordered(blocks, nnz) if by_row else from_columns(shape, blocks)


def _compressed_blocks(
    indptr: Sliceable, indices: Sliceable, data: Sliceable, width: int
) -> Iterator[RowBlock]:
    done = indptr[:1]
    if done[0] != 0:
        raise InputError("the matrix is damaged: its indptr does not start at 0")
    for span in spans(indptr.shape[0] - 1, BATCH_ROWS):
        starts = np.concatenate([done, indptr[span.start + 1 : span.stop + 1]], dtype=np.int64)
        if (starts[1:] < starts[:-1]).any() or starts[-1] > data.shape[0]:
            raise InputError(
                "the matrix is damaged: its indptr decreases or points past the stored values"
            )
        done = starts[-1:]
        while len(starts) > 1:
            rows = max(int(starts.searchsorted(starts[0] + BATCH_ENTRIES, "right")) - 1, 1)
            entries = slice(int(starts[0]), int(starts[rows]))
            block = RowBlock(starts[: rows + 1] - starts[0], indices[entries], data[entries], width)
            yield _without_repeats(block) if data.dtype.kind == "b" else block
            starts = starts[rows:]


def _without_repeats(block: RowBlock) -> RowBlock:
    """SciPy's True + True is True, where ingest's sum would be 2."""
    shape = (len(block.starts) - 1, block.width)
    rows = scipy.sparse.csr_array((block.values, block.columns, block.starts), shape, copy=True)
    rows.sum_duplicates()
    return RowBlock(rows.indptr, rows.indices, rows.data, block.width)


def from_coordinates(
    shape: tuple[int, int],
    rows: Sliceable,
    columns: Sliceable,
    values: Sliceable,
    *,
    distinct: bool = False,
) -> Scattered:
    """A matrix in COO form. `distinct` promises that no coordinate is repeated."""
    nnz = _count_entries(shape, values, rows, columns)
    if values.dtype.kind == "b" and not distinct:
        # Repeats of True can lie any distance apart, so this case alone needs a whole copy.
        merged = gather(shape, [Entries(rows[:], columns[:], values[:])])
        merged.sum_duplicates()
        return from_coordinates(shape, merged.row, merged.col, merged.data, distinct=True)
    return Scattered(
        shape,
        (Entries(rows[span], columns[span], values[span]) for span in spans(nnz, BATCH_ENTRIES)),
    )


def _count_entries(shape: tuple[int, int], values: Sliceable, *indices: Sliceable) -> int:
    check_shape(shape)
    stored_dtype(values.dtype)
    if len(values.shape) != 1 or any(index.shape != values.shape for index in indices):
        raise InputError("the matrix is damaged: it does not have one index for each value")
    if any(index.dtype.kind not in "iu" for index in indices):
        raise InputError("the matrix is damaged: its indices are not integers")
    return values.shape[0]


def from_columns(shape: tuple[int, int], blocks: Iterable[RowBlock]) -> Scattered:
    """The matrix whose columns are the rows of `blocks`."""
    batches = (Entries(found.columns, found.rows, found.values) for found in entries_of(blocks))
    return Scattered(shape, batches)


def entries_of(blocks: Iterable[RowBlock]) -> Iterator[Entries]:
    """The entries of consecutive row blocks. A very long row is split."""
    top = 0
    for block in blocks:
        bottom = top + len(block.starts) - 1
        for span in spans(len(block.values), BATCH_ENTRIES):
            counts = np.diff(block.starts.clip(span.start, span.stop))
            rows = np.arange(top, bottom).repeat(counts)
            yield Entries(rows, block.columns[span], block.values[span])
        top = bottom


def regrouped(pieces: Iterable[Piece], join: Callable[[list[Piece]], Piece]) -> Iterator[Piece]:
    """Join runs of small pieces. The results stay below a batch, since joining copies them."""
    run: list[Piece] = []
    size = 0
    for piece in pieces:
        run.append(piece)
        size += len(piece[0]) + len(piece.values)
        if size >= BATCH_ENTRIES // 2:
            joined, run, size = join(run), [], 0
            yield joined
    if run:
        yield join(run)


def join_entries(batches: Iterable[Entries]) -> Entries:
    return Entries(*(np.concatenate(part) for part in zip(*batches, strict=True)))


def join_rows(blocks: list[RowBlock]) -> RowBlock:
    starts, columns, values, widths, labels = zip(*blocks, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, starts)])
    return RowBlock(
        lengths.cumsum(),
        np.concatenate(columns),
        np.concatenate(values),
        max(widths),
        None if labels[0] is None else np.concatenate(labels),
    )


def gather(shape: tuple[int, int], batches: Iterable[Entries]) -> Any:
    """One SciPy COO array with its own copy of every batch."""
    rows, columns, values = join_entries(batches)
    if values.dtype.kind != "b":
        values = values.astype(stored_dtype(values.dtype), copy=False)
    try:
        return scipy.sparse.coo_array((values, (rows, columns)), shape)
    except ValueError as error:
        raise InputError(f"an index lies outside the {shape[0]} x {shape[1]} matrix") from error
