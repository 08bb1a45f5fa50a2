"""Tables with a row, a column and a value on each line."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.ids import Ids
from ritz.storage.labelled import labelled
from ritz.storage.readers.matrices.pieces import join_entries, regrouped
from ritz.storage.readers.tables.columns import Place, Table
from ritz.storage.readers.tables.identifiers import IdColumn
from ritz.storage.readers.tables.numbers import Numbers
from ritz.storage.sources import (
    LARGEST_SIDE,
    Array,
    Entries,
    Scattered,
    Source,
    check_shape,
)


def read_triplets(opened: Callable[[], Table], chosen: list[int], are_indices: bool) -> Source:
    """Reads the table twice, since the shape must be known first."""
    axes = [_Indices(noun) if are_indices else _Names(noun) for noun in ("row", "column")]

    def batches(positions: list[int]) -> Iterator[Entries]:
        table = opened()
        readers = [axis.reader(table) for axis in axes]
        numbers = Numbers("value", separator=table.separator)
        for cells, place in table.read(positions):
            rows, columns = (read(one, place) for read, one in zip(readers, cells, strict=False))
            values = numbers.read(cells[2], place) if cells[2:] else np.ones(len(rows), np.float32)
            yield Entries(rows, columns, values)

    first, height, width = 1, 0, 0
    for rows, columns, _ in batches(chosen[:2]):
        first = min(rows.min(initial=first), columns.min(initial=first))
        height, width = int(rows.max(initial=height)), int(columns.max(initial=width))
    shape = height + 1 - int(first), width + 1 - int(first)
    check_shape(shape)
    entries = (
        Entries(rows - first, columns - first, values) for rows, columns, values in batches(chosen)
    )
    source = Scattered(shape, regrouped(entries, join_entries))
    return labelled(source, (axes[0].labels(), axes[1].labels()))


class _Indices:
    def __init__(self, noun: str) -> None:
        self._noun = noun

    def reader(self, table: Table) -> Callable[[Any, Place], Array]:
        return partial(self._read, Numbers(self._noun, separator=table.separator))

    def _read(self, numbers: Numbers, cells: Any, place: Place) -> Array:
        given = numbers.read(cells, place)
        index = given.clip(0, LARGEST_SIDE).astype(np.uint32)
        if (wrong := index != given).any():
            raise InputError(
                f"{place(int(wrong.argmax()))}: the {self._noun} must be a whole number from 0 to "
                f"{LARGEST_SIDE:,}"
            )
        return index

    def labels(self) -> None:
        return None


class _Names:
    """Rows or columns that are numbered in the order in which their names come."""

    def __init__(self, noun: str) -> None:
        self._noun, self._ids = noun, Ids()

    def reader(self, table: Table) -> Callable[[Any, Place], Array]:
        return partial(self._read, IdColumn(table, self._noun))

    def _read(self, column: IdColumn, cells: Any, place: Place) -> Array:
        self._ids, numbers = self._ids.extended(column.read(cells, place))
        return numbers

    def labels(self) -> Array:
        return np.array(self._ids.arrow.to_pylist(), np.dtypes.StringDType())
