"""Matrix Market files, in the coordinate and array layouts."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import BinaryIO

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.readers.files.lines import Chunk, parse_in_order, quoted, read_chunks
from ritz.storage.readers.matrices.pieces import join_entries, regrouped
from ritz.storage.readers.matrices.tokens import Tokens, syntax
from ritz.storage.sources import Array, Entries, Scattered, check_shape

logger = logging.getLogger(__name__)

MOST_ENTRIES = 2**48

BANNER = re.compile(rb"\s*%%? ?MatrixMarket(.*)", re.IGNORECASE)
_DATA_LINE = re.compile(rb"^[^\S\n]*+([^%\s][^%\n]*).*", re.MULTILINE)
_SYNTAX = syntax(comment=b"%")
_KEYWORDS = (
    ("matrix", "vector"),
    ("coordinate", "array"),
    ("real", "double", "float", "integer", "unsigned-integer", "pattern"),
    ("general", "symmetric", "skew-symmetric", "hermitian"),
)


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int]
    count: int
    """How many entries the file lists."""
    fields: tuple[str, ...]
    """What each line of the body holds."""
    symmetry: str


def read_matrix_market(file: BinaryIO) -> Scattered:
    """`file` begins with BANNER."""
    chunks = read_chunks(file)
    first = next(chunks)
    keywords = _keywords(first)
    for chunk in chain([first], chunks):
        if size_line := _DATA_LINE.search(chunk.text):
            header = _header(keywords, chunk, size_line)
            return read_entries(header, chain([chunk.after(size_line.end())], chunks))
    raise InputError("the file ends before the line that gives the matrix's size")


def read_entries(header: Header, chunks: Iterator[Chunk]) -> Scattered:
    """`chunks` begins after the header."""
    return Scattered(header.shape, regrouped(_entries(header, chunks), join_entries))


def _keywords(chunk: Chunk) -> list[str]:
    banner = BANNER.match(chunk.text)
    if banner is None:
        raise InputError("the file does not begin with a whole Matrix Market banner")
    place = f"line {chunk.line_at(banner.start(1))}"
    words = banner[1].decode(errors="replace").lower().split()[:4]
    if "complex" in words:
        raise InputError(f"{place}: the values are complex; ritz decomposes real matrices only")
    if len(words) < 4:
        raise InputError(
            f"{place}: expected a banner like '%%MatrixMarket matrix coordinate real general'"
        )
    for word, choices in zip(words, _KEYWORDS, strict=True):
        if word not in choices:
            raise InputError(
                f"{place}: expected one of {', '.join(choices)}; found {quoted(word.encode())}"
            )
    if words[1:3] == ["array", "pattern"]:
        raise InputError(f"{place}: an array lists values, so it cannot be a pattern")
    return words


def _header(keywords: list[str], chunk: Chunk, size_line: re.Match[bytes]) -> Header:
    kind, layout, field, symmetry = keywords
    axes = ("row", "column") if kind == "matrix" else ("row",)
    names = [f"{axis}s" for axis in axes] + ["entries"] * (layout == "coordinate")
    words = size_line[1].split(None, len(names))
    if len(words) != len(names) or not all(re.fullmatch(rb"\+?\d{1,30}", word) for word in words):
        raise chunk.fault(size_line.start(), f"expected the size, as '{' '.join(names)}'")
    size = dict(zip(names, map(int, words), strict=True))
    height, width = size["rows"], size.get("columns", 1)
    check_shape((height, width))
    if symmetry != "general" and height != width:
        raise chunk.fault(size_line.start(), f"a {symmetry} matrix must be square")

    if layout == "coordinate":
        count = size["entries"]
        fields = axes if field == "pattern" else (*axes, "value")
    else:
        below = height * (height - 1) // 2
        count = {"general": height * width, "skew-symmetric": below}.get(symmetry, below + height)
        fields = ("value",)
    if count > MOST_ENTRIES:
        raise chunk.fault(size_line.start(), f"the limit is {MOST_ENTRIES:,} entries")
    return Header((height, width), count, fields, symmetry)


def _entries(header: Header, chunks: Iterator[Chunk]) -> Iterator[Entries]:
    done = 0
    warned = False
    cells = _Cells(header)
    for tokens, parts in parse_in_order(partial(_parse, header), chunks):
        count = len(tokens.line_offsets)
        if done + count > header.count:
            raise tokens.fault(
                tokens.line_starts[header.count - done],
                f"the header declares {header.count:,} entries, so the file should have ended",
            )
        done += count
        if not warned and tokens.line_starts[-1] > count * len(header.fields):
            logger.warning(
                "The Matrix Market banner says 'pattern', so the values in the file are read as 1. "
                "To use them, change 'pattern' to 'real'."
            )
            warned = True
        if "row" in parts:
            rows = parts["row"]
            columns = parts["column"] if "column" in parts else np.zeros_like(rows)
            values = parts["value"] if "value" in parts else np.ones(count, np.float32)
            entries = Entries(rows, columns, values)
        else:
            entries = cells.place(parts["value"])
        yield entries if header.symmetry == "general" else _mirrored(entries, header.symmetry)
    if done < header.count:
        last_line = tokens.chunk.line_at(len(tokens.chunk.text)) - 1
        raise InputError(
            f"line {last_line}: the file ends after {done:,} of the {header.count:,} entries "
            "that its header declares"
        )


def _parse(header: Header, chunk: Chunk) -> tuple[Tokens, dict[str, Array]]:
    """One array for each of the header's fields, with indices counted from 0."""
    tokens = Tokens(chunk, _SYNTAX)
    lengths = np.diff(tokens.line_starts)
    uneven = lengths != len(header.fields)
    if "value" not in header.fields:  # Some published patterns list weights all the same.
        uneven &= lengths != len(header.fields) + 1
    if uneven.any():
        offset = tokens.line_offsets[uneven.argmax()]
        raise chunk.fault(offset, f"expected '{' '.join(header.fields)}'")
    numbers = tokens.numbers()
    parts, is_even = {}, len(numbers) == len(lengths) * len(header.fields)
    for position, field in enumerate(header.fields):
        given = (
            numbers[position :: len(header.fields)].copy()
            if is_even
            else numbers[position:].take(tokens.line_starts[:-1])
        )
        if field == "value":
            parts[field] = given
            continue
        side = header.shape[position]
        index = given.clip(1, side).astype(np.uint32)
        wrong = index != given
        if wrong.any():
            token = tokens.line_starts[wrong.argmax()] + position
            raise tokens.fault(token, f"the {field} must be a whole number from 1 to {side:,}")
        parts[field] = index - 1
    return tokens, parts


class _Cells:
    """Walks down the columns of an array, or of its lower triangle if it has a symmetry."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._column = 0
        self._used = 0

    def place(self, values: Array) -> Entries:
        """Give coordinates to the next values, and drop the zeros."""
        height, width = self._header.shape
        symmetry = self._header.symmetry
        columns = np.arange(self._column, min(self._column + len(values) + 1, width))
        tops = columns * (symmetry != "general") + (symmetry == "skew-symmetric")
        lengths = height - tops
        starts = lengths.cumsum() - lengths - self._used

        kept = np.flatnonzero(values)
        owners = starts.searchsorted(kept, "right") - 1
        last = starts.searchsorted(len(values), "right") - 1
        self._column, self._used = int(columns[last]), len(values) - int(starts[last])
        return Entries(kept - starts[owners] + tops[owners], columns[owners], values[kept])


def _mirrored(entries: Entries, symmetry: str) -> Entries:
    rows, columns, values = entries
    off_diagonal = rows != columns
    twins = -values[off_diagonal] if symmetry == "skew-symmetric" else values[off_diagonal]
    return Entries(
        np.concatenate([rows, columns[off_diagonal]]),
        np.concatenate([columns, rows[off_diagonal]]),
        np.concatenate([values, twins]),
    )
