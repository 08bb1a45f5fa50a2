"""From a partition's layout back to rows in CSR form."""

import numpy as np

from ritz.storage.jit import AHEAD, kernel, prefetch_item
from ritz.storage.matrices.partition import Partition, sorted_with_positions
from ritz.storage.sources import Array


def fill_rows(partition: Partition, ends: Array, columns: Array, values: Array) -> None:
    """Write each row's entries by rising column, and where in `columns` and `values` it ends."""
    _, _, strips, runs, rows, own_values = partition
    for (top, first), (bottom, last) in zip(strips.tolist(), strips[1:].tolist(), strict=False):
        # Taking the runs by column leaves no row to be sorted.
        order = sorted_with_positions(runs[first:last, 0])
        _scatter(runs[first : last + 1], order, rows, own_values, ends[top:bottom], columns, values)


@kernel
def _scatter(
    runs: Array,
    order: Array,
    rows: Array,
    values: Array,
    cursors: Array,
    out_columns: Array,
    out_values: Array,
) -> None:
    for row in range(len(cursors)):
        cursors[row] = 0
    for entry in range(np.uint64(runs[0, 1]), np.uint64(runs[-1, 1])):
        cursors[rows[entry]] += 1
    filled = np.int64(runs[0, 1])
    for row in range(len(cursors)):
        filled += cursors[row]
        cursors[row] = filled - cursors[row]
    for place in range(len(order)):
        run, column = order[place, 0], order[place, 1]
        if place + AHEAD < len(order):
            prefetch_item(rows, runs[order[place + AHEAD, 0], 1])
            prefetch_item(values, runs[order[place + AHEAD, 0], 1])
        end = np.uint64(runs[run + 1, 1])
        for entry in range(np.uint64(runs[run, 1]), end):
            if entry + np.uint64(AHEAD) < end:
                prefetch_item(out_columns, cursors[rows[entry + np.uint64(AHEAD)]])
                prefetch_item(out_values, cursors[rows[entry + np.uint64(AHEAD)]])
            at = np.uint64(cursors[rows[entry]])
            cursors[rows[entry]] += 1
            out_columns[at], out_values[at] = column, values[entry]
