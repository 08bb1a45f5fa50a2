"""Open a file as a table, whatever its format."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile
from typing import BinaryIO

from ritz.storage.errors import InputError
from ritz.storage.readers.files.lines import (
    LONGEST_DOCUMENT,
    LONGEST_LINE,
    Chunk,
    decoded,
    whole_lines,
)
from ritz.storage.readers.files.locations import OLD_OFFICE_MAGIC, ZIP_MAGIC, format_suffix
from ritz.storage.readers.tables.columns import Table
from ritz.storage.readers.tables.delimited import delimited_table
from ritz.storage.readers.tables.json_arrays import json_array_table
from ritz.storage.readers.tables.layouts import Expected, has_known_header
from ritz.storage.readers.tables.parquet import PARQUET_MAGIC, parquet_table
from ritz.storage.readers.tables.records import json_lines_table

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".parquet", ".pq")

_JSON_OPENING = re.compile(rb'\s*+(\[\s*+)?\{\s*+"[^"\n]*+"\s*:')


def read_table(file: BinaryIO, name: str, expected: Expected, encoding: str | None) -> Table:
    table = table_or_lines(file, name, expected._replace(positional=True), encoding)
    assert isinstance(table, Table)
    return table


def table_or_lines(
    file: BinaryIO, name: str, expected: Expected, encoding: str | None
) -> Table | Iterator[Chunk]:
    """The file's lines, if nothing in its name, its opening or `expected` says it is a table."""
    suffix = format_suffix(name)
    file.seek(0)
    if suffix in (".parquet", ".pq") or file.read(5) == PARQUET_MAGIC + b"\x15":
        return parquet_table(file)
    file.seek(0)
    if file.read(4) in (*ZIP_MAGIC, OLD_OFFICE_MAGIC):
        raise InputError("it is a workbook or an archive; save or unpack the table as CSV")
    must_be_table = suffix in TABLE_SUFFIXES or expected.given or expected.positional
    pieces = decoded(file, encoding)
    opening = next(pieces)
    pieces = chain([opening], pieces)
    is_json = suffix in JSON_SUFFIXES or _JSON_OPENING.match(opening)
    if is_json and opening.lstrip().startswith(b"["):
        return json_array_table(pieces)
    chunks = whole_lines(pieces, LONGEST_LINE if expected.numeric else LONGEST_DOCUMENT)
    if must_be_table:
        chunks = dropwhile(lambda chunk: chunk.text.isspace(), chunks)
    first = next(chunks, None)
    if first is None:
        return Table([], [], lambda positions: iter(()))
    chunks = chain([first], chunks)
    if is_json:
        return json_lines_table(chunks)
    if must_be_table or has_known_header(first, expected):
        return delimited_table(chunks, expected, suffix)
    return chunks
