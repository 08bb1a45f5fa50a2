"""A table that is one JSON array. It is streamed, since it is often all on one line."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ritz.storage.errors import InputError
from ritz.storage.readers.files.charsets import NAME_THE_ENCODING
from ritz.storage.readers.files.lines import LONGEST_DOCUMENT
from ritz.storage.readers.tables.columns import Table
from ritz.storage.readers.tables.records import MOST_VALUES, TOO_LARGE, records_table

_BETWEEN = re.compile(r"\s*([,\]])")
_ELEMENT = re.compile(r"\S|\Z")


def json_array_table(pieces: Iterator[bytes]) -> Table:
    """`pieces` begins with "["."""
    values = _elements(_texts(pieces))
    return records_table({"text": value} if isinstance(value, str) else value for value in values)


def _texts(pieces: Iterator[bytes]) -> Iterator[str]:
    try:
        yield from codecs.iterdecode(pieces, "utf-8")
    except UnicodeError:
        raise InputError(f"some bytes are not text; {NAME_THE_ENCODING}") from None


def _elements(texts: Iterator[str]) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    text, line = next(texts), 1
    at, is_first = text.index("[") + 1, True
    while True:
        try:
            start = next(_ELEMENT.finditer(text, at)).start()
            if is_first and text.startswith("]", start):
                end = start + 1
                break
            value, end = decoder.raw_decode(text, start)
            if not (following := _BETWEEN.match(text, end)):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, end)
        except json.JSONDecodeError as error:  # The element may only be cut by the end of `text`.
            problem = f"line {line + error.lineno - 1}: the JSON array is broken ({error.msg})"
            line += text.count("\n", 0, at)
            text, at = _doubled(text[at:], texts, problem), 0
            continue
        except (RecursionError, ValueError):
            raise InputError(f"line {line + text.count(chr(10), 0, at)}: {TOO_LARGE}") from None
        yield value
        at = end = following.end()
        is_first = False
        if following[1] == "]":
            break
    if any(rest.strip() for rest in chain([text[end:]], texts)):
        line += text.count("\n", 0, end)
        raise InputError(f"line {line}: more follows the JSON array; save one object a line")


def _doubled(text: str, texts: Iterator[str], problem: str) -> str:
    """Doubling keeps the repeated parsing linear."""
    parts, size, commas = [text], len(text), text.count(",")
    for part in texts:
        parts.append(part)
        size, commas = size + len(part), commas + part.count(",")
        if size > LONGEST_DOCUMENT or commas > MOST_VALUES:
            raise InputError(
                f"{problem}, or has a row past the limit of {LONGEST_DOCUMENT:,} bytes or "
                f"{MOST_VALUES:,} commas"
            )
        if size > 2 * len(text):
            break
    if size == len(text):
        raise InputError(problem)
    return "".join(parts)
