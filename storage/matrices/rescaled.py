"""A view of a matrix whose columns are shifted and scaled as its partitions are read."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from ritz.storage.chunks import TRAILER, write_chunk
from ritz.storage.folders import Folder
from ritz.storage.jit import kernel
from ritz.storage.labels import Labels
from ritz.storage.matrices.matrix import Matrix
from ritz.storage.matrices.partition import Partition
from ritz.storage.sources import Array

_FILE = "columns"


@dataclass(frozen=True, eq=False, repr=False)
class Rescaled(Matrix):
    """Each stored value becomes (value − offset)·factor, in float64. Absent entries stay 0."""

    base: Matrix
    changes: Array | Folder
    """(columns, 2): offsets and factors. Or a folder that has them, to keep tasks small."""

    @classmethod
    def of(cls, base: Matrix, changes: Array, magnitude: float, shared: Folder | None) -> Self:
        """`magnitude` is about that of the new values. Workers need a `shared` folder."""
        if shared:
            write_chunk(shared, _FILE, changes)
        return cls(base.shape, changes.dtype, magnitude, base.table, base, shared or changes)

    @property
    def row_labels(self) -> Labels | None:
        return self.base.row_labels

    @property
    def column_labels(self) -> Labels | None:
        return self.base.column_labels

    def read(self, index: int, buffer: Array | None = None) -> Partition:
        if buffer is None:
            given = partition = self.base.read(index)
            values = np.empty(len(given.values))
        else:  # The budget counts only `buffer`, so everything moves there.
            given = self.base.read(index)
            values = buffer[: 8 * len(given.values)].view(np.float64)
            at, moved = values.nbytes, []
            for array in (given.strips, given.runs, given.rows):
                moved.append(np.ndarray(array.shape, array.dtype, buffer, at))
                moved[-1][:], at = array, at + array.nbytes
            partition = Partition(given.start, given.stop, moved[0], moved[1], moved[2], values)
        changes = _load(self.changes) if isinstance(self.changes, Folder) else self.changes
        _rescale(given.runs, given.values, changes, values)
        return partition._replace(values=values)

    def fingerprint(self) -> str:
        return f"rescaled-{self.base.fingerprint()}"

    def section(self, first: int, last: int) -> Self:
        return replace(self, table=self.table[first:last], base=self.base.section(first, last))


@lru_cache(maxsize=1)
def _load(folder: Folder) -> Array:
    return np.frombuffer(folder.read(_FILE)[:-TRAILER]).reshape(-1, 2).copy()


@kernel
def _rescale(runs: Array, values: Array, changes: Array, out: Array) -> None:
    for run in range(len(runs) - 1):
        offset, factor = changes[runs[run, 0], 0], changes[runs[run, 0], 1]
        for entry in range(np.uint64(runs[run, 1]), np.uint64(runs[run + 1, 1])):
            out[entry] = (values[entry] - offset) * factor
