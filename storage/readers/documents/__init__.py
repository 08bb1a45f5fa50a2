"""Turn whatever a user calls a corpus into a lazy stream of bounded batches."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.readers.documents.columns import Documents, Options
from ritz.storage.readers.documents.objects import object_documents
from ritz.storage.readers.documents.paths import path_documents
from ritz.storage.readers.files.charsets import check_encoding
from ritz.storage.readers.files.lines import LONGEST_DOCUMENT
from ritz.storage.readers.files.locations import locate
from ritz.storage.readers.tables.cells import byte_lengths

__all__ = ["Documents", "read_documents"]

BATCH_BYTES = 2**23
BATCH_DOCUMENTS = 2**14


def read_documents(
    source: object,
    *,
    text: str | int | Sequence[str | int] | None = None,
    id: str | int | None = None,
    label: str | int | None = None,
    encoding: str | None = None,
    known: pa.Array | None = None,
) -> Iterator[Documents]:
    """The documents of a path, URL, table or iterable, in order. docs/documents.md lists them.

    No batch is empty, where batches end depends only on the documents, and all have ids of the
    same type. A missing path is reported here, and most other faults as the batches are taken.

    known: the ids of the model that the documents are for.
    """
    check_encoding(encoding)
    texts = [] if text is None else list(text) if isinstance(text, list | tuple) else [str(text)]
    options = Options(texts, id, label, encoding, known)
    if isinstance(source, str | os.PathLike):
        pieces = path_documents(locate(source), options)
    else:
        pieces = object_documents(source, options)
    return _regrouped(_alike(pieces))


def _alike(pieces: Iterator[Documents]) -> Iterator[Documents]:
    """The pieces that hold documents, with ids of the type that the first has."""
    id_type = None
    for piece in pieces:
        if not len(piece.texts):
            continue
        if piece.ids is not None:
            id_type = id_type or piece.ids.type
            if id_type == pa.int64() != piece.ids.type:
                raise InputError(
                    "the ids begin as 64-bit integers, but others follow (at or after "
                    f"{piece.ids[0].as_py()!r}); make them all strings"
                )
            piece = piece._replace(ids=piece.ids.cast(id_type))
        yield piece


def _regrouped(pieces: Iterator[Documents]) -> Iterator[Documents]:
    run: list[Documents] = []
    size = count = done = 0
    for piece in pieces:
        lengths = byte_lengths(piece.texts)
        if lengths.max() > LONGEST_DOCUMENT:
            raise InputError(
                f"document {done + lengths.argmax():,} (counting from 0) is longer than the limit "
                f"of {LONGEST_DOCUMENT:,} bytes; split it"
            )
        done += len(lengths)
        starts = np.concatenate([[0], lengths.cumsum()])
        first = 0
        while first < len(lengths):
            stop = int(starts.searchsorted(starts[first] + BATCH_BYTES - size, "right")) - 1
            stop = min(max(stop, first + (count == 0)), first + BATCH_DOCUMENTS - count)
            if stop > first:
                run.append(
                    Documents(*(part if part is None else part[first:stop] for part in piece))
                )
                size += int(starts[stop] - starts[first])
                count += stop - first
                first = stop
            if first < len(lengths):
                batch, run, size, count = _joined(run), [], 0, 0
                yield batch
    if run:
        yield _joined(run)


def _joined(run: list[Documents]) -> Documents:
    texts, ids, labels = (
        None if parts[0] is None else pa.concat_arrays(parts) for parts in zip(*run, strict=True)
    )
    assert texts is not None
    return Documents(
        texts.cast(pa.string()), ids, None if labels is None else labels.cast(pa.string())
    )
