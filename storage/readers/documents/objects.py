"""Documents held by Python objects."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.readers.documents.columns import Documents, Options, table_documents
from ritz.storage.readers.instances import is_instance
from ritz.storage.readers.tables.cells import as_ids, as_strings
from ritz.storage.readers.tables.columns import counting_from, runs
from ritz.storage.readers.tables.frames import frame_table
from ritz.storage.readers.tables.records import records_table


def object_documents(source: Any, options: Options) -> Iterator[Documents]:
    if is_instance(source, "pandas", "Series") or is_instance(source, "dask.dataframe", "Series"):
        options.refuse_columns("a Series")
        source, options = source.to_frame("text"), Options([0], None, None, options.encoding)
    elif isinstance(source, pa.Array | pa.ChunkedArray):
        source = pa.table({"text": source})
    if table := frame_table(source):
        return table_documents(table, options)
    if isinstance(source, bytes | bytearray) or not isinstance(source, Iterable):
        raise InputError(
            f"cannot read documents from an object of type {type(source).__name__}; give a path, "
            "a list of texts, a dict of id to text, or a DataFrame"
        )
    if isinstance(source, io.BufferedIOBase | io.RawIOBase):
        raise InputError("cannot read documents from a file opened as binary; give its path")
    return _item_documents(iter(source.items() if isinstance(source, Mapping) else source), options)


def _item_documents(items: Iterator[Any], options: Options) -> Iterator[Documents]:
    for first in items:
        items = chain([first], items)
        if isinstance(first, Mapping):
            yield from table_documents(records_table(items), options)
        else:
            options.refuse_columns("a collection of texts")
            yield from text_documents(items, isinstance(first, tuple | list), options.encoding)
        return


def text_documents(items: Iterable[Any], paired: bool, encoding: str | None) -> Iterator[Documents]:
    """`items` are texts, or pairs (id, text)."""
    done = 0
    for run in runs(items):
        place = counting_from(done, "document")
        ids = None
        if paired:
            for row, pair in enumerate(run):
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise InputError(
                        f"{place(row)}: give every document as a string, or every one as a pair "
                        "(id, text); join lists of words with spaces"
                    )
            ids = as_ids([id for id, _ in run], place, encoding)
        texts = [text for _, text in run] if paired else run
        yield Documents(as_strings(texts, place, encoding), ids, None)
        done += len(run)
