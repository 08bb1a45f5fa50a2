"""What is known of items besides their ratings: titles, and attributes such as genres."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError, listed
from ritz.storage.readers.files.lines import read_chunks
from ritz.storage.readers.files.trees import opened_file
from ritz.storage.readers.ratings.columns import ITEM_NAMES
from ritz.storage.readers.tables.cells import as_strings
from ritz.storage.readers.tables.columns import Cells, Rows, Table, usual_column
from ritz.storage.readers.tables.delimited import delimited_table
from ritz.storage.readers.tables.formats import read_table
from ritz.storage.readers.tables.frames import frame_table
from ritz.storage.readers.tables.identifiers import IdColumn
from ritz.storage.readers.tables.layouts import Expected

_ID_NAMES = (*(name for name in ITEM_NAMES if name.endswith("id")), "id", *ITEM_NAMES)
_TITLE_NAMES = ("title", "name", "movie_title", "book_title", "label")
_GENRE_NAMES = ("genres", "genre", "attributes", "categories", "category", "tags")
_EXPECTED = Expected((*_ID_NAMES, *_TITLE_NAMES, *_GENRE_NAMES))
_NETFLIX_LINE = re.compile(rb"^(\d+),(?:\d{4}|NULL),", re.MULTILINE)


class Catalog(NamedTuple):
    """Arrow arrays. An item's genres have "|" between them."""

    ids: Any
    titles: Any
    genres: Any


def read_catalog(source: Any, encoding: str | None) -> Catalog:
    """Read a table of item, title and genres, or a dict of item -> title."""
    if isinstance(source, str | os.PathLike):
        with opened_file(source, "items") as (file, name):
            return _collected(_file_table(file, name, encoding))
    if isinstance(source, Mapping):
        import pandas

        source = pandas.DataFrame({"item": list(source), "title": list(source.values())})
    if table := frame_table(source):
        return _collected(table)
    raise InputError("`items` must be a path, a DataFrame, or a dict of item -> title")


def _file_table(file: BinaryIO, name: str, encoding: str | None) -> Table:
    if not (_NETFLIX_LINE.match(file.read(32)) and "movie_titles" in name):
        return read_table(file, name, _EXPECTED, encoding)
    # Netflix's titles hold commas without quotes.
    chunks = read_chunks(file, encoding or "latin-1")
    tabbed = (one._replace(text=_NETFLIX_LINE.sub(rb"\1\t", one.text)) for one in chunks)
    return delimited_table(tabbed, Expected((), positional=True), ".tsv")


def _collected(table: Table) -> Catalog:
    if not any(table.sample):
        raise InputError("there are no items; expected an item, a title and genres on each row")
    ids, titles, genres = zip(*_batches(table), strict=True)
    texts = [piece.cast(pa.large_string()) for piece in ids]
    return Catalog(*(pa.concat_arrays(list(pieces)) for pieces in (texts, titles, genres)))


def _batches(table: Table) -> Iterator[tuple[Any, Any, Any]]:
    chosen, flags = _choose(table)
    present = [at for at in chosen if at is not None]
    items = IdColumn(table, "item")
    for rows in table.read(present + flags):
        cells = dict(zip(present + flags, rows.columns, strict=True))
        blank = [""] * len(rows.columns[0])
        ids, titles, genres = (blank if at is None else cells[at] for at in chosen)
        if flags:
            marks = zip(
                *(as_strings(cells[at], rows.place).to_pylist() for at in flags), strict=True
            )
            names = [table.names[at] for at in flags]
            genres = [
                [n for n, mark in zip(names, row, strict=True) if mark == "1"] for row in marks
            ]
        yield (
            items.read(ids, rows.place),
            as_strings(titles, rows.place),
            _genres(genres, rows),
        )


def _choose(table: Table) -> tuple[list[int | None], list[int]]:
    """The columns of the ids, titles and genres; or, in place of the last, columns of 0 and 1."""
    width = len(table.names)
    flags = [at for at in range(1, width) if {str(c) for c in table.sample[at]} <= {"0", "1"}]
    chosen: list[int | None] = []
    if table.has_header:
        for names in (_ID_NAMES, _TITLE_NAMES, _GENRE_NAMES):
            chosen.append(usual_column(table, names, chosen))
        chosen[0] = table.index_column if chosen[0] is None else chosen[0]
    else:
        chosen = [0, 1 if width > 1 else None, 2 if width == 3 else None]
    flags = [at for at in flags if at not in chosen] if chosen[2] is None else []
    if chosen[0] is None or (chosen[1:] == [None, None] and not flags):
        raise InputError(
            f"the columns are {listed(table.names, 30)}; name them item, title and genres"
        )
    return chosen, flags


def _genres(cells: Cells, rows: Rows) -> Any:
    values = cells if isinstance(cells, list) else cells.to_pylist()
    many = (list, tuple, set, np.ndarray)
    joined = [
        "|".join(sorted(map(str, cell))) if isinstance(cell, many) else cell for cell in values
    ]
    return pc.replace_substring_regex(as_strings(joined, rows.place), r"\s*[|,;]\s*", "|")
