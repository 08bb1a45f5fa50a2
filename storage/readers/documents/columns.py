"""Choose the text, id and label columns of a table, and take the documents from them."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError
from ritz.storage.readers.tables.cells import as_strings
from ritz.storage.readers.tables.columns import Table, column_error, named_column, usual_column
from ritz.storage.readers.tables.identifiers import IdColumn

logger = logging.getLogger(__name__)

TEXT_NAMES = ("text", "body", "content", "contents", "document", "doc", "abstract")
ID_NAMES = ("id", "doc_id", "document_id", "docno", "query_id", "qid")
LABEL_NAMES = ("label", "category", "class", "topic")
USUAL_NAMES = (*TEXT_NAMES, *ID_NAMES, *LABEL_NAMES)
SHORTEST_PROSE = 12


class Documents(NamedTuple):
    texts: pa.Array
    """Strings. A missing text is empty."""
    ids: pa.Array | None
    """int64 or string, or None if the source has no ids."""
    labels: pa.Array | None
    """Strings. A missing label is empty."""


@dataclass(frozen=True)
class Options:
    texts: Sequence[str | int]
    id: str | int | None
    label: str | int | None
    encoding: str | None
    known: Any = None

    @property
    def columns(self) -> list[str | int]:
        """Those that the user named."""
        return [name for name in (*self.texts, self.id, self.label) if name is not None]

    def refuse_columns(self, source: str) -> None:
        if self.columns:
            raise InputError(f"{source} has no columns; leave out text, id and label")


def table_documents(table: Table, options: Options) -> Iterator[Documents]:
    if not any(table.sample):
        return
    texts, id, label = _choose(table, options)
    positions = list(dict.fromkeys(at for at in (*texts, id, label) if at is not None))
    ids = IdColumn(table, encoding=options.encoding, known=options.known)
    for columns, place in table.read(positions):
        cells = dict(zip(positions, columns, strict=True))
        parts = [as_strings(cells[at], place, options.encoding) for at in texts]
        yield Documents(
            _joined(parts),
            None if id is None else ids.read(cells[id], place),
            None if label is None else as_strings(cells[label], place, options.encoding),
        )


def _joined(parts: list[pa.Array]) -> pa.Array:
    if len(parts) == 1:
        return parts[0]
    joined = pc.binary_join_element_wise(*parts, pa.scalar("\n", pa.large_string()))
    return pc.utf8_trim(joined, "\n")


def _choose(table: Table, options: Options) -> tuple[list[int], int | None, int | None]:
    texts = [named_column(table, name, "text") for name in options.texts]
    id = None if options.id is None else named_column(table, options.id, "id")
    label = None if options.label is None else named_column(table, options.label, "label")
    if id is None:
        id = usual_column(table, ID_NAMES, [*texts, label])
    if id is None:
        id = table.index_column
    if label is None:
        label = usual_column(table, LABEL_NAMES, [*texts, id])
    if not options.columns and not table.has_header and begins_with_ids(*table.sample):
        logger.warning("Taking the first column as the ids, and the second as the text.")
        return [1], 0, None
    return texts or [_text_column(table, [id, label])], id, label


def begins_with_ids(*columns: Sequence[str]) -> bool:
    """Whether the rows are `id text`, as collections and queries are published with no header."""
    if len(columns) != 2 or not len(set(columns[0])) == len(columns[0]) > 1:
        return False
    return all(re.fullmatch(r"\S*\d\S*", id) for id in columns[0]) and _is_prose(columns[1])


def _text_column(table: Table, taken: list[int | None]) -> int:
    free = [at for at in range(len(table.names)) if at not in taken]
    strings = {at: _strings_of(table.sample[at]) for at in free}
    # A column of numbers called "doc" is not the text.
    numeric = [at for at in free if _is_numeric(table.sample[at]) and len(free) > 1]
    if (usual := usual_column(table, TEXT_NAMES, [*taken, *numeric])) is not None:
        return usual
    found = [at for at in free if strings[at] and not _is_numeric(strings[at])]
    if len(found) > 1:
        found = [at for at in found if _is_prose(strings[at])]
    if len(found) != 1:
        raise column_error(table, "it is not obvious which column holds the text", "text")
    return found[0]


def _strings_of(values: list[Any]) -> list[str]:
    strings = (value.decode("latin-1") if isinstance(value, bytes) else value for value in values)
    return [value for value in strings if isinstance(value, str) and value]


def _is_numeric(values: list[Any]) -> bool:
    return all(str(value).lstrip("+-").replace(".", "").isdigit() for value in values)


def _is_prose(values: Sequence[str]) -> bool:
    """Most values are several words, or a long run of a script that has no spaces."""
    phrases = sum(
        any(map(str.isalpha, value))
        and (" " in value.strip() or (len(value) >= SHORTEST_PROSE and not value.isascii()))
        for value in values
    )
    return 2 * phrases >= len(values)
