"""NumPy's .npy files and SciPy's .npz files. Nothing is ever unpickled."""

import math
import tokenize
import zipfile
from functools import partial
from typing import IO, Any, BinaryIO

import numpy as np
import scipy.sparse
from numpy.lib import format as npy

from ritz.storage.errors import InputError
from ritz.storage.readers.files.locations import as_damage, open_zip
from ritz.storage.readers.matrices.arrays import read_array
from ritz.storage.readers.matrices.pieces import (
    from_columns,
    from_compressed,
    from_coordinates,
    from_dense,
    spans,
)
from ritz.storage.sources import Array, Source, check_shape, stored_dtype

LARGEST_READ = 2**30
STEP_BYTES = 2**18
CUT_SHORT = "the file is cut short: it holds fewer values than its header declares"

_as_damage = partial(
    as_damage, "the file is damaged or not a matrix", SyntaxError, tokenize.TokenError
)


class NpyStream:
    """A .npy array that is read a slice at a time. A column-major one appears transposed."""

    def __init__(self, file: IO[bytes]) -> None:
        with _as_damage():
            old = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
        shape, self.transposed, self.dtype = header
        if self.dtype.hasobject:
            raise InputError("the file holds pickled Python objects; save an array of numbers")
        if min(shape, default=0) < 0:
            raise InputError(f"the file is damaged: it declares the shape {shape}")
        self.shape: tuple[int, ...] = shape[::-1] if self.transposed else shape
        self.offset = file.tell()
        self.end = self.offset + math.prod(shape) * self.dtype.itemsize
        self._file = file

    def __getitem__(self, span: slice) -> Array:
        first, stop, _ = span.indices(self.shape[0])
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self.offset + first * row_bytes)
        return self._read((stop - first) * row_bytes).reshape(stop - first, *self.shape[1:])

    def small(self) -> Any:
        """The whole of an array that describes a matrix, as Python values."""
        size = math.prod(self.shape) * self.dtype.itemsize
        if not 0 < size <= 1024:
            raise InputError("the file is damaged: its format or shape is not what SciPy writes")
        return self._read(size).reshape(self.shape).tolist()

    def _read(self, size: int) -> Array:
        if size > LARGEST_READ:
            raise InputError(f"a row is longer than the limit of {LARGEST_READ:,} bytes")
        # Steps stay in the processor's cache, and room that is never written takes no memory.
        data = np.empty(size, np.uint8)
        for span in spans(size, STEP_BYTES):
            part = self._file.read(span.stop - span.start)
            if len(part) < span.stop - span.start:
                raise InputError(CUT_SHORT)
            data[span] = np.frombuffer(part, np.uint8)
        return data.view(self.dtype)


def read_npy(file: IO[bytes], *, mappable: bool = False) -> Source:
    stream = NpyStream(file)
    shape = stream.shape[::-1] if stream.transposed else stream.shape
    stored_dtype(stream.dtype)
    check_shape(shape)
    rows: Any = stream
    if mappable:
        if file.seek(0, 2) < stream.end:
            raise InputError(CUT_SHORT)
        rows = np.memmap(file, stream.dtype, "r", stream.offset, stream.shape)
    source = from_dense(rows)
    return from_columns((shape[0], shape[1]), source.blocks) if stream.transposed else source


def read_npz(file: BinaryIO) -> Source:
    with _as_damage():
        archive = open_zip(file)
        names = archive.namelist()
        if "format.npy" in names:
            return _read_sparse(archive, file)
        if len(names) == 1 and names[0].endswith(".npy"):
            return read_npy(archive.open(names[0]))
    raise InputError(
        f"the archive holds {', '.join(names[:8]) or 'nothing'}; expected a matrix written by "
        "scipy.sparse.save_npz, or a single NumPy array"
    )


def _read_sparse(archive: zipfile.ZipFile, file: BinaryIO) -> Source:
    def member(name: str) -> NpyStream:
        stream = NpyStream(archive.open(f"{name}.npy"))
        if stream.end > archive.getinfo(f"{name}.npy").file_size:
            raise InputError(CUT_SHORT)
        return stream

    layout = member("format").small()
    layout = layout.decode() if isinstance(layout, bytes) else layout
    sides = tuple(map(int, member("shape").small()))
    check_shape(sides)
    shape = sides[0], sides[1]
    if layout in ("csr", "csc"):
        parts = member("indptr"), member("indices"), member("data")
        return from_compressed(shape, *parts, by_row=layout == "csr")
    if layout == "coo" and "row.npy" in archive.namelist():
        return from_coordinates(shape, member("row"), member("col"), member("data"))
    for name in archive.namelist():  # SciPy takes the memory that a header asks for.
        member(name.removesuffix(".npy"))
    file.seek(0)
    matrix = scipy.sparse.load_npz(file)
    if layout == "bsr":
        matrix.check_format(full_check=True)
    return read_array(matrix)
