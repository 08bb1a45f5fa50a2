"""Work out a delimited file's separator, title and header from its opening."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from ritz.storage.errors import InputError
from ritz.storage.readers.files.lines import Chunk
from ritz.storage.readers.tables.columns import SAMPLE_ROWS, is_position, plain
from ritz.storage.readers.tables.dialects import MOST_COLUMNS, Dialect, Record

logger = logging.getLogger(__name__)

OPENING_BYTES = 2**18
"""The least that a layout is worked out from, if the file has so much."""
LONGEST_NAME = 40
MOST_TITLE_ROWS = 10

_DELIMITERS = (b"\t", b";", b",", b"|")
_NUMBER = re.compile(r"[-+]?[.,]?\d[-+\d.,eE]*")


class Expected(NamedTuple):
    """What the caller knows of a table."""

    usual: Sequence[str]
    """Names that mark a row as the header."""
    given: Sequence[str | int] = ()
    """The columns that the user asked for."""
    positional: bool = False
    """Whether the columns have a meaning even if there is no header."""
    numeric: bool = False
    """Whether it holds ids and numbers, not prose. Runs of spaces may then separate the fields."""
    corners: Sequence[str] = ()
    """Names that mark the first row as the header if it begins with one, though numbers follow."""


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    has_header: bool
    offset: int
    """Where the first row of data begins."""
    sample: list[list[str]]
    heading: bytes = b""
    """The header as written. Files that were joined end to end repeat it."""


class _Reading(NamedTuple):
    """The opening as one separator would split it."""

    dialect: Dialect
    records: list[Record]
    header: int | None
    width: int

    def merit(self) -> tuple[bool, float, bool]:
        body = self.records[self.header or 0 :]
        agreement = sum(len(record.cells) == self.width for record in body) / max(len(body), 1)
        return self.header is not None, agreement * (self.width > 1), self.width == 1


def has_known_header(chunk: Chunk, expected: Expected) -> bool:
    """Whether text with no telling file name is a table all the same."""
    best = _best_reading(chunk, expected, "")
    return best.header is not None and best.merit()[1] > 0.9


def find_layout(chunk: Chunk, expected: Expected, suffix: str) -> Layout:
    dialect, records, header, width = _best_reading(chunk, expected, suffix)
    if not records:
        if dialect.well_formed(chunk.text) == len(chunk.text):
            return Layout(dialect, [], False, 0, [])
        raise chunk.fault(0, "the first row has a quote that is not closed, or is too long")
    if width > MOST_COLUMNS:
        raise InputError(f"the table has more columns than the limit of {MOST_COLUMNS:,}")
    if expected.corners and _lacks_corner(records):
        records[0].cells.insert(0, "")
        header, width = 0, len(records[0].cells)
    top = header or 0
    if header is None and expected.numeric:
        top = _title_rows(records, width)
        header = top if _begins_with_names(records[top:], width, expected.corners) else None
    elif header is None and not (expected.positional or any(map(is_position, expected.given))):
        header = _unknown_header(chunk, records, width)
        top = header or 0
    if top:
        logger.warning(
            "Taking what is above line %d as a title.", chunk.line_at(records[top].start)
        )
    if header is None:
        names, offset, body = [str(at) for at in range(width)], records[top].start, records[top:]
    else:
        names, offset, body = records[top].cells, records[top].stop, records[top + 1 :]
    rows = [record.cells + [""] * (width - len(record.cells)) for record in body]
    # Rows may come later, or be broken, which the parser will say.
    if not rows and (len(chunk.text) >= OPENING_BYTES or chunk.text[offset:].strip()):
        rows = [[""] * width]
    sample = [[row[at] for row in rows] for at in range(width)]
    heading = b"" if header is None or width < 2 else chunk.text[records[top].start : offset]
    return Layout(dialect, names, header is not None, offset, sample, heading)


def _best_reading(chunk: Chunk, expected: Expected, suffix: str) -> _Reading:
    given = (name for name in expected.given if not is_position(name))
    known = {plain(name) for name in (*expected.usual, *given)}
    # The separator that the name suggests wins a tie.
    suggested = {".csv": b",", ".tsv": b"\t"}.get(suffix)
    delimiters = sorted(_DELIMITERS, key=lambda delimiter: delimiter != suggested)
    readings = (
        _reading(chunk.text, Dialect(delimiter), known, 1 + expected.numeric)
        for delimiter in delimiters
    )
    return max(readings, key=_Reading.merit)


def _reading(text: bytes, dialect: Dialect, known: set[str], fewest: int) -> _Reading:
    """fewest: the names that a header must have, so that a title "Ratings" is not one."""
    records = list(islice(dialect.records(text), SAMPLE_ROWS))
    end = records[-1].stop if records else 0
    if len(records) < SAMPLE_ROWS and (len(records) < 2 or not dialect.is_open(text, end)):
        records = list(islice(dialect.for_text(text).records(text), SAMPLE_ROWS))
    headers = [
        at
        for at in _possible_headers(records)
        if any(plain(cell) in known for cell in records[at].cells)
        and sum(map(bool, records[at].cells)) >= fewest
    ]
    if headers:
        return _Reading(dialect, records, headers[-1], len(records[headers[-1]].cells))
    widths = Counter(len(record.cells) for record in records)
    return _Reading(dialect, records, None, max(widths, key=widths.__getitem__, default=0))


def _possible_headers(records: list[Record]) -> list[int]:
    """Rows of names that have only narrower rows above them."""
    found = []
    widest = 0
    for at, record in enumerate(records[: MOST_TITLE_ROWS + 1]):
        filled = list(filter(None, record.cells))
        if len(filled) > widest and all(_kind(cell) == "name" for cell in filled):
            found.append(at)
        widest = max(widest, len(filled))
    return found


def _lacks_corner(records: list[Record]) -> bool:
    """R writes no name above the row labels."""
    names, *below = (record.cells for record in records)
    is_short = len(names) > 1 and {len(cells) for cells in below} == {len(names) + 1}
    return is_short and all(name and _kind(name) == "name" for name in names)


def _title_rows(records: list[Record], width: int) -> int:
    """How many rows at the top of a table of numbers are words in one cell, or comments."""
    for at, (_, _, cells) in enumerate(records[: MOST_TITLE_ROWS + 1]):
        is_words = width > 1 and not any(cells[1:]) and not cells[0][:1].isdigit()
        if not (is_words or (cells[0].startswith(("#", "%")) and len(cells) != width)):
            return at
    return 0


def _begins_with_names(records: list[Record], width: int, corners: Sequence[str]) -> bool:
    """Above numbers, a header of unfamiliar names shows by having none."""
    first, *below = (record.cells for record in records)
    if len(first) == width and plain(first[0]) in corners:
        return True
    if len(first) != width or any(_kind(cell.replace("−", "-")) == "number" for cell in first):
        return False
    columns = zip(*(cells for cells in below if len(cells) == width), strict=True)
    return any(2 * sum(_kind(cell) == "number" for cell in one) > len(one) for one in columns)


def _unknown_header(chunk: Chunk, records: list[Record], width: int) -> int | None:
    """A header of unfamiliar names shows by being unlike the cells below it."""
    for at in _possible_headers(records):
        if len(records[at].cells) != width:
            continue
        below = (record.cells for record in records[at + 1 :] if len(record.cells) == width)
        for column in zip(*below, strict=True):
            kinds = [_kind(cell) for cell in column if cell]
            if len(kinds) > 10 * kinds.count("name"):
                return at
        if at == 0:
            raise chunk.fault(
                records[0].start,
                "this may be a header or data; choose the columns (as with text= or --text) by "
                "name if it is a header, or by position from 0 if it is not",
            )
    return None


def _kind(cell: str) -> str:
    if _NUMBER.fullmatch(cell):
        return "number"
    is_prose = len(cell) > LONGEST_NAME or cell.count(" ") > 3
    return "prose" if is_prose else "name"
