"""Turning a source's pieces into checked entries. Nothing unchecked reaches a kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.sources import (
    Array,
    Entries,
    Ordered,
    Scattered,
    Source,
    check_shape,
    stored_dtype,
)


class CheckedEntries:
    """A source's entries with uint32 indices and finite values of one floating type.

    An ordered source's shape and labels, and any source's totals, are whole once it is read.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self.shape = source.shape if isinstance(source, Scattered) else (0, 0)
        self.dtype: np.dtype[Any] | None = None
        self.nnz = source.nnz if isinstance(source, Ordered) else None
        self.labels: list[Array] = []

    def __iter__(self) -> Iterator[Entries]:
        source, count = self._source, 0
        for batch in source.batches if isinstance(source, Scattered) else self._numbered(source):
            rows, columns = self._indices(batch)
            entries = Entries(rows, columns, self._converted(batch.values))
            check_finite(entries, "is")
            count += len(rows)
            yield entries
        check_shape(self.shape)
        self.nnz = count

    def _numbered(self, source: Ordered) -> Iterator[Entries]:
        for block in source.blocks:
            start, width = self.shape
            self.shape = (start + len(block.starts) - 1, max(width, block.width))
            check_shape((max(self.shape[0], 1), max(self.shape[1], 1)))
            if block.labels is not None:
                self.labels.append(block.labels)
            rows = np.arange(start, self.shape[0], dtype=np.uint32)
            yield Entries(rows.repeat(np.diff(block.starts)), block.columns, block.values)

    def _indices(self, batch: Entries) -> Iterator[Array]:
        for index, size in zip(batch[:2], self.shape, strict=True):
            if len(index) and (index.min() < 0 or index.max() >= size):
                at = int(np.argmax((index < 0) | (index >= size)))
                raise InputError(
                    f"the entry at {_place(batch, at)} is out of range for a "
                    f"{self.shape[0]} x {self.shape[1]} matrix; correct the index or the shape"
                )
            yield index.view(np.uint32) if index.dtype == np.int32 else np.asarray(index, np.uint32)

    def _converted(self, values: Array) -> Array:
        needed = stored_dtype(values.dtype)
        self.dtype = needed if self.dtype is None else self.dtype
        if values.dtype == self.dtype:
            return values
        with np.errstate(over="ignore"):
            converted = values.astype(self.dtype)
        if needed.itemsize > self.dtype.itemsize and not np.array_equal(converted, values, True):
            raise InputError(
                f"the first block is stored as {self.dtype}, which cannot hold the "
                f"{values.dtype} values of a later one; give all blocks one type"
            )
        return converted


def check_finite(entries: Entries, verb: str) -> None:
    finite = np.isfinite(entries.values)
    if not finite.all():
        at = int(finite.argmin())
        value = "NaN" if np.isnan(entries.values[at]) else "infinity"
        raise InputError(
            f"the value at {_place(entries, at)} {verb} {value}; "
            "replace it with a finite number or drop it"
        )


def _place(entries: Entries, at: int) -> str:
    return f"row {entries.rows[at]}, column {entries.columns[at]} (counted from 0)"
