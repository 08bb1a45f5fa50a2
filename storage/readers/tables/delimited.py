"""CSV, TSV and their kin. Every cell stays a string."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, dropwhile, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ritz.storage.readers.files.lines import LONGEST_DOCUMENT, Chunk, parse_in_order
from ritz.storage.readers.tables.cells import byte_lengths
from ritz.storage.readers.tables.columns import SAMPLE_ROWS, Rows, Table
from ritz.storage.readers.tables.dialects import MOST_COLUMNS, Dialect
from ritz.storage.readers.tables.layouts import OPENING_BYTES, Expected, Layout, find_layout

_BYTES_A_COLUMN = 2**9
_COLON_FIELDS = re.compile(rb"[^\s,;|]+::")
_SPACED_WITH_COMMA = re.compile(rb" *+([^\s,;|]++ ++){2,3}-?\d,\d++( ++\d++)? *")


def delimited_table(chunks: Iterator[Chunk], expected: Expected, suffix: str) -> Table:
    """`chunks` begins with one that is not blank."""
    first = next(_at_least(chunks, OPENING_BYTES))
    first.check_utf8()
    chunks = chain([first], chunks)
    lines = [line for line in first.text.split(b"\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()]
    if _has_double_colons(lines):
        first, chunks, suffix = _colons_as_tabs(first), map(_colons_as_tabs, chunks), ".tsv"
    elif expected.numeric and _is_spaced(lines):
        first, chunks = _spaces_as_tabs(first), map(_spaces_as_tabs, chunks)
        suffix = ".tsv"
    elif expected.numeric:
        suffix = ""  # In a table of numbers, commas between semicolons are decimal ones.
    return laid_out_table(chunks, find_layout(first, expected, suffix))


def laid_out_table(chunks: Iterator[Chunk], layout: Layout) -> Table:
    def read(positions: list[int]) -> Iterator[Rows]:
        body = next(chunks).after(layout.offset)
        # Each column of a chunk has a fixed cost, so a wide table needs long chunks.
        long = _at_least(chain([body], chunks), len(layout.names) * _BYTES_A_COLUMN)
        parts = _whole_records(long, layout.dialect)
        return parse_in_order(partial(_parse, layout, positions), parts)

    return Table(
        layout.names, layout.sample, read, layout.has_header, None, layout.dialect.delimiter
    )


def _has_double_colons(lines: list[bytes]) -> bool:
    """As MovieLens has. The first field is an id, so prose that mentions std::sort is not meant."""
    return all(_COLON_FIELDS.match(line) for line in lines[len(lines) // 2 :])


def _colons_as_tabs(chunk: Chunk) -> Chunk:
    return chunk._replace(text=chunk.text.replace(b"\t", b" ").replace(b"::", b"\t"))


def _is_spaced(lines: list[bytes]) -> bool:
    """Whether spaces separate the fields, as opposed to lying within some of them."""
    if (commas := [line for line in lines if b"," in line]) and all(
        map(_SPACED_WITH_COMMA.fullmatch, commas)
    ):
        return True
    if any(all(delimiter in line for line in lines[-2:]) for delimiter in (b",", b";", b"|")):
        return False
    if b"\t" not in lines[-1]:
        return True
    lines = list(dropwhile(lambda line: b"\t" not in line, lines))  # A title.
    is_padded = any(b" " in line or b"\t\t" in line for line in lines)
    is_even = len({len(line.split(maxsplit=MOST_COLUMNS)) for line in lines}) == 1
    return is_padded and is_even and not re.search(rb"\d \d\d?:\d\d|[A-Za-z] \w", lines[-1])


def _spaces_as_tabs(chunk: Chunk) -> Chunk:
    text = chunk.text.replace(b" ", b"\t")
    while b"\t\t" in text:
        text = text.replace(b"\t\t", b"\t")
    return chunk._replace(text=text.replace(b"\t\n", b"\n").replace(b"\n\t", b"\n").lstrip(b"\t"))


def _at_least(chunks: Iterator[Chunk], size: int) -> Iterator[Chunk]:
    for chunk in chunks:
        texts, total = [chunk.text], len(chunk.text)
        while total < size and (more := next(chunks, None)):
            texts.append(more.text)
            total += len(more.text)
        yield chunk._replace(text=b"".join(texts))


def _whole_records(chunks: Iterator[Chunk], dialect: Dialect) -> Iterator[Chunk]:
    """Cut again, so that no chunk ends between quotes. Those found sound are marked so."""
    for chunk in chunks:
        while (end := dialect.well_formed(chunk.text)) < len(chunk.text):
            if not dialect.is_open(chunk.text, end):
                break
            if end:
                yield _Sound(chunk.text[:end], chunk.first_line)
                chunk = chunk.after(end)
            if len(chunk.text) > LONGEST_DOCUMENT:
                raise chunk.fault(0, f"a quote is not closed within {LONGEST_DOCUMENT:,} bytes")
            # Doubling keeps the repeated search linear.
            size = min(2 * len(chunk.text), LONGEST_DOCUMENT) + 1
            longer = next(_at_least(chain([chunk], chunks), size))
            if len(longer.text) == len(chunk.text):
                end = 0
                break
            chunk = longer
        if chunk.text:
            yield _Sound(*chunk) if end == len(chunk.text) else chunk


class _Sound(Chunk):
    """Whole records that are properly quoted."""


def _parse(layout: Layout, positions: list[int], chunk: Chunk) -> Rows:
    chunk.check_utf8()
    dialect, width = layout.dialect, len(layout.names)
    if not isinstance(chunk, _Sound):
        dialect = dialect.for_text(chunk.text)
        if (end := dialect.well_formed(chunk.text)) < len(chunk.text):
            raise chunk.fault(
                end, 'a quoted field is not closed properly; write a quote inside it as ""'
            )
    if layout.heading and layout.heading in chunk.text:
        chunk = _without_headings(dialect, chunk, layout.heading)
    place = partial(_place, dialect, chunk)
    with suppress(pa.ArrowInvalid):
        columns = _columns(chunk.text, dialect, width, positions)
        if any(byte_lengths(column).all() for column in columns):
            return Rows(columns, place)
    # Some row may be blank or have another width, and Arrow cannot say which.
    rows = list(_even_rows(dialect, chunk, width))
    return Rows([pa.array([row[at] for row in rows], pa.string()) for at in positions], place)


def _without_headings(dialect: Dialect, chunk: Chunk, heading: bytes) -> Chunk:
    """Blank rows take their place, so that lines keep their numbers."""
    text = bytearray(chunk.text)
    for start, stop, _ in dialect.records(chunk.text):
        if chunk.text[start:stop].removeprefix(BOM_UTF8) == heading:
            text[start:stop] = re.sub(rb"[^\n]", b" ", chunk.text[start:stop])
    return chunk._replace(text=bytes(text))


def _columns(text: bytes, dialect: Dialect, width: int, positions: list[int]) -> list[pa.Array]:
    names, chosen = list(map(str, range(width))), list(map(str, positions))
    table = pyarrow.csv.read_csv(
        # Arrow would end a row at a lone carriage return.
        pa.BufferReader(text.replace(b"\r", b" ")),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter.decode(), quote_char='"' if dialect.quotes else False
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(chosen, pa.string()),
            include_columns=chosen,
        ),
    )
    columns = [
        one.chunk(0) if one.num_chunks == 1 else one.combine_chunks() for one in table.columns
    ]
    may_be_padded = any(mark in text for mark in b' \t\r"'.replace(dialect.delimiter, b""))
    return list(map(pc.ascii_trim_whitespace, columns)) if may_be_padded else columns


def _even_rows(dialect: Dialect, chunk: Chunk, width: int) -> Iterator[list[str]]:
    for record in dialect.records(chunk.text):
        if (
            len(record.cells) < width
            or any(record.cells[width:])
            or len(record.cells) > MOST_COLUMNS
        ):
            raise chunk.fault(
                record.start,
                f"expected {width} fields separated by {dialect.delimiter.decode()!r}, not "
                f"{len(record.cells)} (put quotes around a field that holds the separator)",
            )
        yield record.cells


def _place(dialect: Dialect, chunk: Chunk, row: int) -> str:
    record = next(islice(dialect.records(chunk.text), row, None))
    return f"line {chunk.line_at(record.start)}"
