"""Write matrices and dense arrays in the formats of other tools, a bounded slice at a time."""

import bz2
import gzip
import lzma
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import PurePath
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from ritz.storage.chunks import bytes_of
from ritz.storage.errors import InputError
from ritz.storage.readers.matrices.pieces import Sliceable, spans
from ritz.storage.sources import Array
from ritz.storage.threads import STREAM_THREADS, map_ahead

Blocks: TypeAlias = Callable[[], Iterator[scipy.sparse.csr_array]]
_Slice: TypeAlias = tuple[int, Array, Array, Array]

SLICE_BYTES = 2**23
TEXT_ENTRIES = 2**16

_SVMLIGHT = (".svm", ".svmlight", ".libsvm")
# Low levels: higher ones take several times as long and save little on digits.
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 1, file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=0),
}


def write_matrix(
    file: BinaryIO,
    name: str,
    blocks: Blocks,
    shape: tuple[int, int],
    nnz: int,
    dtype: DTypeLike,
    row_labels: Array | None,
) -> None:
    """Write consecutive row blocks in the format that `name` ends with. `file` is left open."""
    path = PurePath(name.lower())
    compressor = _COMPRESSORS.get(path.suffix)
    suffix = PurePath(path.stem).suffix if compressor else path.suffix
    if path.suffix == ".npz":
        _write_csr(file, blocks, shape, nnz, np.dtype(dtype))
        return
    if suffix == ".mtx":
        text = _matrix_market(blocks(), shape, nnz)
    elif suffix in _SVMLIGHT:
        text = _svmlight(blocks(), row_labels)
    else:
        raise InputError(
            f"cannot tell the format of {name}; end the name with .npz, .mtx, "
            f"{', '.join(_SVMLIGHT)}, or with one of the last four and .gz, .bz2 or .xz"
        )
    with (compressor or nullcontext)(file) as output:
        for part in text:
            output.write(part)


def write_arrays(file: BinaryIO, name: str, arrays: Mapping[str, Sliceable]) -> None:
    """Write dense arrays as an .npz that `numpy.load` reads without pickles."""
    if not name.lower().endswith(".npz"):
        raise InputError(f"cannot write arrays to {name}; end the name with .npz")
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in arrays.items():
            dtype = np.dtype(array.dtype)
            if dtype.kind in "OT":
                parts = _slices(array, dtype)
                longest = max((len(str(item)) for part in parts for item in part.flat), default=1)
                dtype = np.dtype((np.str_, max(longest, 1)))
            _write_member(archive, key, array.shape, dtype, _slices(array, dtype))


def _slices(array: Sliceable, dtype: np.dtype[Any]) -> Iterator[Array]:
    if not array.shape:
        yield np.asarray(array)
        return
    row_bytes = max(math.prod(array.shape[1:]) * dtype.itemsize, 1)
    for span in spans(array.shape[0], max(SLICE_BYTES // row_bytes, 1)):
        yield np.asarray(array[span])


def _write_member(
    archive: zipfile.ZipFile,
    key: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    parts: Iterable[Array],
) -> None:
    sides = tuple(map(int, shape))
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": sides}
    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
        npy.write_array_header_1_0(member, header)
        for part in parts:
            member.write(np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8).data)


def _write_csr(
    file: BinaryIO, blocks: Blocks, shape: tuple[int, int], nnz: int, dtype: np.dtype[Any]
) -> None:
    """A zip member cannot be left and resumed, so columns and values take a pass each."""
    index = np.dtype(np.int32 if max(*shape, nnz) < 2**31 else np.int64)
    facts = {"format": np.array(b"csr"), "shape": np.array(shape), "_is_array": np.array(True)}
    with zipfile.ZipFile(file, "w") as archive, SpooledTemporaryFile(SLICE_BYTES) as starts:

        def columns() -> Iterator[Array]:
            done = 0
            starts.write(bytes(index.itemsize))
            for block in blocks():
                starts.write(bytes_of(block.indptr[1:].astype(index) + done))
                done += block.nnz
                yield block.indices
            starts.seek(0)

        for key, fact in facts.items():
            _write_member(archive, key, fact.shape, fact.dtype, [fact])
        _write_member(archive, "indices", (nnz,), index, columns())
        kept = (np.frombuffer(part, index) for part in iter(lambda: starts.read(SLICE_BYTES), b""))
        _write_member(archive, "indptr", (shape[0] + 1,), index, kept)
        _write_member(archive, "data", (nnz,), dtype, (block.data for block in blocks()))


def _matrix_market(
    blocks: Iterable[scipy.sparse.csr_array], shape: tuple[int, int], nnz: int
) -> Iterator[bytes]:
    yield f"%%MatrixMarket matrix coordinate real general\n{shape[0]} {shape[1]} {nnz}".encode()

    def lines(piece: _Slice) -> bytes:
        top, starts, columns, values = piece
        # Each line begins with the end of the last, which leaves fewer fields to join.
        rows = pc.binary_join_element_wise("\n", _digits(np.arange(top + 1, top + len(starts))), "")
        owners = np.arange(len(rows), dtype=np.int32).repeat(np.diff(starts))
        return _joined(rows.take(owners), _digits(columns), _digits(values), separator=" ")

    yield from map_ahead(lines, _text_slices(blocks), STREAM_THREADS)
    yield b"\n"


def _svmlight(blocks: Iterable[scipy.sparse.csr_array], labels: Array | None) -> Iterator[bytes]:
    def lines(piece: _Slice) -> bytes:
        top, starts, columns, values = piece
        targets = "0"
        if labels is not None and labels.dtype.kind in "biuf":
            targets = _digits(labels[top : top + len(starts) - 1])
        pairs = pc.binary_join_element_wise(" ", _digits(columns), ":", _digits(values), "")
        rows = pc.binary_join(pa.ListArray.from_arrays(starts.astype(np.int32), pairs), "")
        return _joined(targets, rows, "\n")

    return map_ahead(lines, _text_slices(blocks), STREAM_THREADS)


def _text_slices(
    blocks: Iterable[scipy.sparse.csr_array],
) -> Iterator[_Slice]:
    """For a few rows at a time: the first's number, row starts, and columns from 1 and values."""
    top = 0
    for block in blocks:
        ahead = block.indptr.astype(np.int64)
        while len(ahead) > 1:
            fitting = int(ahead.searchsorted(ahead[0] + TEXT_ENTRIES, "right")) - 1
            rows = min(max(fitting, 1), TEXT_ENTRIES)
            entries = slice(ahead[0], ahead[rows])
            columns = block.indices[entries].astype(np.int64) + 1
            yield top, ahead[: rows + 1] - ahead[0], columns, block.data[entries]
            top += rows
            ahead = ahead[rows:]


def _digits(numbers: Array) -> pa.Array:
    """The shortest text that reads back exactly, even when float32 is read as float64."""
    if numbers.dtype.kind not in "iu":
        with np.errstate(invalid="ignore"):
            whole = numbers.astype(np.int32)
        # Counts are common, and Arrow spells integers six times as fast.
        numbers = whole if np.array_equal(whole, numbers) else numbers.astype(float, copy=False)
    return pa.array(numbers).cast(pa.string())


def _joined(*fields: pa.Array | str, separator: str = "") -> bytes:
    lines = pc.binary_join_element_wise(*fields, separator)
    if not len(lines):
        return b""
    _, offsets, text = lines.buffers()
    return bytes(text[: int(np.frombuffer(offsets, np.int32)[len(lines)])])
