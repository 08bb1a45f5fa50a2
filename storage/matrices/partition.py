"""Consecutive rows of a matrix, laid out as the kernels read them. See docs/format.md."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ritz.storage.jit import AHEAD, kernel, prefetch_item, read_only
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

    @property
    def table_row(self) -> tuple[int, int, int, int]:
        return self.start, self.stop, len(self.values), len(self.runs) - 1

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
    cuts = entries.rows.searchsorted(first_rows).tolist()
    rows, values = np.empty(len(entries.rows), np.uint16), np.empty_like(entries.values)
    runs = []
    for strip, (first, last) in enumerate(pairwise(cuts)):
        keys, columns = _dense_keys(entries.columns[first:last])
        cursors = np.zeros(len(columns), np.uint32)
        _count(keys, cursors)
        found = place_runs(cursors, first)
        found[:, 0] = columns[found[:, 0]]
        given = read_only(entries.rows[first:last]), read_only(entries.values[first:last])
        _scatter(keys, *given, int(first_rows[strip]), cursors, rows, values)
        runs.append(found)
        strips[strip + 1, 1] = strips[strip, 1] + len(found)
    return _sum_repeats(Partition(start, stop, strips, join_runs(runs, len(rows)), rows, values))


def join_runs(strips: list[Array], entries: int) -> Array:
    return np.concatenate([*strips, np.array([[0, entries]], np.uint32)])


def sorted_with_positions(keys: Array) -> Array:
    """Sort uint32 keys stably; return (position, key) pairs.

    NumPy's vectorized sort of the packed pairs is several times faster than its argsort.
    """
    pairs = np.empty((len(keys), 2), "<u4")
    pairs[:, 0], pairs[:, 1] = np.arange(len(keys), dtype=np.uint32), keys
    pairs.view("<u8").reshape(-1).sort()
    return pairs


def _dense_keys(columns: Array) -> tuple[Array, Array]:
    """Keys few enough to count in a table, and the column that each stands for."""
    width = int(columns.max(initial=0)) + 1
    if width <= 2 * len(columns):
        return read_only(columns), np.arange(width, dtype=np.uint32)
    positions, ordered = sorted_with_positions(columns).T
    new = np.ones(len(columns), bool)
    new[1:] = ordered[1:] != ordered[:-1]
    keys = np.empty_like(columns)
    keys[positions] = new.cumsum(dtype=np.uint32) - 1
    return read_only(keys), ordered[new]


def _sum_repeats(partition: Partition) -> Partition:
    """Entries of a run are in row order, so repeats are neighbours."""
    _, _, _, runs, rows, values = partition
    first = np.ones(len(rows) + 1, bool)
    np.not_equal(rows[1:], rows[:-1], out=first[1:-1])
    first[runs[:, 1]] = True
    if first.all():
        return partition
    kept = np.flatnonzero(first)
    runs[:, 1] = kept.searchsorted(runs[:, 1])
    with np.errstate(over="ignore", invalid="ignore"):  # The caller names the place.
        return partition._replace(rows=rows[kept[:-1]], values=np.add.reduceat(values, kept[:-1]))


@kernel
def place_runs(counts: Array, filled: int) -> Array:
    """Give a run to each key with a count, from entry `filled` on. Counts become first entries.

    Runs of one length go together, so that the kernels' inner loop ends where the processor
    predicts. That makes a pass up to twice as fast.
    """
    next_run = np.empty(_LENGTH_CLASSES + 1, np.int64)
    next_entry = np.empty(_LENGTH_CLASSES + 1, np.int64)
    for size in range(_LENGTH_CLASSES + 1):
        next_run[size] = next_entry[size] = 0
    for count in counts:
        size = count if count < _LENGTH_CLASSES else _LENGTH_CLASSES
        next_run[size] += 1
        next_entry[size] += count
    placed = 0
    for size in range(1, _LENGTH_CLASSES + 1):
        placed += next_run[size]
        filled += next_entry[size]
        next_run[size] = placed - next_run[size]
        next_entry[size] = filled - next_entry[size]
    runs = np.empty((placed, 2), np.uint32)
    for key in range(len(counts)):
        count = counts[key]
        if count:
            size = count if count < _LENGTH_CLASSES else _LENGTH_CLASSES
            runs[next_run[size], 0] = key
            runs[next_run[size], 1] = next_entry[size]
            counts[key] = next_entry[size]
            next_run[size] += 1
            next_entry[size] += count
    return runs


@kernel
def _count(keys: Array, counts: Array) -> None:
    for key in keys:
        counts[key] += 1


@kernel
def _scatter(
    keys: Array,
    rows: Array,
    values: Array,
    first_row: int,
    cursors: Array,
    out_rows: Array,
    out_values: Array,
) -> None:
    for entry in range(len(keys)):
        if entry + AHEAD < len(keys):
            prefetch_item(out_rows, cursors[keys[entry + AHEAD]])
            prefetch_item(out_values, cursors[keys[entry + AHEAD]])
        at = cursors[keys[entry]]
        cursors[keys[entry]] = at + 1
        out_rows[at], out_values[at] = rows[entry] - first_row, values[entry]
