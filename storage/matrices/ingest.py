"""Building a matrix from a source, within a memory budget."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from ritz.storage.errors import MemoryBudgetError
from ritz.storage.folders import Folder
from ritz.storage.labelled import Labelled, labelled
from ritz.storage.labels import AxisLabels, check_labels
from ritz.storage.matrices.checks import CheckedEntries, check_finite
from ritz.storage.matrices.matrix import Matrix, assemble_matrix, write_partition
from ritz.storage.matrices.partition import Partition, build_partition
from ritz.storage.matrices.prepare import Preparation
from ritz.storage.matrices.shuffle import cut, in_row_order, joined
from ritz.storage.progress import progress
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Entries, Scattered, Source
from ritz.storage.store import Checksums
from ritz.storage.threads import map_ahead

PARTITION_ROWS = 2**18
PARTITION_ENTRIES = 2**21
SMALLEST_PARTITION = 2**18
"""About the least work that repays waking a thread, and a partition's nine files."""
SHARES = 16
"""A matrix of known size gets a multiple of this many partitions, to split evenly over threads."""

_BUILD_BYTES = 56
"""Memory for each entry of a partition while it is laid out and written."""

_Rows: TypeAlias = tuple[int, int, Entries]


@dataclass(frozen=True)
class Resources:
    memory: int
    """Bytes for data, beyond what the libraries take."""
    threads: int
    scratch: Scratch


