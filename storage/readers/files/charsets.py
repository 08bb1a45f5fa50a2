"""Turn the bytes of documents and tables into UTF-8, losing nothing."""

import codecs
import logging
from collections.abc import Iterator
from typing import BinaryIO

import charset_normalizer
import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.readers.files import lines
from ritz.storage.readers.files.lines import Chunk, whole_lines

logger = logging.getLogger(__name__)

LONGEST_DOCUMENT = 2**28
SAMPLE_BYTES = 2**19
NAME_THE_ENCODING = "name its encoding with encoding= or --encoding"

# With the other Latin code pages among them, French is often taken for Czech.
_CANDIDATES = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1252", "latin_1", "cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "euc_jp", "cp949"),
]
_BEYOND_ASCII = bytes(range(128, 256))


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise InputError(f"{encoding!r} is not a text encoding; try 'utf-8' or 'cp1252'") from None


def one_string(data: bytes) -> pa.Array:
    """Unlike `pa.array`, this copies nothing and does not import pandas."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])


def is_utf8(data: bytes) -> bool:
    try:
        one_string(data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def encoding_of(data: bytes) -> str:
    # English in UTF-16 is valid UTF-8 too, with a zero in every other byte.
    if is_utf8(data) and 4 * data.count(0) <= len(data):
        return "utf-8"
    # The default threshold refuses ordinary text that holds tables or drawings.
    match = charset_normalizer.from_bytes(data, cp_isolation=_CANDIDATES, threshold=0.5).best()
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
        trimmed = sample.rstrip(_BEYOND_ASCII)  # The cut may have split a character.
        if len(sample) == SAMPLE_BYTES and (b"\0" not in sample or is_utf8(trimmed)):
            sample = trimmed
        encoding = encoding_of(sample)
        if not encoding.startswith("utf"):
            logger.warning(
                "Reading a file as %s. If that is wrong, %s.", encoding, NAME_THE_ENCODING
            )
        file.seek(0)
    return whole_lines(_with_line_feeds(_as_utf8(file, encoding)), LONGEST_DOCUMENT)


def check_utf8(chunk: Chunk) -> None:
    """Apart from `read_text`, so that it can run on a parser's thread."""
    if is_utf8(chunk.text):
        return
    try:
        chunk.text.decode()
    except UnicodeDecodeError as error:
        raise InputError(
            f"line {chunk.line_at(error.start)}: the file is not valid in the encoding that it "
            f"is being read in; {NAME_THE_ENCODING}"
        ) from None


def _as_utf8(file: BinaryIO, encoding: str) -> Iterator[bytes]:
    pieces = iter(lambda: file.read(lines.CHUNK_BYTES), b"")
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
