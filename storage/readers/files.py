"""Find the file at a path or URL, and choose its reader by its content."""

import io
import lzma
import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import fsspec
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileOpener, LocalFileSystem

from ritz.storage.errors import InputError
from ritz.storage.readers.blocks import naming
from ritz.storage.readers.numpy_files import read_npy, read_npz
from ritz.storage.readers.text import decoded
from ritz.storage.sources import Ordered, Source

FORMATS = "Matrix Market (.mtx), SciPy .npz, NumPy .npy and svmlight/LIBSVM"
MOST_FOLDER_FILES = 100
REMOTE_BLOCK_BYTES = 2**23

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\x00": "xz"}


def read_file(location: str | os.PathLike[Any]) -> Source:
    steps = _source_then_pieces(*_locate(location))
    source: Source = next(steps)
    if isinstance(source, Ordered):
        return replace(source, blocks=steps)
    return replace(source, batches=steps)


def _source_then_pieces(filesystem: Any, path: str, name: str) -> Iterator[Any]:
    """One generator, so that the file stays open and is named in errors until the last piece."""
    with naming(name), _opened(filesystem, path) as file:
        reader = _reader_for(file)
        if reader is None:
            file.seek(0)
            problem = "the format is not recognised" if file.read(1) else "the file is empty"
            raise InputError(f"{problem}; ritz reads {FORMATS}, plain or as .gz, .bz2 or .xz")
        file.seek(0)
        source = reader(file)
        yield source
        yield from source.blocks if isinstance(source, Ordered) else source.batches


def _locate(location: str | os.PathLike[Any]) -> tuple[Any, str, str]:
    """The file system, the file's path within it, and the name by which the user knows it."""
    name = os.fsdecode(location)
    try:
        if "://" in name:
            filesystem, path = fsspec.url_to_fs(name)
        else:  # A local name may hold "::", which fsspec takes for a chain of URLs.
            filesystem, path = LocalFileSystem(), os.path.realpath(os.path.expanduser(name))
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot open {name}: {error}") from error
    try:
        kind = filesystem.info(path)["type"] if name else None
    except (FileNotFoundError, NotADirectoryError):
        kind = "other" if os.path.exists(name) else None
    if kind is None:
        raise FileNotFoundError(f"there is no file or folder at {name!r}")
    if kind == "directory":
        path = _only_matrix(filesystem, path, name)
        name = posixpath.join(name, posixpath.basename(path))
    elif kind == "other":
        raise InputError(f"{name} is a pipe or a device; save its content to a file first")
    return filesystem, path, name


def _only_matrix(filesystem: Any, folder: str, name: str) -> str:
    def listed(paths: list[str]) -> str:
        return ", ".join(map(posixpath.basename, paths[:8])) + ", ..." * (len(paths) > 8)

    def is_matrix(path: str) -> bool:
        with naming(posixpath.join(name, posixpath.basename(path))):
            if not filesystem.isfile(path):
                return False
            with _opened(filesystem, path) as file:
                return _reader_for(file) is not None

    paths = sorted(path.rstrip("/") for path in filesystem.ls(folder, detail=False))
    paths = [path for path in paths if not posixpath.basename(path).startswith(".")]
    if len(paths) > MOST_FOLDER_FILES:
        raise InputError(f"the folder {name} holds {len(paths):,} files; give the path of one")
    matrices: list[str] = list(filter(is_matrix, paths))
    if len(matrices) > 1:
        raise InputError(
            f"the folder {name} holds {len(matrices)} matrices ({listed(matrices)}); "
            "give the path of one"
        )
    if not matrices:
        raise InputError(
            f"the folder {name} holds no matrix file (found {listed(paths) or 'nothing'}); "
            f"ritz reads {FORMATS}"
        )
    return matrices[0]


@contextmanager
def _opened(filesystem: Any, path: str) -> Iterator[BinaryIO]:
    """The decompressed bytes of a file."""
    with ExitStack() as stack:
        file = stack.enter_context(filesystem.open(path, "rb", block_size=REMOTE_BLOCK_BYTES))
        file = file.f if isinstance(file, LocalFileOpener) else file
        magic = file.read(6)
        try:  # Better to learn now than halfway through.
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            file.read(1)
            file.seek(0)
        except ValueError as error:
            raise InputError("the server cannot send parts of a file; download it first") from error
        for prefix, compression in _COMPRESSIONS.items():
            if magic.startswith(prefix):
                file = stack.enter_context(compr[compression](file, mode="rb"))
        try:
            yield file
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if isinstance(error, OSError) and not _is_bad_compression(error):
                raise
            raise InputError(f"the file is damaged or cut short ({error})") from error


def _is_bad_compression(error: OSError) -> bool:
    """bz2 raises a bare OSError, which must not be confused with a failing disk or network."""
    return type(error).__name__ == "BadGzipFile" or error.args == ("Invalid data stream",)


def _reader_for(file: BinaryIO) -> Callable[[BinaryIO], Source] | None:
    magic = file.read(6)
    if magic == b"\x93NUMPY":
        return partial(read_npy, mappable=isinstance(file, io.BufferedReader))
    if magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_npz

    # These load Arrow and numba, which the binary formats do not need.
    from ritz.storage.readers import matrix_market, svmlight

    opening = next(decoded(file))
    if matrix_market.BANNER.match(opening):
        return matrix_market.read_matrix_market
    if svmlight.OPENING.match(opening):
        return svmlight.read_svmlight
    return None
