"""Where the records of a delimited file begin and end.

Arrow does not say which line a row came from, and it takes an unclosed quote without complaint.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

MOST_COLUMNS = 2**14

_INSIDE_QUOTES = rb'[^"]*+(?:""[^"]*+)*+'


class Record(NamedTuple):
    start: int
    stop: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    delimiter: bytes
    quotes: bool = True

    @cached_property
    def _field(self) -> bytes:
        bare = rb"[^%b\n]*+" % re.escape(self.delimiter)
        return rb'(?:"%b" *+|(?!")%b)' % (_INSIDE_QUOTES, bare) if self.quotes else bare

    @cached_property
    def _next_field(self) -> bytes:
        return re.escape(self.delimiter) + self._field

    def well_formed(self, text: bytes) -> int:
        """The length of the whole, properly quoted records with which `text` begins."""
        if not self.quotes or b'"' not in text:
            return len(text)
        records = re.match(rb"(?:%b(?:%b)*+\n)*+" % (self._field, self._next_field), text)
        return records.end() if records else 0

    def is_open(self, text: bytes, start: int) -> bool:
        """Whether the record at `start` is still between quotes when `text` ends."""
        closed = self._field + re.escape(self.delimiter)
        pattern = re.compile(rb'(?:%b)*+"%b' % (closed, _INSIDE_QUOTES))
        return pattern.fullmatch(text, start) is not None

    def for_text(self, text: bytes) -> "Dialect":
        """Many TSV writers quote nothing, so quotes that cannot be quoting are text."""
        is_bare = self.delimiter == b"\t" and self.well_formed(text) < len(text)
        return replace(self, quotes=False) if is_bare else self

    def records(self, text: bytes) -> Iterator[Record]:
        """Those that are not blank, up to the first that is badly quoted or far too wide."""
        pattern = re.compile(rb"(%b)([%b\n])" % (self._field, re.escape(self.delimiter)))
        blank_rows = re.compile(rb"(?:[ %b]*+\n)++" % re.escape(self.delimiter))
        start = at = 0
        cells: list[str] = []
        while field := pattern.match(text, at):
            cell, at = field[1], field.end()
            if self.quotes and cell.startswith(b'"'):
                cell = cell.rstrip()[1:-1].replace(b'""', b'"')
            cells.append(cell.strip().replace(b"\r", b" ").decode(errors="replace"))
            if len(cells) > MOST_COLUMNS:
                yield Record(start, at, cells)
                return
            if field[2] == b"\n":
                # In a single column, "" is how writers tell an empty value from a blank line.
                if any(cells) or text[start:at] == b'""\n':
                    yield Record(start, at, cells)
                elif more := blank_rows.match(text, at):
                    at = more.end()
                start, cells = at, []
