"""Arrays of one chunk, and lists of text, read without loading Zarr: a search starts sooner."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from ritz.storage.chunks import TRAILER
from ritz.storage.folders import Folder
from ritz.storage.sources import Array
from ritz.storage.store import ROOT, Checksums, Store


class Strings(NamedTuple):
    """Texts as one run of UTF-8 bytes, and where each starts. It is Arrow's layout too."""

    starts: Array
    utf8: Array

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        """Half of a surrogate pair is escaped, as the readers do."""
        if (joined := "".join(texts)).isascii():  # Then a text has as many bytes as characters.
            content, lengths = joined.encode(), map(len, texts)
        else:
            encoded = [text.encode(errors="backslashreplace") for text in texts]
            content, lengths = b"".join(encoded), map(len, encoded)
        return cls(offsets(np.fromiter(lengths, np.int64)), np.frombuffer(content, np.uint8))

    @classmethod
    def from_arrow(cls, array: Any) -> Self:
        if not len(array):
            return cls.of([])
        _, bounds, content = array.buffers()
        kind = np.int64 if pa.types.is_large_string(array.type) else np.int32
        starts = np.frombuffer(bounds, kind)[array.offset : array.offset + len(array) + 1]
        utf8 = np.frombuffer(content or b"", np.uint8)[starts[0] : starts[-1]]
        return cls(starts.astype(np.int64) - starts[0], utf8)

    def to_arrow(self) -> Any:
        return pa.LargeStringArray.from_buffers(len(self.starts) - 1, *map(pa.py_buffer, self))

    def take(self, positions: Array) -> list[str]:
        utf8, spans = (
            self.utf8.data,
            (self.starts[at].tolist() for at in (positions, positions + 1)),
        )
        return [str(utf8[start:stop], "utf-8") for start, stop in zip(*spans, strict=True)]

    def tolist(self) -> list[str]:
        return self.take(np.arange(len(self.starts) - 1))


def arrow_integers(values: Array) -> Any:
    """`pa.array` would import pandas."""
    content = pa.py_buffer(np.ascontiguousarray(values, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(values), [None, content])


def write_plain(folder: Folder, **arrays: Array | Strings) -> Checksums:
    """Write arrays by name. Texts become two: `name` has their bytes, `name_starts` the rest."""
    from ritz.storage.writing import ArrayWriter, write_array

    checksums: Checksums = {}
    for name, array in arrays.items():
        if isinstance(array, Strings):
            checksums |= write_plain(folder, **{name: array.utf8, f"{name}_starts": array.starts})
        elif array.size:
            checksums |= write_array(folder, name, array)
        else:
            chunk = (1,) * array.ndim
            checksums |= ArrayWriter(folder, name, array.shape, chunk, array.dtype).describe()
    return checksums


def read_plain(store: Store, name: str, kind: str = "", *lengths: int | None) -> Array:
    """Refuse an array of another `kind`, such as "f" or "f4", or other `lengths`; None is any.

    Checksums do not show that a store's arrays agree, and kernels check no index.
    """
    described = json.loads(store.read(f"{name}/{ROOT}"))
    shape, dtype = described["shape"], np.dtype(described["data_type"]).newbyteorder("<")
    if kind:
        alike = dtype.str[1:].startswith(kind) and len(shape) == len(lengths)
        require(
            store, name, alike and all(n in (None, m) for n, m in zip(lengths, shape, strict=True))
        )
    size = int(np.prod(shape)) * dtype.itemsize
    buffer = np.empty(size + TRAILER, np.uint8)
    if size:
        chunk = f"{name}/c{'.0' * len(shape)}"
        store.read_into(chunk, buffer.data, store.checksums.get(chunk, 0))
    array: Array = buffer[:size].view(dtype).reshape(shape)
    return array


def read_strings(store: Store, name: str, count: int | None = None) -> Strings:
    starts = read_plain(store, f"{name}_starts", "i8", None if count is None else count + 1)
    strings = Strings(starts, read_plain(store, name, "u1", None))
    require(store, f"{name}_starts", are_offsets(starts, len(strings.utf8)))
    try:
        strings.to_arrow().validate(full=True)
    except pa.ArrowInvalid:
        raise store.damaged(name, "is not UTF-8") from None
    return strings


def read_ids(store: Store, name: str, count: int | None = None) -> Array | Strings:
    is_text = store.has(f"{name}_starts")
    return read_strings(store, name, count) if is_text else read_plain(store, name, "i8", count)


def require(store: Store, name: str, sound: Any) -> None:
    if not sound:
        raise store.damaged(name, "does not fit the rest of the model")


def are_below(numbers: Array, stop: int, least: int = 0) -> bool:
    return not numbers.size or bool(least <= numbers.min() and numbers.max() < stop)


def offsets(counts: Array) -> Array:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def are_offsets(starts: Array, total: int) -> bool:
    ends_fit = len(starts) > 0 and starts[0] == 0 and starts[-1] == total
    return bool(ends_fit and (starts[1:] >= starts[:-1]).all())
