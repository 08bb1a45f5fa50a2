"""Names for a matrix's rows and columns: text or numbers, one for each."""

import io
import os
from typing import Any, Protocol, TypeAlias

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.folders import Folder, Location
from ritz.storage.store import Checksums, Store

NAMES = ("row_labels", "column_labels")
_CHUNK_LABELS = 2**18


class Labels(Protocol):
    """A NumPy array, or a stored one."""

    def __len__(self) -> int: ...

    def __getitem__(self, selection: Any, /) -> Any: ...


AxisLabels: TypeAlias = tuple[Labels | None, Labels | None]


def as_labels(given: Any, name: str) -> Labels:
    """Numbers stay numbers; anything else becomes text. A path is a file with a label a line."""
    if isinstance(given, str | os.PathLike):
        given = _read_lines(given)
    items = given if hasattr(given, "dtype") else list(given)
    # One long name would make every name of a fixed-width array that long.
    texts = isinstance(items, list) and any(isinstance(item, str) for item in items)
    labels = np.array(items, object) if texts else np.asarray(items)
    if isinstance(items, list) and labels.dtype.kind == "f" and labels.tolist() != items:
        labels = np.array(items, object)  # Integers too large for one numeric type.
    if labels.ndim != 1:
        raise InputError(f"{name} must be a flat sequence, but it has shape {labels.shape}")
    return labels if labels.dtype.kind in "biuf" else labels.astype(np.dtypes.StringDType())


def _read_lines(path: Location) -> list[str]:
    import charset_normalizer

    text = charset_normalizer.from_path(os.path.expanduser(path)).best()
    if text is None:
        raise InputError(f"{path} is not text; save the labels as UTF-8, one a line")
    return [line for line in map(str.strip, io.StringIO(str(text), newline=None)) if line]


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
