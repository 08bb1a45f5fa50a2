"""The transpose of a matrix, which lets a solver work on the short side of a wide one."""

from itertools import pairwise

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.matrices.ingest import PARTITION_ROWS, partition_size
from ritz.storage.matrices.matrix import Matrix, MemoryMatrix
from ritz.storage.matrices.partition import (
    STRIP_ROWS,
    Partition,
    join_runs,
    place_runs,
    strip_starts,
)
from ritz.storage.sources import Array, Entries, Scattered
from ritz.storage.threads import map_ahead


def swapped_entries(matrix: Matrix) -> Scattered:
    """The transpose as a source for ingest, which sorts it within any budget."""
    batches = map(Partition.entries, matrix.partitions())
    swapped = (Entries(columns, rows, values) for rows, columns, values in batches)
    return Scattered((matrix.shape[1], matrix.shape[0]), swapped)


def transpose_in_memory(matrix: Matrix, room: int, threads: int) -> MemoryMatrix | None:
    """Count each new run and move entries straight to it, several times faster than sorting.

    None if that takes over twice `room` bytes, or if the counts would outnumber the entries.
    """
    (rows, columns), nnz = matrix.shape, matrix.nnz
    most_strips = 2 * (nnz // partition_size(nnz) + columns // STRIP_ROWS + 1)
    needed = nnz * (2 + matrix.dtype.itemsize) + 8 * min(nnz, most_strips * rows)
    tables = 4 * most_strips * rows + 24 * columns
    if max(needed, int(matrix.partition_bytes.sum()) + tables) > room:
        return None
    if tables > 64 * nnz or nnz >= 2**32:
        return None

    sources = list(map_ahead(matrix.read, range(len(matrix.table)), threads))
    before = np.zeros(columns + 1, np.int64)
    for source in sources:
        _add_lengths(source.runs, before[1:])
    before = before.cumsum()
    edges = _partition_edges(before)
    starts = [strip_starts(stop - start) for start, stop in pairwise(edges)]
    tops = np.concatenate([edge + within[:-1] for edge, within in zip(edges, starts, strict=False)])
    strip_of = np.arange(len(tops), dtype=np.uint32).repeat(np.diff(tops, append=columns))
    cursors = np.zeros((len(tops), rows), np.uint32)
    new_rows, new_values = np.empty(nnz, np.uint16), np.empty(nnz, matrix.dtype)

    def visit(moving: bool) -> None:
        def one(source: Partition) -> None:
            _visit(*source[2:], source.start, strip_of, tops, cursors, new_rows, new_values, moving)

        list(map_ahead(one, sources, threads))

    visit(moving=False)
    runs = map_ahead(
        lambda at: place_runs(cursors[at], before[tops[at]]), range(len(tops)), threads
    )
    partitions = []
    for (start, stop), within in zip(pairwise(edges), starts, strict=True):
        own = [next(runs) for _ in within[1:]]
        strips = np.column_stack([within, np.cumsum([0, *map(len, own)])]).astype(np.uint32)
        entries, joined = slice(before[start], before[stop]), join_runs(own, before[stop])
        joined[:, 1] -= np.uint32(before[start])
        partitions.append(
            Partition(start, stop, strips, joined, new_rows[entries], new_values[entries])
        )
    visit(moving=True)
    table = np.array([partition.table_row for partition in partitions], np.int64)
    return MemoryMatrix(
        (columns, rows), matrix.dtype, matrix.max_abs, table, partitions, (None, None)
    )


def _partition_edges(before: Array) -> list[int]:
    """Where partitions begin, and the last ends, given the entries before each row."""
    size, rows = partition_size(int(before[-1])), len(before) - 1
    even = np.unique([0, *before.searchsorted(np.arange(size, before[-1], size)), rows]).tolist()
    return [*(row for a, b in pairwise(even) for row in range(a, b, PARTITION_ROWS)), rows]


@kernel
def _add_lengths(runs: Array, totals: Array) -> None:
    for run in range(len(runs) - 1):
        totals[runs[run, 0]] += np.int64(runs[run + 1, 1]) - np.int64(runs[run, 1])


@kernel
def _visit(
    strips: Array,
    runs: Array,
    rows: Array,
    values: Array,
    start: int,
    strip_of: Array,
    tops: Array,
    cursors: Array,
    new_rows: Array,
    new_values: Array,
    moving: bool,
) -> None:
    """Advance the cursor of each entry's new run; if `moving`, put the entry there first."""
    for strip in range(len(strips) - 1):
        top = np.uint64(start + strips[strip, 0])
        for run in range(strips[strip, 1], strips[strip + 1, 1]):
            target = strip_of[runs[run, 0]]
            new_row = runs[run, 0] - tops[target]
            for entry in range(np.uint64(runs[run, 1]), np.uint64(runs[run + 1, 1])):
                at = cursors[target, top + rows[entry]]
                cursors[target, top + rows[entry]] = at + 1
                if moving:
                    new_rows[at], new_values[at] = new_row, values[entry]
