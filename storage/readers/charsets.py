"""Turn the bytes of documents and tables into UTF-8, losing nothing."""

import codecs
import logging
from collections.abc import Iterator
from typing import BinaryIO

import charset_normalizer
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.readers import text
from ritz.storage.readers.text import Chunk, whole_lines

logger = logging.getLogger(__name__)

LONGEST_DOCUMENT = 2**28
SAMPLE_BYTES = 2**19
NAME_THE_ENCODING = "name its encoding with encoding= or --encoding"

_BEYOND_ASCII = bytes(range(128, 256))


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise InputError(f"{encoding!r} is not a text encoding; try 'utf-8' or 'cp1252'") from None


def is_utf8(data: bytes) -> bool:
    """Zero bytes do not count, since UTF-16 would pass with them."""
    try:
        pa.array([data], pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return b"\0" not in data


def encoding_of(data: bytes) -> str:
    if is_utf8(data):
        return "utf-8"
    match = charset_normalizer.from_bytes(data).best()
    if match is None:
        raise InputError(f"it does not look like text; if it is, {NAME_THE_ENCODING}")
    return match.encoding


def to_text(data: bytes, encoding: str | None) -> str:
    encoding = encoding or encoding_of(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"it is not valid {encoding}; {NAME_THE_ENCODING}") from None


def read_text(file: BinaryIO, encoding: str | None) -> Iterator[Chunk]:
    """Whole lines from the start of the file. No byte is replaced or dropped."""
    file.seek(0)
    if encoding is None:
        sample = file.read(SAMPLE_BYTES)
        if len(sample) == SAMPLE_BYTES and b"\0" not in sample:
            sample = sample.rstrip(_BEYOND_ASCII)  # The cut may have split a character.
        encoding = encoding_of(sample)
        if not encoding.startswith("utf"):
            logger.warning(
                "Reading a file as %s. If that is wrong, %s.", encoding, NAME_THE_ENCODING
            )
        file.seek(0)
    return whole_lines(_with_line_feeds(_as_utf8(file, encoding)), LONGEST_DOCUMENT)


def check_utf8(chunk: Chunk) -> None:
    """Apart from `read_text`, so that it can run on a parser's thread."""
    if chunk.text.isascii() or is_utf8(chunk.text):
        return
    try:
        chunk.text.decode()
    except UnicodeDecodeError as error:
        raise InputError(
            f"line {chunk.line_at(error.start)}: the file is not valid in the encoding that it "
            f"is being read in; {NAME_THE_ENCODING}"
        ) from None


def _as_utf8(file: BinaryIO, encoding: str) -> Iterator[bytes]:
    pieces = iter(lambda: file.read(text.CHUNK_BYTES), b"")
    if codecs.lookup(encoding).name != "utf-8":
        pieces = _transcoded(pieces, encoding)
    yield next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    yield from pieces


def _transcoded(pieces: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    # Bad bytes become lone surrogates, which `check_utf8` reports with their line.
    try:
        for piece in codecs.iterdecode(pieces, encoding, "surrogateescape"):
            yield piece.encode(errors="surrogatepass")
    except UnicodeError:
        raise InputError(f"it is cut short or not valid {encoding}; {NAME_THE_ENCODING}") from None


def _with_line_feeds(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A lone carriage return ends a line only in a file that begins with no line feeds."""
    held = b""
    lone_return = None
    for piece in pieces:
        piece, held = held + piece, b"\r" * piece.endswith(b"\r")
        if lone_return is None:
            lone_return = b"\r" if b"\n" in piece or b"\r" not in piece else b"\n"
        if b"\r" in piece:
            piece = piece.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", lone_return)
        yield piece
    yield b"\n" * len(held)
