"""The Netflix Prize's layout: a line "17:" names the movie of the lines below it."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from ritz.storage.errors import InputError
from ritz.storage.readers.files.lines import Chunk, read_chunks
from ritz.storage.readers.tables.columns import Table
from ritz.storage.readers.tables.delimited import laid_out_table
from ritz.storage.readers.tables.dialects import Dialect
from ritz.storage.readers.tables.layouts import Layout

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\d+:\s+)+(\d[^\r\n]*|$)")
_LONGEST_MOVIE = 20
_FIELDS = [["user"], ["user", "time"], ["user", "rating", "time"]]
"""Of the probe, the qualifying set and the training set."""


def netflix_table(file: BinaryIO) -> Table | None:
    file.seek(0)
    opening = _OPENING.match(file.read(4096))
    if not opening or (commas := opening[1].count(b",") if opening[1] else 2) >= len(_FIELDS):
        return None
    names = ["item", *_FIELDS[commas]]
    if commas == 1 and b"-" not in opening[1]:
        names[-1] = "rating"
    layout = Layout(Dialect(b",", quotes=False), names, True, 0, [[name] for name in names])
    return laid_out_table(_with_movies(read_chunks(file, "utf-8")), layout)


def _with_movies(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Begin each line with its movie. A movie's own line is left blank, so lines keep numbers."""
    movie = b""
    for chunk in chunks:
        pieces: list[bytes] = []
        for section in chunk.text.replace(b":\n", b"\n:").split(b":"):
            if pieces:  # The last line of the section before is this one's movie.
                pieces[-1], movie = _last_line_apart(pieces[-1], movie)
            if len(movie) > _LONGEST_MOVIE:
                line = chunk.first_line + sum(piece.count(b"\n") for piece in pieces) - 1
                raise InputError(f"line {line}: expected a movie's number before the colon")
            pieces.append(section and movie + section[:-1].replace(b"\n", b"\n" + movie) + b"\n")
        text = b"".join(pieces)
        yield chunk._replace(text=re.sub(rb"(?m)^\d*,$", b"", text) if b",\n" in text else text)


def _last_line_apart(lines: bytes, prefix: bytes) -> tuple[bytes, bytes]:
    start = lines.rfind(b"\n", 0, -1) + 1
    return lines[:start] + b"\n", lines[start + len(prefix) :].strip() + b","
