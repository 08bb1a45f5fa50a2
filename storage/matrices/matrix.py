"""A sparse matrix as a sequence of partitions, in a store or in memory."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from crc32c import crc32c

from ritz.storage.chunks import TRAILER, bytes_of
from ritz.storage.display import notebook_view
from ritz.storage.errors import InputError, StoreError
from ritz.storage.folders import Folder, folder_at
from ritz.storage.labels import NAMES, AxisLabels, Labels, read_labels, write_labels
from ritz.storage.matrices.partition import Partition, empty_partition, strip_starts
from ritz.storage.matrices.rows import fill_rows
from ritz.storage.sources import Array
from ritz.storage.store import ROOT, Checksums, Store, find_root, open_store, read_header
from ritz.storage.threads import STREAM_THREADS, map_ahead

START, STOP, NNZ, RUNS = range(4)
"""The columns of a partition table."""

_CHUNKS = {"strips": "c.0.0", "runs": "c.0.0", "rows": "c.0", "values": "c.0"}


@dataclass(frozen=True, eq=False, repr=False)
class Matrix(ABC):
    """A sparse matrix whose rows are split into partitions of about equal non-zeros."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    max_abs: float
    table: Array
    """A row for each partition: its first row, its last plus one, its entries and its runs."""

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"<ritz matrix {rows:,} x {columns:,}, {self.nnz:,} stored {self.dtype} values>"

    def _repr_html_(self) -> str:
        facts = {"shape": self.shape, "nnz": self.nnz, "dtype": self.dtype.name}
        return notebook_view("ritz matrix", facts | {"partitions": len(self.table)})

    @property
    def nnz(self) -> int:
        """The number of stored values, stored zeros included."""
        return int(self.table[:, NNZ].sum())

    @property
    def row_span(self) -> tuple[int, int]:
        """The first row and the last plus one. A `section` has only some of the shape's."""
        return int(self.table[0, START]), int(self.table[-1, STOP])

    @property
    def partition_bytes(self) -> Array:
        """The memory that each partition takes when read."""
        room_for_strips_and_padding = 512
        entries, runs = self.table[:, NNZ], self.table[:, RUNS]
        sizes: Array = entries * (2 + self.dtype.itemsize) + runs * 8
        return sizes + room_for_strips_and_padding

    @property
    @abstractmethod
    def row_labels(self) -> Labels | None: ...

    @property
    @abstractmethod
    def column_labels(self) -> Labels | None: ...

    @abstractmethod
    def read(self, index: int, buffer: Array | None = None) -> Partition:
        """One partition. It may be laid in `buffer`, which has its `partition_bytes` or more."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes when the entries do."""

    def partitions(self) -> Iterator[Partition]:
        return map_ahead(self.read, range(len(self.table)), 1)

    def row_block(self, index: int) -> scipy.sparse.csr_array:
        return self.section(index, index + 1).to_scipy()

    def row_blocks(self) -> Iterator[scipy.sparse.csr_array]:
        """The matrix as consecutive SciPy blocks, a partition at a time."""
        return map_ahead(self.row_block, range(len(self.table)), 2)

    def to_scipy(self) -> scipy.sparse.csr_array:
        top, bottom = self.row_span
        index_type = np.int32 if max(self.nnz, *self.shape) < 2**31 else np.int64
        starts = np.zeros(bottom - top + 1, index_type)
        columns, values = np.empty(self.nnz, index_type), np.empty(self.nnz, self.dtype)
        before = [0, *self.table[:, NNZ].cumsum().tolist()]

        def fill(index: int) -> None:
            partition, own = self.read(index), slice(before[index], before[index + 1])
            ends = starts[partition.start - top + 1 : partition.stop - top + 1]
            fill_rows(partition, ends, columns[own], values[own])
            np.add(ends, before[index], out=ends)

        list(map_ahead(fill, range(len(self.table)), STREAM_THREADS))
        return scipy.sparse.csr_array((values, columns, starts), (bottom - top, self.shape[1]))

    def to_dask(self) -> Any:
        """A Dask array with one pydata/sparse chunk for each partition."""
        import dask.array
        import sparse

        name = f"matrix-{self.fingerprint()}"
        graph = {
            (name, index, 0): (_sparse_chunk, self.section(index, index + 1))
            for index in range(len(self.table))
        }
        heights = tuple((self.table[:, STOP] - self.table[:, START]).tolist())
        meta = sparse.zeros((0, 0), self.dtype)
        return dask.array.Array(graph, name, (heights, (self.shape[1],)), meta=meta)

    @abstractmethod
    def section(self, first: int, last: int) -> Self:
        """Only these partitions, numbered from 0. They keep their row numbers."""


