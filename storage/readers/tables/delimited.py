"""CSV, TSV and their kin. Every cell stays a string."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ritz.storage.readers.files.lines import CHUNK_BYTES, LONGEST_DOCUMENT, Chunk, parse_in_order
from ritz.storage.readers.tables.cells import byte_lengths
from ritz.storage.readers.tables.columns import SAMPLE_ROWS, Rows, Table
from ritz.storage.readers.tables.dialects import Dialect
from ritz.storage.readers.tables.layouts import Expected, Layout, find_layout

_RUN_OF_SPACES = re.compile(rb"[ \t]+")
_COLON_FIELDS = re.compile(rb"[^\s,;|]+::")
_EDGE_SPACE = re.compile(rb"^\t|\t$", re.MULTILINE)


def delimited_table(chunks: Iterator[Chunk], expected: Expected, suffix: str) -> Table:
    """`chunks` begins with one that is not blank."""
    first = next(chunks)
    first.check_utf8()
    chunks = chain([first], chunks)
    lines = [line for line in first.text.split(b"\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()]
    if _has_double_colons(lines):
        first, chunks, suffix = _colons_as_tabs(first), map(_colons_as_tabs, chunks), ".tsv"
    elif expected.numeric and _is_spaced(lines):
        first, chunks = _spaces_as_tabs(first), map(_spaces_as_tabs, chunks)
    elif expected.numeric:
        suffix = ""  # In a table of numbers, commas between semicolons are decimal ones.
    return laid_out_table(chunks, find_layout(first, expected, suffix))


def laid_out_table(chunks: Iterator[Chunk], layout: Layout) -> Table:
    def read(positions: list[int]) -> Iterator[Rows]:
        body = next(chunks).after(layout.offset)
        parts = _whole_records(chain([body], chunks), layout.dialect)
        return parse_in_order(partial(_parse, layout, positions), parts)

    return Table(layout.names, layout.sample, read, layout.has_header)


def _has_double_colons(lines: list[bytes]) -> bool:
    """As MovieLens has. The first field is an id, so prose that mentions std::sort is not meant."""
    return all(_COLON_FIELDS.match(line) for line in lines[len(lines) // 2 :])


def _colons_as_tabs(chunk: Chunk) -> Chunk:
    return chunk._replace(text=chunk.text.replace(b"\t", b" ").replace(b"::", b"\t"))


def _is_spaced(lines: list[bytes]) -> bool:
    """Whether spaces separate the fields, as opposed to lying within some of them."""
    if any(all(delimiter in line for line in lines[-2:]) for delimiter in (b",", b";", b"|")):
        return False
    if b"\t" not in lines[-1]:
        return True
    is_padded = any(b" " in line or b"\t\t" in line for line in lines)
    is_even = len({len(line.split()) for line in lines}) == 1
    return is_padded and is_even and not re.search(rb"\d \d\d?:\d\d", lines[-1])


def _spaces_as_tabs(chunk: Chunk) -> Chunk:
    return chunk._replace(text=_EDGE_SPACE.sub(b"", _RUN_OF_SPACES.sub(b"\t", chunk.text)))


def _whole_records(chunks: Iterator[Chunk], dialect: Dialect) -> Iterator[Chunk]:
    """Cut again, so that no chunk ends between quotes."""
    for chunk in chunks:
        while (end := dialect.well_formed(chunk.text)) < len(chunk.text):
            if not dialect.is_open(chunk.text, end):
                break
            if end:
                yield Chunk(chunk.text[:end], chunk.first_line)
                chunk = chunk.after(end)
            if len(chunk.text) > LONGEST_DOCUMENT:
                raise chunk.fault(0, f"a quote is not closed within {LONGEST_DOCUMENT:,} bytes")
            # Doubling keeps the repeated search linear.
            more = [part.text for part in islice(chunks, len(chunk.text) // CHUNK_BYTES + 1)]
            if not more:
                break
            chunk = chunk._replace(text=b"".join([chunk.text, *more]))
        if chunk.text:
            yield chunk


def _parse(layout: Layout, positions: list[int], chunk: Chunk) -> Rows:
    chunk.check_utf8()
    dialect = layout.dialect.for_text(chunk.text)
    if (end := dialect.well_formed(chunk.text)) < len(chunk.text):
        raise chunk.fault(
            end, 'a quoted field is not closed properly; write a quote inside it as ""'
        )
    place = partial(_place, dialect, chunk)
    names = [str(at) for at in range(len(layout.names))]
    with suppress(pa.ArrowInvalid):
        # Arrow would end a row at a lone carriage return.
        table = pyarrow.csv.read_csv(
            pa.BufferReader(chunk.text.replace(b"\r", b" ")),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(chunk.text) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter.decode(), quote_char='"' if dialect.quotes else False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        columns = [pc.ascii_trim_whitespace(column.combine_chunks()) for column in table.columns]
        filled = np.any([byte_lengths(column) for column in columns], axis=0)
        if filled.all():
            return Rows([columns[at] for at in positions], place)
    # Some row is blank or has another width, and Arrow cannot say which.
    rows = list(_even_rows(dialect, chunk, len(names)))
    return Rows([pa.array([row[at] for row in rows], pa.string()) for at in positions], place)


def _even_rows(dialect: Dialect, chunk: Chunk, width: int) -> Iterator[list[str]]:
    for record in dialect.records(chunk.text):
        if len(record.cells) < width or any(record.cells[width:]):
            raise chunk.fault(
                record.start,
                f"expected {width} fields separated by {dialect.delimiter.decode()!r}, not "
                f"{len(record.cells)} (put quotes around a field that holds the separator)",
            )
        yield record.cells


def _place(dialect: Dialect, chunk: Chunk, row: int) -> str:
    record = next(islice(dialect.records(chunk.text), row, None))
    return f"line {chunk.line_at(record.start)}"
