"""Documents held by a file, a folder or an archive."""

import logging
import posixpath
import re
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError, listed, naming
from ritz.storage.readers.documents.columns import (
    USUAL_NAMES,
    Documents,
    Options,
    begins_with_ids,
    table_documents,
)
from ritz.storage.readers.documents.objects import text_documents
from ritz.storage.readers.files.charsets import encoding_of, to_text
from ritz.storage.readers.files.lines import CHUNK_BYTES, LONGEST_DOCUMENT, Chunk, one_string
from ritz.storage.readers.files.locations import Location, format_suffix, opened
from ritz.storage.readers.files.trees import Member, archive_members, folder_members, without_notes
from ritz.storage.readers.tables.columns import SAMPLE_ROWS, Table
from ritz.storage.readers.tables.delimited import delimited_table
from ritz.storage.readers.tables.formats import TABLE_SUFFIXES, table_or_lines
from ritz.storage.readers.tables.layouts import Expected

logger = logging.getLogger(__name__)

_MARKED_UP = re.compile(rb"\s*(\.I +\d+\s+\.[A-Z]\s|<(doc|top)>\s*<|<\?xml )", re.IGNORECASE)


def path_documents(location: Location, options: Options) -> Iterator[Documents]:
    with naming(location.name):
        if location.is_folder:
            yield from _tree_documents(folder_members(location), options)
            return
        with opened(location) as file, archive_members(file) as members:
            if members is None:
                yield from _file_documents(file, location.name, options)
            else:
                yield from _tree_documents(members, options)


def _file_documents(file: BinaryIO, name: str, options: Options) -> Iterator[Documents]:
    expected = Expected(USUAL_NAMES, options.columns)
    content = table_or_lines(file, name, expected, options.encoding)
    if isinstance(content, Table):
        return table_documents(content, options)
    first = next(content)
    content = chain([first], content)
    if _MARKED_UP.match(first.text):
        raise InputError(
            "it is in SMART, TREC or XML form, which is not read; save it as JSON Lines or CSV, "
            "with an id and a text for each document"
        )
    lines = first.text[:CHUNK_BYTES].decode(errors="replace").split("\n")[:-1][:SAMPLE_ROWS]
    rows = [line.split("\t", 2) for line in lines if line.strip()]
    if {*map(len, rows)} == {2} and begins_with_ids(*zip(*rows, strict=True)):
        return table_documents(
            delimited_table(content, expected._replace(positional=True), ".tsv"), options
        )
    return _line_documents(content)


def _line_documents(chunks: Iterator[Chunk]) -> Iterator[Documents]:
    """A blank line is an empty document, unless only blank lines follow it."""
    blank = 0
    for chunk in chunks:
        chunk.check_utf8()
        end = 0
        if not chunk.text.isspace():
            end = chunk.text.index(b"\n", len(chunk.text.rstrip())) + 1
            for done in range(0, blank, CHUNK_BYTES):
                yield _split(b"\n" * (min(blank - done, CHUNK_BYTES) - 1))
            yield _split(chunk.text[: end - 1])
            blank = 0
        blank += chunk.text.count(b"\n", end)


def _split(lines: bytes) -> Documents:
    return Documents(pc.split_pattern(one_string(lines), "\n").flatten(), None, None)


def _tree_documents(members: list[Member], options: Options) -> Iterator[Documents]:
    data = without_notes(members)
    tables = [member.path for member in data if format_suffix(member.path) in TABLE_SUFFIXES]
    if data and (len(tables) == len(data) or (options.columns and not tables)):
        return _shard_documents(data, options)
    if tables and (options.columns or 2 * len(tables) >= len(data)):
        raise InputError(
            f"it holds both tables ({listed(tables)}) and other files; give the path of one "
            "table, or keep the two kinds in separate folders"
        )
    if tables:
        logger.warning("Reading each of these tables as one document: %s.", listed(tables))
    return _member_documents(members, options.encoding)


def _shard_documents(shards: list[Member], options: Options) -> Iterator[Documents]:
    first_kind = None
    for shard in shards:
        with naming(shard.path), shard.open() as file:
            for piece in _file_documents(file, shard.path, options):
                kind = piece.ids is None, piece.labels is None
                first_kind = first_kind or kind
                if kind != first_kind:
                    raise InputError(
                        "it differs from the earlier tables in having ids or labels; give them "
                        "all the same columns"
                    )
                yield piece


def _member_documents(members: list[Member], encoding: str | None) -> Iterator[Documents]:
    is_nested = any("/" in member.path for member in members)
    for texts, paths, _ in text_documents(
        _contents(members, encoding), paired=True, encoding=encoding
    ):
        assert paths is not None
        folders = [posixpath.basename(posixpath.dirname(path)) for path in paths.to_pylist()]
        yield Documents(texts, paths, pa.array(folders, pa.large_string()) if is_nested else None)


def _contents(members: list[Member], encoding: str | None) -> Iterator[tuple[str, str]]:
    guessed = []
    for member in members:
        with naming(member.path), member.open() as file:
            data = _whole(file)
            used = encoding or encoding_of(data)
            text = to_text(data, used)
        if not encoding and not used.startswith("utf"):
            guessed.append(member.path)
        yield member.path, text.replace("\r\n", "\n")
    if guessed:
        logger.warning(
            "Guessed the encoding of %d file(s) (%s). To name it, use encoding= or --encoding.",
            len(guessed),
            listed(guessed, 3),
        )


def _whole(file: BinaryIO) -> bytes:
    data = bytearray()
    while piece := file.read(CHUNK_BYTES):
        data += piece
        if len(data) > LONGEST_DOCUMENT:
            raise InputError(f"it is longer than the limit of {LONGEST_DOCUMENT:,} bytes; split it")
    return bytes(data)
