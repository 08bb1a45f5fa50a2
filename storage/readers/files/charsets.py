"""Turn bytes into text, losing nothing."""

import codecs
import logging
import re
from collections.abc import Iterator
from itertools import chain

import charset_normalizer

from ritz.storage.errors import InputError

logger = logging.getLogger(__name__)

NAME_THE_ENCODING = "name its encoding with encoding= or --encoding, or save it as UTF-8"

# With the other Latin code pages among them, French is often taken for Czech.
_WESTERN = ["cp1252", "latin_1"]
_OTHERS = [
    *("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "euc_jp", "cp949"),
]
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}|\0|^\xff\xfe|^\xfe\xff")
"""Without this, the one accent in a table of numbers is as often taken for Chinese."""


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise InputError(f"{encoding!r} is not a text encoding; try 'utf-8' or 'cp1252'") from None


def encoding_of(data: bytes) -> str:
    # English in UTF-16 is valid UTF-8 too, with a zero in every other byte.
    if data.decode(errors="ignore").encode() == data and 4 * data.count(0) <= len(data):
        return "utf-8"
    # The default threshold refuses ordinary text that holds tables or drawings.
    others, threshold = (_OTHERS, 0.5) if _OTHER_SCRIPT.search(data) else ([], 10)
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_WESTERN + others, threshold=threshold
    )
    if (match := matches.best()) is None:
        raise InputError(f"it does not look like text; if it is, {NAME_THE_ENCODING}")
    return match.encoding


def to_text(data: bytes, encoding: str | None) -> str:
    encoding = encoding or encoding_of(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"it is not valid {encoding}; {NAME_THE_ENCODING}") from None


def as_utf8(pieces: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """The first piece that is not plain ASCII shows the encoding. Bad bytes stay bad."""
    for piece in pieces:
        if not encoding and piece.isascii() and b"\0" not in piece:
            yield piece
            continue
        if not encoding:
            size, piece = len(piece), piece + next(pieces, b"")
            # The cut between pieces may have split a character.
            is_cut = len(piece) >= 2 * size and b"\0" not in piece
            encoding = encoding_of(piece.rstrip(bytes(range(128, 256))) if is_cut else piece)
            if not encoding.startswith("utf"):
                logger.warning("Reading a file as %s. If wrong, %s.", encoding, NAME_THE_ENCODING)
        rest: Iterator[bytes] = chain([piece], pieces)
        if codecs.lookup(encoding).name != "utf-8":
            texts = codecs.iterdecode(rest, encoding, "surrogateescape")
            rest = (text.encode(errors="surrogatepass") for text in texts)
        try:
            yield next(rest, b"").removeprefix(codecs.BOM_UTF8)
            yield from rest
        except UnicodeError:
            raise InputError(f"it is not valid {encoding}; {NAME_THE_ENCODING}") from None
