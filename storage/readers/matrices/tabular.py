"""Matrices saved as tables: a number in every cell, or a row, a column and a value a line."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError, listed
from ritz.storage.labelled import labelled
from ritz.storage.readers.matrices.pieces import from_dense, join_rows, regrouped
from ritz.storage.readers.matrices.triplets import read_triplets
from ritz.storage.readers.ratings.columns import ITEM_NAMES, RATING_NAMES, USER_NAMES
from ritz.storage.readers.tables.cells import as_strings
from ritz.storage.readers.tables.columns import Cells, Place, Table, plain, usual_column
from ritz.storage.readers.tables.formats import read_table
from ritz.storage.readers.tables.identifiers import TOTAL
from ritz.storage.readers.tables.layouts import Expected
from ritz.storage.readers.tables.numbers import Numbers, matches
from ritz.storage.sources import (
    Array,
    Ordered,
    RowBlock,
    Source,
    check_shape,
)

logger = logging.getLogger(__name__)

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
_NUMBER = re.compile(r"(?!\d+-\d+-\d)[-+−]?[.,]?\d[-+\d.,eE\s]*")  # But not a date.
_MAY_BE_ENTRIES = (
    "Reading a dense matrix; if each line is an entry, keep three columns, named row,column,value"
)
_ID_NAME = re.compile(r"(.*[ _.])?(id|Id|ID)|.*[a-z](Id|ID)|Unnamed: \d+|__index_level_\d+__")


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
            if spare := _spare_names(table, [*chosen]):
                logger.warning("Reading an entry a line, and leaving out %s.", listed(spare))
            return read_triplets(opened, chosen, are_indices)
        if {row, column} == {0, 1}:
            logger.warning("%s.", _MAY_BE_ENTRIES)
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
    if spare := _spare_names(table, taken):
        raise InputError(f"name the column of values 'value', or delete {spare[0]!r}")
    return []


def _spare_names(table: Table, taken: list[int | None]) -> list[str]:
    taken = [*taken, table.index_column]
    return [name for at, name in enumerate(table.names) if name and at not in taken]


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
    for doubt in _doubts(table, chosen, label):
        logger.warning("%s.", doubt)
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


def _doubts(table: Table, chosen: list[int], label: int | None) -> Iterator[str]:
    """Other readings that are too likely to pass over, but too unlikely to refuse the table for."""
    names, sample = table.names, table.sample
    keys = [list(map(str, cells)) for cells in sample[:2]]
    repeats = len(set(keys[0])) < len(keys[0])
    if label is not None and label != table.index_column and (label or repeats):
        yield f"Taking the column {names[label]!r} as the row labels, and not as values"
    if (
        2 <= len(chosen) + (label is not None) <= 4
        and all(at == label or all(map(_is_whole, cells)) for at, cells in enumerate(keys))
        and (label != 0 or repeats)
    ):
        yield _MAY_BE_ENTRIES
    ids = [names[at] for at in chosen if _ID_NAME.fullmatch(names[at])]
    if label is None and all(map(_is_whole, keys[0])) and _rises(keys[0]):
        ids = ids or [names[0]]
    if ids:
        yield (
            f"Reading the column {ids[0]!r} as values; if it holds ids, delete it, or put it "
            "first under the header 'id'"
        )
    is_unnamed = label == 0 and not keys[0][0]  # As is the second row of a header.
    if is_unnamed or not table.has_header and _rises([sample[at][0] for at in chosen]):
        yield "Reading the first row as values; if it is a header, delete it or make it words"
    top = [names[at] for at in chosen]
    if all(map(_is_number, top)) and not (all(map(_is_whole, top)) or _rises(top)):
        yield "Taking the first row as a header; if it is values, add a header of words"


def _rises(cells: list[str]) -> bool:
    with suppress(ValueError):
        return len(cells) > 2 and all(a < b for a, b in pairwise(map(float, cells)))
    return False


def _row_blocks(table: Table, chosen: list[int], label: int | None) -> Iterator[RowBlock]:
    numbers, totals = Numbers("value", separator=table.separator), np.zeros(len(chosen))
    padding = [at for at in range(chosen[-1] + 1, len(table.names)) if at != label]
    for columns, place in table.read([*chosen, *padding, *([] if label is None else [label])]):
        if not (height := len(columns[0])):
            continue
        for spare in columns[len(chosen) :][: len(padding)]:
            if (filled := matches(as_strings(spare, place), r"\S")).any():
                raise InputError(
                    f"{place(int(filled.argmax()))}: this row has more values than the first ones; "
                    "fill those in, or delete the column"
                )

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