@dataclass(frozen=True, eq=False, repr=False)
class MemoryMatrix(Matrix):
    held: list[Partition]
    labels: AxisLabels

    @property
    def row_labels(self) -> Labels | None:
        return self.labels[0]

    @property
    def column_labels(self) -> Labels | None:
        return self.labels[1]

    def read(self, index: int, buffer: Array | None = None) -> Partition:
        return self.held[index]

    def fingerprint(self) -> str:
        return _digest(self, [crc32c(bytes_of(x)) for held in self.held for x in held[2:]])

    def section(self, first: int, last: int) -> Self:
        return replace(self, table=self.table[first:last], held=self.held[first:last])


@dataclass(frozen=True, eq=False, repr=False)
class StoredMatrix(Matrix):
    store: Store
    checksums: Array
    """Of each partition's chunks. An array, because workers are sent their rows of it."""

    @classmethod
    def open(cls, store: Store) -> Self:
        header = store.header
        rows, columns = header["shape"]
        table = np.frombuffer(store.read("table/c.0.0")[:-TRAILER], "<i8").reshape(-1, 4)
        edges = np.append(table[:, START], rows)
        if edges[0] or (edges[1:] != table[:, STOP]).any() or (np.diff(edges) < 1).any():
            raise store.damaged("table", "does not cover the rows")
        if header["dtype"] not in ("float32", "float64") or table.min() < 0:
            raise store.damaged(ROOT, "does not describe a matrix")
        names = map(_chunk_names, table[:, START].tolist())
        checksums = np.array(
            [[store.checksums.get(name, 0) for name in own] for own in names], "<u4"
        )
        dtype = np.dtype(header["dtype"])
        return cls((rows, columns), dtype, header["max_abs"], table, store, checksums)

    @classmethod
    def describe(cls, store: Store) -> dict[str, Any]:
        matrix = cls.open(store)
        return {
            "labels": [name for name in NAMES if store.has(name)],
            "nnz": matrix.nnz,
            "dtype": matrix.dtype.name,
            "partitions": len(matrix.table),
            "bytes": int(matrix.partition_bytes.sum()),
        }

    @property
    def path(self) -> str:
        return self.store.folder.url

    def append(
        self, rows: Any, *, row_labels: Any = None, column_labels: Any = None, grow: bool = False
    ) -> Self:
        """Add rows to the store, all or none, and have this object show them.

        `rows` is anything that `ingest` reads. With `grow` its width may differ. A matrix with
        labels needs `row_labels` for the new rows, and `column_labels` for any new columns.
        """
        from ritz.storage.matrices.append import append_rows

        append_rows(self.store.folder, rows, (row_labels, column_labels), grow)
        vars(self).update(vars(self.open(open_store(self.path))))
        return self

    @property
    def row_labels(self) -> Labels | None:
        return read_labels(self.store, "row_labels")

    @property
    def column_labels(self) -> Labels | None:
        return read_labels(self.store, "column_labels")

    def read(self, index: int, buffer: Array | None = None) -> Partition:
        start, stop, nnz, runs = self.table[index].tolist()
        if not nnz:
            return empty_partition(start, stop, self.dtype)
        if buffer is None:
            buffer = np.empty(self.section(index, index + 1).partition_bytes[0], np.uint8)
        layout: tuple[tuple[int, np.dtype[Any]], ...] = (
            (2 * len(strip_starts(stop - start)), np.dtype("<u4")),
            (2 * (runs + 1), np.dtype("<u4")),
            (nnz, np.dtype("<u2")),
            (nnz, self.dtype.newbyteorder("<")),
        )
        arrays = []
        chunks = zip(_chunk_names(start), layout, self.checksums[index].tolist(), strict=True)
        for name, (count, dtype), checksum in chunks:
            size = count * dtype.itemsize
            self.store.read_into(name, buffer[: size + TRAILER].data, checksum)
            arrays.append(buffer[:size].view(dtype))
            buffer = buffer[-(-size // 8) * 8 :]
        strips, run_table, rows, values = arrays
        partition = Partition(
            start, stop, strips.reshape(-1, 2), run_table.reshape(-1, 2), rows, values
        )
        if not partition.within_bounds(self.shape[1]):
            raise self.store.damaged(f"partitions/{start}", "has an index out of range")
        return partition

    def verify(self) -> None:
        """As `Store.verify`. Reading a partition checks its indices as well."""
        indices = range(len(self.table))
        try:
            deque(map_ahead(self.read, indices, STREAM_THREADS), maxlen=0)
        except StoreError:
            self.store.verify()  # It names every damaged file, and not just the first.
            raise
        done = {name for start in self.table[:, START].tolist() for name in _chunk_names(start)}
        self.store.verify(self.store.checksums.keys() - done)

    def fingerprint(self) -> str:
        return _digest(self, self.checksums.tolist())

    def section(self, first: int, last: int) -> Self:
        table, checksums = self.table[first:last], self.checksums[first:last]
        return replace(
            self, table=table, store=replace(self.store, checksums={}), checksums=checksums
        )


def names_store(source: Any) -> bool:
    """Whether `source` is a path where a store is, or where nothing is and one was meant."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if not text or (text.startswith(("http://", "https://")) and ".zarr" not in text[-6:]):
        return False
    folder = folder_at(text)
    if root := find_root(folder):
        return read_header(root) is not None or not root.has(f"obs/{ROOT}")  # Or it is AnnData.
    is_other = folder.has(".zgroup") or folder.parent.has(folder.name)
    return folder.name.endswith(".zarr") and not is_other


def matrix_at(source: Any) -> Matrix | None:
    """The matrix that `source` is or names; None if it has yet to be read."""
    if not names_store(source):
        return source if isinstance(source, Matrix) else None
    store = open_store(source)
    if store.kind != "matrix":
        raise InputError(f"{store.folder} is of the kind {store.kind!r}; give a matrix instead")
    return StoredMatrix.open(store)


def write_partition(folder: Folder, partition: Partition) -> Checksums:
    from ritz.storage.writing import write_array, write_group

    if not len(partition.values):
        return {}
    group = f"partitions/{partition.start}"
    checksums = write_group(folder, group)
    for name in _CHUNKS:
        checksums |= write_array(folder, f"{group}/{name}", getattr(partition, name))
    return checksums


def assemble_matrix(
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    max_abs: float,
    table_rows: list[tuple[int, int, int, int]],
    held: list[Partition],
    folder: Folder | None,
    written: Checksums,
    labels: AxisLabels = (None, None),
) -> Matrix:
    """A matrix of the `held` partitions or, given a `folder`, of those `written` there."""
    table = np.array(table_rows, "<i8")
    if folder is None:
        return MemoryMatrix(shape, dtype, max_abs, table, held, labels)
    from ritz.storage.writing import seal, write_array, write_group

    checksums = written | write_group(folder, "partitions")
    checksums |= write_array(folder, "table", table) | write_labels(folder, labels)
    nnz = int(table[:, NNZ].sum())
    fields = {"shape": list(shape), "nnz": nnz, "dtype": dtype.name, "max_abs": max_abs}
    seal(folder, "matrix", fields, checksums)
    return StoredMatrix.open(open_store(folder.url))


def _chunk_names(start: int) -> list[str]:
    return [f"partitions/{start}/{name}/{chunk}" for name, chunk in _CHUNKS.items()]


def _digest(matrix: Matrix, checksums: list[int]) -> str:
    described = repr((matrix.shape, matrix.dtype.str, checksums)).encode()
    return hashlib.blake2b(described + matrix.table.tobytes(), digest_size=16).hexdigest()


def _sparse_chunk(section: Matrix) -> Any:
    import sparse

    return sparse.COO.from_scipy_sparse(section.to_scipy())
