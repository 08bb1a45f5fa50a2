"""Find what a path or URL points to, and open it decompressed."""

import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, NamedTuple

import fsspec
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileOpener, LocalFileSystem

from ritz.storage.errors import InputError

REMOTE_BLOCK_BYTES = 2**23
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "xz"} | {
    b"BZh%d" % level: "bz2" for level in range(1, 10)
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class Location(NamedTuple):
    filesystem: Any
    path: str
    name: str
    """What the user calls it."""
    is_folder: bool = False

    def child(self, relative: str) -> "Location":
        path, name = (posixpath.join(parent, relative) for parent in (self.path, self.name))
        return Location(self.filesystem, path, name)


def locate(location: str | os.PathLike[Any]) -> Location:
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
    if kind == "other":
        raise InputError(f"{name} is a pipe or a device; save its content to a file first")
    return Location(filesystem, path, name, kind == "directory")


def format_suffix(name: str) -> str:
    """The ending that tells the format: ".csv" for "A.CSV.gz"."""
    stem, suffix = posixpath.splitext(name.lower())
    return posixpath.splitext(stem)[1] if suffix in (".gz", ".bz2", ".xz") else suffix


@contextmanager
def opened(location: Location) -> Iterator[BinaryIO]:
    """The decompressed bytes of a file."""
    with ExitStack() as stack:
        file = location.filesystem.open(location.path, "rb", block_size=REMOTE_BLOCK_BYTES)
        file = stack.enter_context(file)
        file = file.f if isinstance(file, LocalFileOpener) else file
        try:  # Better to learn now than halfway through.
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            file.read(1)
            file.seek(0)
        except ValueError as error:
            raise InputError("the server cannot send parts of a file; download it first") from error
        yield stack.enter_context(decompressed(file))


@contextmanager
def decompressed(file: Any) -> Iterator[BinaryIO]:
    """`file`, or its content if it is compressed. Damage becomes an InputError."""
    with ExitStack() as stack:
        try:
            magic = file.read(6)
            file.seek(0)
            for prefix, compression in _COMPRESSIONS.items():
                if magic.startswith(prefix):
                    file = stack.enter_context(compr[compression](file, mode="rb"))
            yield file
        except _DAMAGE as error:
            if isinstance(error, OSError) and not _is_bad_compression(error):
                raise
            raise InputError(f"the file is damaged or cut short ({error})") from error


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(file)
    except (NotImplementedError, UnicodeError) as error:
        raise InputError(f"the file is damaged ({error})") from error
    if any(member.header_offset < 0 for member in archive.infolist()):
        raise InputError("the file is damaged: part of the archive is missing")
    return archive


def _is_bad_compression(error: OSError) -> bool:
    """bz2 raises a bare OSError, which must not be confused with a failing disk or network."""
    return type(error).__name__ == "BadGzipFile" or error.args == ("Invalid data stream",)
