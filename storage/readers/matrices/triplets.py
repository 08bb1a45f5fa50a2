"""Tables with a row, a column and a value on each line."""

from collections.abc import Callable, Iterator

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.labelled import labelled
from ritz.storage.models.ids import Ids
from ritz.storage.readers.matrices.pieces import join_entries, regrouped
from ritz.storage.readers.tables.columns import Cells, Place, Table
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
    table = opened()
    axes: list[_Indices | _Names] = [
        (_Indices if are_indices else _Names)(table, noun) for noun in ("row", "column")
    ]
    for cells, place in table.read(chosen[:2]):
        for axis, column in zip(axes, cells, strict=True):
            axis.survey(column, place)
    first = min(axis.first for axis in axes)
    shape = axes[0].last + 1 - first, axes[1].last + 1 - first
    check_shape(shape)

    def batches() -> Iterator[Entries]:
        numbers = Numbers("value", separator=table.separator)
        for cells, place in opened().read(chosen):
            rows, columns = (axes[at].read(cells[at], place) - first for at in (0, 1))
            values = numbers.read(cells[2], place) if cells[2:] else np.ones(len(rows), np.float32)
            yield Entries(rows, columns, values)

    source = Scattered(shape, regrouped(batches(), join_entries))
    return labelled(source, (axes[0].labels(), axes[1].labels()))


class _Indices:
    """Rows or columns that are counted from 1, unless a 0 occurs."""

    def __init__(self, table: Table, noun: str) -> None:
        self._noun, self._numbers = noun, Numbers(noun, separator=table.separator)
        self.first, self.last = 1, 0

    def survey(self, cells: Cells, place: Place) -> None:
        index = self.read(cells, place)
        self.first, self.last = (
            int(index.min(initial=self.first)),
            int(index.max(initial=self.last)),
        )

    def read(self, cells: Cells, place: Place) -> Array:
        given = self._numbers.read(cells, place)
        index = given.clip(0, LARGEST_SIDE).astype(np.uint32)
        if (wrong := index != given).any():
            raise InputError(
                f"{place(int(wrong.argmax()))}: the {self._noun} must be a whole number from 0 to "
                f"{LARGEST_SIDE:,}"
            )
        return index

    def labels(self) -> Array | None:
        return None


class _Names:
    """Rows or columns that are numbered in the order in which their names come."""

    first = 0

    def __init__(self, table: Table, noun: str) -> None:
        self._column, self._seen, self._waiting = IdColumn(table, noun), [Ids()], 0

    def survey(self, cells: Cells, place: Place) -> None:
        self._seen.append(Ids.from_arrow(self._column.read(cells, place)))
        self._waiting += len(cells)
        if self._waiting > len(self._seen[0]):  # Merging every batch would be quadratic.
            self._merged()

    def _merged(self) -> Ids:
        if self._seen[1:]:
            self._seen, self._waiting = [Ids.joined(self._seen).numbered()[0]], 0
        return self._seen[0]

    @property
    def last(self) -> int:
        return len(self._merged()) - 1

    def read(self, cells: Cells, place: Place) -> Array:
        return self._merged().find(Ids.from_arrow(self._column.read(cells, place)))

    def labels(self) -> Array | None:
        ids = self._merged()
        return ids.values.astype(np.dtypes.StringDType()) if ids.is_text else ids.values
