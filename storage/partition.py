"""Consecutive rows of a matrix, laid out as the kernels read them. See docs/format.md."""

from typing import Any, NamedTuple

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array, Entries

STRIP_ROWS = 2**14
"""Few enough that a strip's rows of a panel stay in the processor's cache."""

_LENGTH_CLASSES = 64


class Partition(NamedTuple):
    """Rows `start` to `stop`, in strips. A run is the entries of one column of one strip."""

    start: int
    stop: int
    strips: Array
    """(strips + 1, 2): each strip's first row, counted from `start`, and its first run."""
    runs: Array
    """(runs + 1, 2): each run's column and its first entry."""
    rows: Array
    """Each entry's row, counted from its strip's first."""
    values: Array

    @property
    def nbytes(self) -> int:
        return self.strips.nbytes + self.runs.nbytes + self.rows.nbytes + self.values.nbytes

    def entries(self) -> Entries:
        rows = np.repeat(
            self.strips[:-1, 0] + np.uint32(self.start), np.diff(self.runs[self.strips[:, 1], 1])
        )
        rows += self.rows
        return Entries(rows, np.repeat(self.runs[:-1, 0], np.diff(self.runs[:, 1])), self.values)

    def within_bounds(self, columns: int) -> bool:
        """Whether a kernel that follows every index stays inside its arrays."""
        for offsets, end in (
            (self.strips[:, 0], self.stop - self.start),
            (self.strips[:, 1], len(self.runs) - 1),
            (self.runs[:, 1], len(self.rows)),
        ):
            if offsets[0] != 0 or offsets[-1] != end or (offsets[1:] < offsets[:-1]).any():
                return False
        heights, firsts = np.diff(self.strips[:, 0]), self.runs[self.strips[:, 1], 1]
        return bool(
            self.runs[:, 0].max() < columns
            and heights.max() <= STRIP_ROWS
            and all(
                first == last or self.rows[first:last].max() < height
                for height, first, last in zip(heights, firsts, firsts[1:], strict=False)
            )
        )


def strip_starts(height: int) -> Array:
    """Where the strips of a partition begin, and then its height. They are of equal size."""
    count = -(-height // STRIP_ROWS)
    return (np.arange(count + 1) * height // count).astype(np.uint32)


def empty_partition(start: int, stop: int, dtype: np.dtype[Any]) -> Partition:
    starts = strip_starts(stop - start)
    strips = np.column_stack([starts, np.zeros_like(starts)])
    runs = np.zeros((1, 2), np.uint32)
    return Partition(start, stop, strips, runs, np.empty(0, np.uint16), np.empty(0, dtype))


def build_partition(start: int, stop: int, entries: Entries) -> Partition:
    """Lay out checked entries that are in row order, with uint32 indices. Repeats are summed."""
    strips = empty_partition(start, stop, entries.values.dtype).strips
    first_rows = strips[:, 0] + np.uint32(start)
    cuts = entries.rows.searchsorted(first_rows)
    rows, values = np.empty(len(entries.rows), np.uint16), np.empty_like(entries.values)
    runs, filled = [], 0
    for strip, (first, last) in enumerate(zip(cuts, cuts[1:], strict=False)):
        found, filled = _lay_out_strip(
            sorted_with_positions(entries.columns[first:last]),
            (entries.rows[first:last] - first_rows[strip]).astype(np.uint16),
            np.array(entries.values[first:last]),
            rows,
            values,
            filled,
        )
        runs.append(found)
        strips[strip + 1, 1] = strips[strip, 1] + len(found)
    runs.append(np.array([[0, filled]], np.uint32))
    return Partition(start, stop, strips, np.concatenate(runs), rows[:filled], values[:filled])


def sorted_with_positions(keys: Array) -> Array:
    """Sort uint32 keys stably; return (position, key) pairs.

    NumPy's vectorized sort of the packed pairs is several times faster than its argsort.
    """
    pairs = np.empty((len(keys), 2), "<u4")
    pairs[:, 0], pairs[:, 1] = np.arange(len(keys), dtype=np.uint32), keys
    pairs.view("<u8").reshape(-1).sort()
    return pairs


@kernel
def _lay_out_strip(
    by_column: Array, rows: Array, values: Array, out_rows: Array, out_values: Array, filled: int
) -> tuple[Array, int]:
    """Append one strip's entries from `filled` on. Return its runs and the new `filled`.

    Runs of one length go together, so that the kernels' inner loop ends where the processor
    predicts. That makes a pass up to twice as fast.
    """
    count = len(by_column)
    lengths = np.empty(count, np.uint32)
    run_slots = np.empty(_LENGTH_CLASSES + 1, np.int64)
    entry_slots = np.empty(_LENGTH_CLASSES + 1, np.int64)
    for size in range(_LENGTH_CLASSES + 1):
        run_slots[size] = entry_slots[size] = 0

    # Fold repeats into their first entry, packing `by_column` as we go.
    kept = run_count = length = 0
    for at in range(count):
        position, column = by_column[at, 0], by_column[at, 1]
        if length and rows[position] == rows[by_column[kept - 1, 0]]:
            values[by_column[kept - 1, 0]] += values[position]
        else:
            by_column[kept, 0], by_column[kept, 1] = position, column
            kept += 1
            length += 1
        if at + 1 == count or by_column[at + 1, 1] != column:
            size = length if length < _LENGTH_CLASSES else _LENGTH_CLASSES
            run_slots[size] += 1
            entry_slots[size] += length
            lengths[run_count] = length
            run_count += 1
            length = 0

    placed = 0
    for size in range(_LENGTH_CLASSES + 1):
        run_slots[size], placed = placed, placed + run_slots[size]
        entry_slots[size], filled = filled, filled + entry_slots[size]

    runs = np.empty((run_count, 2), np.uint32)
    at = 0
    for run in range(run_count):
        length = lengths[run]
        size = length if length < _LENGTH_CLASSES else _LENGTH_CLASSES
        first = entry_slots[size]
        runs[run_slots[size], 0], runs[run_slots[size], 1] = by_column[at, 1], first
        for step in range(length):
            out_rows[first + step] = rows[by_column[at + step, 0]]
            out_values[first + step] = values[by_column[at + step, 0]]
        at += length
        run_slots[size] += 1
        entry_slots[size] += length
    return runs, filled
