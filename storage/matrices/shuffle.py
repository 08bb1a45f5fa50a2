"""Putting entries in row order, on disk where they do not fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ritz.storage.chunks import bytes_of
from ritz.storage.errors import StoreError
from ritz.storage.folders import Folder
from ritz.storage.jit import AHEAD, kernel, prefetch_item, read_only
from ritz.storage.matrices.partition import sorted_with_positions
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Array, Entries
from ritz.storage.threads import map_ahead

_SAMPLE_STRIDE = 256
_SMALLEST_SORT = 2**19
_SORT_BYTES = 64
"""Memory for each entry being sorted: itself in pieces, joined and sorted, and its key."""


@dataclass(frozen=True)
class _Spilled:
    """Entries in row order, in three files."""

    folder: Folder
    name: str
    size: int
    dtype: np.dtype[Any]

    def read(self, first: int, last: int) -> Entries:
        arrays = []
        dtypes: list[np.dtype[Any]] = [np.dtype("u4"), np.dtype("u4"), self.dtype]
        for field, dtype in zip(Entries._fields, dtypes, strict=True):
            array, name = np.empty(last - first, dtype), f"{self.name}.{field}"
            size = self.folder.read_into(name, bytes_of(array), first * array.itemsize)
            if size != self.size * array.itemsize:
                raise StoreError(f"{self.folder}/{name} changed during the run; start again")
            arrays.append(array)
        return Entries(*arrays)


@dataclass(frozen=True)
class _Run:
    """Entries in row order, and the row of every `_SAMPLE_STRIDE`th."""

    entries: Entries | _Spilled
    size: int
    samples: Array

    def between(self, start: np.uint32, stop: np.uint32) -> Entries:
        """The entries of rows `start` to `stop`."""
        entries = self.entries
        if isinstance(entries, _Spilled):
            first, last = self.samples.searchsorted([start, stop]) * _SAMPLE_STRIDE
            entries = entries.read(max(first - _SAMPLE_STRIDE, 0), min(last, self.size))
        return cut(entries, *entries.rows.searchsorted(np.array([start, stop])))


def in_row_order(
    batches: Iterable[Entries], rows: int, memory: int, threads: int, scratch: Scratch
) -> Iterator[Entries]:
    """Sort by row within about `memory` bytes. A row's entries keep their order and one batch."""
    threads = max(min(threads, memory // (4 * _SORT_BYTES * _SMALLEST_SORT)), 1)
    largest = max(memory * 2 // 3 // (_SORT_BYTES * (threads + 1)), _SAMPLE_STRIDE)
    room = memory // 3
    runs: list[_Run] = []
    for entries in map_ahead(_sorted, _grouped(batches, largest), threads):
        size, samples = len(entries.rows), entries.rows[::_SAMPLE_STRIDE].copy()
        room -= sum(array.nbytes for array in entries)
        kept = entries if room >= 0 else _spill(entries, scratch.folder, f"runs/{len(runs)}")
        runs.append(_Run(kept, size, samples))
        del entries
    if len(runs) == 1 and isinstance(runs[0].entries, Entries):
        yield runs[0].entries
        return

    # Small ranges sort faster, but each range reads from every run.
    size = min(largest, _SMALLEST_SORT * (1 + len(runs) // 8))
    samples = np.sort(np.concatenate([run.samples for run in runs]))
    edges = np.unique(np.append(samples[:: size // _SAMPLE_STRIDE], np.array([0, rows], np.uint32)))
    yield from map_ahead(
        lambda at: _sorted([run.between(edges[at], edges[at + 1]) for run in runs]),
        range(len(edges) - 1),
        threads,
    )
    if room < 0:
        (scratch.folder / "runs").remove()


def cut(entries: Entries, first: int, last: int) -> Entries:
    return Entries(
        entries.rows[first:last], entries.columns[first:last], entries.values[first:last]
    )


def joined(pieces: list[Entries]) -> Entries:
    if len(pieces) == 1:
        return pieces[0]
    return Entries(*map(np.concatenate, zip(*pieces, strict=True)))


def _grouped(batches: Iterable[Entries], largest: int) -> Iterator[list[Entries]]:
    """Regroup batches. Groups start small, to busy every thread, and grow to keep runs few."""
    sizes = (min(largest, _SMALLEST_SORT * (1 + group // 4)) for group in count())
    group: list[Entries] = []
    room = next(sizes)
    for batch in batches:
        while len(batch.rows) > room:
            yield [*group, cut(batch, 0, room)]
            batch, group, room = cut(batch, room, len(batch.rows)), [], next(sizes)
        group.append(batch)
        room -= len(batch.rows)
    yield group


def _sorted(pieces: list[Entries]) -> Entries:
    rows, columns, values = joined(pieces)
    pieces.clear()
    if (rows[1:] >= rows[:-1]).all():
        # A view would keep its whole batch in memory.
        return Entries(*(x if x.base is None else x.copy() for x in (rows, columns, values)))
    first = rows.min()
    if (span := int(rows.max() - first) + 1) <= len(rows):
        found = Entries(*(np.empty(len(rows), x.dtype) for x in (rows, columns, values)))
        given = read_only(rows), read_only(columns), read_only(values)
        _counting_sort(*given, first, np.zeros(span, np.uint32), *found)
        return found
    pairs = sorted_with_positions(rows)
    order = pairs[:, 0].astype(np.intp)
    return Entries(pairs[:, 1].copy(), columns.take(order), values.take(order))


@kernel
def _counting_sort(
    rows: Array,
    columns: Array,
    values: Array,
    first: np.uint32,
    cursors: Array,
    out_rows: Array,
    out_columns: Array,
    out_values: Array,
) -> None:
    for row in rows:
        cursors[row - first] += 1
    filled = 0
    for row in range(len(cursors)):
        count, cursors[row] = cursors[row], filled
        for at in range(filled, filled + count):
            out_rows[at] = first + row
        filled += count
    for entry in range(len(rows)):
        if entry + AHEAD < len(rows):
            prefetch_item(out_columns, cursors[rows[entry + AHEAD] - first])
            prefetch_item(out_values, cursors[rows[entry + AHEAD] - first])
        at = cursors[rows[entry] - first]
        cursors[rows[entry] - first] = at + 1
        out_columns[at], out_values[at] = columns[entry], values[entry]


def _spill(entries: Entries, folder: Folder, name: str) -> _Spilled:
    for field, array in zip(Entries._fields, entries, strict=True):
        folder.write(f"{name}.{field}", bytes_of(array))
    return _Spilled(folder, name, len(entries.rows), entries.values.dtype)
