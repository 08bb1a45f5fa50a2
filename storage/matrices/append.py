"""Adding rows to a stored matrix. Its partitions stay as they are, so readers are undisturbed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ritz.storage.commit import committing
from ritz.storage.errors import InputError
from ritz.storage.folders import Folder
from ritz.storage.labels import NAMES, Labels, as_labels
from ritz.storage.matrices.ingest import Resources, build_matrix
from ritz.storage.matrices.matrix import (
    Matrix,
    StoredMatrix,
    assemble_matrix,
    matrix_at,
    write_partition,
)
from ritz.storage.matrices.partition import Partition
from ritz.storage.parts import parts_of, place_parts
from ritz.storage.readers import read_source
from ritz.storage.scratch import Scratch
from ritz.storage.sources import check_shape
from ritz.storage.store import open_store

_MEMORY = 380 * 10**6
"""For data. With the libraries, that is within the smallest budget."""


def append_rows(folder: Folder, rows: Any, labels: tuple[Any, Any], grow: bool) -> None:
    target = folder.resolved()
    with committing(target, overwrite=True) as staging, Scratch(target.parent) as scratch:
        old = StoredMatrix.open(open_store(target.url))  # Another may have appended meanwhile.
        new = _as_matrix(rows, scratch)
        (top, width), (added, new_width) = old.shape, new.shape
        if new_width != width and not grow:
            raise InputError(
                f"the new rows have {new_width:,} columns, and the matrix has {width:,}; "
                "if that is meant, pass --grow (grow=True)"
            )
        shape = top + added, max(width, new_width)
        check_shape(shape)
        joined = _all_labels(old, new, labels)
        written = place_parts([parts_of(old.store)["partitions"]], staging, target)
        table = [tuple(row) for row in old.table.tolist()]
        for partition in new.partitions():
            moved = _moved(partition, top, old.dtype)
            written |= write_partition(staging, moved)
            table.append(moved.table_row)
        largest = max(old.max_abs, new.max_abs)
        assemble_matrix(shape, old.dtype, largest, table, [], staging, written, joined)


def _as_matrix(rows: Any, scratch: Scratch) -> Matrix:
    resources = Resources(_MEMORY, 1, scratch)
    return matrix_at(rows) or build_matrix(
        read_source(rows), resources, lambda: scratch.folder / "rows.zarr", _MEMORY // 4
    )


def _moved(partition: Partition, top: int, dtype: np.dtype[Any]) -> Partition:
    with np.errstate(over="ignore"):
        values = partition.values.astype(dtype, copy=False)
    if not np.array_equal(values, partition.values):
        raise InputError(
            f"the matrix is stored as {dtype}, which would round the new {partition.values.dtype} "
            f"values; convert them with `astype`, or ingest the whole as {partition.values.dtype}"
        )
    return partition._replace(start=partition.start + top, stop=partition.stop + top, values=values)


def _all_labels(
    old: Matrix, new: Matrix, given: tuple[Any, Any]
) -> tuple[Labels | None, Labels | None]:
    width = old.shape[1]
    own_columns = None if new.column_labels is None else new.column_labels[:]
    if own_columns is not None and old.column_labels is not None:
        shared = min(width, len(own_columns))
        if own_columns[:shared].tolist() != old.column_labels[:shared].tolist():
            raise InputError("the new rows have other column labels; put them in the same order")
    own = new.row_labels, None if own_columns is None else own_columns[width:]
    counts = new.shape[0], max(new.shape[1] - width, 0)
    rows, columns = map(_extended, NAMES, (old.row_labels, old.column_labels), given, own, counts)
    return rows, columns


def _extended(name: str, old: Any, given: Any, own: Any, count: int) -> Labels | None:
    if old is None:
        if given is not None:
            raise InputError(f"the matrix has no {name}, so the new ones cannot be kept")
        return None
    new: Any = own if given is None else as_labels(given, name)
    if (0 if new is None else len(new)) != count:
        raise InputError(f"the matrix has {name}; give {count:,} more, for what is added")
    return _Joined(old, new) if count else old


@dataclass(frozen=True)
class _Joined:
    """Two runs of labels as one, read a slice at a time."""

    first: Any
    second: Any

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def dtype(self) -> np.dtype[Any]:
        kinds = self.first.dtype, self.second.dtype
        textual = any(kind.kind == "T" for kind in kinds)
        return np.dtypes.StringDType() if textual else np.result_type(*kinds)

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, selection: Any) -> Any:
        (span,), seam = np.index_exp[selection], len(self.first)
        start, stop, _ = span.indices(len(self))
        head = self.first[min(start, seam) : min(stop, seam)]
        tail = self.second[max(start - seam, 0) : max(stop - seam, 0)]
        return np.concatenate([head.astype(self.dtype), tail.astype(self.dtype)])
