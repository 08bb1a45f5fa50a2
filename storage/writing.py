"""Writing a store's arrays and its header.

Zarr encodes each node in memory. The files then go out through `Folder`, which is how their
checksums get recorded and how local and remote stores come to fail in the same way.
"""

import json
from functools import cache
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec

from ritz.storage.chunks import write_chunk
from ritz.storage.folders import Folder
from ritz.storage.sources import Array
from ritz.storage.store import (
    CHECKSUMS,
    FORMAT_VERSION,
    ROOT,
    Checksums,
    checksum_of,
    header_checksum,
)
from ritz.storage.usage import peak_memory


class ArrayWriter:
    """Writes whole chunks of one array. Several writers may share it, one to a chunk."""

    def __init__(
        self,
        folder: Folder,
        name: str,
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self._folder, self._name = folder, name
        self._encoded: dict[str, Any] = {}
        self._array = _create(self._encoded, shape, chunks, dtype)

    def write(self, region: Any, values: Array) -> Checksums:
        self._array[region] = values
        chunks = {key: self._encoded.pop(key) for key in list(self._encoded) if key != ROOT}
        return _put(self._folder, self._name, chunks)

    def describe(self) -> Checksums:
        """Write the array's metadata. One of its writers does."""
        return _put(self._folder, self._name, {ROOT: self._encoded[ROOT]})


def write_array(folder: Folder, name: str, values: Any, step: int = 0, axis: int = 0) -> Checksums:
    """Write a non-empty array, NumPy or stored; in one chunk unless `step` cuts it along `axis`."""
    shape = values.shape
    step = min(step or shape[axis], shape[axis])
    if step == shape[axis] and values.dtype.kind in "biuf":
        return _write_whole(folder, name, values[...])
    writer = ArrayWriter(
        folder, name, shape, (*shape[:axis], step, *shape[axis + 1 :]), values.dtype
    )
    checksums = writer.describe()
    for start in range(0, shape[axis], step):
        region = (slice(None),) * axis + (slice(start, start + step),)
        checksums |= writer.write(region, values[region])
    return checksums


def write_group(folder: Folder, name: str, attributes: dict[str, Any] | None = None) -> Checksums:
    return _put_metadata(
        folder, name, {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    )


def seal(folder: Folder, kind: str, fields: dict[str, Any], checksums: Checksums) -> None:
    """Write the header, which is what makes a folder of arrays a store."""
    listed = write_group(folder, "checksums", dict(sorted(checksums.items())))
    header = {"kind": kind, "version": FORMAT_VERSION, **fields, "checksums": listed[CHECKSUMS]}
    header["peak_memory"] = peak_memory()
    write_group(folder, "", {"ritz": header | {"checksum": header_checksum(header)}})


def _write_whole(folder: Folder, name: str, values: Array) -> Checksums:
    """Stores have thousands of these, and Zarr takes milliseconds and a copy for each."""
    shape, little = list(values.shape), values.dtype.newbyteorder("<")
    grid = {"name": "regular", "configuration": {"chunk_shape": shape}}
    described = _template(little, len(shape)) | {"shape": shape, "chunk_grid": grid}
    chunk = f"{name}/c{'.0' * len(shape)}"
    checksum = write_chunk(folder, chunk, np.ascontiguousarray(values, little))
    return _put_metadata(folder, name, described) | {chunk: checksum}


@cache
def _template(dtype: np.dtype[Any], axes: int) -> dict[str, Any]:
    encoded: dict[str, Any] = {}
    _create(encoded, (1,) * axes, (1,) * axes, dtype)
    described: dict[str, Any] = json.loads(encoded[ROOT].to_bytes())
    return described


def _create(
    encoded: dict[str, Any], shape: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype[Any]
) -> Any:
    text = dtype.kind == "T"
    return zarr.create_array(
        encoded,
        shape=shape,
        chunks=chunks,
        dtype=str if text else dtype,
        serializer="auto" if text else BytesCodec(endian="little"),
        compressors=Crc32cCodec(),
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
        zarr_format=3,
    )


def _put_metadata(folder: Folder, node: str, described: dict[str, Any]) -> Checksums:
    name, content = f"{node}/{ROOT}".lstrip("/"), json.dumps(described, indent=2).encode()
    folder.write(name, content)
    return {name: checksum_of(name, content)}


def _put(folder: Folder, node: str, encoded: dict[str, Any]) -> Checksums:
    checksums = {}
    for key, buffer in encoded.items():
        name, content = f"{node}/{key}".lstrip("/"), buffer.as_numpy_array().data
        folder.write(name, content)
        checksums[name] = checksum_of(name, content)
    return checksums
