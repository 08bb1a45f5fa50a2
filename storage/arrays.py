"""Dense arrays of a store, read on demand and checked as they are read."""

import asyncio
from typing import Any

import numpy as np
import zarr
from numpy.lib.mixins import NDArrayOperatorsMixin
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import MemoryStore, WrapperStore

from ritz.storage.sources import Array
from ritz.storage.store import Store


class _CheckedFiles(WrapperStore[MemoryStore]):
    """Gives Zarr a store's files, and an error where Zarr would have filled in zeros."""

    def __init__(self, source: Store) -> None:
        super().__init__(MemoryStore(read_only=True))
        self._source = source

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        # A checksum covers a whole chunk, so Zarr never asks for a range of one.
        return prototype.buffer.from_bytes(await asyncio.to_thread(self._source.read, key))


class StoredArray(NDArrayOperatorsMixin):
    """An array on disk. Indexing reads the chunks it needs; `np.asarray` and arithmetic, all."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._array = zarr.open_array(_CheckedFiles(store), path=name, mode="r", zarr_format=3)
        self.shape: tuple[int, ...] = self._array.shape
        self.dtype: np.dtype[Any] = self._array.dtype
        self.ndim = len(self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredArray, (self._store, self._name)

    def __repr__(self) -> str:
        return f"<StoredArray {self.shape} {self.dtype} at {self._store.folder}/{self._name}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, selection: Any) -> Any:
        return self._array[selection]

    def __iter__(self) -> Any:
        step = self._array.chunks[0]
        return (row for start in range(0, len(self), step) for row in self[start : start + step])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, StoredArray) for target in options.get("out", ())):
            raise TypeError("a stored array is read-only; load it with np.asarray first")
        loaded = [np.asarray(x) if isinstance(x, StoredArray) else x for x in inputs]
        return getattr(ufunc, method)(*loaded, **options)

    @property
    def T(self) -> Array:
        return np.asarray(self).T

    def to_dask(self) -> Any:
        import dask.array

        name = f"{self._name}-{self._store.header['checksum']:08x}"
        meta = np.empty((0,) * self.ndim, self.dtype)
        return dask.array.from_array(self, self._array.chunks, name=name, meta=meta)
