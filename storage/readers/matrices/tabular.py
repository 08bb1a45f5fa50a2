"""Matrices saved as tables: a number in every cell, or a row, a column and a value a line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.labelled import labelled
from ritz.storage.readers.matrices.pieces import from_dense, join_rows, regrouped
from ritz.storage.readers.matrices.triplets import read_triplets
from ritz.storage.readers.ratings.columns import ITEM_NAMES, RATING_NAMES, USER_NAMES
from ritz.storage.readers.tables.cells import as_strings
from ritz.storage.readers.tables.columns import Cells, Place, Table, plain, usual_column
from ritz.storage.readers.tables.formats import read_table
from ritz.storage.readers.tables.identifiers import TOTAL
from ritz.storage.readers.tables.layouts import Expected
from ritz.storage.readers.tables.numbers import Numbers
from ritz.storage.sources import (
    Array,
    Ordered,
    RowBlock,
    Source,
    check_shape,
)

_ROWS = ("row", "rows", "row_index", "row_idx", "row_ind", "row_id", "i")
_COLUMNS = (
    "column",
    "col",
    "cols",
    "column_index",
    "col_index",
    "col_idx",
    "col_ind",
    "col_id",
    "j",
)
_VALUES = ("value", "values", "val", "data", "x", "v", *RATING_NAMES)
_LABELS = ("", "id", "index", "name", "label", "unnamed:0", "gene", "term", "word", "userid")
_EXPECTED = Expected((*_ROWS[:-1], *USER_NAMES, *_LABELS[1:]), numeric=True, corners=_LABELS)
_NUMBER = re.compile(r"[-+−]?[.,]?\d[-+\d.,eE\s]*")


def read_tabular(file: BinaryIO, name: str) -> Source | None:
    """None if the file is no table of numbers."""
    opened = partial(read_table, file, name, _EXPECTED, None)
    table = opened()
    if not any(_is_number(cell) for cells in table.sample for cell in cells):
        return None
    for rows, columns in ((_ROWS, _COLUMNS), (USER_NAMES, ITEM_NAMES)):
        row, column = usual_column(table, rows), usual_column(table, columns)
        # A dense table may name its columns a, b, c and so on.
        if row is not None and column is not None and len(table.names) <= 6:
            chosen = [row, column, *_value_column(table, [row, column])]
            are_indices = (
                rows is _ROWS
                and _mostly_whole(table.sample[row])
                and _mostly_whole(table.sample[column])
            )
            return read_triplets(opened, chosen, are_indices)
    return _dense(table)


def _is_number(cell: object) -> bool:
    return isinstance(cell, bool) or bool(_NUMBER.fullmatch(str(cell)))


def _is_whole(cell: Any) -> bool:
    with suppress(ValueError):
        return float(str(cell).replace(",", ".")).is_integer()
    return False


def _mostly_whole(cells: list[Any]) -> bool:
    """A bad row should be reported, and not change the meaning of the others."""
    return 2 * sum(map(_is_whole, cells)) > len(cells)


def _value_column(table: Table, taken: list[int | None]) -> list[int]:
    if (usual := usual_column(table, _VALUES, taken)) is not None:
        return [usual]
    spare = [
        at for at, name in enumerate(table.names) if name and at not in [*taken, table.index_column]
    ]
    if spare:
        raise InputError(f"name the column of values 'value', or delete {table.names[spare[0]]!r}")
    return []


def _texts(strings: pa.Array) -> Array:
    return np.array(strings.to_pylist(), np.dtypes.StringDType())


def _dense(table: Table) -> Source:
    """A column of text labels the rows, and a header labels the columns."""
    texts = (
        at
        for at, cells in enumerate(table.sample)
        if any(cells) and not any(map(_is_number, cells))
    )
    label = 0 if plain(table.names[0]) in _LABELS else next(texts, None)
    label = label if table.index_column is None else table.index_column
    is_padding = [not any(map(str, cells)) for cells in table.sample]  # Rows end in a separator.
    while is_padding[-1] and not (table.has_header and table.names[len(is_padding) - 1]):
        is_padding.pop()
    chosen = [at for at in range(len(is_padding)) if at != label]
    check_shape((1, len(chosen)))
    if not table.has_header:
        _refuse_ambiguous([table.sample[at] for at in chosen], label is not None)
    names = _texts(pa.array([table.names[at] for at in chosen])) if table.has_header else None
    blocks = regrouped(_row_blocks(table, chosen, label), join_rows)
    return labelled(Ordered(blocks), (None, names))


def _refuse_ambiguous(columns: list[list[Any]], has_labels: bool) -> None:
    if len(columns) == 3 and not has_labels and all(map(_is_whole, columns[0] + columns[1])):
        raise InputError(
            "three columns with no header may be entries or a dense matrix; add the header "
            "'row,column,value' for entries, or any other three names for a dense matrix"
        )
    top = [int(cells[0]) for cells in columns if re.fullmatch(r"\d{1,9}", cells[0])]
    if len(top) == len(columns) > 1 and (np.diff(top) == 1).all() and (has_labels or top[0] == 0):
        raise InputError(
            "the first row counts upward, so it may be a header or data; delete it if it is a "
            "header, or else add a header of words"
        )


def _row_blocks(table: Table, chosen: list[int], label: int | None) -> Iterator[RowBlock]:
    numbers, totals = Numbers("value", separator=table.separator), np.zeros(len(chosen))
    for columns, place in table.read(chosen if label is None else [*chosen, label]):
        if not (height := len(columns[0])):
            continue

        def cell_place(at: int, place: Place = place, height: int = height) -> str:
            return f"{place(at % height)}, column {table.names[chosen[at // height]]!r}"

        cells = numbers.read(_end_to_end(columns[: len(chosen)]), cell_place).reshape(-1, height).T
        labels = None if label is None else _texts(as_strings(columns[-1], place))
        with np.errstate(all="ignore"):
            totals += cells.sum(axis=0)
            is_total = (
                labels is not None
                and TOTAL.fullmatch(labels[-1])
                and np.allclose(totals, 2 * cells[-1], 1e-3)
            )
        if is_total:
            raise InputError(f"{place(height - 1)}: this row holds the totals; delete it")
        top = 0
        for block in from_dense(cells).blocks:
            rows = slice(top, top := top + len(block.starts) - 1)
            yield block._replace(labels=None if labels is None else labels[rows])


def _end_to_end(columns: list[Cells]) -> Cells:
    """One conversion for all is quicker, and any column may show which mark is the point."""
    if any(isinstance(cells, list) for cells in columns) or len({one.type for one in columns}) > 1:
        lists = (cells if isinstance(cells, list) else cells.to_pylist() for cells in columns)
        return list(chain.from_iterable(lists))
    return pa.concat_arrays(columns)
