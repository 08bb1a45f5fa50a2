"""Names for a matrix's rows and columns: text or numbers, one for each."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any, Protocol, TypeAlias

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.folders import Folder, Location
from ritz.storage.store import Checksums, Store

NAMES = ("row_labels", "column_labels")
LABEL_BYTES = 200
"""Memory for a label of ordinary length while it is loaded."""

_CHUNK_LABELS = 2**18


class Labels(Protocol):
    """A NumPy array, or a stored one."""

    def __len__(self) -> int: ...

    def __getitem__(self, selection: Any, /) -> Any: ...


AxisLabels: TypeAlias = tuple[Labels | None, Labels | None]


def as_labels(given: Any, name: str) -> Labels:
    """Numbers stay numbers; anything else becomes text. A path is a file with a label a line."""
    if isinstance(given, str | os.PathLike):
        return _LabelFile(given)
    items = given if hasattr(given, "dtype") else list(given)
    # One long name would make every name of a fixed-width array that long.
    texts = isinstance(items, list) and any(isinstance(item, str) for item in items)
    labels = np.array(items, object) if texts else np.asarray(items)
    if isinstance(items, list) and labels.dtype.kind == "f" and labels.tolist() != items:
        labels = np.array(items, object)  # Integers too large for one numeric type.
    if labels.ndim != 1:
        raise InputError(f"{name} must be a flat sequence, but it has shape {labels.shape}")
    return labels if labels.dtype.kind in "biuf" else labels.astype(np.dtypes.StringDType())


class _LabelFile:
    """The lines of a text file, blank ones aside. It is read a slice at a time."""

    dtype = np.dtypes.StringDType()

    def __init__(self, path: Location) -> None:
        self._path = path
        self.shape = (sum(1 for _ in self._lines()),)
        self._rest, self._at = self._lines(), 0

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, selection: Any) -> Any:
        (span,) = np.index_exp[selection]
        start, stop, _ = span.indices(len(self))
        if start < self._at:
            self._rest, self._at = self._lines(), 0
        lines, self._at = islice(self._rest, start - self._at, stop - self._at), stop
        return np.array(list(lines), self.dtype)

    def _lines(self) -> Iterator[str]:
        from ritz.storage.readers.files.lines import read_chunks
        from ritz.storage.readers.files.trees import opened_file

        with opened_file(self._path, "labels") as (file, _):
            for chunk in read_chunks(file):
                chunk.check_utf8()
                yield from filter(None, map(str.strip, chunk.text.decode().split("\n")))


def check_labels(labels: AxisLabels, shape: tuple[int, int]) -> None:
    for name, given, count in zip(NAMES, labels, shape, strict=True):
        if given is not None and len(given) != count:
            raise InputError(f"{name} has {len(given):,} labels, but the matrix needs {count:,}")


def write_labels(folder: Folder, labels: AxisLabels) -> Checksums:
    from ritz.storage.writing import write_array

    checksums: Checksums = {}
    for name, given in zip(NAMES, labels, strict=True):
        if given is not None:
            checksums |= write_array(folder, name, given, _CHUNK_LABELS)
    return checksums


def read_labels(store: Store, name: str) -> Labels | None:
    if not store.has(name):
        return None
    from ritz.storage.arrays import StoredArray

    return StoredArray(store, name)
