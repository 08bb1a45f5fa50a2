"""Documents held by Python objects."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.readers.arrays import is_instance
from ritz.storage.readers.cells import as_ids, as_strings
from ritz.storage.readers.columns import BATCH_ROWS, counting_from
from ritz.storage.readers.document_columns import Documents, Options, table_documents
from ritz.storage.readers.frames import frame_table
from ritz.storage.readers.records import records_table

RUN_CHARACTERS = 2**20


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


def text_documents(items: Iterator[Any], paired: bool, encoding: str | None) -> Iterator[Documents]:
    done = 0
    while True:
        place = counting_from(done, "document")
        ids: list[Any] = []
        texts: list[Any] = []
        size = 0
        for text in items:
            if paired:
                if not isinstance(text, tuple | list) or len(text) != 2:
                    raise InputError(
                        f"{place(len(texts))}: give every document as a string, or every one as "
                        "a pair (id, text); join lists of words with spaces"
                    )
                id, text = text
                ids.append(id)
            texts.append(text)
            size += len(text) if isinstance(text, str | bytes) else 0
            if size >= RUN_CHARACTERS or len(texts) == BATCH_ROWS:
                break
        if not texts:
            return
        strings = as_strings(texts, place, encoding)
        yield Documents(strings, as_ids(ids, place, encoding) if paired else None, None)
        done += len(texts)