def build_matrix(
    source: Source,
    resources: Resources,
    destination: Callable[[], Folder],
    hold: int = 0,
    labels: AxisLabels = (None, None),
    prepare: Preparation | None = None,
) -> Matrix:
    """Build in memory while the matrix is within `hold` bytes, otherwise at `destination()`."""
    own = source.labels if isinstance(source, Labelled) else (None, None)
    row_labels, column_labels = (own[at] if labels[at] is None else labels[at] for at in (0, 1))
    entries = CheckedEntries(source)
    memory = resources.memory - hold
    threads = max(min(resources.threads, memory // (3 * _BUILD_BYTES * PARTITION_ENTRIES)), 1)
    with progress("reading", "entries", entries.nnz) as advance:
        batches = _counted(entries, lambda count: advance(count, ""))
        if isinstance(source, Scattered):
            batches = in_row_order(
                batches, source.shape[0], memory // 3, threads, resources.scratch
            )
        sink = _Sink(destination, hold, prepare)
        pieces = _partition_rows(batches, entries, memory // _BUILD_BYTES)
        for built in map_ahead(sink.build, pieces, threads):
            sink.add(*built)
    if row_labels is None and entries.labels:
        row_labels = np.concatenate(entries.labels)
    rows, columns = entries.shape
    check_labels((row_labels, column_labels), entries.shape)
    if prepare:
        columns, column_labels = prepare.kept(columns, column_labels)
    return sink.finish((rows, columns), (row_labels, column_labels))


def as_source(matrix: Matrix) -> Source:
    entries = Scattered(matrix.shape, map(Partition.entries, matrix.partitions()))
    return labelled(entries, (matrix.row_labels, matrix.column_labels))


def _counted(batches: Iterable[Entries], report: Callable[[int], None]) -> Iterator[Entries]:
    for batch in batches:
        report(len(batch.rows))
        yield batch


def partition_size(nnz: int | None) -> int:
    if nnz is None:
        return PARTITION_ENTRIES
    count = SHARES * -(-nnz // (SHARES * PARTITION_ENTRIES))
    while count > 1 and nnz < count * SMALLEST_PARTITION:
        count //= 2
    return -(-nnz // count) if nnz else 1


def _partition_rows(
    batches: Iterable[Entries], source: CheckedEntries, longest_row: int
) -> Iterator[_Rows]:
    """Cut entries that come in row order into (first row, last row plus one, entries)."""
    waiting: list[Entries] = []
    start = count = done = size = 0
    for batch in chain(batches, [None]):
        size = size or partition_size(source.nnz)
        if batch is not None and (len(batch.rows) or not waiting):
            waiting.append(batch)
            count += len(batch.rows)
        # The last row seen may go on in the next batch.
        complete = source.shape[0] if batch is None else int(waiting[-1].rows[-1]) if count else 0
        while start < complete:
            # Aiming at multiples of `size` keeps a short partition from trailing at the end.
            wanted = size - done % size
            wanted += size if wanted < size // 2 else 0
            stop = min(start + PARTITION_ROWS, source.shape[0] if batch is None else 2**32)
            if count >= wanted:
                last_row = _row_at(waiting, wanted - 1)
                if batch is not None or last_row < waiting[-1].rows[-1]:
                    stop = min(stop, last_row + 1)
            if stop > complete:
                break
            # Only this partition's entries are joined: copying whole batches holds up the threads.
            ends = [int(part.rows.searchsorted(np.uint32(stop))) for part in waiting]
            taken = sum(ends)
            if taken > max(longest_row, 2 * size):
                raise _row_too_long(stop - 1, taken)
            heads = [cut(part, 0, end) for part, end in zip(waiting, ends, strict=True)]
            tails = [cut(p, end, len(p.rows)) for p, end in zip(waiting, ends, strict=True)]
            yield start, stop, joined(_filled(heads))
            waiting = _filled(tails)
            start, count, done = stop, count - taken, done + taken
        if count > max(longest_row, 2 * size):
            raise _row_too_long(complete, count)


def _row_at(parts: list[Entries], index: int) -> int:
    for part in parts:
        if index < len(part.rows):
            break
        index -= len(part.rows)
    return int(part.rows[index])


def _filled(parts: list[Entries]) -> list[Entries]:
    """Those with entries; or else one, which still tells the type."""
    return [part for part in parts if len(part.rows)] or parts[:1]


def _row_too_long(row: int, count: int) -> MemoryBudgetError:
    return MemoryBudgetError(
        f"row {row} has about {count:,} entries or more, and a row is never split; raise `memory` "
        f"by {count * _BUILD_BYTES / 1e9:.1f} GB or more, or ingest the transpose"
    )


class _Sink:
    """Collects partitions in memory until they pass `hold` bytes; from then on, in a store."""

    def __init__(
        self, destination: Callable[[], Folder], hold: int, prepare: Preparation | None
    ) -> None:
        self._destination, self._room, self._prepare = destination, hold, prepare
        self._folder = None if hold else destination()
        self._held: list[Partition] = []
        self._table: list[tuple[int, int, int, int]] = []
        self._checksums: Checksums = {}
        self._max_abs = 0.0

    def build(self, rows: _Rows) -> tuple[Partition, float, Checksums | None]:
        """The part of the work that threads share."""
        partition = build_partition(*rows)
        partition = self._prepare.apply(partition) if self._prepare else partition
        values, folder = partition.values, self._folder
        max_abs = float(max(values.max(initial=0), -values.min(initial=0)))
        if not np.isfinite(max_abs):
            check_finite(partition.entries(), "is repeated, and sums to")
        return partition, max_abs, write_partition(folder, partition) if folder else None

    def add(self, partition: Partition, max_abs: float, written: Checksums | None) -> None:
        self._table.append(partition.table_row)
        self._max_abs, self._dtype = max(self._max_abs, max_abs), partition.values.dtype
        if written is not None:
            self._checksums |= written
            return
        self._held.append(partition)
        self._room -= partition.nbytes
        if self._room < 0:
            self._folder = self._folder or self._destination()
            while self._held:
                self._checksums |= write_partition(self._folder, self._held.pop())

    def finish(self, shape: tuple[int, int], labels: AxisLabels) -> Matrix:
        parts = self._table, self._held, self._folder, self._checksums
        return assemble_matrix(shape, self._dtype, self._max_abs, *parts, labels)
