"""Cut a text file into chunks of whole lines, and parse them on several threads in order."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.readers.files.charsets import NAME_THE_ENCODING, as_utf8
from ritz.storage.threads import STREAM_THREADS, map_ahead

Parsed = TypeVar("Parsed")

CHUNK_BYTES = 2**19
LONGEST_LINE = 2**25
LONGEST_DOCUMENT = 2**26


class Chunk(NamedTuple):
    text: bytes
    """UTF-8 lines, each ending in a line feed."""
    first_line: int

    def line_at(self, offset: int) -> int:
        return self.first_line + self.text.count(b"\n", 0, offset)

    def after(self, offset: int) -> "Chunk":
        return Chunk(self.text[offset:], self.line_at(offset))

    def fault(self, offset: int, problem: str) -> InputError:
        """An error that names and quotes the line which begins at `offset`."""
        line = self.text[offset : offset + 61].partition(b"\n")[0]
        return InputError(f"line {self.line_at(offset)}: {problem}; found {quoted(line)}")

    def check_utf8(self) -> None:
        """Apart from reading, so that it can run on a parser's thread."""
        try:
            one_string(self.text).validate(full=True)
        except pa.ArrowInvalid:
            marked = self.text.decode(errors="surrogateescape")
            line = self.first_line + re.split("[\udc80-\udcff]", marked, maxsplit=1)[0].count("\n")
            raise InputError(f"line {line}: some bytes are not text; {NAME_THE_ENCODING}") from None


def quoted(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace").strip() + "..." * (len(text) > 60))


def one_string(data: bytes) -> pa.Array:
    """Unlike `pa.array`, this copies nothing and does not import pandas."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])


def decoded(file: BinaryIO, encoding: str | None = None) -> Iterator[bytes]:
    """The file from its start as UTF-8 with line feeds, in pieces of about CHUNK_BYTES."""
    file.seek(0)
    return with_line_feeds(as_utf8(iter(partial(file.read, CHUNK_BYTES), b""), encoding))


def read_chunks(file: BinaryIO, encoding: str | None = None) -> Iterator[Chunk]:
    return whole_lines(decoded(file, encoding), LONGEST_LINE)


def with_line_feeds(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A lone carriage return ends a line only in a file that begins with no line feeds."""
    held = b""
    lone_return = None
    for piece in pieces:
        piece, held = held + piece, b"\r" * piece.endswith(b"\r")
        if lone_return is None:
            lone_return = b"\r" if b"\n" in piece or b"\r" not in piece[:-1] else b"\n"
        if b"\r" in piece:
            piece = piece.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", lone_return)
        yield piece
    yield b"\n" * len(held)


def whole_lines(pieces: Iterable[bytes], longest: int) -> Iterator[Chunk]:
    line = 1
    unfinished = bytearray()
    for text in pieces:
        end = text.rfind(b"\n") + 1
        if len(unfinished) + (text.index(b"\n") if end else len(text)) > longest:
            raise InputError(f"line {line} is longer than the limit of {longest:,} bytes")
        if end:
            yield Chunk(b"".join([unfinished, memoryview(text)[:end]]), line)
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            unfinished.clear()
        unfinished += text[end:]
    if unfinished:
        yield Chunk(bytes(unfinished) + b"\n", line)


def parse_in_order(parse: Callable[[Chunk], Parsed], chunks: Iterable[Chunk]) -> Iterator[Parsed]:
    """`map`, with a bounded amount of text being parsed ahead of the reader."""
    return map_ahead(
        parse, chunks, STREAM_THREADS, lambda chunk: len(chunk.text) // (8 * CHUNK_BYTES) + 1
    )
